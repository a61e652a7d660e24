"""Encoders turn observations into feature vectors."""

import math
from collections.abc import Callable
from functools import partial
from typing import cast, override

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from lightning_rl.envs.spaces import choice_sizes, is_vector_sequence, leaf_shape, space_tree
from lightning_rl.envs.text import CHOICES, has_choices, is_text
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.errors import check_count
from lightning_rl.networks.batch import Batch
from lightning_rl.networks.conventions import Reading, reading_of
from lightning_rl.networks.sequences import SequenceEncoder
from lightning_rl.networks.text import TextOptions, distinct_texts


class Encoder(nn.Module):
    """Maps [row, ...] observations, nested as their space is, to [row, n_features] floats.

    A subclass takes the observation space as its first argument, sets `n_features`, and defines `forward`.
    """

    n_features: int

    def forward_with_losses(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The features of a batch with [row, ...] leaves, and any weighted losses for the algorithm to add and log."""
        return self(batch.observation), {}

    def takes_raw(self, space: Space) -> bool:
        """Whether this part of the observation holds codes, which the normaliser must leave alone."""
        return False


class SpaceEncoder(Encoder):
    """The default: vectors as they are, discrete values one-hot, images through a CNN, and text by its words.

    Args:
        image_features: The width of an image's features.
        text: How text is read. A policy that makes this encoder by default passes its own options.
    """

    def __init__(self, observation_space: Space, image_features: int = 256, text: TextOptions | None = None) -> None:
        super().__init__()
        self.layout = readable_layout(observation_space)
        image_features = check_count("image_features", image_features)
        parts = [
            TextPart(text or TextOptions(), partial(leaf_at, self.layout, place))
            if is_text(space)
            else leaf_encoder(space, image_features)
            for place, space in enumerate(leaves(self.layout))
        ]
        self.parts, self._first = nn.ModuleList(parts), parts[:1]  # a plain list is far quicker to reach into
        self.n_features = sum(part.n_features for part in parts)

    @override
    def forward(self, observation: Tree) -> Tensor:
        if isinstance(observation, Tensor):
            return self._first[0].forward(observation)
        tensors = in_space_order(self.layout, observation)
        return torch.cat([part(leaf) for part, leaf in zip(self.parts, tensors, strict=True)], dim=1)


def readable_layout(observation_space: Space) -> Tree:
    layout = space_tree(observation_space)
    if has_choices(observation_space):
        del layout[CHOICES]  # they are the actions, and have an encoder of their own
    return layout


def in_space_order(layout: Tree, observation: Tree) -> list[Tensor]:
    return list(leaves(map_tree(lambda _, leaf: leaf, layout, observation)))


def leaf_at(layout: Tree, place: int, observation: Tree) -> Tensor:
    return in_space_order(layout, observation)[place]


def leaf_encoder(space: Space, image_features: int = 256) -> Encoder:
    if is_vector_sequence(space):
        return cast(Encoder, SequenceEncoder(leaf_shape(space)[1] - 1))
    reading = reading_of(space)
    if reading.encoder == "one_hot":
        return _OneHot(cast(spaces.MultiDiscrete, space))
    return _Image(space.shape or (), reading, image_features) if reading.encoder == "image" else _Vector(space)


class _Vector(Encoder):
    def __init__(self, space: Space) -> None:
        super().__init__()
        self.n_features = math.prod(space.shape or ())

    @override
    def forward(self, observation: Tensor) -> Tensor:
        return (observation if observation.ndim == 2 else observation.reshape(observation.shape[0], -1)).float()


class TextPart(Encoder):
    def __init__(self, options: TextOptions, pick: Callable[[Tree], Tensor]) -> None:
        super().__init__()
        self.n_features = options.width
        self.sentences = options.make_encoder(options.vocabulary_size, pick)

    @override
    def forward(self, observation: Tensor) -> Tensor:
        texts, row_of = distinct_texts(observation)
        return self.sentences(texts).index_select(0, row_of)


class _OneHot(Encoder):
    first_column: Tensor

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete) -> None:
        super().__init__()
        sizes = choice_sizes(space)
        self.n_features = int(sizes.sum())
        first_column = torch.from_numpy(sizes.cumsum() - sizes - np.ravel(space.start).astype(np.int64))
        self.register_buffer("first_column", first_column, persistent=False)

    @override
    def forward(self, observation: Tensor) -> Tensor:
        columns = observation.reshape(observation.shape[0], -1) + self.first_column
        return torch.zeros(columns.shape[0], self.n_features, device=columns.device).scatter_(1, columns, 1.0)


class _Image(Encoder):
    """The CNN of Mnih et al. (2015), or a finer one for pictures too small for its strides. Frames are channels too."""

    def __init__(self, shape: tuple[int, ...], reading: Reading, n_features: int) -> None:
        super().__init__()
        self.n_features = n_features
        self.channels_last, self.offset, self.scale = reading.channels_last, reading.offset, reading.scale
        self.sides = shape[-3:-1] if self.channels_last else shape[-2:]
        channels = math.prod(shape) // math.prod(self.sides)
        plan = (
            ((32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)) if min(self.sides) >= 36 else ((16, 3, 1, 1), (32, 3, 2, 1))
        )
        self.layers = nn.Sequential()
        width = channels
        for next_width, kernel, stride, padding in plan:
            self.layers.extend(nn.Sequential(nn.Conv2d(width, next_width, kernel, stride, padding), nn.ReLU(True)))
            width = next_width
        flat = self.layers(torch.zeros(1, channels, *self.sides)).numel()
        self.layers.extend(nn.Sequential(nn.Flatten(), nn.Linear(flat, n_features), nn.ReLU()))
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d | nn.Linear):  # torch's own start would shrink the signal at every layer
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(cast(Tensor, layer.bias))

    @override
    def forward(self, observation: Tensor) -> Tensor:
        image = observation.movedim(-1, -3) if self.channels_last else observation
        # Convolutions are nearly twice as fast with the channels last in memory, and bytes are the cheapest to move.
        image = image.reshape(image.shape[0], -1, *self.sides)
        pixels = image.movedim(1, -1) if self.channels_last else torch.stack(image.unbind(1), dim=-1)
        pixels = pixels.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        return self.layers((pixels.sub_(self.offset) if self.offset else pixels).div_(self.scale).movedim(-1, 1))
