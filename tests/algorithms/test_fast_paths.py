"""Each shortcut against the plain way that it stands for."""

import shutil
import signal
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

from lightning_rl import A2C, PPO, Schedule
from lightning_rl.algorithms.descent import Stepper, clipped, gradients_of
from lightning_rl.cli.main import main
from lightning_rl.data.collector import Collector
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.errors import RunError
from lightning_rl.networks import ActorCritic
from lightning_rl.networks.layers import mlp
from tests.helpers import QUICK_TEST, SignalAt, callback, fit, same_weights, train, weights

QUICK = {"env": "CartPole-v1", "evaluation": Evaluation(episodes=1, validations=0), "total_timesteps": 256, "n_envs": 4}


def test_large_layers_give_torchs_own_outputs_and_gradients():
    ours = mlp(40, [64, 64], 3, "tanh", None)
    plain = nn.Sequential(nn.Linear(40, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 3))
    plain.load_state_dict(ours.state_dict())
    inputs = torch.randn(2, 2048, 40)
    torch.testing.assert_close(ours(inputs), plain(inputs))
    torch.testing.assert_close(
        *(gradients_of([net(inputs).square().mean()], [*net.parameters()]) for net in (ours, plain))
    )
    seen = []
    ours[1].register_forward_hook(lambda *_: seen.append(1))
    ours(inputs)
    assert seen == [1]


@pytest.mark.parametrize("options", [{}, {"amsgrad": True, "eps": 0.1}, {"weight_decay": 0.1}])
def test_an_update_equals_torchs_backward_clip_and_step(options):
    plain = deepcopy(ours := nn.Sequential(nn.Conv2d(2, 3, 2), nn.Flatten(), nn.Linear(12, 1)))
    stepper, optimizer = (torch.optim.Adam(net.parameters(), fused=True, **options) for net in (ours, plain))
    stepper = Stepper(stepper)
    for inputs in 5 * torch.randn(4, 8, 3, 3, 2).permute(0, 1, 4, 2, 3):
        stepper.step(clipped(gradients_of([ours(inputs).square().mean()], stepper.parameters), 0.5))
        optimizer.zero_grad()
        plain(inputs).square().mean().backward()
        nn.utils.clip_grad_norm_(plain.parameters(), 0.5, foreach=True)
        optimizer.step()
    assert same_weights(ours, plain)


def test_one_pass_over_a_rollout_equals_two():
    models = []
    for one_pass in (True, False):
        torch.manual_seed(0)
        models.append(A2C(**QUICK))
        models[-1]._one_pass = one_pass
    torch.testing.assert_close(*(weights(train(model)) for model in models))


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_a_compiled_run_follows_its_schedules_as_the_plain_one_does_and_compiles_once():
    options = {"n_steps": 8, "batch_size": 16, "n_epochs": 2, "clip_range": Schedule(0.01, 0.0), **QUICK}
    models = []
    with torch._dynamo.config.patch(error_on_recompile=True):
        for compile in (True, False):
            torch.manual_seed(0)
            models.append(train(PPO(ent_coef=Schedule(0.0, 1.0), compile=compile, **options)))
    torch.testing.assert_close(*map(weights, models), atol=1e-4, rtol=1e-3)
    assert not same_weights(*models)


def test_a_failing_compiler_gets_a_message(monkeypatch):
    def broken(*_):
        raise torch._dynamo.exc.BackendCompilerFailed(print, OSError("no Python.h"), None)

    monkeypatch.setattr("torch.compile", lambda *_, **__: broken)
    with pytest.raises(RunError, match="compile failed"):
        train(A2C(compile=True, **QUICK))


def test_a_vector_envs_reset_step_reaches_no_loss_and_no_length():
    env = EnvRecipe("CartPole-v1", vectorized=True).make(4)
    policies = {name: ActorCritic(*spaces) for name, (_, *spaces) in env.groups.items()}
    collector = Collector(env, policies, np.random.SeedSequence(0), torch.device("cpu"))
    (batch,) = collector.collect(200).values()
    assert batch.terminated.sum() > 10
    assert (batch.valid[1:] == ~batch.terminated[:-1]).all()
    assert (batch.start[2:] == batch.terminated[:-2]).all()
    assert np.abs(batch.observation[batch.start]).max() <= 0.05
    assert collector.episodes.means()["length"] == collector.episodes.means()["return"]


def test_a_run_on_a_vector_env_resumes_exactly():
    args = [
        "--model=A2C",
        "--model.env=CartPole-v1",
        "--model.vectorized=true",
        "--model.total_timesteps=2048",
        *QUICK_TEST,
    ]
    stopping = ["--trainer.accelerator=cpu", "--run_dir=broken", callback(SignalAt, step=1024)]
    assert main(["fit", *args, *stopping]) == 128 + signal.SIGTERM
    assert main(["fit", "--ckpt_path=broken/checkpoints/last.ckpt", "--trust"]) == 0
    assert same_weights("broken/checkpoints/last.ckpt", fit("unbroken", *args))
