"""Running jobs on a Slurm cluster, through submitit."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import submitit
import yaml
from submitit.core.utils import FailedJobError
from submitit.helpers import DelayedSubmission

from lightning_rl.cli.jobs import Job
from lightning_rl.cli.launching import spawn
from lightning_rl.errors import InputError
from lightning_rl.files import write_text

POLL_SECONDS = 5.0
DEFAULTS = {"time": 60, "job_name": "lightning_rl"}
MAX_REQUEUES = 1_000


class Task:
    """What a node runs. Submitit calls `checkpoint` when the job is pre-empted or out of time, and then requeues it."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self) -> None:
        # The run inherits an ignored signal, so only this process answers submitit's.
        handler = signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        # Told of Slurm's one task, Lightning would not start a rank for each device.
        variables = {name: value for name, value in os.environ.items() if name != "SLURM_NTASKS"}
        self._process = self.job.start(variables, spawn)
        signal.signal(signal.SIGUSR2, handler)
        signal.signal(signal.SIGTERM, lambda *_: self._save())
        while self._process and self._process.poll() is None:  # a handler could not wait within a wait
            time.sleep(0.2)

    def _save(self) -> None:
        if self._process:
            self._process.terminate()

    def checkpoint(self) -> DelayedSubmission:
        self._save()
        if self._process:
            self._process.wait()
        return DelayedSubmission(Task(self.job))


class Cluster:
    """A job that an earlier command submitted, and that is still in the queue, is taken over.

    Args:
        options: `KEY=VALUE` parameters of submitit's `SlurmExecutor`.
        needs: Those that follow from the config.
    """

    def __init__(self, folder: Path, options: Sequence[str], needs: dict[str, int]) -> None:
        if bad := [option for option in options if "=" not in option]:
            raise InputError(f"--slurm takes KEY=VALUE, as in partition=gpu, not {bad[0]}.")
        given = {key: yaml.load(text, yaml.BaseLoader) for key, _, text in (each.partition("=") for each in options)}
        given = {key: int(text) if str(text).isdecimal() else text for key, text in given.items()}
        if not isinstance(given.get("time", 0), int):
            raise InputError(f"--slurm takes the time in whole minutes, not {given['time']}.")
        if not shutil.which("sbatch"):
            raise InputError("--slurm needs Slurm, and sbatch is not on the PATH.")
        self._executor = submitit.SlurmExecutor(folder.absolute(), MAX_REQUEUES, python=sys.executable)
        needs = {key: need for key, need in needs.items() if need and not (key == "gpus_per_node" and "gres" in given)}
        try:
            self._executor.update_parameters(**DEFAULTS | needs | given)
        except ValueError as error:
            raise InputError(f"--slurm: {' '.join(str(error).split())}") from error
        self._ids: dict[Job, str] = {}
        self._queue, self._asked_at = set[str](), -POLL_SECONDS

    def start(self, job: Job) -> None:
        note = job.log.with_suffix(".job")
        if not (note.exists() and (job_id := note.read_text()) in self._queued()):
            try:
                job_id = self._executor.submit(Task(job)).job_id
            except FailedJobError as error:
                raise InputError(f"Slurm refuses the job: {str(error).strip()}") from error
            write_text(note, job_id)
            self._queue.add(job_id)
        self._ids[job] = job_id

    def stop(self, job: Job, number: int) -> None:
        subprocess.run(["scancel", self._ids[job]], check=False)  # which sends SIGTERM

    def is_over(self, job: Job) -> bool:
        return self._ids[job] not in self._queued()

    def _queued(self) -> set[str]:
        """Submitit would ask `sacct`, which not every cluster has."""
        if time.monotonic() - self._asked_at >= POLL_SECONDS:
            answer = subprocess.run(
                ["squeue", "--me", "--all", "--noheader", "--format=%i"], capture_output=True, text=True
            )
            self._queue = self._queue if answer.returncode else set(answer.stdout.split())
            self._asked_at = time.monotonic()
        return self._queue
