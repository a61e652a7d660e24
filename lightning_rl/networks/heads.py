"""Action heads: from a network's outputs to a distribution, and from its samples to what the environment takes."""

import math

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from lightning_rl.envs.spaces import choice_sizes
from lightning_rl.errors import InputError
from lightning_rl.networks.distributions import Categorical, Distribution, Gaussian, MultiCategorical, forbid


class Head(nn.Module):
    n_outputs: int

    def forward(self, outputs: Tensor, legal: Tensor | None) -> Distribution:
        raise NotImplementedError

    def for_env(self, action: np.ndarray) -> np.ndarray:
        """Members of the action space, from [row, agent, ...] samples."""
        raise NotImplementedError


def make_head(space: Space, log_std_init: float = 0.0) -> Head:
    if isinstance(space, spaces.Discrete):
        return _DiscreteHead(space)
    if isinstance(space, spaces.MultiDiscrete):
        return _MultiDiscreteHead(space)
    if isinstance(space, spaces.MultiBinary):
        return _MultiDiscreteHead(spaces.MultiDiscrete(np.full(space.shape, 2), dtype=space.dtype))  # type: ignore[arg-type]
    if isinstance(space, spaces.Box):
        return _BoxHead(space, log_std_init)
    raise InputError(
        f"{type(space).__name__} actions are not supported. Use Discrete, MultiDiscrete, MultiBinary or Box."
    )


class _DiscreteHead(Head):
    def __init__(self, space: spaces.Discrete) -> None:
        super().__init__()
        self.space, self.n_outputs = space, int(space.n)

    def forward(self, outputs: Tensor, legal: Tensor | None) -> Distribution:
        return Categorical(forbid(outputs, legal))

    def for_env(self, action: np.ndarray) -> np.ndarray:
        return (action + self.space.start).astype(self.space.dtype, copy=False)


class _MultiDiscreteHead(Head):
    """Pads each entry's logits to the widest, so that all entries are sampled at once."""

    columns: Tensor
    exists: Tensor

    def __init__(self, space: spaces.MultiDiscrete) -> None:
        super().__init__()
        sizes = torch.from_numpy(choice_sizes(space))
        self.space, self.n_outputs = space, int(sizes.sum())
        value = torch.arange(int(sizes.max()))
        columns = ((sizes.cumsum(0) - sizes)[:, None] + value).clamp(max=self.n_outputs - 1)
        self.register_buffer("columns", columns, persistent=False)
        self.register_buffer("exists", value < sizes[:, None], persistent=False)

    def forward(self, outputs: Tensor, legal: Tensor | None) -> Distribution:
        # An absent agent has no legal value. Its sample must still be one that exists.
        logits = forbid(outputs, legal)[..., self.columns].clamp(min=-1e29)
        return MultiCategorical(forbid(logits, self.exists))

    def for_env(self, action: np.ndarray) -> np.ndarray:
        return (action.reshape(*action.shape[:-1], *self.space.shape) + self.space.start).astype(self.space.dtype)


class _BoxHead(Head):
    """A Gaussian in units where each bounded entry spans [-1, 1], so that it explores a Box of any size or place."""

    def __init__(self, space: spaces.Box, log_std_init: float) -> None:
        super().__init__()
        self.space, self.n_outputs = space, math.prod(space.shape)
        self.log_std = nn.Parameter(torch.full((self.n_outputs,), float(log_std_init)))
        low, high = space.low.astype(np.float64), space.high.astype(np.float64)
        # Bounds such as the largest float only say "any number".
        low, high = np.where(low > -1e9, low, np.nan), np.where(high < 1e9, high, np.nan)
        bounded = np.isfinite(high - low)
        self.radius = np.where(bounded, (high - low) / 2, 1.0)
        self.centre = np.where(bounded, (high + low) / 2, np.fmin(np.fmax(0.0, low + 1), high - 1))

    def forward(self, outputs: Tensor, legal: Tensor | None) -> Distribution:
        return Gaussian(outputs, self.log_std)

    def for_env(self, action: np.ndarray) -> np.ndarray:
        action = self.centre + self.radius * action.reshape(*action.shape[:-1], *self.space.shape)
        if not np.issubdtype(self.space.dtype, np.floating):
            action = action.round()
        return action.clip(self.space.low, self.space.high).astype(self.space.dtype)
