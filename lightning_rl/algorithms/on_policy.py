"""The base of algorithms that learn from the rollout they have just collected."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, override

import torch
from gymnasium import Space
from torch import Tensor
from torch.optim import Optimizer

from lightning_rl.algorithms.algorithm import MAX_ROUND, Algorithm, RunOptions, only_in_fit
from lightning_rl.data.central import central_sizes
from lightning_rl.data.rollouts import RolloutDataset, choose_chunk_length, in_chunks, shuffled_minibatches
from lightning_rl.envs import BatchedEnv
from lightning_rl.envs.protocol import State
from lightning_rl.envs.trees import map_tree
from lightning_rl.errors import InputError, check_count, check_number
from lightning_rl.functional import generalized_advantages
from lightning_rl.networks import ActorCritic, Batch, Prediction
from lightning_rl.networks.batch import merge_agents
from lightning_rl.networks.central import joint_observations
from lightning_rl.networks.policy import acting
from lightning_rl.options import EnvLike, Unpack
from lightning_rl.training import Loss
from lightning_rl.training.hand_over import HandOver
from lightning_rl.training.schedules import Schedule


class Targets(NamedTuple):
    """What the policy that collected a batch made of it, as [time, env, agent]."""

    log_prob: Tensor
    advantage: Tensor
    returns: Tensor
    """The advantage plus the value: the lambda-return."""


type RolloutMinibatch = dict[str, tuple[Batch, Targets | Tensor]]
"""For each group. In a single pass over a rollout, the values at its time limits stand in for the targets."""


class BaseOptions(RunOptions, total=False):
    n_envs: int
    max_grad_norm: float | None
    optimizer_class: type[Optimizer]


class RolloutOptions(BaseOptions, total=False):
    """The arguments of `OnPolicyAlgorithm` that its methods pass on as they are."""

    policy: Callable[[Space, Space], ActorCritic] | None
    learning_rate: float | Schedule
    gae_lambda: float
    chunk_length: int | None
    normalize_rewards: bool


class OnPolicyAlgorithm(Algorithm[ActorCritic, dict[str, Batch], RolloutMinibatch]):
    """A subclass defines `loss`. The base collects a rollout, estimates advantages, and descends on minibatches.

    Args:
        policy: Makes the actor and critic of a group of agents. By default `ActorCritic`.
        n_steps: Steps of each copy in a rollout.
        batch_size: Steps in a minibatch, over all devices. Null, or more than a rollout has, takes all of it.
        n_epochs: Passes over each rollout.
        gae_lambda: From 0, which trusts the critic after one step, to 1, which uses whole returns.
        chunk_length: For a policy with memory, the steps that a gradient goes back through. It must divide
            `n_steps`. By default a minibatch has about four chunks, or all of a rollout's.
    """

    hand_over = HandOver()

    def __init__(
        self,
        env: EnvLike,
        *,
        policy: Callable[[Space, Space], ActorCritic] | None = None,
        learning_rate: float | Schedule = 1e-3,
        n_steps: int = 128,
        batch_size: int | None = None,
        n_epochs: int = 1,
        gae_lambda: float = 0.95,
        chunk_length: int | None = None,
        normalize_rewards: bool = True,
        **kwargs: Unpack[BaseOptions],
    ) -> None:
        super().__init__(
            env,
            policy=policy or ActorCritic,
            learning_rate=learning_rate,
            normalize_rewards=normalize_rewards,
            **kwargs,
        )
        self.steps_per_round = check_count("n_steps", n_steps, high=MAX_ROUND // self.n_envs)
        self.n_epochs = check_count("n_epochs", n_epochs, high=MAX_ROUND)
        self.gae_lambda = check_number("gae_lambda", gae_lambda, 0, 1)
        rollout_size = self.steps_per_round * self.n_envs
        batch_size = min(
            check_count("batch_size", rollout_size if batch_size is None else batch_size, high=MAX_ROUND), rollout_size
        )
        self.n_minibatches = math.ceil(rollout_size / batch_size)
        self.updates_per_round, self.minibatch_size = self.n_epochs * self.n_minibatches, batch_size
        self.chunk_length = choose_chunk_length(
            chunk_length, self.has_memory, self.steps_per_round, batch_size, self.n_minibatches == 1
        )
        self._one_pass = self.n_epochs == self.n_minibatches == 1 and chunk_length in (None, self.steps_per_round)
        self._one_pass &= type(self).targets is OnPolicyAlgorithm.targets

    @override
    def build_critics(self, policies: dict[str, ActorCritic], env: BatchedEnv) -> None:
        if env.turn_based and any(policy.central_critic == "observations" for policy in policies.values()):
            raise InputError("Players of a turn-based game do not observe together. Leave central_critic out.")
        for name, size in central_sizes(policies, env).items():
            if policies[name].central_critic:
                policies[name].build_critic(policies[name].n_features + size)

    @override
    def check_ranks(self) -> None:
        super().check_ranks()
        if self.n_envs // self.ranks.size * self.steps_per_round // self.chunk_length < self.n_minibatches:
            raise InputError(f"batch_size is too small to give each of {self.ranks.size} devices a part. Raise it.")

    @override
    def take_over_from_cloning(self) -> None:
        super().take_over_from_cloning()
        self.hand_over = HandOver.for_run(self.clock.budget, self.steps_per_round * self.n_envs)

    @override
    def rate(self) -> float:
        return super().rate() * self.hand_over.rate_factor(self.clock.env_steps)

    @override
    def rank_state(self) -> State:
        return super().rank_state() | {"hand_over": self.hand_over.head_start}

    @override
    def load_rank_states(self, states: list[State]) -> bool:
        self.hand_over = HandOver(states[0]["hand_over"] if states else 0)
        return super().load_rank_states(states)

    @abstractmethod
    def loss(self, batch: Batch, prediction: Prediction, targets: Targets) -> Loss:
        """The loss of one group's minibatch. `prediction` is from the current weights, and carries the gradient."""

    @override
    def train_dataloader(self) -> RolloutDataset:
        own_learn = type(self).learn is not OnPolicyAlgorithm.learn  # which may change the policy or the rollout first
        return RolloutDataset(self.collector, self.pacing(), keeps_features=not (self._one_pass or own_learn))

    @override
    @only_in_fit
    def learn(self, experience: dict[str, Batch]) -> None:
        self.update_reward_scalers(experience)
        with acting(self.policies.values()):
            seen = self._with_joint_observations(experience)
            estimate = self._values_at_time_limits if self._one_pass else self.targets
            estimates = {name: estimate(name, batch) for name, batch in seen.items()}
        for policy in self.policies.values():
            policy.acted.forget()
        with self.hand_over.holding(self.policies.values(), self.clock.env_steps):
            if self._one_pass:
                self.update({name: (batch, estimates[name]) for name, batch in seen.items()})
            else:
                cut = partial(in_chunks, length=self.chunk_length)
                self._descend_on({x: (cut(seen[x]._replace(next_state=None)), cut(estimates[x])) for x in seen})
        # Only now, so that the policy saw the same inputs in acting and in learning.
        self.update_observers(experience)

    def _with_joint_observations(self, rollouts: dict[str, Batch]) -> dict[str, Batch]:
        readers = [name for name, policy in self.policies.items() if policy.central_critic == "observations"]
        if not readers:
            return rollouts
        before, after = (
            joint_observations(self.policies, {name: getattr(batch, field) for name, batch in rollouts.items()})
            for field in ("observation", "next_observation")
        )
        return rollouts | {
            name: rollouts[name]._replace(state=before[name], next_state=after[name]) for name in readers
        }

    def _descend_on(self, chunks: RolloutMinibatch) -> None:
        for _ in range(self.n_epochs):
            for minibatch in shuffled_minibatches(chunks, self.n_minibatches, self.collector.rng):
                if not self.update(minibatch):
                    return

    @override
    def minibatch_losses(self, minibatch: RolloutMinibatch) -> list[Loss]:
        losses = []
        for name, (batch, targets) in minibatch.items():
            prediction = self.policies[name].evaluate(batch)
            if isinstance(
                targets, Tensor
            ):  # the weights are still those that acted, so this prediction gives the targets too
                log_prob = prediction.distribution.log_prob(batch.action).detach()
                with acting([self.policies[name]]):
                    targets = self._targets(name, batch, log_prob, prediction.value.detach(), targets)
            losses.append(self.loss(batch, prediction, targets).plus(self.weighted(prediction.losses)))
        return losses

    def targets(self, group: str, rollout: Batch) -> Targets:
        distribution, value, _ = self.policies[group].evaluate(rollout)
        at_limits = self._values_at_time_limits(group, rollout)
        return self._targets(group, rollout, distribution.log_prob(rollout.action), value, at_limits)

    def _values_at_time_limits(self, group: str, rollout: Batch) -> Tensor:
        """For all steps but the last. The step after a time limit is of another episode, so its value will not do."""
        values, cut = torch.zeros_like(rollout.reward), rollout.truncated[:-1]
        if cut.any():
            where = cut.nonzero(as_tuple=True)
            values[where] = self._values_after(group, rollout, lambda leaf: leaf[where])
        return values

    def _values_after(self, group: str, rollout: Batch, pick_rows: Callable[[Tensor], Tensor]) -> Tensor:
        following = (rollout.next_observation, rollout.next_memory, rollout.next_state, rollout.start)
        observation, memory, state, start = map_tree(pick_rows, following)
        central = {"state": state} if self.policies[group].central_critic else {}
        return self.policies[group].value(observation, memory, torch.zeros_like(start), **central)

    def _targets(self, group: str, rollout: Batch, log_prob: Tensor, value: Tensor, at_limits: Tensor) -> Targets:
        next_value = torch.where(rollout.truncated, at_limits, value.roll(-1, dims=0))
        next_value[-1] = self._values_after(group, rollout, lambda leaf: merge_agents(leaf[-1])).view_as(value[-1])
        reward = self.scale_rewards(group, rollout.reward)
        advantage = generalized_advantages(
            reward, value, next_value, rollout.terminated, rollout.truncated, self.gamma, self.gae_lambda
        )
        return Targets(log_prob, advantage, advantage + value)
