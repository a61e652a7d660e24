"""Whole runs beside Stable-Baselines3's, from launch to the end: `python -m benchmarks.whole_runs WAY TASK SEED`."""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.stopwatch import report

STEPS = 100_000
OURS = {
    "cheetah": "--config=halfcheetah_sac",
    # Stable-Baselines3's defaults
    "cartpole": "--model=PPO --model.env=CartPole-v1 --model.n_envs=1 --model.n_steps=2048 --model.batch_size=64 "
    "--model.learning_rate=3e-4 --model.normalize_rewards=false --model.policy.normalize_observations=false",
}


def ours(task: str, seed: int, folder: str) -> float:
    from lightning_rl.cli.main import main
    from lightning_rl.runs.folder import RunFolder

    args = [*OURS[task].split(), f"--model.total_timesteps={STEPS}", f"--seed_everything={seed}"]
    alike = ["--model.evaluation.validations=0", "--model.evaluation.episodes=10", "--report=false"]
    if main(["fit", *args, *alike, "--trainer.accelerator=cpu", f"--run_dir={folder}"]):
        sys.exit(1)
    return RunFolder(folder).read_results()["metrics"]["test/return"]


def theirs(task: str, seed: int, folder: str) -> float:
    import torch
    from stable_baselines3 import PPO, SAC
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(1)
    if task == "cheetah":
        model = SAC("MlpPolicy", "HalfCheetah-v5", learning_starts=10_000, seed=seed, device="cpu")
    else:
        model = PPO("MlpPolicy", "CartPole-v1", seed=seed, device="cpu")
    model.learn(STEPS).save(Path(folder, "model"))
    return float(evaluate_policy(model, model.get_env(), 10)[0])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        score = (ours if sys.argv[1] == "ours" else theirs)(sys.argv[2], int(sys.argv[3]), scratch)
    report({"return": score, "processor_seconds": sum(os.times()[:4])})
