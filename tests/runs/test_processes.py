"""Real signals to real processes, and several ranks."""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from pytorch_lightning import Callback
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

import lightning_rl
from lightning_rl.cli.main import main
from lightning_rl.runs.signals import ECHO_SECONDS
from tests.helpers import (
    COMMAND,
    QUICK_TEST,
    Hang,
    SaveEachRank,
    SignalAt,
    callback,
    fit,
    free_port,
    results,
    rows,
    run_on_two_ranks,
    same_weights,
)

LAST = "run/checkpoints/last.ckpt"
SHARED = ["--trainer.accelerator=cpu", "--model.env=CartPole-v1", "--model.log_interval=256", *QUICK_TEST]
PPO = ["--model=PPO", "--model.n_steps=32", "--model.n_epochs=4", "--model.total_timesteps=16384", *SHARED]
DQN = ["--model=DQN", "--model.learning_starts=200", "--model.total_timesteps=6144", *SHARED]
SHORT = "--model.total_timesteps=1024"


def start(*args):
    """Returns once training is under way."""
    command = [*COMMAND, "fit", "--run_dir=run", *args]
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    assert "steps/s" in process.stdout.readline(), process.stderr.read()
    return process


@pytest.mark.parametrize(
    ("args", "number"), [(PPO, signal.SIGINT), (DQN, signal.SIGTERM), (PPO, signal.SIGKILL), (DQN, signal.SIGKILL)]
)
@pytest.mark.usual("args3-9")
def test_a_signalled_run_resumes_to_the_same_weights(args, number):
    process = start(*args)
    time.sleep(0.1)
    process.send_signal(number)
    _, errors = process.communicate(timeout=60)
    assert not Path("run/results.json").exists()
    resume = ["fit", "--ckpt_path", LAST]
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert shlex.split(errors.splitlines()[-1])[1:] == ["-m", "lightning_rl", *resume]
    assert main(resume) == 0
    assert same_weights(LAST, fit("unbroken", *args))
    assert rows("run") == rows("unbroken")


def test_a_second_signal_aborts():
    process = start(*PPO, callback(Hang, step=2048))
    while "Hanging" not in process.stderr.readline():
        assert process.poll() is None
    process.send_signal(signal.SIGINT)
    while "Stopping" not in process.stderr.readline():
        assert process.poll() is None
    time.sleep(2 * ECHO_SECONDS)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert process.returncode == -signal.SIGINT
    assert lightning_rl.load(LAST, trust=True).model.clock.env_steps <= 2048


def test_devices_is_all_it_takes_and_ctrl_c_stops_every_rank():
    process = start(*PPO, "--trainer.devices=2", "--model.total_timesteps=1e6", "--model.n_workers=1")
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    _, errors = process.communicate(timeout=60)  # which also waits for every process that shares the pipes
    assert process.returncode == 130
    assert [line.split()[0] for line in errors.splitlines() if line][:3] == ["Training", "Stopping", "Stopped"]
    assert len(torch.load(LAST)["lightning_rl"]["ranks"]) == 2


@pytest.mark.exhaustive
def test_two_nodes_under_torchrun():
    launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    args = ["-m", "lightning_rl", "fit", *PPO, SHORT, "--run_dir=run", "--trainer.num_nodes=2", callback(SaveEachRank)]
    nodes = [subprocess.Popen([*launch, f"--node-rank={node}", *args]) for node in range(2)]
    assert [node.wait(timeout=180) for node in nodes] == [0, 0]
    assert same_weights("rank_0.pt", "rank_1.pt")
    assert results("run")["env_steps"] == 1024


def test_ranks_with_uneven_shares_stop_early_together_and_merge_their_statistics():
    options = ["--model.n_envs=3", "--model.batch_size=32", "--model.target_kl=1e-5", "--model.total_timesteps=960"]
    options += [
        "--model.env=Counter-v0",
        "--model.policy.normalize_observations=true",
        "--model.normalize_rewards=true",
    ]
    assert run_on_two_ranks(*PPO, *options, "--run_dir=run", callback(SaveEachRank)) == [0, 0]
    assert same_weights("rank_0.pt", "rank_1.pt")
    checkpoint = torch.load(LAST)
    assert checkpoint["global_step"] < 10 * 4 * 3
    assert checkpoint["state_dict"]["networks.0.normalizer.moments.0.count"] == 960
    assert checkpoint["state_dict"]["reward_scalers.0.moments.count"] == 960


def test_one_ranks_crash_ends_the_other():
    faulty = ["--model.env=Faulty-v0", "--model.env_kwargs.rank=1", "--run_dir=run"]
    assert run_on_two_ranks(*PPO, *faulty) == [1, 1]
    assert lightning_rl.load(LAST).model.clock.env_steps <= 256


def test_a_run_goes_on_with_another_number_of_ranks_and_keeps_its_replay(capsys):
    assert run_on_two_ranks(*DQN, SHORT, "--run_dir=run", callback(SignalAt, step=512)) == [143, 0]
    before = [rank["replay"] for rank in torch.load(LAST)["lightning_rl"]["ranks"]]
    assert main(["fit", f"--ckpt_path={LAST}", "--trust", "--trainer.devices=1"]) == 0
    assert "saved on 2 device(s)" in capsys.readouterr().err

    def observations(replay):
        return next(iter(replay.values()))[0]["piece"]["steps"]["observation"]["__array__"]

    (after,) = torch.load(LAST)["lightning_rl"]["ranks"]
    assert not torch.equal(*map(observations, before))
    assert torch.equal(observations(after["replay"])[:64], torch.cat([*map(observations, before)], dim=1))
    assert run_on_two_ranks(f"--ckpt_path={LAST}", "--trust", "--model.total_timesteps=1536") == [0, 0]


class RankZeroFails(Callback):
    def on_train_batch_end(self, trainer, model, *_):
        if model.clock.env_steps >= 1024:
            if trainer.is_global_zero:
                raise ValueError("Rank zero has had enough.")
            time.sleep(600)  # as in a collective of NCCL, which does not notice


@pytest.mark.exhaustive
def test_rank_zero_s_exception_ends_the_others():
    process = start(*PPO, "--trainer.devices=2", callback(RankZeroFails))
    _, errors = process.communicate(timeout=120)  # which waits for every process that shares the pipes
    assert process.returncode == 1
    assert "Rank zero has had enough." in errors


class CountAllReduces(Callback):
    def on_train_start(self, trainer, model):
        self.calls = 0
        trainer.strategy.model.register_comm_hook(None, self.count)

    def count(self, _, bucket):
        self.calls += 1
        return allreduce_hook(None, bucket)

    def on_train_end(self, trainer, model):
        Path("calls").write_text(str(self.calls))


@pytest.mark.parametrize(("width", "by_ddp"), [(64, False), (1024, True)])
def test_ddp_averages_a_large_network_s_gradients(width, by_ddp):
    args = [*PPO, "--model.total_timesteps=256", f"--model.policy.net_arch=[{width},{width}]", "--run_dir=run"]
    assert run_on_two_ranks(*args, callback(CountAllReduces), callback(SaveEachRank)) == [0, 0]
    assert same_weights("rank_0.pt", "rank_1.pt")
    assert (Path("calls").read_text() != "0") == by_ddp
