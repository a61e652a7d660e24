"""The base of algorithms that learn from a replay buffer, towards a target network."""

import math
from abc import abstractmethod
from copy import deepcopy
from typing import Any

import numpy as np
import torch

from lightning_rl.algorithms.base import Algorithm, Loss
from lightning_rl.data.replay import Lookahead, ReplayBuffer, ReplayDataset, ReplayRound, Sampling
from lightning_rl.envs.trees import map_tree
from lightning_rl.errors import InputError, check_count, check_number
from lightning_rl.networks import Batch


class OffPolicyAlgorithm(Algorithm):
    """A subclass defines `loss`. The base stores steps, draws minibatches, and keeps a slow copy of each policy.

    Args:
        buffer_size: Steps kept, over all devices.
        learning_starts: Steps collected before the first update.
        batch_size: Steps in a minibatch, over all devices.
        train_freq: Steps of each copy between bursts of updates.
        gradient_steps: Updates in a burst.
        n_steps: Rewards summed before the target network takes over. Several are faster and steadier than 1, but count
            the cost of past exploration into the values.
        target_update_interval: Environment steps between updates of the target network.
        tau: The part of the way that such an update goes. With 1 it is a copy.
        max_grad_norm: Gradients are scaled down to this norm. Null leaves them alone.
    """

    fixed_on_resume = (*Algorithm.fixed_on_resume, "buffer_size")

    def __init__(
        self,
        env: str,
        *,
        buffer_size: int | float = 100_000,
        learning_starts: int | float = 1_000,
        batch_size: int = 128,
        train_freq: int = 4,
        gradient_steps: int = 4,
        n_steps: int = 3,
        target_update_interval: int | float = 500,
        tau: float = 1.0,
        max_grad_norm: float | None = 10.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, max_grad_norm=max_grad_norm, **kwargs)
        self.steps_per_round = check_count("train_freq", train_freq)
        buffer_size = check_count("buffer_size", buffer_size, low=self.steps_per_round * self.n_envs)
        self.replay = {name: ReplayBuffer(buffer_size // self.n_envs) for name in self.groups}
        self.sampling = Sampling(
            warm_up=math.ceil(check_count("learning_starts", learning_starts, low=0) / self.n_envs),
            minibatches_per_round=check_count("gradient_steps", gradient_steps),
            size=check_count("batch_size", batch_size),
            n_steps=check_count("n_steps", n_steps),
            gamma=self.gamma,
        )
        self.target_update_interval = check_count("target_update_interval", target_update_interval)
        self.tau = check_number("tau", tau, 0, 1)
        # Both networks must read an observation in the same way, so they share what does the reading.
        shared = {id(observer): observer for observers in self.observers.values() for observer in observers}
        self.target_networks = deepcopy(self.networks, shared).requires_grad_(False)
        self.target_policies: dict[str, Any] = dict(zip(self.groups, self.target_networks, strict=True))

    def check_ranks(self) -> None:
        super().check_ranks()
        if self.sampling.size < self.ranks.size:
            raise InputError(f"batch_size is too small to give each of {self.ranks.size} devices a part. Raise it.")

    @abstractmethod
    def loss(self, group: str, batch: Batch, lookahead: Lookahead) -> Loss:
        """The loss of one group's minibatch."""

    @property
    def warming_up(self) -> bool:
        return any(buffer.n_added < self.sampling.warm_up for buffer in self.replay.values())

    def train_dataloader(self) -> ReplayDataset:
        if self.sampling.warm_up * self.n_envs > self.clock.budget:
            self.notify("learning_starts is beyond total_timesteps, so nothing is learned.")
        sampling = self.sampling._replace(size=self.ranks.share_size(self.sampling.size))
        return ReplayDataset(self.collector, self.pacing(), self.replay, sampling)

    def learn(self, experience: ReplayRound) -> None:
        self.update_reward_scalers(experience.fresh)
        self.update_observers(experience.fresh)
        since_update = self.clock.env_steps % self.target_update_interval
        if since_update + self.steps_per_round * self.n_envs >= self.target_update_interval:
            self.update_targets()
        for minibatch in experience.minibatches:
            self.update(minibatch)

    def minibatch_losses(self, minibatch: dict[str, tuple[Batch, Lookahead]]) -> list[Loss]:
        return [
            self.loss(name, batch, ahead._replace(reward=self.scale_rewards(name, ahead.reward)))
            for name, (batch, ahead) in minibatch.items()
        ]

    def start_from(self, path: str) -> None:
        super().start_from(path)
        self.target_networks.load_state_dict(self.networks.state_dict())

    @torch.no_grad()
    def update_targets(self) -> None:
        torch._foreach_lerp_([*self.target_networks.parameters()], [*self.networks.parameters()], self.tau)
        for held, current in zip(self.target_networks.buffers(), self.networks.buffers(), strict=True):
            held.copy_(current)

    def rank_state(self) -> dict[str, Any]:
        replay = {name: buffer.state_dict() for name, buffer in self.replay.items()} if self.saves_replay else None
        return super().rank_state() | {"replay": replay}

    def load_rank_states(self, states: list[dict[str, Any]]) -> bool:
        exact = super().load_rank_states(states)
        if not states or states[0]["replay"] is None:
            self.notify("This checkpoint holds no replay buffer, so the run warms up again.")
            return exact
        for name, buffer in self.replay.items():
            # The ranks hold the same times of different copies, so any number of ranks can share them out anew.
            saved, own = [state["replay"][name] for state in states], self.ranks.share(self.n_envs)
            steps = map_tree(
                lambda *parts, own=own: np.concatenate(parts, 1)[:, own], *(part["steps"] for part in saved)
            )
            buffer.load_state_dict(saved[0] | {"steps": steps})
            if not exact:
                buffer.cut_episodes()
        return exact
