from functools import partial

import numpy as np
import pytest
import torch

from lightning_rl import A2C, DQN, PPO, Agent, Schedule
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.networks import ActorCritic, QNetwork
from tests.helpers import train
from tests.toys import ACTIONS, OBSERVATIONS, Relay

QUIET = {"evaluation": Evaluation(validations=0), "log_interval": 10_000}


def state_values(model, observation):
    (policy,) = model.policies.values()
    if isinstance(policy, QNetwork):
        return policy.action_values(observation).q.max(1).values.tolist()
    value = policy.value(observation, None, torch.ones(len(observation), dtype=torch.bool))
    return (value / model.scale_rewards(*model.groups, 1.0)).tolist()


@pytest.mark.parametrize(
    "make",
    [
        partial(PPO, n_steps=12, batch_size=None, n_epochs=4, total_timesteps=16_000),
        partial(A2C, n_steps=12, n_envs=2, total_timesteps=12_000),
        partial(DQN, learning_starts=0, target_update_interval=32, batch_size=16, total_timesteps=8_000),
    ],
    ids=lambda make: make.func.__name__,
)
def test_a_time_limit_is_not_the_end_of_the_task(make):
    model = train(make("Forever-v0", gamma=0.98, learning_rate=Schedule(0.02, 0.001), **QUIET))
    assert state_values(model, torch.ones(1, 1)) == pytest.approx([50], abs=1)


@pytest.mark.parametrize("algorithm", [PPO, A2C, partial(DQN, n_steps=1)])
def test_each_algorithm_finds_the_optimal_values_of_a_chain(algorithm):
    model = train(algorithm("Chain-v0", gamma=0.9, total_timesteps=12_000, **QUIET))
    assert state_values(model, torch.arange(3)) == pytest.approx([0.81, 0.9, 1.0], abs=0.05)
    assert model.results()["metrics"] == {"test/return": 1, "test/length": 3, "test/success": 1}


@pytest.mark.parametrize(("double", "dueling"), [(False, False), (True, True)])
def test_q_learning_finds_every_action_value_from_random_play(double, dueling):
    options = {"n_steps": 1, "exploration_final_eps": 1.0, "target_update_interval": 100, "total_timesteps": 5_000}
    model = train(
        DQN("Chain-v0", policy=partial(QNetwork, dueling=dueling), gamma=0.9, double=double, **options, **QUIET)
    )
    q = model.networks[0].action_values(torch.arange(3)).q
    torch.testing.assert_close(q, torch.tensor([[0.1, 0.81], [0.1, 0.9], [0.1, 1.0]]), atol=0.01, rtol=0)


@pytest.mark.parametrize("double", [False, True])
def test_the_target_maximises_over_legal_actions_when_all_values_are_negative(double):
    options = {"n_steps": 1, "exploration_final_eps": 1.0, "target_update_interval": 100, "total_timesteps": 6_000}
    model = train(DQN("Masked-v0", env_kwargs={"n": 8, "legal": 2}, gamma=0.5, double=double, **options, **QUIET))
    masks = torch.tensor([[1, 1, 0, 0, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0, 0, 0]])
    q = model.networks[0].action_values({"time": torch.arange(2), "action_mask": masks}).q
    assert q[masks == 1].tolist() == pytest.approx([-1.5, -2.5, -1, -2], abs=0.02)


@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN])
def test_defaults_learn_whatever_the_scale_of_the_observations(algorithm):
    model = train(algorithm("Match-v0", env_kwargs={"observation": "far_vector"}, total_timesteps=4_000, **QUIET))
    assert model.results()["metrics"]["test/success"] == 1


def test_ppo_learns_among_992_masked_actions():
    model = train(PPO("Masked-v0", total_timesteps=3_000, n_epochs=4, **QUIET))
    assert model.results()["metrics"]["test/return"] == -2
    assert 0 < model.rows.latest["loss/entropy"] < np.log(3)


@pytest.mark.parametrize(
    "env_kwargs", [{"observation": name} for name in OBSERVATIONS] + [{"action": name} for name in ACTIONS], ids=str
)
def test_every_space_is_learned_and_honoured(env_kwargs):
    options = {"n_steps": 32, "n_epochs": 4, "total_timesteps": 4_000, "learning_rate": Schedule(3e-3, 3e-4)}
    model = train(
        PPO("Match-v0", env_kwargs=env_kwargs, policy=partial(ActorCritic, log_std_init=-1.0), **options, **QUIET)
    )
    assert model.results()["metrics"]["test/success"] == 1
    env = model.recipe.probe().env.simulators[0]
    action, _ = Agent(model).predict(env.reset(seed=0)[0])
    assert env.step(action)[4]["success"]


@pytest.mark.parametrize(
    ("algorithm", "memory"),
    [(partial(PPO, n_epochs=2), "lstm"), (A2C, "gru"), (partial(PPO, n_epochs=2), "transformer"), (A2C, "lru")],
)
@pytest.mark.usual("A2C-gru")
def test_memory_masks_dicts_and_unlike_agents_combine(algorithm, memory):
    policy = partial(ActorCritic, memory=memory, memory_size=16, normalize_observations=True)
    options = {"n_steps": 16, "total_timesteps": 10_000, "learning_rate": 3e-3, "normalize_rewards": True}
    model = train(algorithm("tests.toys.Relay", policy=policy, **options, **QUIET))
    assert model.results()["metrics"]["test/return"] == 1
    agent, env = Agent(model), Relay()
    for seed in range(8):
        (observations, _), state, total = env.reset(seed), None, 0
        while env.agents:
            actions, state = agent.predict({name: observations[name] for name in env.agents}, state)
            observations, rewards, *_ = env.step(actions)
            total += sum(rewards.values())
        assert total == 3


def test_dqn_trains_unlike_agents():
    model = train(DQN("mpe2.simple_speaker_listener_v4", total_timesteps=400, learning_starts=100, **QUIET))
    for network, target in zip(model.networks, model.target_networks, strict=True):
        assert not torch.equal(network.layers[0].weight, target.layers[0].weight)
