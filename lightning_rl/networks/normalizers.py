"""Running statistics of observations and returns. They change only when told to, so evaluation cannot move them."""

import math
from collections.abc import Callable
from typing import cast, override

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from lightning_rl.envs.spaces import is_vector_sequence, leaf_shape, space_tree
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.networks.batch import Batch
from lightning_rl.networks.conventions import Reading, reading_of
from lightning_rl.networks.observers import Observer, Peers

type SumOverRanks = Callable[[Tensor], Tensor]
CLIP = 10.0
IMAGES_PER_UPDATE = 32
SETTLED = 2**60


class RunningMoments(nn.Module):
    """The mean and variance of all values seen so far on all ranks (Chan et al. 1979)."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    scale: Tensor
    limit = CLIP

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))
        self.register_buffer("scale", torch.ones(shape), persistent=False)  # so that acting need not work it out
        self.register_load_state_dict_post_hook(RunningMoments._update_scale)

    def _update_scale(self, *_: object) -> None:
        self.scale.copy_((self.variance + 1e-8).rsqrt())

    def settle(self) -> None:
        """Give what it has seen so much weight that no run can move it."""
        self.count.fill_(SETTLED)

    def update(self, values: Tensor, valid: Tensor | None, sum_over_ranks: SumOverRanks) -> None:
        """Take in [time, env, agent, ...] values."""
        values = (values.flatten(0, 2) if valid is None else values[valid]).float()
        count = sum_over_ranks(torch.full((), len(values), device=values.device))
        mean = sum_over_ranks(values.sum(0)) / (divisor := count.clamp(min=1))
        variance = sum_over_ranks((values - mean).square().sum(0)) / divisor
        self.count += count
        share, shift = count / self.count.clamp(min=1), mean - self.mean
        self.variance.copy_(self.variance.lerp(variance, share) + share * (1 - share) * shift.square())
        self.mean.lerp_(mean, share)
        self._update_scale()

    @override
    def forward(self, values: Tensor) -> Tensor:
        return ((values.float() - self.mean) * self.scale).clamp(-self.limit, self.limit)


class ChannelMoments(RunningMoments):
    """Standardises each channel of an image, and gives it back in the units that the encoder divides by."""

    def __init__(self, shape: tuple[int, ...], reading: Reading) -> None:
        self.sides = (-3, -2) if reading.channels_last else (-2, -1)
        super().__init__(tuple(1 if axis - len(shape) in self.sides else size for axis, size in enumerate(shape)))
        self.offset, self.span = reading.offset, reading.scale
        # A lone pixel on a plain ground lies this root from the mean. The usual limit would make all such alike.
        self.limit = 3 * math.sqrt(math.prod(shape[side] for side in self.sides))
        self.mean.fill_(self.offset)
        self.variance.fill_(self.span**2)
        self._update_scale()

    @override
    def update(self, values: Tensor, valid: Tensor | None, sum_over_ranks: SumOverRanks) -> None:
        images = values.flatten(0, 2) if valid is None else values[valid]
        images = images[:: max(len(images) // IMAGES_PER_UPDATE, 1)]
        pixels = images.movedim(self.sides, (1, 2))
        super().update(pixels.reshape(*pixels.shape[:3], *self.mean.shape), None, sum_over_ranks)

    @override
    def forward(self, values: Tensor) -> Tensor:
        return super().forward(values) * self.span + self.offset


class ItemMoments(RunningMoments):
    """Standardises the items of a padded sequence."""

    @override
    def update(self, values: Tensor, valid: Tensor | None, sum_over_ranks: SumOverRanks) -> None:
        present = values[..., 0] > 0
        super().update(values[..., 1:], present if valid is None else present & valid[..., None], sum_over_ranks)

    @override
    def forward(self, values: Tensor) -> Tensor:
        return torch.cat([values[..., :1], super().forward(values[..., 1:])], dim=-1)


class ObservationNormalizer(Observer):
    """Standardises each entry of the Box parts of an observation. In an image it takes each channel as a whole."""

    def __init__(self, observation_space: Space, is_raw: Callable[[Space], bool] = lambda _: False) -> None:
        super().__init__()
        self.moments = nn.ModuleList()
        layout = space_tree(observation_space)
        self.index_of_leaf = map_tree(lambda space: -1 if is_raw(space) else self._add_moments(space), layout)
        self._alone = list(self.moments) if self.index_of_leaf == 0 else []

    def _add_moments(self, space: Space) -> int:
        """The index of the leaf's statistics, or -1 if it needs none."""
        if is_vector_sequence(space):
            self.moments.append(ItemMoments((leaf_shape(space)[1] - 1,)))
        elif isinstance(space, spaces.Box) and (reading := reading_of(space)).standardized:
            self.moments.append(
                ChannelMoments(space.shape, reading) if reading.by_channel else RunningMoments(space.shape)
            )
        else:
            return -1
        return len(self.moments) - 1

    @override
    def forward(self, observation: Tree) -> Tree:
        if self._alone:  # the usual case, in which walking the tree would take as long as the arithmetic
            return self._alone[0].forward(observation)
        return map_tree(lambda at, leaf: leaf if at < 0 else self.moments[at](leaf), self.index_of_leaf, observation)

    @override
    def observe(self, observation: Tree, valid: Tensor | None, ranks: Peers) -> None:
        tracked = map_tree(lambda at, leaf: None if at < 0 else leaf, self.index_of_leaf, observation)
        for moments, leaf in zip(self.moments, leaves(tracked), strict=True):
            cast(RunningMoments, moments).update(leaf, valid, ranks.sum)


class StateNormalizer(ObservationNormalizer):
    field = "state"

    def __init__(self, size: int) -> None:
        super().__init__(spaces.Box(-math.inf, math.inf, (size,)))


class RewardScaler(nn.Module):
    """Divides one group's rewards by the running standard deviation of their discounted sum (Engstrom et al. 2020)."""

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self.gamma = gamma
        self.moments = RunningMoments()
        self.running_sum = np.zeros((), np.float32)
        """[env, agent] after the first update. It differs between ranks, so it is not a buffer."""

    def update(self, batch: Batch, sum_over_ranks: SumOverRanks) -> None:
        # On the host, since a loop over time costs five times as much in torch.
        rewards, start = (np.asarray(x.cpu() if isinstance(x, Tensor) else x) for x in (batch.reward, batch.start))
        sums, kept = rewards.copy(), np.float32(self.gamma) * ~start
        for time in range(len(sums)):
            sums[time] += kept[time] * self.running_sum
            self.running_sum = sums[time]
        device = self.moments.count.device
        valid = None if batch.valid is None else torch.as_tensor(batch.valid, device=device)
        self.moments.update(torch.from_numpy(sums).to(device, non_blocking=True), valid, sum_over_ranks)

    @override
    def forward(self, reward: Tensor) -> Tensor:
        # Not clipped, since that would change which policy is best. The mean bounds the scale of a steady return.
        return reward * (self.moments.variance + 0.01 * self.moments.mean.square() + 1e-8).rsqrt()
