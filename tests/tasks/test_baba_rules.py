import gymnasium
import numpy as np
import pytest
import torch

from lightning_rl.envs.single_agent import SOLE_GROUP
from lightning_rl.tasks.baba import engine
from lightning_rl.tasks.baba.envs.rule_levels import HELD_OUT, TASKS, shows_held_out_pair
from lightning_rl.tasks.baba.envs.rule_task import RuleTask
from lightning_rl.tasks.baba.imitation.policy import RulePolicy
from tests.helpers import fit, results

N = 40


def kinds_that_are(batch, bit):
    """[level, kind], of the objects on the board."""
    present = (batch.things[..., engine.KIND, None] == np.arange(engine.FIRST_NAME)).any(1)
    return present & (batch.rules[:, engine.BITS] & bit > 0)


@pytest.mark.parametrize("split", ["train", "held_out"])
@pytest.mark.parametrize("task", TASKS)
def test_the_teacher_wins_by_changing_a_rule(task, split):
    batch = RuleTask(N, [task], split)
    batch.begin(np.arange(N))
    first_rules, won = batch.rules.copy(), np.zeros(N, bool)
    assert kinds_that_are(batch, engine.WIN).any(1).tolist() == ["make_win" not in task] * N
    assert task == "make_win" or kinds_that_are(batch, engine.STOP).any(1).all()
    assert kinds_that_are(batch, engine.YOU)[:, HELD_OUT["you"]].any(1).tolist() == [split == "held_out"] * N
    for _ in range(batch.step_limit):
        good = batch.states()[SOLE_GROUP].max((1, 2)).astype(int)[:, None] >> np.arange(4) & 1
        won |= batch.advance(np.where(won | ~good.any(1), engine.WAIT, good.argmax(1)))[1] > 0
    assert won.mean() > 0.9  # it has no advice where two objects are YOU, or where a plan returns to a position
    assert (batch.rules != first_rules).any((1, 2))[won].all()
    assert split == "held_out" or not any(map(shows_held_out_pair, [*first_rules, *batch.rules]))


def test_the_policy_treats_all_kinds_alike_but_for_what_it_learns_of_their_names():
    batch = RuleTask(4)
    boards, (_, *spaces) = torch.from_numpy(batch.begin(np.arange(4))), batch.groups[SOLE_GROUP]
    reader, order = RulePolicy(*spaces).encoder, torch.randperm(engine.FIRST_NAME)
    before = reader(boards)
    with torch.no_grad():
        reader.lookup.queries.copy_(reader.lookup.queries[order])
    renamed = torch.cat([boards[..., order], boards[..., engine.FIRST_NAME :]], -1)
    torch.testing.assert_close(reader(renamed), before)
    assert not torch.allclose(reader(boards), before, atol=1e-7, rtol=0)


@pytest.mark.exhaustive
def test_the_agent_learns_to_break_a_rule_for_held_out_pairs(monkeypatch):
    monkeypatch.setattr("lightning_rl.tasks.baba.envs.baselines.LEVELS", 50)
    options = {"env_kwargs": "{tasks: [break_stop], size: 8, max_steps: 30}", "total_timesteps": 16_384, "n_envs": 64}
    options |= {"batch_size": 16, "policy.dilations": [1, 2, 4, 1], "policy.exchanges": [1], "guidance": 1}
    options |= {
        "evaluation.episodes": 64,
        "evaluation.validations": 0,
        "evaluation.variants": "{new: {split: held_out}}",
    }
    fit("run", "--config=baba_rules", *(f"--model.{name}={value}" for name, value in options.items()))
    metrics = results("run")["metrics"]
    assert metrics["test/new/success"] > 0.4 > 0.1 > metrics["test/new/baseline/random/success"]


@pytest.mark.parametrize("task", ["make_win", "break_stop"])
def test_a_small_spread_makes_levels_that_chance_can_win(task):
    def wins(spread):
        env = gymnasium.make("lightning_rl/BabaRules-v0", tasks=[task], spread=spread, max_steps=20)
        env.action_space.seed(0)
        total = 0
        for seed in range(150):
            env.reset(seed=seed)
            while not any((step := env.step(env.action_space.sample()))[2:4]):
                pass
            total += step[1] > 0
        return total

    assert wins(1) > 2 * wins(None) + 2
