"""Stable-Baselines3 repeats each update of a fit, from the same weights, minibatch and noise."""

from functools import partial

import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch.nn.utils import parameters_to_vector

from lightning_rl import SAC, TD3
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.networks import SACPolicy, TD3Policy
from tests.helpers import train

METHODS = {"SAC": (SAC, SACPolicy, sb3.SAC), "TD3": (TD3, TD3Policy, sb3.TD3)}


def our_weights(policy):
    actor = list(policy.actor.parameters())
    if isinstance(policy, SACPolicy):  # SB3 has one layer for the means and another for the deviations
        (mean_weight, std_weight), (mean_bias, std_bias) = actor[-2].chunk(2), actor[-1].chunk(2)
        actor[-2:] = mean_weight, mean_bias, std_weight, std_bias
    return [*actor, *policy.critics.parameters()]


def their_weights(peer):
    return [*peer.actor.parameters(), *peer.critic.parameters()]


def shadow(model, peer, monkeypatch):
    (policy,), update = model.policies.values(), model.update
    peer.set_logger(Logger(None, []))
    with torch.no_grad():
        for theirs, ours in zip(their_weights(peer), our_weights(policy), strict=True):
            theirs.copy_(ours)
    peer.critic_target.load_state_dict(peer.critic.state_dict())
    if isinstance(peer, sb3.TD3):
        peer.actor_target.load_state_dict(peer.actor.state_dict())
    else:
        peer.actor.action_dist.epsilon = 0.0  # it guards a logarithm, which has an exact form here
    noise = []
    monkeypatch.setattr(torch.distributions.Normal, "rsample", lambda self: self.loc + self.scale * noise.pop())

    def both(minibatch):
        ((batch, _),) = minibatch.values()
        fields = batch.observation, batch.action, batch.next_observation, batch.terminated, batch.reward
        samples = ReplayBufferSamples(*(field.reshape(batch.start.numel(), -1).float() for field in fields))
        peer.replay_buffer.sample = lambda *args, **kwargs: samples
        with torch.random.fork_rng([]):
            if isinstance(peer, sb3.SAC):  # it draws for the actor first, and for the target second
                noise[:] = torch.randn_like(samples.actions), torch.randn_like(samples.actions)
            peer.train(gradient_steps=1)
        return update(minibatch)

    model.update = both


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("name", METHODS)
def test_the_defaults_reach_the_peers_weights(name, compile, monkeypatch):
    ours, policy_class, theirs = METHODS[name]
    torch.manual_seed(0)
    policy = partial(policy_class, net_arch=(32, 32), normalize_observations=False)
    model = ours(
        "Pendulum-v1", policy=policy, total_timesteps=220, compile=compile, evaluation=Evaluation(1, validations=0)
    )
    peer = theirs("MlpPolicy", "Pendulum-v1", buffer_size=1, policy_kwargs={"net_arch": [32, 32]}, device="cpu")
    shadow(model, peer, monkeypatch)
    before = parameters_to_vector(their_weights(peer))
    train(model)
    found, expected = parameters_to_vector(our_weights(*model.networks)), parameters_to_vector(their_weights(peer))
    assert (found - expected).norm() < 1e-3 * (expected - before).norm()
    if name == "SAC":
        torch.testing.assert_close(model.log_temperature, peer.log_ent_coef)
