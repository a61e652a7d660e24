import numpy as np
import pytest

from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.errors import InputError
from tests.helpers import QUICK_TEST, fit


def make(name, **kwargs):
    return EnvRecipe(name, kwargs, last_action_and_reward=True).make_one()


def last(observation):
    return np.asarray(observation["last_action"]).tolist(), observation["last_reward"].item()


def test_an_episode_starts_with_neither():
    env = make("Chain-v0")
    for _ in range(2):
        assert last(env.reset()[0]) == ([0, 0], 0)
        observation, *_ = env.step(1)
        assert (observation["observation"], *last(observation)) == (1, [0, 1], 0)
        assert last(env.step(0)[0]) == ([1, 0], pytest.approx(0.1))
        assert observation in env.observation_space


def test_a_choice_is_its_sentence():
    env = make("tests.toys.Doors")
    observation, _ = env.reset(seed=0)
    assert last(env.step(observation["choices"].index("red door"))[0]) == ("red door", -1)


def test_each_agent_has_its_own():
    env = make("tests.toys.Relay")
    env.reset(seed=0)
    env.step({"runner_0": 0, "runner_1": 0})
    observations, *_ = env.step({"runner_0": env.unwrapped.bits["runner_0"], "runner_1": 1})
    assert [last(observations[agent])[1] for agent in env.possible_agents] == [1, 0, 0]
    assert [last(observations[agent])[0] for agent in ("runner_1", "late")] == [[0, 1, 0], [0]]


def test_a_player_sees_what_was_paid_on_the_other_s_turn():
    env = make("classic/tictactoe-v3")
    env.reset()
    for move in (0, 3, 1, 4, 2):
        env.step(move)
    assert [last(env.observe(agent)) for agent in env.agents] == [
        (np.eye(9)[2].tolist(), 1),
        (np.eye(9)[4].tolist(), -1),
    ]


@pytest.mark.reports
@pytest.mark.parametrize("env", ["lightning_rl/Cups-v0", "lightning_rl/Story-v0", "classic/tictactoe-v3"])
@pytest.mark.usefixtures("few_baseline_episodes")
def test_a_run_with_it_is_trained_and_shown(env):
    args = ["--model=A2C", "--model.total_timesteps=64", "--model.last_action_and_reward=true", *QUICK_TEST]
    checkpoint = fit("run", f"--model.env={env}", *args, "--report=true")
    assert "Not shown" not in (checkpoint.parent.parent / "report.html").read_text()


def test_it_is_refused_where_it_cannot_apply():
    with pytest.raises(InputError, match="no last_action_and_reward"):
        EnvRecipe("CartPole-v1", vectorized=True, last_action_and_reward=True).make(1)
