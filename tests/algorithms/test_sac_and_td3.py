import math
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from lightning_rl import SAC, TD3, Agent
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.errors import InputError
from lightning_rl.networks import SACPolicy, TD3Policy
from lightning_rl.networks.distributions import Gaussian, SquashedGaussian
from lightning_rl.networks.noise import Noise
from tests.helpers import train

QUICK = {"evaluation": Evaluation(16, validations=0), "n_envs": 4, "batch_size": 64, "learning_rate": 5e-3, "tau": 0.05}
METHODS = {
    "SAC": partial(SAC, policy=partial(SACPolicy, net_arch=(32, 32)), ent_coef="auto_0.1", **QUICK),
    "TD3": partial(TD3, policy=partial(TD3Policy, net_arch=(32, 32)), action_noise=0.3, **QUICK),
}
LEVER = spaces.Box(10, 14, (1,))


class TwoSteps(gymnasium.Env):
    """Each step pays 1, less the squared distance from 11 and then from 13."""

    observation_space, action_space = spaces.Dict(time=spaces.Discrete(3), one=spaces.Box(0, 1, (1,))), LEVER

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return {"time": 0, "one": np.ones(1, np.float32)}, {}

    def step(self, action):
        assert action in LEVER
        reward, self.time = 1 - (action[0] - (11, 13)[self.time]) ** 2, self.time + 1
        return {"time": self.time, "one": np.ones(1, np.float32)}, float(reward), self.time == 2, False, {}


class LeavesEarly(ParallelEnv):
    """Both are paid for 13, and `hand_1` is there for the first of three steps. Absent, it observes what it did."""

    possible_agents = ("hand_0", "hand_1")

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return LEVER

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, np.zeros(1, np.float32)), {}

    def step(self, actions):
        self.time += 1
        self.agents = ["hand_0"] * (self.time < 3)
        rewards = {agent: 5 - float(action[0] - 13) ** 2 for agent, action in actions.items()}
        return dict.fromkeys(actions, np.zeros(1, np.float32)), rewards, {}, {}, {}


@pytest.mark.parametrize("name", METHODS)
def test_the_best_actions_and_their_values_are_found(name):
    model = train(METHODS[name](f"{__name__}.TwoSteps", gamma=0.5, total_timesteps=3200))
    assert model.results()["metrics"]["test/return"] > 1.9
    observation = {"time": torch.arange(2).view(1, 2, 1), "one": torch.ones(1, 2, 1, 1)}
    q = model.networks[0].q_values(observation, torch.tensor([-0.5, 0.5]).view(1, 2, 1, 1))
    assert q.flatten().tolist() == pytest.approx([1.5, 1] * 2, abs=0.2)
    if name == "SAC":
        assert model.rows.latest["loss/entropy"] == pytest.approx(-1, abs=0.6)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.usual("TD3")
def test_an_absent_agent_teaches_nothing(name):
    model = train(METHODS[name](f"{__name__}.LeavesEarly", gamma=0, learning_rate=2e-3, total_timesteps=3200))
    assert Agent(model).predict({"hand_1": [0.0]})[0]["hand_1"] == pytest.approx([13], abs=0.3)
    q = model.networks[0].q_values(torch.zeros(1, 1, 1, 1), torch.full((1, 1, 1, 1), 0.5))
    assert q.flatten().tolist() == pytest.approx([5, 5], abs=0.3)  # a third of the rows are absent, and pay 0


def test_td3_updates_its_actor_and_targets_after_each_delay():
    model = train(METHODS["TD3"]("Pendulum-v1", policy_delay=3, learning_starts=0, total_timesteps=40))
    assert (model.critic_updater.n_steps, model.actor_updater.n_steps, model.global_step) == (10, 3, 13)


@pytest.mark.parametrize("name", METHODS)
def test_actions_without_bounds_are_refused(name):
    with pytest.raises(InputError, match="need Box actions"):
        METHODS[name]("CartPole-v1")
    with pytest.raises(InputError, match="real bounds"):
        METHODS[name]("Match-v0", env_kwargs={"action": "half_open_box"})


def test_gaussians_agree_with_torchs_when_the_deviation_depends_on_the_state():
    mean, log_std = torch.randn(2, 5, 3, dtype=torch.float64)
    normal = torch.distributions.Normal(mean, log_std.exp())
    torch.testing.assert_close(Gaussian(mean, log_std).entropy(), normal.entropy().sum(-1))
    action, log_prob = SquashedGaussian(mean, log_std).sample_with_log_prob(Noise())
    squashed = torch.distributions.TransformedDistribution(normal, torch.distributions.TanhTransform())
    torch.testing.assert_close(log_prob, squashed.log_prob(action).sum(-1), atol=1e-4, rtol=1e-4)
    _, far_out = SquashedGaussian(torch.tensor([50.0]), torch.zeros(1)).sample_with_log_prob(Noise())
    assert math.isfinite(far_out)
