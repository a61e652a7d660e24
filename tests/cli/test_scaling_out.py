"""Sweeps on several GPUs and on Slurm, and runs inside a Slurm job."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import submitit
import torch
from pytorch_lightning import Callback

from lightning_rl import PPO
from lightning_rl.cli.cluster import Task
from lightning_rl.cli.experiment import ExperimentCLI
from lightning_rl.cli.jobs import Job
from lightning_rl.cli.main import main
from lightning_rl.cli.runners import ThisMachine
from lightning_rl.runs.folder import RunFolder
from tests.helpers import COMMAND, QUICK_TEST, SignalAt, callback, fit, quiet_trainer, results, same_weights

POLE = ["--config=cartpole_ppo", "--model.n_epochs=1", "--model.total_timesteps=4096", *QUICK_TEST]
LAST = "run/checkpoints/last.ckpt"


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("each", "expected"), [(1, ["2", "3", "5", "7", "3"]), (2, ["2,3", "5,7", "2,3", "5,7", "5,7"])]
)
def test_jobs_share_out_the_visible_gpus(each, expected, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3,5,7")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    given = []
    monkeypatch.setattr(Job, "start", lambda _, variables, launch: given.append(variables["CUDA_VISIBLE_DEVICES"]))
    machine, jobs = ThisMachine(each), [Job("", {}, RunFolder("run"), {}) for _ in range(5)]
    for job in jobs[:4]:
        machine.start(job)
    assert machine.is_over(jobs[1])
    machine.start(jobs[4])
    assert given == expected


def in_slurm_job(monkeypatch, job_id, restarts=0):
    variables = {"JOB_ID": job_id, "NTASKS": 1, "NTASKS_PER_NODE": 1, "JOB_NAME": "train", "RESTART_COUNT": restarts}
    for name, value in (variables | {"PROCID": 0, "LOCALID": 0, "NODEID": 0}).items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


@pytest.mark.parametrize("where", [["--run_dir=run"], []])
def test_a_job_saves_on_its_warning_and_its_command_then_goes_on(where, monkeypatch):
    unbroken, requeued = fit("unbroken", *POLE), []
    monkeypatch.setattr("lightning_rl.runs.slurm.requeue", lambda: requeued.append(True))
    args = ["fit", *POLE, *where, callback(SignalAt, step=2048, number=int(signal.SIGUSR1))]
    in_slurm_job(monkeypatch, 41)
    assert main(args) == 128 + signal.SIGUSR1
    assert requeued == [True]
    if where:
        in_slurm_job(monkeypatch, 42, restarts=1)
        assert main(args) == 2
    in_slurm_job(monkeypatch, 41, restarts=1)
    assert main(args) == 0
    (last,) = Path("run" if where else "logs").rglob("last.ckpt")
    assert same_weights(unbroken, last)


def test_another_run_s_hpc_checkpoint_is_left_alone(monkeypatch):
    shutil.copy(fit("other", *POLE), "hpc_ckpt_1.ckpt")
    in_slurm_job(monkeypatch, 41)
    (trainer := quiet_trainer()).fit(model := PPO("CartPole-v1", total_timesteps=1024))
    assert (trainer.ckpt_path, model.clock.env_steps) == (None, 1024)


class PreEmpt(Callback):
    """Warns the task that started this run, as Slurm would."""

    def on_train_batch_end(self, trainer, model, *_):
        if trainer.ckpt_path is None and not model.stop_requested:
            os.kill(os.getppid(), signal.SIGUSR2)
            wait_for(lambda: model.stop_requested)


@pytest.mark.exhaustive
def test_a_pre_empted_task_saves_and_is_requeued():
    job = Job("", ExperimentCLI("fit", [*POLE, callback(PreEmpt)]).model.config(), RunFolder("run"), {})
    executor = submitit.LocalExecutor("submitted", max_num_timeout=3)
    executor.update_parameters(timeout_min=60)
    executor.submit(Task(job)).result()
    assert "Resuming at step" in job.log.read_text()
    assert same_weights(fit("unbroken", *POLE), LAST)


LONG = [*POLE, "--model.total_timesteps=65536", "--model.evaluation.validations=0"]


@pytest.mark.skipif(not os.environ.get("TEST_SLURM"), reason="submits jobs: set TEST_SLURM=1 where Slurm runs")
@pytest.mark.parametrize("how", [["scancel", "--signal=USR2"], ["scontrol", "requeue"]], ids=["warned", "requeued"])
def test_a_sweep_on_slurm_survives_pre_emption_and_its_own_death(how):
    args = ["sweep", *LONG, "--seeds", "0", "1", "--run_dir=sweep", "--slurm", "time=20"]
    with subprocess.Popen([*COMMAND, *args]) as first:
        wait_for(lambda: len(RunFolder("sweep/seed_0").read_rows()) > 1)
        first.kill()
    subprocess.run([*how, job_id := Path("sweep/seed_0.job").read_text()], check=True)
    wait_for(lambda: "Stopped at step" in Path("sweep/seed_0.log").read_text())
    assert main(args) == 0
    assert Path("sweep/seed_0.job").read_text() == job_id
    assert "Resuming at step" in Path("sweep/seed_0.log").read_text()
    assert same_weights(fit("unbroken", *LONG), "sweep/seed_0/checkpoints/last.ckpt")
    assert results("sweep/seed_1")["env_steps"] == 65536
