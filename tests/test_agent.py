import numpy as np
import pytest

from lightning_rl import DQN, PPO, Agent
from lightning_rl.errors import InputError


def test_sampling_follows_its_seed_and_greedy_actions_repeat():
    model, observation = PPO("CartPole-v1"), [0.1, 0.0, 0.1, 0.0]

    def actions(seed, deterministic):
        agent = Agent(model, seed)
        return [int(agent.predict(observation, deterministic=deterministic)[0]) for _ in range(40)]

    assert actions(0, False) == actions(0, False) != actions(1, False)
    assert len({*actions(0, True), *actions(1, True)}) == 1


@pytest.mark.parametrize("observation", [np.zeros(3), np.zeros((2, 4)), (np.zeros(4), {}), "text", [np.nan] * 4, None])
def test_a_wrong_observation_is_refused(observation):
    with pytest.raises(InputError, match="predict takes one observation of Box"):
        Agent(PPO("CartPole-v1")).predict(observation)


def test_masks_hold_and_an_empty_one_is_refused():
    agent = Agent(DQN("Masked-v0", env_kwargs={"n": 6}))
    assert agent.predict({"action_mask": np.eye(6)[4], "time": 0})[0] == 4
    with pytest.raises(InputError, match="allows no action"):
        agent.predict({"action_mask": np.zeros(6), "time": 0})


def test_several_agents_need_a_dict():
    with pytest.raises(InputError, match="keyed by agent: runner_0"):
        Agent(PPO("tests.toys.Relay")).predict(np.zeros(1))
