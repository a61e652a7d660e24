"""Each shortcut against the plain way that it stands for."""

import signal
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from lightning_rl import A2C, PPO
from lightning_rl.cli.main import main
from lightning_rl.data.collector import Collector
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.networks import ActorCritic
from lightning_rl.networks.layers import mlp
from lightning_rl.networks.memory import Memory, RecurrentMemory
from lightning_rl.tasks.baba.network.things import list_things
from tests.helpers import QUICK_TEST, SignalAt, callback, fit, same_weights, train, weights

QUICK = {"env": "CartPole-v1", "evaluation": Evaluation(episodes=1, validations=0), "total_timesteps": 256, "n_envs": 4}


def test_large_layers_give_torchs_own_outputs_and_gradients(monkeypatch):
    monkeypatch.setattr("lightning_rl.networks.layers.MKL_LAGS", True)
    ours = mlp(40, [64, 64], 3, "tanh", None)
    plain = nn.Sequential(nn.Linear(40, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 3))
    plain.load_state_dict(ours.state_dict())
    inputs = torch.randn(2, 2048, 40)
    torch.testing.assert_close(ours(inputs), plain(inputs))
    torch.testing.assert_close(
        *(torch.autograd.grad(net(inputs).square().mean(), [*net.parameters()]) for net in (ours, plain))
    )


@pytest.mark.parametrize("chance_of_start", [0.0, 0.2, 1.0])
def test_the_unrolled_gru_gives_torchs_own_outputs_and_gradients(chance_of_start):
    torch.manual_seed(0)
    memory = RecurrentMemory(3, 5)
    inputs, state = torch.randn(7, 4, 3, requires_grad=True), torch.randn(4, 5, requires_grad=True)
    start, direction = torch.rand(7, 4) < chance_of_start, torch.randn(7, 4, 5)
    ours, step_by_step = memory.unroll(inputs, state, start), Memory.unroll(memory, inputs, state, start)
    torch.testing.assert_close(ours, step_by_step)
    leaves = [inputs, state, *memory.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(each, leaves, direction) for each in (ours, step_by_step)))


@pytest.mark.parametrize("memory", [None, "gru", "transformer"])
def test_ppo_takes_its_targets_from_the_features_of_acting(memory):
    class Checked(PPO):
        def targets(self, group, rollout):
            policy = self.policies[group]
            assert policy.acted.of(rollout) is not None
            assert policy.acted.of(rollout._replace(observation=rollout.next_observation)) is None
            reused = super().targets(group, rollout)
            policy.acted.forget()
            torch.testing.assert_close(reused, super().targets(group, rollout), rtol=1e-4, atol=1e-4)
            checked.append(group)
            return reused

    checked = []
    train(Checked(**QUICK, n_steps=32, n_epochs=2, policy=partial(ActorCritic, memory=memory)))
    assert len(checked) == 2


def test_one_pass_over_a_rollout_equals_two():
    models = []
    for one_pass in (True, False):
        torch.manual_seed(0)
        models.append(A2C(**QUICK))
        models[-1]._one_pass = one_pass
    torch.testing.assert_close(*(weights(train(model)) for model in models))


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


def test_one_board_is_listed_as_a_batch_lists_it():
    grid = (torch.rand(1, 5, 7, 3) < 0.1).to(torch.int8)
    alone, twice = list_things(grid), list_things(grid.repeat(2, 1, 1, 1))
    assert [part[0].tolist() for part in alone] == [part[1].tolist() for part in twice]
    assert alone.present.sum() == grid.sum() > 1
