"""What every algorithm shares: its policies, and the rounds of collecting and learning."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import torch
from gymnasium import Space
from torch import Tensor, nn

from lightning_rl.algorithms.optimizing import Loss as Loss  # subclasses take both from here
from lightning_rl.algorithms.optimizing import Optimizing
from lightning_rl.data.rounds import Pacing
from lightning_rl.data.transfer import to_device
from lightning_rl.errors import check_number
from lightning_rl.networks import Batch, Policy
from lightning_rl.networks.normalizers import RewardScaler
from lightning_rl.networks.observers import Observer
from lightning_rl.runs.checkpoint_file import get_state, load_fitting, read_checkpoint

STEPS_PER_ITEM = 1024
"""The fewest environment steps that are worth the overhead of a Lightning step."""


class Algorithm(Optimizing, ABC):
    """Trains in rounds: its dataset collects `steps_per_round` steps of each copy, and `learn` updates the policies.

    Args:
        policy: Makes the policy of a group of agents from its observation and action spaces.
        gamma: The discount.
        normalize_rewards: Scale rewards by the running deviation of the return. Logged returns stay unscaled.
        initial_weights: A checkpoint whose policies this run starts from. All else starts anew.
    """

    fixed_on_resume = (*Optimizing.fixed_on_resume, "policy", "normalize_rewards", "initial_weights")
    steps_per_round: int

    def __init__(
        self,
        env: str,
        *,
        policy: Callable[[Space, Space], Policy],
        gamma: float = 0.99,
        normalize_rewards: bool = False,
        initial_weights: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, **kwargs)
        self.gamma = check_number("gamma", gamma, 0, 1)
        self.initial_weights = initial_weights
        self.build_policies(policy)
        self.observers = {
            name: [module for module in network.modules() if isinstance(module, Observer)]
            for name, network in self.policies.items()
        }
        self.reward_scalers = nn.ModuleList(RewardScaler(self.gamma) for _ in self.groups if normalize_rewards)

    @abstractmethod
    def learn(self, experience: Any) -> None:
        """Update the policies from one round of the dataset."""

    def on_fit_start(self) -> None:
        if self.initial_weights is not None and self._saved is None and not self.clock.env_steps:
            self.start_from(self.initial_weights)
        super().on_fit_start()

    def start_from(self, path: str) -> None:
        checkpoint = read_checkpoint(path)
        get_state(checkpoint, path)
        weights = checkpoint["state_dict"].items()
        own = {name.removeprefix("networks."): tensor for name, tensor in weights if name.startswith("networks.")}
        load_fitting(self.networks, own, f"The weights in {path}")

    def pacing(self) -> Pacing:
        round_steps = self.steps_per_round * self.n_envs
        rounds_per_item = math.ceil(STEPS_PER_ITEM / round_steps)
        items_per_epoch = math.ceil(self.log_interval / (round_steps * rounds_per_item))
        return Pacing(self.steps_per_round, rounds_per_item, items_per_epoch, self.epoch_goes_on)

    def training_step(self, rounds: Iterator[Any]) -> None:
        started = time.perf_counter()
        self.renew_tapes()
        for experience in rounds:
            self.apply_schedules()
            self.learn(experience)
            self.clock.env_steps += self.steps_per_round * self.n_envs
            self.prepare_to_act(testing=False)
        self.tally_losses()
        self.clock.train_seconds += time.perf_counter() - started

    def scale_rewards(self, group: str, reward: Tensor) -> Tensor:
        return self.reward_scalers[list(self.groups).index(group)](reward) if self.reward_scalers else reward

    def update_reward_scalers(self, fresh: dict[str, Batch]) -> None:
        for scaler, batch in zip(self.reward_scalers, fresh.values(), strict=False):
            scaler.update(to_device(batch, self.device), self.ranks.sum)  # type: ignore[operator]

    def update_observers(self, fresh: dict[str, Batch]) -> None:
        """Show a round to the policies' normalisers and vocabularies."""
        for name, batch in fresh.items():
            for observer in self.observers[name]:
                observation, valid = to_device((getattr(batch, observer.field), batch.valid), self.device)
                observer.observe(observation, valid, self.ranks)

    def rank_state(self) -> dict[str, Any]:
        sums = [torch.as_tensor(scaler.running_sum).cpu().numpy() for scaler in self.reward_scalers]
        return super().rank_state() | {"discounted_sums": sums}

    def load_rank_states(self, states: list[dict[str, Any]]) -> bool:
        exact = super().load_rank_states(states)
        if exact:
            for scaler, sums in zip(self.reward_scalers, states[self.ranks.rank]["discounted_sums"], strict=True):
                scaler.running_sum = to_device(sums, self.device)
        if self.clock.env_steps < self.clock.budget and self.scheduled("learning_rate") == 0:
            self.notify("learning_rate is at 0, so nothing more is learned. Set --model.learning_rate.")
        return exact
