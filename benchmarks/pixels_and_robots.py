"""Pong and HalfCheetah beside Stable-Baselines3. One run: `python -m benchmarks.pixels_and_robots TASK WAY SEED`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.contestants import Stopwatch, report, time_fit
from reproduce.pages import ROOT
from reproduce.results import table

PONG_WARM_UP, PONG_STEPS, CHEETAH_STEPS = 2_048, 7_168, 100_000
PONG_WAYS = {
    "32 bits": [],
    "32 bits, `vectorized`": ["--model.vectorized=true"],
    "bf16, `vectorized`": ["--model.vectorized=true", "--trainer.precision=bf16-mixed"],
}
PEER = "Stable-Baselines3"


def pong(way: str, seed: int) -> dict[str, float]:
    watch = Stopwatch(PONG_WARM_UP)
    if hasattr(os, "sched_setaffinity"):  # ale-py's vector environment would take every core
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    if way != PEER:
        budget = [f"--model.total_timesteps={PONG_STEPS}", f"--model.log_interval={PONG_STEPS}"]
        args = ["--config=pong_ppo", "--trainer.accelerator=cpu", f"--seed_everything={seed}", *budget, *PONG_WAYS[way]]
        time_fit([*args, "--model.evaluation.episode_limit=10"], watch)
        return watch.figures
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    torch.set_num_threads(1)
    game = {"frameskip": 1, "repeat_action_probability": 0.0}
    env = VecFrameStack(make_atari_env("ale_py:ALE/Pong-v5", 32, seed, env_kwargs=game), 4)
    options = {"n_steps": 32, "batch_size": 256, "n_epochs": 4, "clip_range": 0.15, "ent_coef": 0.01}
    model = PPO("CnnPolicy", env, 5e-4, seed=seed, device="cpu", **options).learn(PONG_WARM_UP)
    watch.tick(model.num_timesteps)
    watch.stop(model.learn(PONG_STEPS - PONG_WARM_UP, reset_num_timesteps=False).num_timesteps)
    return watch.figures


def cheetah(way: str, seed: int) -> dict[str, float]:
    """The seconds are the whole run's, with start-up, compiling and the test."""
    started = time.time()
    if way == PEER:
        import torch
        from stable_baselines3 import SAC
        from stable_baselines3.common.evaluation import evaluate_policy

        torch.set_num_threads(1)
        model = SAC("MlpPolicy", "HalfCheetah-v5", learning_starts=10_000, seed=seed, device="cpu").learn(CHEETAH_STEPS)
        return {"return": float(evaluate_policy(model, model.get_env(), 10)[0]), "seconds": time.time() - started}
    from lightning_rl.cli.main import main
    from lightning_rl.runs.folder import RunFolder

    with tempfile.TemporaryDirectory() as folder:
        args = ["--config=halfcheetah_sac", f"--model.total_timesteps={CHEETAH_STEPS}", f"--seed_everything={seed}"]
        quiet = ["--model.evaluation.validations=0", "--report=false", "--trainer.accelerator=cpu"]
        assert main(["fit", *args, *quiet, f"--run_dir={folder}"]) == 0
        return {"return": RunFolder(folder).read_results()["metrics"]["test/return"], "seconds": time.time() - started}


def measured(task: str, way: str, seed: int) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.pixels_and_robots", task, way, str(seed)]
    return json.loads(subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[-1])


def pong_table(repeats: int) -> Iterator[tuple[str, str]]:
    speeds = {
        way: np.median([measured("pong", way, seed)["steps_per_second"] for seed in range(repeats)])
        for way in (PEER, *PONG_WAYS)
    }
    rows = [[way, f"{speed:,.0f}", f"{speed / speeds[PEER]:.2f}"] for way, speed in speeds.items()]
    yield "pong", table(["PPO on Pong", "Steps a second", "Ratio"], rows)


def cheetah_table(repeats: int) -> Iterator[tuple[str, str]]:
    rows = []
    for way in (PEER, "`halfcheetah_sac`"):
        runs = [measured("cheetah", way, seed) for seed in range(repeats)]
        returns, seconds = ([run[name] for run in runs] for name in ("return", "seconds"))
        rows.append([way, *(f"{x:,.0f}" for x in (*returns, np.mean(returns), np.median(seconds)))])
    yield "cheetah", table(["SAC", *(f"Seed {seed}" for seed in range(repeats)), "Mean", "Seconds"], rows)


if __name__ == "__main__":
    report({"pong": pong, "cheetah": cheetah}[sys.argv[1]](sys.argv[2], int(sys.argv[3])))
