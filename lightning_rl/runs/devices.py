"""Which device a run should use, and which it has used."""

import warnings
from contextlib import closing
from pathlib import Path
from typing import cast

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch.utils.flop_counter import FlopCounterMode

from lightning_rl.data.evaluation import Results
from lightning_rl.data.seeding import CPU, isolate_rng
from lightning_rl.data.transfer import to_device
from lightning_rl.envs.trees import map_tree
from lightning_rl.errors import InputError
from lightning_rl.networks.batch import merge_agents
from lightning_rl.networks.policy import acting
from lightning_rl.runs.run import Run

CPU_FLOPS = 4e10
"""In a second, on one thread, for networks of this size."""
GPU_STEP_SECONDS, GPU_UPDATE_SECONDS = 2e-4, 2e-3
"""What a GPU loses to the CPU on each call, however little there is to compute."""


def gpu_pays(run: Run) -> bool:
    """From the config alone and never from a clock, so that a command always takes the same device."""
    with isolate_rng(), closing(run.environments.final.probe()) as env, FlopCounterMode(display=False) as counter:
        for name, view in env.reset(np.arange(1)).items():
            policy = run.policies[name]
            observation, start = to_device(map_tree(merge_agents, (view.observation, view.active)), CPU)
            with acting([policy]):
                policy(observation, policy.blank_memory(len(start), CPU), start)
    # An update goes forward and back, through a critic or a target as well as the actor.
    passes = run.steps_per_round * run.n_envs + 6 * run.updates_per_round * run.minibatch_size
    lost = run.steps_per_round * GPU_STEP_SECONDS + run.updates_per_round * GPU_UPDATE_SECONDS
    return counter.get_total_flops() * passes / (CPU_FLOPS * run.n_threads) > lost


def cuda_fault() -> str | None:
    """Why this machine's NVIDIA GPU cannot be used, if it has one and that is so."""
    if not (torch.version.cuda and Path("/dev/nvidiactl").exists()):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.init()
    except RuntimeError as error:
        return None if "No CUDA GPUs" in str(error) else str(error).strip().splitlines()[0]
    return None


def check_cuda() -> None:
    if fault := cuda_fault():
        raise InputError(f"The GPU cannot be used: {fault} Repair the driver, or give --trainer.accelerator cpu.")


def device_name(trainer: Trainer) -> str:
    device = trainer.strategy.root_device
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()
    return name if trainer.world_size == 1 else f"{trainer.world_size} x {name}"


def results_on_device(trainer: Trainer) -> Results:
    """After a fit, when Lightning has already moved the module back to the CPU."""
    module = trainer.lightning_module
    before = module.device
    try:
        return cast(Run, module.to(trainer.strategy.root_device)).results() | {"device": device_name(trainer)}
    finally:
        module.to(before)
