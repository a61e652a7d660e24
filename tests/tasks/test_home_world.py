from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Text
from gymnasium.utils.env_checker import check_env

from lightning_rl import QLearning
from lightning_rl.cli.main import main
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.envs.text import text_id
from lightning_rl.errors import InputError
from lightning_rl.networks import LinearQNetwork
from lightning_rl.tasks.home_world.env import HomeWorld
from lightning_rl.tasks.home_world.networks import Counts
from lightning_rl.tasks.home_world.protocol import HomeWorldQLearning
from lightning_rl.tasks.home_world.rules import DESCRIPTIONS, SITUATIONS
from lightning_rl.tasks.home_world.values import exact_score, optimal_commands, sampled_score
from tests.helpers import QUICK_TEST, fit, results, same_weights, train


def test_the_published_exact_values():
    scores = [exact_score(optimal_commands(), epsilon) for epsilon in (0, 0.05, 1)]
    assert scores == pytest.approx([0.55375, 0.522959, -0.191417], abs=1e-6)
    assert sampled_score(optimal_commands(), 0.05, 50_000, np.random.default_rng(0)) == pytest.approx(0.523, abs=0.005)


@pytest.mark.filterwarnings("error")
def test_the_environment_by_hand():
    env = gymnasium.make("lightning_rl/HomeWorld-v0").unwrapped
    check_env(env)
    seen, _ = env.reset(seed=0)
    while seen["description"] not in DESCRIPTIONS["living room"] or "hungry" not in seen["quest"]:
        seen, _ = env.reset()
    assert env.step(env.commands.index("go north"))[:3] == (seen, -0.11, False)
    for command, room in [("watch tv", "living room"), ("go west", "garden"), ("go south", "kitchen")]:
        seen, reward, *_ = env.step(env.commands.index(command))
        assert (seen["description"] in DESCRIPTIONS[room], reward) == (True, -0.01)
    assert env.step(env.commands.index("eat apple"))[1:] == (1, True, False, {"success": True})
    env.reset()
    assert [env.step(env.commands.index("eat bed"))[3] for _ in range(20)] == [False] * 19 + [True]
    assert all(5 <= len(text.split()) <= 16 for *_, text in SITUATIONS)


@pytest.mark.parametrize(("of", "rank"), [("table", 64), ("words", 19), ("pairs", 64)])
def test_word_counts_alone_cannot_tell_all_situations_apart(of, rank):
    assert torch.linalg.matrix_rank(Counts(HomeWorld().observation_space, of).counts) == rank


def test_other_texts_are_refused():
    with pytest.raises(InputError, match="only the texts of Home World"):
        Counts(Text(9))
    quest, _, description = SITUATIONS[0]
    seen = {"description": [text_id(description), text_id("A cellar.")], "quest": [text_id(quest)] * 2}
    with pytest.raises(InputError, match="only the texts of Home World"):
        Counts(HomeWorld().observation_space)({key: torch.tensor(ids) for key, ids in seen.items()})


def test_a_run_of_few_epochs_is_not_compiled():
    model = train(HomeWorldQLearning(policy=partial(LinearQNetwork, encoder=Counts), epochs=1))
    assert model.optimization.compiled is False


def test_q_learning_is_the_textbook_update():
    quiet = {"evaluation": Evaluation(validations=0), "log_interval": 1000}
    model = train(QLearning("Forever-v0", gamma=0.5, learning_rate=0.1, epsilon=0, total_timesteps=20, **quiet))
    q = 0.0
    for _ in range(20):  # which crosses two time limits
        q += 0.1 * (1 + 0.5 * q - q)
    assert model.networks[0].layers.weight.flatten().tolist() == pytest.approx([q, 0])

    model = train(QLearning("Chain-v0", gamma=0.9, epsilon=1, learning_rate=0.5, total_timesteps=600, **quiet))
    torch.testing.assert_close(model.networks[0].layers.weight, torch.tensor([[0.1, 0.1, 0.1], [0.81, 0.9, 1]]))


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("tabular", 0.45, 1), ("linear", 0.3, 0.47), ("linear_pairs", 0.45, 1), ("dqn", 0.45, 1)],
)
@pytest.mark.usual("tabular*")
def test_each_learner_learns(name, least, most):
    fit("run", f"--config=home_{name}", "--model.epochs=60", "--model.n_envs=4", *QUICK_TEST)
    result = results("run")
    assert least < result["metrics"]["test/exact_score"] < most
    assert len(result["curves"]["test/exact_score_at_epoch"]) == 60
    assert 1 < result["metrics"]["test/convergence_epoch"] < 60


def test_a_finished_run_goes_on_with_more_epochs():
    last = fit("run", "--config=home_tabular", "--model.epochs=1", *QUICK_TEST)
    assert main(["fit", f"--ckpt_path={last}", "--model.epochs=2"]) == 0
    assert same_weights(last, fit("longer", "--config=home_tabular", "--model.epochs=2", *QUICK_TEST))
    assert results("run")["curves"] == results("longer")["curves"]
