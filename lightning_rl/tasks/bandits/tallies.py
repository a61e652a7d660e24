"""A policy for bandits whose memory only adds up, so that it trains in parallel over time and cannot drift."""

from typing import override

import torch
from gymnasium import Space
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_rl.errors import check_count
from lightning_rl.networks import ActorCritic
from lightning_rl.networks.layers import mlp
from lightning_rl.networks.memory import Memory, episode_ages
from lightning_rl.tasks.bandits.network import PerArm, Pooled, arms_of, outcomes

N_EVENTS = 3
N_SUBSETS = 2**N_EVENTS - 1


class TallyMemory(Memory):
    """Counts each arm's wins, losses and steps unpulled. It gives the logarithms of learned sums of those."""

    def __init__(self, arms: int, size: int) -> None:
        super().__init__(arms + 1, arms * size)
        self.state_size = arms * N_EVENTS
        # They start as each subset of the counts, at falling scales. Random ones can leave a count with no clean sum.
        scale, subset = torch.arange(size) // N_SUBSETS, torch.arange(size) % N_SUBSETS + 1
        left_out = (subset >> torch.arange(N_EVENTS)[:, None]) % 2 == 0
        self.log_weights = nn.Parameter(-2.0 * scale - 7.0 * left_out)

    @override
    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        state = state + _events(inputs)
        return self._read(state), state

    @override
    def unroll(self, inputs: Tensor, state: Tensor, start: Tensor) -> Tensor:
        totals = F.pad(_events(inputs).cumsum(0), (0, 0, 0, 0, 1, 0))
        began = torch.arange(len(start), device=start.device)[:, None] - episode_ages(start)
        before = totals.gather(0, began[..., None].expand(-1, -1, self.state_size))
        return self._read(totals[1:] - before + state * (start.cumsum(0) == 0)[..., None])

    def _read(self, counts: Tensor) -> Tensor:
        sums = counts.unflatten(-1, (-1, N_EVENTS)) @ self.log_weights.exp()
        return (1 + sums).log().flatten(-2) - 1.5


def _events(inputs: Tensor) -> Tensor:
    return torch.cat([outcomes(inputs), 1 - inputs[..., :-1, None]], -1).flatten(-2)


class TallyActorCritic(ActorCritic):
    """Reads observations that are the last action, one-hot, and the last reward. All arms share their weights.

    Args:
        memory_size: The sums for each arm.
        width: The hidden width of the actor and the critic.
    """

    def __init__(self, observation_space: Space, action_space: Space, memory_size: int = 21, width: int = 32) -> None:
        arms = arms_of(observation_space, action_space)
        super().__init__(observation_space, action_space, normalize_observations=False)
        self.memory = TallyMemory(arms, check_count("memory_size", memory_size))
        self.actor = PerArm(memory_size, mlp(memory_size, [width], 1, "silu", out_gain=0.01))
        each = PerArm(memory_size, mlp(memory_size, [], width, "silu", out_gain=1.0).append(nn.SiLU()))
        self.critic = nn.Sequential(each, Pooled(width, width))
