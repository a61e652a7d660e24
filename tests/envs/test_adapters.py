from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from lightning_rl.envs import simulators
from lightning_rl.envs.protocol import CannotRestore
from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.envs.trees import leaves
from lightning_rl.errors import InputError, RunError


def started(recipe, n_envs=3):
    env = recipe.make(n_envs)
    env.seed(np.arange(n_envs))
    env.reset(np.arange(n_envs))
    return env


def play(env, n_steps, seed=0):
    """Every array that some random steps give."""
    seen = []
    for group in env.groups.values():
        group.action_space.seed(seed)
    for _ in range(n_steps):
        actions = {
            name: np.array([[group.action_space.sample() for _ in group.agents] for _ in range(env.n_envs)])
            for name, group in env.groups.items()
        }
        step = env.step(actions)
        seen += leaves((step.outcomes, step.done))
        if step.done.any():
            seen += leaves(env.reset(np.flatnonzero(step.done)))
    return [array.tolist() for array in seen]


@pytest.mark.parametrize(
    "recipe",
    [
        EnvRecipe("CartPole-v1"),
        EnvRecipe("Pendulum-v1"),
        EnvRecipe("FrozenLake-v1"),
        EnvRecipe("Blackjack-v1"),
        EnvRecipe("CartPole-v1", n_workers=2),
        EnvRecipe("mpe2.simple_speaker_listener_v4"),
        EnvRecipe("lightning_rl/BabaInternal-v0", {"size": 5}),
        EnvRecipe("lightning_rl/Bandit-v0", {"kind": "two_step", "pulls": 20}),
    ],
    ids=lambda recipe: recipe.name,
)
def test_a_saved_state_restores_half_played_episodes(recipe):
    with closing(started(recipe)) as env, closing(started(recipe)) as other:
        play(env, 37)
        state = env.state_dict()
        expected = play(env, 40, seed=1)
        other.load_state_dict(state)
        assert play(other, 40, seed=1) == expected


def test_workers_give_what_one_process_gives():
    with closing(started(EnvRecipe("Chain-v0", n_workers=2), 5)) as workers:
        assert play(workers, 30) == play(started(EnvRecipe("Chain-v0"), 5), 30)


class Inflation(gymnasium.RewardWrapper):
    n_steps = 0

    def reward(self, reward):
        self.n_steps += 1
        return reward * self.n_steps


@pytest.mark.parametrize(
    ("recipe", "reason"),
    [
        (EnvRecipe("Unseeded-v0"), "another observation"),
        (EnvRecipe("tests.toys.Secretive"), "global generator"),
        (EnvRecipe("CartPole-v1", wrappers=[Inflation]), "other rewards"),
    ],
)
def test_an_environment_with_state_beyond_its_seed_cannot_be_restored(recipe, reason):
    env = started(recipe)
    play(env, 45)
    with pytest.raises(CannotRestore, match=reason):
        started(recipe).load_state_dict(env.state_dict())


def test_an_endless_episode_does_not_fill_the_memory(monkeypatch):
    monkeypatch.setattr(simulators, "LONGEST_REPLAY", 10)
    env = started(EnvRecipe("tests.toys.Forever"))
    play(env, 25)
    state = env.state_dict()
    assert len(*state["env"]["actions"].values()) <= 10
    with pytest.raises(CannotRestore, match="longer than 10 steps"):
        env.load_state_dict(state)


def test_agents_are_grouped_by_spaces_and_name():
    def teams(name, **options):
        return [group.agents for group in EnvRecipe(name, **options).probe().groups.values()]

    assert teams("tests.toys.Relay") == [("runner_0", "runner_1"), ("late",)]
    assert teams("tests.toys.Relay", share_weights=False) == [("runner_0",), ("runner_1",), ("late",)]
    assert teams("mpe2.simple_adversary_v3") == [("adversary_0",), ("agent_0", "agent_1")]


def test_wrappers_apply_in_order_in_each_form():
    wrappers = [
        {"class_path": "gymnasium.wrappers.FrameStackObservation", "init_args": {"stack_size": 3}},
        "gymnasium.wrappers.FlattenObservation",
        gymnasium.wrappers.TimeAwareObservation,
    ]
    (group,) = EnvRecipe("CartPole-v1", wrappers=wrappers).probe().groups.values()
    assert group.observation_space.shape == (13,)


def test_a_time_limit_applies_to_a_batched_task():
    env = started(EnvRecipe("lightning_rl/Cups-v0", {"max_episode_steps": 1}))
    (outcome,) = env.step({name: np.zeros((3, 1), int) for name in env.groups}).outcomes.values()
    assert outcome.truncated.all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kwargs": {"fault": "nan"}}, "observation holds NaN"),
        ({"kwargs": {"fault": "reward"}}, "reward holds NaN or infinity"),
        ({"kwargs": {"fault": "shape"}}, r"shape \(2,\), but should have shape \(1,\)"),
        ({"kwargs": {"fault": "flag"}}, "terminated has shape"),
        ({}, r"OSError: the simulator crashed \(toys.py, line"),
        ({"n_workers": 1}, r"OSError: the simulator crashed \(toys.py, line"),
        ({"n_workers": 1, "kwargs": {"fault": "death"}}, "worker process died"),
    ],
)
def test_a_fault_names_the_environment_and_the_step(options, message):
    with (
        closing(started(EnvRecipe("Faulty-v0", **options))) as env,
        pytest.raises(RunError, match=f"Faulty-v0 failed at step 120: .*{message}"),
    ):
        play(env, 50)


def test_a_state_with_no_legal_action_is_an_error():
    with pytest.raises(RunError, match="action_mask allows no action"):
        started(EnvRecipe("Masked-v0", {"legal": 0}))


def test_an_unsupported_space_is_named():
    def with_sequences(env):
        return gymnasium.wrappers.TransformObservation(env, tuple, spaces.Sequence(spaces.Sequence(spaces.Discrete(2))))

    with pytest.raises(InputError, match="Sequence observations are not supported"):
        EnvRecipe("CartPole-v1", wrappers=[with_sequences]).probe()
