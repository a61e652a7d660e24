"""Any nesting of the supported spaces trains, saves, loads and predicts."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import lightning_rl
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.envs.trees import leaves
from lightning_rl.runs import RunRecorder
from tests.helpers import train


def random_space(rng, observed, depth=0):
    def shape():
        return tuple(rng.integers(1, 4, rng.integers(3)).tolist())

    def parts():
        return [random_space(rng, observed, depth + 1) for _ in range(rng.integers(1, 4))]

    kinds = [
        lambda: spaces.Discrete(rng.integers(1, 5), start=rng.integers(-3, 3)),
        lambda: spaces.MultiDiscrete(rng.integers(1, 4, shape() or 2)),
        lambda: spaces.MultiBinary(shape() or 1),
        lambda: spaces.Box(
            -rng.choice([1, np.inf]), rng.choice([2, 1e7]), shape(), rng.choice([np.float32, np.float64])
        ),
        lambda: spaces.Box(0, 9, shape(), rng.choice([np.uint8, np.int16, np.int64])),
        lambda: spaces.Tuple([spaces.Box(0, 1, (0,)), spaces.Discrete(2)]),
    ]
    if observed:
        kinds += [
            lambda: spaces.Text(5),
            lambda: spaces.Box(0, 255, (8, 9, 2), np.uint8),
            lambda: spaces.Sequence(random_space(rng, False, 1), stack=bool(rng.integers(2))),
        ]
    nested = [lambda: spaces.Tuple(parts()), lambda: spaces.Dict({f"part {n}": x for n, x in enumerate(parts())})]
    kinds = nested + kinds if depth == 1 else kinds if depth else nested * 4 + kinds
    return kinds[rng.integers(len(kinds))]()


class Noise(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        self.time += 1
        return self.observation_space.sample(), float(self.time), self.time == 3, False, {}


@pytest.mark.parametrize("seed", range(30))
def test_random_spaces_train_save_load_and_predict(seed):
    rng = np.random.default_rng(seed)
    env = Noise(random_space(rng, observed=True), random_space(rng, observed=False))
    options = {"n_envs": 2, "total_timesteps": 32, "evaluation": Evaluation(episodes=2, validations=0)}
    options |= {"learning_starts": 8, "batch_size": 4, "gradient_steps": 1} if seed % 3 == 2 else {"n_steps": 8}
    model = (lightning_rl.PPO, lightning_rl.A2C, lightning_rl.MADDPG)[seed % 3](env, **options)
    train(model, callbacks=RunRecorder("run"), enable_checkpointing=True)
    observation, _ = env.reset(seed=0)
    agents = lightning_rl.Agent(model, seed=0), lightning_rl.load("run/checkpoints/last.ckpt", env=env, seed=0)
    for deterministic in (True, False):
        before, after = (agent.predict(observation, deterministic=deterministic)[0] for agent in agents)
        assert after in env.action_space
        assert all(map(np.array_equal, leaves(before), leaves(after), strict=True))
