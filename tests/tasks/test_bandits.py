from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import lightning_rl
from lightning_rl.errors import InputError
from lightning_rl.networks import Memory
from lightning_rl.tasks.bandits.baselines import gittins, gittins_indices, thompson, ucb1, win_stay_lose_shift
from lightning_rl.tasks.bandits.kinds import KINDS, Cups, make_bandit
from lightning_rl.tasks.bandits.optima import independent_optimum
from lightning_rl.tasks.bandits.tallies import TallyMemory
from tests.helpers import fit, results


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "kwargs"), [("Cups", {"p": 0.9})] + [("Bandit", {"kind": kind}) for kind in KINDS])
def test_gymnasium_accepts_the_environments_and_they_show_the_last_pull(name, kwargs):
    env = gymnasium.make(f"lightning_rl/{name}-v0", **kwargs).unwrapped
    check_env(env)
    assert not env.reset(seed=0)[0].any()
    for step in range(env.batch.pulls):
        observation, reward, terminated, truncated, _ = env.step(1)
        assert observation[: env.batch.arms + 1] == pytest.approx([*np.eye(env.batch.arms)[1], reward])
        assert (terminated, truncated) == (step == env.batch.pulls - 1, False)


@pytest.mark.parametrize(("p", "optimal", "wsls"), [(1, 0.975, 0.975), (0.9, 0.86875, 0.804), (0.75, 0.7014, 0.61875)])
def test_the_baselines_of_the_cups(p, optimal, wsls):
    figures = Cups(1, p).report({})
    assert figures["baseline/bayes_optimal/reward_per_step"] == pytest.approx(optimal, abs=5e-5)
    assert figures["baseline/win_stay_lose_shift/reward_per_step"] == pytest.approx(wsls, abs=2e-3)


def test_published_optima():
    assert independent_optimum(2, 20) == pytest.approx(12.4313, abs=1e-4)
    assert independent_optimum(5, 10) == pytest.approx(6.660, abs=1e-3)
    assert independent_optimum(2, 100) == pytest.approx(64.918, abs=1e-3)
    assert independent_optimum(5, 100) is None
    assert make_bandit(1, "dependent").optimum() == pytest.approx(73.779, abs=1e-3)
    assert make_bandit(1, "informative").optimum() == pytest.approx(20.55)
    assert make_bandit(1, "informative", pulls=1).optimum() == pytest.approx(0.5 + 0.9 * 1.1)


@pytest.mark.parametrize(("player", "published"), [(thompson, 75.2), (ucb1, 65.8), (partial(gittins, 100), 78.65)])
def test_published_baselines_on_five_arms(player, published):
    assert make_bandit(1).score(player) == pytest.approx(published, abs=0.3)


def test_the_informative_arm_names_the_good_one():
    def ask_then_take(record, _):
        return np.rint(record.paid[:, 10] * 50).astype(int) - 1 if record.time else np.full(len(record.paid), 10)

    assert make_bandit(1, "informative").score(ask_then_take) == pytest.approx(20.55, abs=0.01)


@pytest.mark.parametrize(("model_based", "stays"), [(False, [1, 0, 0, 1]), (True, [1, 1, 0, 0])])
@pytest.mark.usual("True*")
def test_stay_probabilities_of_scripted_players(model_based, stays):
    bandit, action = make_bandit(200, "two_step"), np.zeros(200, int)
    bandit.begin(np.arange(200))
    for _ in range(100):
        observation, reward, *_, metrics = bandit.advance(action)
        action = (observation[:, -1].astype(int) if model_based else action) ^ (reward == 0)
    figures = bandit.report({"stay_counts": metrics["stay_counts"].mean(0)})
    kinds = ["common_rewarded", "rare_unrewarded", "common_unrewarded", "rare_rewarded"]
    assert [figures[f"stay/{kind}"] for kind in kinds] == stays
    assert figures["stay/interaction"] == model_based
    assert figures["baseline/bayes_optimal/return"] > bandit.score(win_stay_lose_shift) > 50


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"kind": "two-step"}, "Did you mean two_step"),
        ({"kind": "dependent", "arms": 3}, "has 2 arms"),
        ({"p": 0.9}, "p is for the dependent"),
        ({"pulls": 0}, "pulls must be"),
    ],
)
def test_bad_arguments(kwargs, message):
    with pytest.raises(InputError, match=message):
        make_bandit(1, **kwargs)


@pytest.mark.exhaustive
def test_the_cups_are_learned_and_predict_keeps_the_memory():
    args = ["--model.env_kwargs.p=0.9", "--model.total_timesteps=1e6", "--model.evaluation.episodes=20000"]
    agent = lightning_rl.load(fit("run", "--config=bandit_cups", *args))
    curve = results("run")["curves"]["test/reward_at_step"]
    assert (len(curve), curve[0], curve[-1]) == pytest.approx((20, 0.5, 0.9), abs=0.02)

    env, total = gymnasium.make("lightning_rl/Cups-v0", p=0.9), 0
    for seed in range(300):
        (observation, _), state = env.reset(seed=seed), None
        for _ in range(20):
            action, state = agent.predict(observation, state)
            observation, reward, *_ = env.step(action)
            total += reward
    assert total / 6000 > 0.85  # without memory, 0.804 is the most


def test_gittins_indices_by_hand():
    """With two pulls left, a new arm gains 1/2 - x now, and half the time 2/3 - x after a win. That is 0 at 5/9."""
    first, last = gittins_indices(2)
    assert first[0, 0] == pytest.approx(5 / 9, abs=1e-4)
    assert last.ravel()[:3] == pytest.approx([1 / 2, 1 / 3, 2 / 3], abs=1e-4)


def test_tallies_count_each_arm_s_events_alike_in_steps_and_in_parallel():
    memory, rng = TallyMemory(arms=2, size=4), np.random.default_rng(0)
    lost, won = torch.tensor([[0.0, 1, 0]]), torch.tensor([[1.0, 0, 1]])
    state = torch.zeros(1, 6)
    for inputs in (won, lost, won):
        _, state = memory.step(inputs, state)
    assert state.tolist() == [[2, 0, 1, 0, 1, 2]]

    inputs, start = torch.stack([lost, won])[rng.integers(2, size=(12, 5))][:, :, 0], torch.rand(12, 5) < 0.2
    state = state.expand(5, -1)
    torch.testing.assert_close(memory.unroll(inputs, state, start), Memory.unroll(memory, inputs, state, start))
