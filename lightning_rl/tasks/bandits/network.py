"""A policy for bandits whose arms are alike: one small memory for each arm, all with the same weights.

One large memory has to learn, for every arm apart, to count its pulls and weigh it against each other arm. With
shared weights that is learned once. What to remember, and how to explore, still come from reward alone.
"""

from typing import override

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from lightning_rl.errors import InputError, check_count
from lightning_rl.networks import ActorCritic
from lightning_rl.networks.layers import mlp
from lightning_rl.networks.memory import RecurrentKind, RecurrentMemory


def arms_of(observation_space: Space, action_space: Space) -> int:
    if not isinstance(action_space, spaces.Discrete) or observation_space.shape != (action_space.n + 1,):
        raise InputError(f"A policy for each arm needs the last action and reward, not {observation_space}.")
    return int(action_space.n)


def outcomes(observation: Tensor) -> Tensor:
    """[..., arm, 2]: whether the arm has just won, and whether it has just lost."""
    pulled, reward = observation[..., :-1], observation[..., -1:]
    return torch.stack([pulled * reward, pulled * (1 - reward)], dim=-1)


class PerArmActorCritic(ActorCritic):
    """Reads observations that are the last action, one-hot, and the last reward.

    Args:
        memory: The kind of each arm's memory.
        memory_size: Its width.
        width: The hidden width of the actor and the critic.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        memory: RecurrentKind = "gru",
        memory_size: int = 16,
        width: int = 32,
    ) -> None:
        arms = arms_of(observation_space, action_space)
        super().__init__(observation_space, action_space, normalize_observations=False)
        self.memory = PerArmMemory(memory, arms, memory_size)
        self.actor = PerArm(memory_size, mlp(memory_size, [width], 1, "silu", out_gain=0.01))
        self.critic = Pooled(memory_size, width)


class PerArmMemory(RecurrentMemory):
    """Each arm's memory is told whether the arm was pulled, and whether it paid."""

    def __init__(self, kind: RecurrentKind, arms: int, size: int) -> None:
        super().__init__(2, check_count("memory_size", size), kind)
        self.arms = arms
        self.state_size *= arms

    @override
    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        per_arm = outcomes(inputs).flatten(0, 1)
        outputs, next_state = super().step(per_arm, state.reshape(per_arm.shape[0], -1))
        return outputs.reshape(inputs.shape[0], -1), next_state.reshape(state.shape)

    @override
    def unroll(self, inputs: Tensor, state: Tensor, start: Tensor) -> Tensor:
        per_arm, starts = outcomes(inputs).flatten(1, 2), start.repeat_interleave(self.arms, dim=1)
        return super().unroll(per_arm, state.reshape(per_arm.shape[1], -1), starts).reshape(*start.shape, -1)


class PerArm(nn.Module):
    def __init__(self, size: int, layers: nn.Module) -> None:
        super().__init__()
        self.size, self.layers = size, layers

    @override
    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features.reshape(-1, self.size)).view(features.shape[0], -1)


class Pooled(nn.Module):
    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.size = size
        self.each = nn.Linear(size, size)
        self.layers = mlp(2 * size, [width], 1, "silu", out_gain=1.0)

    @override
    def forward(self, features: Tensor) -> Tensor:
        arms = features.view(features.shape[0], -1, self.size)
        return self.layers(torch.cat([arms.mean(1), self.each(arms).amax(1)], dim=1))
