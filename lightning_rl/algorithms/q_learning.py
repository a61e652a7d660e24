"""Online Q-learning (Watkins 1989): one update for each step, with no replay and no target network."""

from collections.abc import Callable
from typing import override

import torch
from gymnasium import Space
from torch.optim import SGD, Optimizer

from lightning_rl.algorithms.algorithm import Algorithm, RunOptions, only_in_fit
from lightning_rl.data.rollouts import RolloutDataset
from lightning_rl.envs.trees import map_tree
from lightning_rl.errors import InputError, check_number
from lightning_rl.functional import td_loss
from lightning_rl.networks import Batch, LinearQNetwork, QNetwork
from lightning_rl.networks.batch import as_rows
from lightning_rl.options import EnvLike, Unpack
from lightning_rl.training import Loss
from lightning_rl.training.schedules import Schedule, as_schedule


class QLearning(Algorithm[QNetwork, dict[str, Batch], dict[str, Batch]]):
    """Gradient descent on half the squared TD error, which for a table is Q += rate * (target - Q).

    Args:
        policy: Makes the Q-function. By default `LinearQNetwork`: a table, if the observation is Discrete.
        learning_rate: A number or a schedule. With several copies, each one's step moves the weights by the full rate.
        epsilon: The chance of a random action in training. A number or a schedule.
        test_epsilon: The same for evaluation and `predict`, when they sample.
    """

    steps_per_round = 1

    def __init__(
        self,
        env: EnvLike,
        *,
        policy: Callable[[Space, Space], QNetwork] | None = None,
        learning_rate: float | Schedule = 0.1,
        n_envs: int = 1,
        epsilon: float | Schedule = 0.5,
        test_epsilon: float = 0.05,
        optimizer_class: type[Optimizer] = SGD,
        max_grad_norm: float | None = None,
        normalize_rewards: bool = False,
        **kwargs: Unpack[RunOptions],
    ) -> None:
        super().__init__(
            env,
            policy=policy or LinearQNetwork,
            learning_rate=learning_rate,
            n_envs=n_envs,
            optimizer_class=optimizer_class,
            max_grad_norm=max_grad_norm,
            normalize_rewards=normalize_rewards,
            **kwargs,
        )
        if self.has_memory:
            raise InputError("QLearning learns from single steps, which cannot train a memory. Use DQN.")
        self.schedules["epsilon"] = as_schedule("epsilon", epsilon, high=1)
        self.test_epsilon = check_number("test_epsilon", test_epsilon, 0, 1)

    @override
    def prepare_to_act(self, testing: bool) -> None:
        for policy in self.policies.values():
            policy.epsilon = self.test_epsilon if testing else self.scheduled("epsilon")

    @override
    def train_dataloader(self) -> RolloutDataset:
        return RolloutDataset(self.collector, self.pacing())

    @override
    @only_in_fit
    def learn(self, experience: dict[str, Batch]) -> None:
        self.update_reward_scalers(experience)
        self.update_observers(experience)
        self.update(experience)

    @override
    def minibatch_losses(self, minibatch: dict[str, Batch]) -> list[Loss]:
        return [self.loss(name, step) for name, step in minibatch.items()]

    def loss(self, group: str, step: Batch) -> Loss:
        policy = self.policies[group]
        q, network_losses = policy.evaluate(step)
        with torch.no_grad():
            following = policy.action_values(*map_tree(as_rows, (step.next_observation, step.next_action_mask)))
            next_value = following.of(following.mode()).view_as(q)
        reward = self.scale_rewards(group, step.reward)
        td = td_loss(q, reward, self.gamma * ~step.terminated, next_value, step.valid, huber=False)
        return Loss(self.n_envs * td, {"td": td}).plus(self.weighted(network_losses))
