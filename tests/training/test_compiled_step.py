"""The compiled step against the plain one."""

import shutil
import signal
from functools import partial

import pytest
import torch
from pytorch_lightning import Callback
from torch import nn

from lightning_rl import A2C, DQN, DRRN, MADDPG, PPO, SAC, TD3, QLearning, Schedule
from lightning_rl.cli.main import main
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.networks import ActorCritic, LinearQNetwork, QNetwork, SACPolicy, TD3Policy
from lightning_rl.runs.checkpoint_file import get_state, read_checkpoint
from lightning_rl.tasks.home_world.networks import Counts
from lightning_rl.training import Loss
from lightning_rl.training.internals import has_torch_hooks
from tests.helpers import QUICK_TEST, SignalAt, callback, fit, rows, run_on_two_ranks, same_weights, train, weights

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")

QUICK = {"env": "CartPole-v1", "evaluation": Evaluation(1, validations=0), "total_timesteps": 96, "n_envs": 4}
REPLAY = {"learning_starts": 16, "batch_size": 8, "train_freq": 2, "gradient_steps": 1}
ROLLOUTS = {"n_steps": 8, "batch_size": 16, "n_epochs": 2, "policy": partial(ActorCritic, net_arch=(8,))}
Q = {"policy": partial(QNetwork, net_arch=(8,))}
METHODS = {
    "PPO": partial(PPO, **ROLLOUTS, clip_range=Schedule(0.01, 0.0), learning_rate=Schedule(0.01, 0.001)),
    "A2C": partial(A2C, n_steps=4, policy=ROLLOUTS["policy"], optimizer_kwargs={"weight_decay": 0.1}),
    "DQN": partial(DQN, **REPLAY, **Q, optimizer_class=torch.optim.AdamW),
    "DRRN": partial(DRRN, **REPLAY, **Q),
    "QLearning": partial(QLearning, **Q, learning_rate=Schedule(0.01, 0.001), optimizer_kwargs={"weight_decay": 0.1}),
    "momentum": partial(QLearning, **Q, learning_rate=0.001, optimizer_kwargs={"momentum": 0.5}),
    "MADDPG": partial(MADDPG, **REPLAY, policy=ROLLOUTS["policy"]),
    "SAC": partial(SAC, **REPLAY, policy=partial(SACPolicy, net_arch=(8,))),
    "TD3": partial(TD3, **REPLAY, policy=partial(TD3Policy, net_arch=(8,))),
}
LAST = "run/checkpoints/last.ckpt"


def both_ways(make, **options):
    models = []
    for compile in (True, False):
        torch.manual_seed(0)
        models.append(train(make(**(QUICK | {"compile": compile} | options))))
    return models


def untraceable(model):
    return [name for updater in model.optimization.updaters for name in updater.untraceable]


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.usual("PPO", "DQN")
def test_the_two_steps_agree(name, monkeypatch):
    plain_steps, backward = [], torch.Tensor.backward
    monkeypatch.setattr(torch.Tensor, "backward", lambda *args, **more: plain_steps.append(backward(*args, **more)))
    compiled, plain = both_ways(METHODS[name], **{"env": "Pendulum-v1"} if name in ("SAC", "TD3") else {})
    assert not untraceable(compiled)
    assert compiled.global_step == plain.global_step == len(plain_steps)
    torch.testing.assert_close(weights(compiled), weights(plain), atol=1e-4, rtol=1e-3)
    for ours, theirs in zip(compiled.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-2)
    ignored = {"train_seconds": 0}
    assert compiled.rows.latest | ignored == pytest.approx(plain.rows.latest | ignored, abs=1e-3, rel=1e-3)


@pytest.mark.exhaustive
def test_home_world_is_traced():
    policy = partial(LinearQNetwork, encoder=Counts)
    compiled, plain = both_ways(partial(QLearning, policy=policy, learning_rate=0.01), env="lightning_rl/HomeWorld-v0")
    assert not untraceable(compiled)
    torch.testing.assert_close(weights(compiled), weights(plain))


@pytest.mark.exhaustive
def test_target_kl_stops_both_steps_at_the_same_update():
    compiled, plain = both_ways(partial(PPO, **ROLLOUTS), target_kl=1e-5, learning_rate=0.01)
    assert 3 <= compiled.global_step == plain.global_step < 12
    assert not untraceable(compiled)


class Logs(A2C):
    def loss(self, *args):
        self.log("own", 1.0)
        return super().loss(*args)


class Branches(A2C):
    def loss(self, *args):
        loss = super().loss(*args)
        return loss if loss.total > 0 else Loss(2 * loss.total, loss.logged)


class KeepsWeights(A2C):
    def setup(self, stage):
        self.kept = list(self.networks[0].actor.parameters())

    def loss(self, *args):
        return super().loss(*args).plus({"decay": self.kept[0].square().sum()})


@pytest.mark.parametrize(
    "algorithm", [Logs, Branches, KeepsWeights, partial(A2C, policy=partial(ActorCritic, memory="gru"))]
)
def test_what_cannot_be_traced_takes_the_plain_step_and_says_so_once(algorithm, capsys):
    assert same_weights(*both_ways(algorithm))
    assert capsys.readouterr().err.count("updates take the plain step") == 1


def test_without_a_compiler_the_plain_step_runs(monkeypatch, capsys):
    def broken(*_):
        raise OSError("no Python.h")

    monkeypatch.setattr("torch.compile", lambda *_, **__: broken)
    assert same_weights(*both_ways(A2C))
    assert "no Python.h" in capsys.readouterr().err


@pytest.mark.exhaustive
def test_a_change_in_mid_run_reaches_the_compiled_step():
    class Patch(Callback):
        def on_train_epoch_start(self, trainer, model):
            if model.clock.env_steps == 32:
                model.vf_coef = 0.0
            if model.clock.env_steps == 64:
                model.networks[0].actor[0].weight.register_hook(lambda gradient: seen.append(model.compile_flag))

    models, seen = [], []
    for compile in (True, False):
        torch.manual_seed(0)
        models.append(METHODS["PPO"](**QUICK, compile=compile))
        models[-1].compile_flag = compile
        train(models[-1], callbacks=Patch())
    torch.testing.assert_close(*map(weights, models), atol=1e-4, rtol=1e-3)
    assert seen == [True] * 4 + [False] * 4


@pytest.mark.parametrize(
    "register",
    [
        lambda layer, _: layer.register_forward_hook(print),
        lambda layer, _: layer.register_forward_pre_hook(print),
        lambda layer, _: layer.register_full_backward_hook(print),
        lambda layer, _: layer.register_full_backward_pre_hook(print),
        lambda layer, _: layer.weight.register_hook(print),
        lambda layer, _: layer.weight.register_post_accumulate_grad_hook(print),
        lambda _, optimizer: optimizer.register_step_pre_hook(print),
        lambda _, optimizer: optimizer.register_step_post_hook(print),
        lambda *_: nn.modules.module.register_module_forward_hook(print),
    ],
)
def test_every_kind_of_torch_hook_is_found(register):
    layer = nn.Linear(1, 1)
    optimizer = torch.optim.SGD(layer.parameters())
    with register(layer, optimizer):
        assert has_torch_hooks(layer, [optimizer])
    assert not has_torch_hooks(layer, [optimizer])


ARGS = ["--model=PPO", "--model.env=CartPole-v1", "--model.n_steps=32", "--model.n_epochs=2", *QUICK_TEST]
ARGS += ["--model.policy.net_arch=[8]", "--model.total_timesteps=1024", "--model.learning_rate={start: 0.01, end: 0}"]


def test_the_default_follows_the_updates_ahead_and_a_resumed_run_keeps_the_choice(monkeypatch):
    def compiled(path):
        return get_state(read_checkpoint(path))["ranks"][0]["optimization"]["compiled"]

    plain = fit("plain", *ARGS)
    monkeypatch.setattr("lightning_rl.training.optimization.WORTH_COMPILING", 24)  # 16 updates of 128 rows
    unbroken = fit("unbroken", *ARGS)
    stopping = ["--trainer.accelerator=cpu", "--run_dir=run", callback(SignalAt, step=512)]
    assert main(["fit", *ARGS, *stopping]) == 128 + signal.SIGTERM
    assert main(["fit", f"--ckpt_path={LAST}", "--trust"]) == 0
    assert [compiled(path) for path in (plain, unbroken, LAST)] == [False, True, True]
    assert [same_weights(LAST, other) for other in (plain, unbroken)] == [False, True]
    assert rows("run") == rows("unbroken")


@pytest.mark.exhaustive
def test_two_compiled_ranks_resume_exactly():
    args = [*ARGS, "--model.compile=true"]
    assert run_on_two_ranks(*args, "--run_dir=unbroken") == [0, 0]
    assert run_on_two_ranks(*args, "--run_dir=run", callback(SignalAt, step=512)) == [128 + signal.SIGTERM, 0]
    assert run_on_two_ranks(f"--ckpt_path={LAST}", "--trust") == [0, 0]
    assert same_weights(LAST, "unbroken/checkpoints/last.ckpt")
    for rank in get_state(read_checkpoint(LAST))["ranks"]:
        assert rank["optimization"]["updaters"]["total"] == {"n_steps": 16, "untraceable": []}
