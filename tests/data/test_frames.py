"""Replay keeps each frame once, and a large buffer lives beside the checkpoint."""

import shutil
import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from lightning_rl import load
from lightning_rl.cli.main import main
from lightning_rl.data.replay import ReplayBuffer
from lightning_rl.envs.trees import map_tree
from lightning_rl.networks import Batch
from lightning_rl.runs.replay_files import ReplayFiles
from tests.helpers import QUICK_TEST, SignalAt, callback, fit, same_weights

LAST = Path("run/checkpoints/last.ckpt")


def rounds(rng, shape, chance_of_end, stacked, n_envs=3):
    def fresh():
        return rng.integers(256, size=(n_envs, 1, *shape), dtype=np.uint8)

    seen, start = fresh(), np.ones((n_envs, 1), bool)
    while True:
        steps = []
        for _ in range(rng.integers(1, 6)):
            after = np.concatenate([seen[:, :, 1:], fresh()[:, :, :1]], 2) if stacked else fresh()
            terminated, truncated = rng.random((2, n_envs, 1)) < chance_of_end / 2
            reward, action = rng.random((n_envs, 1), np.float32), rng.integers(4, size=(n_envs, 1))
            steps.append(Batch(seen, action, reward, terminated, truncated, after, start, None))
            start = terminated | truncated
            seen = np.where(start[..., None, None, None], fresh(), after)
        yield map_tree(lambda *each: np.stack(each), *steps)


@pytest.mark.parametrize("stacked", [True, False])
@pytest.mark.parametrize("chance_of_end", [0.0, 0.1, 0.9])
def test_it_reads_what_a_plain_ring_does_also_from_its_files(chance_of_end, stacked, monkeypatch):
    rng = np.random.default_rng(0)
    plain, compact = ReplayBuffer(40), ReplayBuffer(40)
    files = ReplayFiles(compact)
    monkeypatch.setattr("lightning_rl.runs.replay_files.SMALL", 4000)
    for count, batch in zip(range(50), rounds(rng, (4, 4, 4), chance_of_end, stacked), strict=False):
        for buffer, large in ((plain, 10**9), (compact, 1)):
            monkeypatch.setattr("lightning_rl.data.replay.LARGE", large)
            buffer.add(batch)
        restored, places = compact, np.arange(3 * len(plain))[None]
        if count % 7 == 0:
            entries = files.save(Path("pieces"), set())
            ReplayFiles(restored := ReplayBuffer(40)).load([entries], slice(None), Path("pieces"), set())
        for buffer in (compact, restored):
            map_tree(np.testing.assert_array_equal, plain.read(places, 3, 0.9), buffer.read(places, 3, 0.9))
    assert len(entries) > 1


def test_an_atari_step_takes_under_8_kb():
    buffer, stream = ReplayBuffer(1000), rounds(np.random.default_rng(0), (4, 84, 84), 0.01, True, n_envs=1)
    while buffer.n_added < 1500:
        buffer.add(next(stream))
    assert buffer.nbytes / 1000 < 8000


class Film(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 255, (4, 36, 36), np.uint8), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frames = self.np_random.integers(256, size=(4, 36, 36), dtype=np.uint8)
        return self.frames, {}

    def step(self, action):
        self.frames = np.concatenate([self.frames[1:], self.np_random.integers(256, size=(1, 36, 36), dtype=np.uint8)])
        return self.frames, float(action), self.np_random.random() < 0.05, False, {}


FILM = ["--model=DQN", "--model.env=tests.data.test_frames.Film", "--model.total_timesteps=2048", *QUICK_TEST]
FILM += ["--model.buffer_size=800", "--model.learning_starts=64", "--model.batch_size=8", "--model.gradient_steps=1"]
FILM += ["--model.log_interval=256"]


def pieces():
    return {path.name for path in Path("run/checkpoints/replay").glob("*")}


@pytest.mark.parametrize("memory", ["null", "gru"])
@pytest.mark.usual("null")
def test_a_large_buffer_resumes_exactly_from_its_pieces(memory, monkeypatch):
    args = [*FILM, f"--model.policy.memory={memory}"]
    unbroken = fit("unbroken", *args)
    assert not Path("unbroken/checkpoints/replay").exists()
    monkeypatch.setattr("lightning_rl.runs.replay_files.SMALL", 200_000)
    assert main(["fit", *args, "--run_dir=run", callback(SignalAt, step=1024)]) == 128 + signal.SIGTERM
    earlier = pieces()
    assert main(["fit", f"--ckpt_path={LAST}", "--trust"]) == 0
    assert same_weights(unbroken, LAST)
    assert earlier
    assert not earlier & pieces()  # their steps have left the buffer
    assert LAST.stat().st_size < unbroken.stat().st_size - 800 * 36 * 36


def test_only_new_steps_are_written_and_a_lone_checkpoint_still_opens(monkeypatch, capsys):
    monkeypatch.setattr("lightning_rl.runs.replay_files.SMALL", 200_000)
    fit("run", *FILM)
    earlier = pieces()
    assert main(["fit", f"--ckpt_path={LAST}", "--trust", "--model.total_timesteps=2112"]) == 0
    assert len(pieces() - earlier) == 1
    assert len(pieces() & earlier) >= len(earlier) - 1

    shutil.copy(LAST, "alone.ckpt")
    assert load("alone.ckpt", trust=True).predict(Film().reset()[0])[0] in (0, 1)
    assert main(["test", "--ckpt_path=alone.ckpt", "--trust"]) == 0
    assert "warms up again" not in capsys.readouterr().err
    assert main(["fit", "--ckpt_path=alone.ckpt", "--trust", "--model.total_timesteps=2304", "--run_dir=fork"]) == 0
    assert "warms up again" in capsys.readouterr().err
