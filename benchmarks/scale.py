"""Each kind of input at a usual size and a large one. Time and memory should grow no faster than the work."""

import multiprocessing
import resource
import sys
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from benchmarks.own import first_seconds
from lightning_rl.envs.text import choice_game_space
from reproduce.results import table


class ManyChoices(gymnasium.Env):
    def __init__(self, size: int) -> None:
        self.observation_space, self.action_space = choice_game_space(), spaces.Discrete(size)
        rooms = range(50)
        self.rooms = [
            {"text": f"room {room}", "choices": tuple(f"take item {room + n}" for n in range(size))} for room in rooms
        ]

    def reset(self, **options: Any) -> tuple[Any, dict]:
        super().reset(**options)
        return self.rooms[0], {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        room = self.np_random.integers(len(self.rooms))
        return self.rooms[room], float(action == 0), room < 5, False, {}


class Pictures(gymnasium.Env):
    def __init__(self, size: int) -> None:
        self.observation_space, self.action_space = spaces.Box(0, 255, (size, size, 3), np.uint8), spaces.Discrete(4)
        self.pictures = np.random.default_rng(0).integers(256, size=(20, size, size, 3), dtype=np.uint8)

    def reset(self, **options: Any) -> tuple[Any, dict]:
        super().reset(**options)
        return self.pictures[0], {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        index = self.np_random.integers(len(self.pictures))
        return self.pictures[index], float(action == 0), index == 0, False, {}


CASES = {
    "CartPole copies, PPO": (
        "--model=PPO --model.env=CartPole-v1 --model.n_steps=8 --model.batch_size=null --model.n_envs={}",
        400,
        4_096,
    ),
    "Particle agents": ("--config=particles_attention --model.n_envs=32 --model.env_kwargs.n_agents={}", 3, 16),
    "The side of a Baba board": ("--config=baba_internal --model.n_envs=256 --model.env_kwargs.size={}", 10, 40),
    "Choices a step, DRRN": (f"--model=DRRN --model.env={__name__}.ManyChoices --model.env_kwargs.size={{}}", 20, 200),
    "Replay steps, DQN, filling": (
        "--model=DQN --model.env=CartPole-v1 --model.vectorized=true --model.n_envs=1024 --model.buffer_size={}",
        100_000,
        1_000_000,
    ),
    "The side of an image, PPO": (
        f"--model=PPO --model.env={__name__}.Pictures --model.n_steps=16 --model.n_epochs=2 "
        "--model.env_kwargs.size={}",
        42,
        128,
    ),
}


def _measure(options: str) -> tuple[float, float]:
    speed, _ = first_seconds(
        *options.split(), "--model.total_timesteps=1e8", "--model.evaluation.validations=0", "--model.compile=false"
    )
    return speed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def scale() -> Iterator[tuple[str, str]]:
    rows, context = [], multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "lightning_rl.cli.fit"])
    for title, (options, *sizes) in CASES.items():
        with context.Pool(1, maxtasksperchild=1) as pool:
            speeds, megabytes = zip(*pool.map(_measure, [options.format(size) for size in sizes], 1), strict=True)
        rows.append([title, *("{:,.0f} / {:,.0f}".format(*pair) for pair in (sizes, speeds, megabytes))])
        print(*rows[-1], file=sys.stderr)
    yield "scale", table(["Usual / large", "Size", "Steps/s", "Peak MB"], rows)
