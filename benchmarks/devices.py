"""Check this machine's GPUs, and print what a bug report needs: the GPU tests, a fit and a resume, and some speeds."""

import argparse
import io
import platform
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from importlib.metadata import version
from pathlib import Path

import torch

from benchmarks.contestants import time_fit
from benchmarks.stopwatch import Stopwatch
from lightning_rl.cli.experiment import ExperimentCLI
from lightning_rl.runs.devices import cuda_fault, gpu_pays
from reproduce.pages import ROOT
from reproduce.results import table

WARM = "--model.learning_starts=256"
SPEEDS = {
    "cartpole_ppo": ([], 2_048, 6_144),
    "particles_unaided": ([], 9_600, 41_600),
    "pendulum_sac": ([WARM, "--model.policy.net_arch=[256,256]"], 512, 1_024),
    "pong_ppo": (["--model.vectorized=true"], 2_048, 4_096),
}
"""For each config: options, the steps before the clock starts, and all steps."""
WAYS = {"One CPU core": ("cpu", False), "GPU": ("cuda", False), "GPU, compiled": ("cuda", True)}


def machine() -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "pytorch-lightning", "gymnasium"))
    fault = cuda_fault()
    gpus = [] if fault else [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    lines = [f"{platform.platform()}, Python {platform.python_version()}", f"{packages}, CUDA {torch.version.cuda}"]
    return "\n".join([*lines, f"GPUs: {fault or ', '.join(gpus) or 'none'}"])


def passes(title: str, *commands: list[str]) -> bool:
    for command in commands:
        child = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True, cwd=ROOT)
        if child.returncode:
            print(f"{title}: FAILED\n{(child.stdout + child.stderr)[-3_000:]}", flush=True)
            return False
    print(f"{title}: passed", flush=True)
    return True


def fit_and_resume(n_gpus: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        fit, last = ["lightning_rl", "fit", "--report=false"], Path(folder, "checkpoints", "last.ckpt")
        devices = [f"--trainer.accelerator={'cuda' if n_gpus else 'cpu'}", f"--trainer.devices={n_gpus or 1}"]
        first = [*fit, "--config=cartpole_dqn", "--model.n_envs=8", "--model.total_timesteps=4096", *devices]
        return passes(
            f"A fit and a resume on {f'{n_gpus} GPU(s)' if n_gpus else 'the CPU'}",
            [*first, "--model.evaluation.episodes=4", "--model.evaluation.validations=0", f"--run_dir={folder}"],
            [*fit, f"--ckpt_path={last}", "--model.total_timesteps=8192"],
        )


def speeds(n_gpus: int) -> str:
    ways, rows = {title: way for title, way in WAYS.items() if n_gpus or way[0] == "cpu"}, []
    for name, (options, warm_up, steps) in SPEEDS.items():
        args = [f"--config={name}", *options, f"--model.total_timesteps={steps}", f"--model.log_interval={warm_up}"]
        model, row = ExperimentCLI("fit", args).model, [f"`{name}`"]
        for accelerator, compile in ways.values():
            if compile and model.has_memory:
                row.append("")
                continue
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as notes:
                way = [f"--trainer.accelerator={accelerator}", f"--model.compile={compile}"]
                time_fit([*args, *way], watch := Stopwatch(warm_up))
            row.append(f"{watch.figures['steps_per_second']:,.0f}" + " (plain)" * ("plain step" in notes.getvalue()))
        rows.append([*row, "GPU" if gpu_pays(model) else "CPU"])
        print(*rows[-1], file=sys.stderr, flush=True)
    return table(["Steps a second", *ways, "`auto` prefers"], rows)


def main() -> int:
    argparse.ArgumentParser("scripts/check_devices", description=__doc__).parse_args()
    print(machine(), flush=True)
    n_gpus = 0 if cuda_fault() else torch.cuda.device_count()
    tests = ["pytest", "-q", "-m", "gpu", "--numprocesses=auto", "--maxprocesses=8", "tests/runs/test_gpu.py"]
    if not all([not cuda_fault(), not n_gpus or passes("The GPU tests", tests), fit_and_resume(n_gpus)]):
        return 1
    print(f"\n{speeds(n_gpus)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
