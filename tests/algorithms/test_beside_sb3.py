"""Stable-Baselines3 repeats each update of a fit, from the same weights, experience and noise."""

from functools import partial

import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch.nn.utils import parameters_to_vector

from lightning_rl import A2C, DQN, PPO, SAC, TD3
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.networks import ActorCritic, QNetwork, SACPolicy, TD3Policy
from tests.helpers import train

NET_ARCH = [32, 32]
POLICIES = {A2C: ActorCritic, DQN: QNetwork, PPO: ActorCritic, SAC: SACPolicy, TD3: TD3Policy}


def pair(method, env, shared, ours, theirs):
    torch.manual_seed(0)
    policy = partial(POLICIES[method], net_arch=NET_ARCH, normalize_observations=False)
    model = method(env, policy=policy, evaluation=Evaluation(1, validations=0), **shared, **ours)
    network = {"policy_kwargs": {"net_arch": NET_ARCH}, "device": "cpu"}
    peer = getattr(sb3, method.__name__)("MlpPolicy", make_vec_env(env, model.n_envs), **network, **shared, **theirs)
    peer.set_logger(Logger(None, []))
    with torch.no_grad():
        for their_weight, weight in zip(their_weights(peer), our_weights(model), strict=True):
            their_weight.copy_(weight)
    return model, peer


def our_weights(model):
    (policy,) = model.networks
    weights = list(policy.parameters())
    if isinstance(model, SAC):  # SB3 has one layer for the means and another for the deviations
        (mean_weight, std_weight), (mean_bias, std_bias) = weights[4].chunk(2), weights[5].chunk(2)
        weights[4:6] = mean_weight, mean_bias, std_weight, std_bias
    return weights


def their_weights(peer):
    if isinstance(peer, sb3.SAC | sb3.TD3):
        return [*peer.actor.parameters(), *peer.critic.parameters()]
    if isinstance(peer, sb3.DQN):
        return list(peer.q_net.parameters())
    policy, hidden = peer.policy, peer.policy.mlp_extractor
    layers = hidden.policy_net, policy.action_net, hidden.value_net, policy.value_net
    return [*policy.parameters(recurse=False), *(weight for layer in layers for weight in layer.parameters())]


def distance_after_training(model, peer):
    """Between the two, as a share of how far the weights have moved."""
    before = parameters_to_vector(their_weights(peer))
    train(model)
    found, expected = parameters_to_vector(our_weights(model)), parameters_to_vector(their_weights(peer))
    return (found - expected).norm() / (expected - before).norm()


def repeat_updates(model, peer, before_each=lambda samples: None):
    update = model.update

    def both(minibatch):
        ((batch, _),) = minibatch.values()
        fields = batch.observation, batch.action, batch.next_observation, batch.terminated.float(), batch.reward
        samples = ReplayBufferSamples(*(field.reshape(batch.start.numel(), -1) for field in fields))
        peer.replay_buffer.sample = lambda *args, **kwargs: samples
        with torch.random.fork_rng([]):
            before_each(samples)
            peer.train(gradient_steps=1)
        return update(minibatch)

    model.update = both


BOTH_STEPS = pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.exhaustive)])


@BOTH_STEPS
def test_sac(compile, monkeypatch):
    model, peer = pair(SAC, "Pendulum-v1", {"buffer_size": 500}, {"total_timesteps": 220, "compile": compile}, {})
    peer.critic_target.load_state_dict(peer.critic.state_dict())
    peer.actor.action_dist.epsilon = 0.0  # it guards a logarithm, which has an exact form here
    noise = []  # it draws for the actor first and for the target second, so they are taken from the end
    monkeypatch.setattr(torch.distributions.Normal, "rsample", lambda self: self.loc + self.scale * noise.pop())
    repeat_updates(model, peer, lambda samples: noise.extend(torch.randn_like(samples.actions) for _ in range(2)))
    assert distance_after_training(model, peer) < 1e-3
    torch.testing.assert_close(model.log_temperature, peer.log_ent_coef)


@BOTH_STEPS
def test_td3(compile):
    model, peer = pair(TD3, "Pendulum-v1", {"buffer_size": 500}, {"total_timesteps": 220, "compile": compile}, {})
    peer.critic_target.load_state_dict(peer.critic.state_dict())
    peer.actor_target.load_state_dict(peer.actor.state_dict())
    repeat_updates(model, peer)
    assert distance_after_training(model, peer) < 1e-3


def test_dqn():
    shared = {"buffer_size": 500, "learning_starts": 100, "learning_rate": 1e-3, "n_steps": 1}
    ours = {"total_timesteps": 480, "target_update_interval": 500, "double": False, "huber": True}
    model, peer = pair(DQN, "CartPole-v1", shared, ours, {})
    peer.q_net_target.load_state_dict(peer.q_net.state_dict())
    repeat_updates(model, peer)
    assert distance_after_training(model, peer) < 1e-3


@torch.no_grad()
def fill_rollout_buffer(peer, rollout):
    """As SB3's own collecting does, which adds the value after a time limit to the reward."""
    peer.rollout_buffer.reset()
    flow = rollout.observation, rollout.action, rollout.reward, rollout.next_observation
    steps = zip(
        *(field[:, :, 0] for field in (*flow, rollout.start, rollout.terminated, rollout.truncated)), strict=True
    )
    for observation, action, reward, following, start, terminated, truncated in steps:
        value, log_prob, _ = peer.policy.evaluate_actions(observation, action)
        next_value = peer.policy.predict_values(following)
        paid = reward + peer.gamma * next_value.flatten() * (truncated & ~terminated)
        peer.rollout_buffer.add(observation.numpy(), action.numpy(), paid.numpy(), start.numpy(), value, log_prob)
    peer.rollout_buffer.compute_returns_and_advantage(next_value, (terminated | truncated).numpy())


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize(
    ("method", "shared", "theirs"),
    [(PPO, {"batch_size": 64, "n_epochs": 4, "clip_range": 0.02}, {}), (A2C, {}, {"use_rms_prop": False})],
    ids=["PPO", "A2C"],
)
def test_rollouts_with_terminations_and_time_limits(method, shared, theirs, env):
    # SB3 standardises advantages by the deviation of a sample, and this library by that of a population.
    common = {"n_steps": 32, "learning_rate": 1e-3, "gae_lambda": 0.9, "ent_coef": 0.01, "normalize_advantage": False}
    ours = {"n_envs": 2, "total_timesteps": 640, "normalize_rewards": False, "optimizer_kwargs": {"eps": 1e-5}}
    model, peer = pair(method, env, common | shared, ours | {"env_kwargs": {"max_episode_steps": 20}}, theirs)
    learn = model.learn

    def both(experience):
        fill_rollout_buffer(peer, *experience.values())
        peer.train()
        learn(experience)

    model.learn = both
    assert distance_after_training(model, peer) < 1e-3
