"""What it costs a run to keep a million Atari frames on disk. It needs 8 GB of memory, and as much of disk."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
from gymnasium import spaces
from pytorch_lightning import Trainer
from torch import Tensor

from benchmarks.own import quietly
from lightning_rl.envs import SingleAgentBatch
from lightning_rl.networks import Encoder
from reproduce.results import table

FRAMES, STACK = 1_000_000, (4, 84, 84)


class Screens(SingleAgentBatch):
    """Stacks that overlap as Atari's do, from no emulator, so that a million take a minute and not hours."""

    state_names = ("stacks",)

    def __init__(self, n_envs: int) -> None:
        super().__init__(n_envs, spaces.Box(0, 255, STACK, np.uint8), spaces.Discrete(4))
        self.stacks = np.zeros((n_envs, *STACK), np.uint8)

    def begin(self, rows: np.ndarray) -> np.ndarray:
        return self.stacks[rows]

    def advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        self.stacks = np.concatenate([self.stacks[:, 1:], self.stacks[:, -1:] + 1], axis=1)
        ended = np.zeros(self.n_envs, bool)
        return self.stacks, np.zeros(self.n_envs), ended, ended, {}


class Blind(Encoder):
    """Reads one pixel, since only the saves are timed."""

    def __init__(self, observation_space: spaces.Space) -> None:
        super().__init__()
        self.n_features = 1

    def forward(self, observation: Tensor) -> Tensor:
        return observation[:, 0, 0, :1].float()


def saving() -> Iterator[tuple[str, str]]:
    times, save = list[float](), Trainer.save_checkpoint

    def timed_save(trainer: Trainer, *args: Path, weights_only: bool) -> None:
        started = time.perf_counter()
        save(trainer, *args, weights_only=weights_only)
        times.append(time.perf_counter() - started)

    options = dict.fromkeys(("total_timesteps", "buffer_size", "learning_starts"), FRAMES) | {
        "env": f"{__name__}.Screens",
        "n_envs": 32,
        "policy.encoder": f"{__name__}.Blind",
        "evaluation": "{episodes: 1, validations: 0, episode_limit: 1}",
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(Trainer, "save_checkpoint", timed_save),
        patch("lightning_rl.runs.recorder.PAUSE_PER_SAVE", 0),  # at every row, as a run of hours would
    ):
        given = [f"--model.{name}={value}" for name, value in options.items()]
        quietly("fit", "--model=DQN", *given, "--report=false", "--trainer.accelerator=cpu", f"--run_dir={folder}")
        size = sum(file.stat().st_size for file in Path(folder, "checkpoints").rglob("*") if file.is_file())
    row = [f"{FRAMES:,}", f"{size / 1e9:.1f} GB", len(times), f"{sum(times):.0f} s", f"{max(times):.1f} s"]
    yield "saving", table(["Frames", "On disk", "Saves", "All together", "The longest"], [row], 0)
