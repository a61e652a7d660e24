"""Running as a Slurm job, which may be stopped and started again with the same command."""

import os
import signal
import subprocess

from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import SLURMEnvironment


def job_id() -> str | None:
    return os.environ.get("SLURM_JOB_ID")


def was_requeued() -> bool:
    return os.environ.get("SLURM_RESTART_COUNT", "0") != "0"


def requeue_signal(trainer: Trainer) -> int | None:
    """The one on which Lightning would save a checkpoint of its own, in the middle of a round."""
    environment = getattr(trainer.strategy, "cluster_environment", None)
    if isinstance(environment, SLURMEnvironment):
        return environment.requeue_signal if environment.auto_requeue else None
    return signal.SIGUSR1 if SLURMEnvironment.detect() else None


def requeue() -> None:
    subprocess.run(["scontrol", "requeue", str(job_id())], check=False)
