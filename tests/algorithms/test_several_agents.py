from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from lightning_rl import MADDPG, PPO, Agent
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.errors import InputError, RunError
from lightning_rl.functional import mutual_information
from lightning_rl.networks import ActorCritic, Signaller
from lightning_rl.networks.central import seen_from
from lightning_rl.networks.heads import make_head
from tests.helpers import train

QUICK = {"evaluation": Evaluation(episodes=64, validations=0), "n_envs": 16}


class Deputy(ParallelEnv):
    """Only the `deputy` sees a bit, and only its action counts. It is paid nothing, and the `chief` 1 for the bit.

    With `shared`, both are paid.
    """

    possible_agents = ("chief", "deputy")
    state_space = spaces.Box(0, 1, (1,))

    def __init__(self, continuous=False, shared=True):
        self.continuous, self.shared = continuous, shared

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Box(0, 1, (1,)) if self.continuous and agent == "deputy" else spaces.Discrete(2)

    def state(self):
        return np.array([self.bit], np.float32)

    def reset(self, seed=None, options=None):
        self.agents, self.bit = list(self.possible_agents), int(np.random.default_rng(seed).integers(2))
        return {"chief": 0, "deputy": self.bit}, {}

    def step(self, actions):
        pay = 1 - abs(np.ravel(actions["deputy"])[0] - self.bit) if self.shared else self.bit
        self.agents, ended = [], dict.fromkeys(actions, True)
        return dict.fromkeys(actions, 0), dict.fromkeys(actions, float(pay)), ended, {}, {}


ENV = f"{__name__}.Deputy"


@pytest.mark.parametrize("continuous", [False, True])
def test_maddpg_finds_the_optimum_and_a_critic_knows_the_other_agents_action(continuous):
    options = {"total_timesteps": 4_000, "learning_starts": 200, "learning_rate": 0.01, "normalize_rewards": False}
    model = train(MADDPG(ENV, env_kwargs={"continuous": continuous}, **options, **QUICK))
    assert model.results()["metrics"]["test/return"] > 0.97
    if not continuous:  # the chief's action, the deputy's, and then their observations, with the bit at 1
        inputs = torch.tensor([[1.0, 0, 0, 1, 1, 0, 0, 1], [1, 0, 1, 0, 1, 0, 0, 1]])
        assert model.policies["chief"].critic(inputs).flatten().tolist() == pytest.approx([1, 0], abs=0.1)


def test_maddpg_takes_unlike_agents_that_come_and_go():
    model = train(MADDPG("tests.toys.Relay", total_timesteps=3_000, learning_starts=200, learning_rate=0.01, **QUICK))
    assert Agent(model).predict({"late": np.ones(1, np.float32)})[0]["late"] > 0


@pytest.mark.parametrize(("central", "error"), [(None, 0.25), ("observations", 0), ("state", 0)])
def test_only_a_central_critic_can_value_what_another_agent_sees(central, error):
    errors = []

    class Probe(PPO):
        def loss(self, batch, prediction, targets):
            errors.append((prediction.value - targets.returns).square().mean().item())
            return super().loss(batch, prediction, targets)

    options = {"total_timesteps": 2_048, "n_steps": 16, "normalize_rewards": False, "env_kwargs": {"shared": False}}
    train(Probe(ENV, policy=partial(ActorCritic, central_critic=central), **options, **QUICK))
    assert errors[-2] == pytest.approx(error, abs=0.02)  # the chief's


def test_what_cannot_work_is_refused():
    with pytest.raises(InputError, match="no global state"):
        PPO("CartPole-v1", policy=partial(ActorCritic, central_critic="state"))
    with pytest.raises(InputError, match="no memory"):
        MADDPG(ENV, policy=partial(ActorCritic, memory="gru"))
    with pytest.raises(InputError, match=r"need Discrete\(6\)"):
        PPO("CartPole-v1", policy=partial(ActorCritic, action_factors=(2, 3)))
    with pytest.raises(RunError, match="loss_weights names signaling"):
        train(PPO("CartPole-v1", loss_weights={"signaling": 1}, total_timesteps=1))


def test_loss_weights_scale_a_networks_own_loss():
    policy = partial(Signaller, topic=(0,), action_factors=(1, 2))
    options = {"policy": policy, "total_timesteps": 1, "learning_rate": 0, "n_epochs": 1, **QUICK}
    logged = []
    for weight in (1, {"start": 3, "end": 0}):
        torch.manual_seed(0)
        logged.append(train(PPO("CartPole-v1", loss_weights={"signalling": weight}, **options)).rows.latest)
    assert logged[1]["loss/signalling"] == pytest.approx(3 * logged[0]["loss/signalling"])


def test_each_agent_comes_first_in_its_own_joint_view():
    vectors = {"team": torch.tensor([[[1.0], [2], [3]]]), "other": torch.tensor([[[8.0, 9]]])}
    assert seen_from("team", vectors).tolist() == [[[1, 2, 3, 8, 9], [2, 3, 1, 8, 9], [3, 1, 2, 8, 9]]]
    assert seen_from("other", vectors).tolist() == [[[8, 9, 1, 2, 3]]]


@pytest.mark.parametrize(("space", "factors"), [(spaces.Discrete(6), None), (spaces.Discrete(6, start=1), (2, 3))])
def test_a_relaxed_action_is_exactly_one_hot_and_carries_a_gradient(space, factors):
    head = make_head(space, factors=factors)
    outputs = torch.randn(500, head.n_outputs, requires_grad=True)
    vector, _ = head.relax(head(outputs, None))
    assert set(vector.flatten().tolist()) == {0, 1}
    assert vector.sum(1).tolist() == [len(factors or [6])] * 500
    assert torch.autograd.grad(vector[:, 0].sum(), outputs)[0][:, 0].min() > 0
    assert factors is None or head.for_env(np.array([[1, 2], [0, 1]])).tolist() == [6, 3]


def test_mutual_information_by_hand():
    label = torch.tensor([5, 5, 9, 9])
    assert mutual_information(torch.eye(2)[[0, 0, 1, 1]], label, None).item() == pytest.approx(np.log(2))
    assert mutual_information(torch.eye(2)[[0, 1, 0, 1]], label, None).item() == pytest.approx(0, abs=1e-6)
    valid = torch.tensor([True, False, False, True])
    assert mutual_information(torch.eye(2)[[0, 1, 0, 1]], label, valid).item() == pytest.approx(np.log(2))


def test_one_hot_k_and_action_k_give_one_trajectory():
    def trajectory(continuous):
        env = EnvRecipe("mpe2.simple_spread_v4", {"continuous_actions": continuous}).make(1)
        ((group, (_, _, space)),) = env.groups.items()
        head, seen = make_head(space), [env.reset(np.arange(1))[group].observation]
        for action in torch.tensor([1, 1, 3, 2, 4, 0, 4]).view(-1, 1, 1).expand(-1, 1, 3):
            # A Box head's outputs span its bounds from -1 to 1.
            sample = 2 * make_head(spaces.Discrete(5)).as_vector(action) - 1 if continuous else action
            seen.append(env.step({group: head.for_env(sample.numpy())}).outcomes[group].view.observation)
        return np.array(seen)

    discrete = trajectory(continuous=False)
    assert discrete[2, 0, 0, 0] < -0.5  # action 1 pushes left
    np.testing.assert_allclose(trajectory(continuous=True), discrete, atol=1e-6)
