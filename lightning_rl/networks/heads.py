"""Action heads: from a network's outputs to a distribution, and from its samples to what the environment takes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, cast, override

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from lightning_rl.envs.spaces import choice_sizes, parts_of
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.errors import InputError, RunError, check_count
from lightning_rl.networks.conventions import action_scale_of
from lightning_rl.networks.distributions import (
    FORBIDDEN,
    Categorical,
    Distribution,
    Gaussian,
    Joint,
    MultiCategorical,
    forbid,
)
from lightning_rl.networks.noise import Noise
from lightning_rl.networks.samples import Samples, beside, shaped, typed

MAX_SURPRISE = 7.0
"""In nats. A softmax that gives a legal action less chance than this passes too little gradient to change its mind."""


class Head(nn.Module):
    """A subclass takes the action space as its first argument, and sets `n_outputs`. BC needs `from_env`, and only
    MADDPG the last two.
    """

    n_outputs: int

    @override
    def forward(self, outputs: Tensor, legal: Tensor | None) -> Distribution:
        """From [..., n_outputs] outputs, and the flags of an action mask if there is one."""
        raise NotImplementedError

    def for_env(self, action: Samples) -> Tree:
        """Members of the action space, from [row, agent, ...] samples. They are an array, or in an export a tensor."""
        raise NotImplementedError

    def from_env(self, action: Tree) -> np.ndarray:
        """The inverse of `for_env`."""
        raise InputError(f"{type(self).__name__} must define from_env, to learn from a teacher's actions.")

    def restrict(self, distribution: Distribution, legal: Tensor) -> Distribution:
        """Without the actions that a mask beside the observation forbids."""
        raise InputError(f"{type(self).__name__} must define restrict, since this environment masks its actions.")

    def as_vector(self, action: Tensor) -> Tensor:
        """A sample as the [..., n_outputs] floats that a critic reads: one-hot, or clipped as the environment's is."""
        raise NotImplementedError

    def relax(self, distribution: Any) -> tuple[Tensor, Tensor]:
        """A sample as a vector that carries a gradient, and [...] how far it has strayed to where gradients die."""
        raise NotImplementedError


def make_head(space: Space, log_std_init: float = 0.0, factors: Sequence[int] | None = None) -> Head:
    if factors is not None:
        return _FactoredHead(space, factors)
    if isinstance(space, spaces.Discrete):
        return _DiscreteHead(space)
    if isinstance(space, spaces.MultiDiscrete):
        return _MultiDiscreteHead(space)
    if isinstance(space, spaces.MultiBinary):
        return _MultiDiscreteHead(spaces.MultiDiscrete(np.full(space.shape, 2), dtype=space.dtype))  # type: ignore[arg-type]
    if isinstance(space, spaces.Box):
        return GaussianHead(space, log_std_init)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return _JointHead(space, log_std_init)
    raise InputError(
        f"{type(space).__name__} actions are not supported. "
        "Use Discrete, MultiDiscrete, MultiBinary, Box, or a Dict or Tuple of them."
    )


class _CategoricalHead(Head):
    @override
    def relax(self, distribution: Categorical) -> tuple[Tensor, Tensor]:
        """Gumbel-softmax (Jang et al. 2017): exactly one-hot going forward, and a softmax going back."""
        soft = distribution.perturbed(Noise()).softmax(-1)
        hard = self.as_vector(soft.argmax(-1))
        surprise = -distribution.log_probs
        excess = (surprise - MAX_SURPRISE).where((surprise > MAX_SURPRISE) & (surprise < -FORBIDDEN / 100), 0.0)
        return hard + self._flat(soft - soft.detach()), self._flat(excess).square().mean(-1)

    def _flat(self, by_value: Tensor) -> Tensor:
        return by_value


class _DiscreteHead(_CategoricalHead):
    def __init__(self, space: spaces.Discrete) -> None:
        super().__init__()
        self.space, self.n_outputs = space, int(space.n)

    @override
    def forward(self, outputs: Tensor, legal: Tensor | None) -> Distribution:
        return Categorical(forbid(outputs, legal))

    @override
    def restrict(self, distribution: Distribution, legal: Tensor) -> Distribution:
        return Categorical(forbid(cast(Categorical, distribution).logits, legal))

    @override
    def for_env(self, action: Samples) -> Tree:
        return typed(action + int(self.space.start) if self.space.start else action, self.space)

    @override
    def from_env(self, action: np.ndarray) -> np.ndarray:
        return _indices(action, self.space)[..., 0]

    @override
    def as_vector(self, action: Tensor) -> Tensor:
        return torch.zeros(*action.shape, self.n_outputs, device=action.device).scatter_(-1, action[..., None], 1.0)


class _MultiDiscreteHead(_CategoricalHead):
    """Pads each entry's logits to the widest, so that all entries are sampled at once."""

    columns: Tensor
    exists: Tensor
    places: Tensor

    def __init__(self, space: spaces.MultiDiscrete) -> None:
        super().__init__()
        sizes = torch.from_numpy(choice_sizes(space))
        self.space, self.n_outputs = space, int(sizes.sum())
        value = torch.arange(int(sizes.max()))
        columns = ((sizes.cumsum(0) - sizes)[:, None] + value).clamp(max=self.n_outputs - 1)
        self.register_buffer("columns", columns, persistent=False)
        self.register_buffer("exists", value < sizes[:, None], persistent=False)
        self.register_buffer("places", self.exists.flatten().nonzero()[:, 0], persistent=False)

    @override
    def forward(self, outputs: Tensor, legal: Tensor | None) -> Distribution:
        # An absent agent has no legal value. Its sample must still be one that exists.
        logits = forbid(outputs, legal)[..., self.columns].clamp(min=-1e29)
        return MultiCategorical(forbid(logits, self.exists))

    @override
    def restrict(self, distribution: Distribution, legal: Tensor) -> Distribution:
        return self(self._flat(cast(Categorical, distribution).logits), legal)

    @override
    def for_env(self, action: Samples) -> Tree:
        return typed(shaped(action, self.space) + beside(action, self.space.start), self.space)

    @override
    def from_env(self, action: np.ndarray) -> np.ndarray:
        return _indices(action, self.space)

    @override
    def as_vector(self, action: Tensor) -> Tensor:
        vector = torch.zeros(*action.shape[:-1], self.n_outputs, device=action.device)
        return vector.scatter_(-1, action + self.columns[:, 0], 1.0)

    @override
    def _flat(self, by_value: Tensor) -> Tensor:
        return by_value.flatten(-2).index_select(-1, self.places)


class _FactoredHead(_MultiDiscreteHead):
    """A Discrete action as independent digits, the lowest first."""

    def __init__(self, space: Space, factors: Sequence[int]) -> None:
        sizes = [check_count("Each of action_factors", size) for size in factors]
        if not isinstance(space, spaces.Discrete) or math.prod(sizes) != space.n:
            raise InputError(f"action_factors {sizes} need Discrete({math.prod(sizes)}) actions, not {space}.")
        super().__init__(spaces.MultiDiscrete(sizes))
        self.whole, self.place_values = space, np.cumprod([1, *sizes[:-1]])

    @override
    def restrict(self, distribution: Distribution, legal: Tensor) -> Distribution:
        raise InputError("action_factors cannot be combined with an action mask.")

    @override
    def for_env(self, action: Samples) -> Tree:
        return typed((action * beside(action, self.place_values)).sum(-1) + int(self.whole.start), self.whole)

    @override
    def from_env(self, action: np.ndarray) -> np.ndarray:
        return _indices(action, self.whole) // self.place_values % self.space.nvec


def _indices(action: np.ndarray, space: spaces.Discrete | spaces.MultiDiscrete) -> np.ndarray:
    """[env, agent, entry], counted from 0."""
    indices = (action.astype(np.int64) - space.start).reshape(*action.shape[:2], -1)
    if ((indices < 0) | (indices >= choice_sizes(space))).any():
        raise RunError(f"The teacher gives an action outside {space}.")
    return indices


class BoxHead(Head):
    """Takes samples in the units of the space's `ActionScale`, in which real bounds are at -1 and 1."""

    limits: Tensor

    def __init__(self, space: spaces.Box) -> None:
        super().__init__()
        self.space, self.n_outputs = space, math.prod(space.shape)
        self.centre, self.radius = (np.reshape(values, space.shape) for values in action_scale_of(space))
        limits = np.array([space.low, space.high], np.float64).clip(-1e30, 1e30) - self.centre
        limits = (limits / np.where(self.radius > 0, self.radius, 1.0)).reshape(2, -1).clip(-1e30, 1e30)
        self.register_buffer("limits", torch.from_numpy(limits).float(), persistent=False)

    @override
    def for_env(self, action: Samples) -> Tree:
        values = beside(action, self.centre) + beside(action, self.radius) * shaped(action, self.space)
        if self.space.dtype.kind != "f":
            values = values.round()
        return typed(values.clip(beside(action, self.space.low), beside(action, self.space.high)), self.space)

    @override
    def from_env(self, action: np.ndarray) -> np.ndarray:
        scaled = (action.clip(self.space.low, self.space.high) - self.centre) / np.where(self.radius, self.radius, 1.0)
        return scaled.reshape(*action.shape[:2], -1).astype(np.float32)

    @override
    def as_vector(self, action: Tensor) -> Tensor:
        return action.clamp(self.limits[0], self.limits[1])


class GaussianHead(BoxHead):
    """The outputs are the means. The deviations are learned too, and do not depend on the observation."""

    def __init__(self, space: spaces.Box, log_std_init: float = 0.0) -> None:
        super().__init__(space)
        self.log_std = nn.Parameter(torch.full((self.n_outputs,), float(log_std_init)))

    @override
    def forward(self, outputs: Tensor, legal: Tensor | None) -> Distribution:
        return Gaussian(outputs, self.log_std)

    @override
    def relax(self, distribution: Gaussian) -> tuple[Tensor, Tensor]:
        # The gradient passes the clip, or an action at a bound could never leave it.
        action = distribution.sample(Noise())
        excess = action - self.as_vector(action).detach()
        return action - excess.detach(), excess.square().sum(-1)


class _JointHead(Head):
    """A head for each part of a Tuple or Dict action, to any depth."""

    def __init__(self, space: spaces.Dict | spaces.Tuple, log_std_init: float) -> None:
        super().__init__()
        self.layout = parts_of(space)
        self._spaces = [part for part in leaves(self.layout) if 0 not in (part.shape or ())]
        if not self._spaces:
            raise InputError(f"{space} holds no action.")
        self._heads = [make_head(part, log_std_init) for part in self._spaces]
        self.heads = nn.ModuleList(self._heads)
        self._widths, self._sizes = (
            [head.n_outputs for head in self._heads],
            [math.prod(part.shape) for part in self._spaces],
        )
        self.n_outputs = sum(self._widths)

    @override
    def forward(self, outputs: Tensor, legal: Tensor | None) -> Distribution:
        pairs = zip(self._heads, outputs.split(self._widths, -1), strict=True)
        return Joint([head(own, None) for head, own in pairs], self._sizes)

    def _samples(self, action: Tensor) -> Iterator[tuple[Head, Tensor]]:
        for head, own in zip(self._heads, action.split(self._sizes, -1), strict=True):
            own = own if isinstance(head, BoxHead) else own.long()
            yield head, own[..., 0] if isinstance(head, _DiscreteHead) else own

    @override
    def for_env(self, action: Samples) -> Tree:
        samples = torch.as_tensor(action)
        parts = (head.for_env(own if samples is action else own.numpy()) for head, own in self._samples(samples))

        def value(space: Space) -> Samples:
            if 0 not in (space.shape or ()):
                return next(parts)
            return typed(shaped(action[..., :0], space), space)

        return map_tree(value, self.layout)

    @override
    def from_env(self, action: Tree) -> np.ndarray:
        parts = leaves(map_tree(lambda space, part: None if 0 in space.shape else part, self.layout, action))
        samples = [head.from_env(part) for head, part in zip(self._heads, parts, strict=True)]
        return np.concatenate([sample.reshape(*sample.shape[:2], -1) for sample in samples], -1, dtype=np.float32)

    @override
    def as_vector(self, action: Tensor) -> Tensor:
        return torch.cat([head.as_vector(own) for head, own in self._samples(action)], -1)

    @override
    def relax(self, distribution: Joint) -> tuple[Tensor, Tensor]:
        relaxed = [head.relax(part) for head, part in zip(self._heads, distribution.parts, strict=True)]
        return torch.cat([vector for vector, _ in relaxed], -1), torch.stack([excess for _, excess in relaxed]).sum(0)
