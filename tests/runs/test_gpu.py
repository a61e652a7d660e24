"""What only a real GPU can show. `scripts/check_devices` runs these."""

import signal

import pytest
import torch
from pytorch_lightning import Callback

import lightning_rl
from lightning_rl.cli.main import main
from lightning_rl.networks.memory import RecurrentMemory
from tests.helpers import (
    QUICK_TEST,
    SaveEachRank,
    SignalAt,
    callback,
    fit,
    results,
    run_on_two_ranks,
    same_weights,
    weights,
)
from tests.runs.test_processes import DQN, LAST, PPO, SHORT

pytestmark = pytest.mark.gpu
CUDA = "--trainer.accelerator=cuda"
SAC = ["--config=pendulum_sac", "--model.policy.net_arch=[32]", "--model.learning_starts=100", *QUICK_TEST]


class NoWaiting(Callback):
    """After the first few updates, any that waits for the GPU raises."""

    def on_train_start(self, trainer, model):
        update = model.update

        def watched(minibatch):
            torch.cuda.set_sync_debug_mode("error" if trainer.global_step > 12 else "default")
            try:
                return update(minibatch)
            finally:
                torch.cuda.set_sync_debug_mode("default")

        model.update = watched


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize(
    "args",
    [
        [*PPO, "--model.policy.memory=lstm"],
        DQN,
        ["--config=baba_mixed", "--model.n_envs=64", "--model.batch_size=512", *QUICK_TEST],
    ],
)
def test_a_checkpoint_moves_between_gpu_and_cpu(args, precision):
    fit("run", *args, SHORT, "--trainer.accelerator=cuda", f"--trainer.precision={precision}")
    for accelerator, budget in [("cpu", 2048), ("cuda", 3072)]:
        options = [f"--trainer.accelerator={accelerator}", f"--model.total_timesteps={budget}"]
        assert main(["fit", f"--ckpt_path={LAST}", *options]) == 0
        assert results("run")["env_steps"] == budget


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_two_gpus_agree():
    assert run_on_two_ranks(*PPO, SHORT, "--trainer.accelerator=cuda", "--run_dir=run", callback(SaveEachRank)) == [
        0,
        0,
    ]
    assert same_weights("rank_0.pt", "rank_1.pt")


@pytest.mark.parametrize(
    "args",
    [[*PPO, "--model.policy.memory=gru"], [*DQN, "--model.buffer_on_device=true"], SAC],
    ids=["gru", "dqn", "sac"],
)
def test_no_update_waits_and_a_resume_is_exact(args):
    args = [*args, SHORT, CUDA, callback(NoWaiting)]
    unbroken = fit("unbroken", *args)
    assert main(["fit", *args, "--run_dir=run", callback(SignalAt, step=512)]) == 128 + signal.SIGTERM
    assert main(["fit", f"--ckpt_path={LAST}", "--trust"]) == 0
    assert same_weights(unbroken, LAST)
    assert results("run")["device"] == torch.cuda.get_device_name()


@pytest.mark.parametrize("args", [[*PPO, "--model.clip_range={start: 0.2, end: 0.1}"], SAC], ids=["ppo", "sac"])
def test_cuda_graphs_give_the_plain_steps_weights(args, monkeypatch, capsys):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    args = [*args, CUDA, "--model.total_timesteps=256" if args is SAC else SHORT, callback(NoWaiting)]
    plain, compiled = (weights(fit(f"{wanted}", *args, f"--model.compile={wanted}")) for wanted in (False, True))
    assert "plain step" not in (said := capsys.readouterr().err), said
    assert len(replays) > 0.8 * torch.load("True/checkpoints/last.ckpt")["global_step"]
    torch.testing.assert_close(compiled, plain, rtol=0, atol=5e-3)


def test_a_recurrent_layer_is_not_run_in_float16():
    memory = RecurrentMemory(4, 8).cuda()
    with torch.autocast("cuda", torch.bfloat16):
        outputs, _ = memory.run(torch.ones(3, 2, 4, device="cuda"), torch.zeros(2, 8, device="cuda"))
    assert outputs.dtype == torch.float32


def test_auto_leaves_a_tiny_network_on_the_cpu():
    fit("run", *PPO, SHORT, "--trainer.accelerator=auto")
    assert results("run")["device"] == "CPU"
    assert lightning_rl.load(LAST, device="cuda").predict([0.0] * 4)[0] in (0, 1)
