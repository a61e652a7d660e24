"""Sequences of vectors, which travel padded: [..., place, 1 + n], with a first column that marks the items."""

from typing import override

import torch
from torch import Tensor, nn

from lightning_rl.networks.layers import mlp

WIDTH = 64


class SequenceEncoder(nn.Module):
    """A perceptron reads each item with its place from either end, and the results are pooled (Zaheer et al. 2017)."""

    def __init__(self, item_size: int) -> None:
        super().__init__()
        self.layers = mlp(item_size + 2, [WIDTH], WIDTH, "relu", out_gain=1.0)
        self.n_features = 2 * WIDTH + 1

    @override
    def forward(self, padded: Tensor) -> Tensor:
        padded = without_spare_places(padded)
        present, items = padded[..., :1], padded[..., 1:]
        length, from_start = present.sum(1), present.cumsum(1)
        places = torch.cat([from_start, length[:, None] + 1 - from_start], -1).clamp(min=1).reciprocal()
        read = self.layers(torch.cat([items, places], -1)).float().relu() * present
        return torch.cat([read.amax(1), read.sum(1) / length.clamp(min=1), length.log1p()], dim=1)


def without_spare_places(padded: Tensor) -> Tensor:
    if torch.compiler.is_exporting() or not len(padded):
        return padded
    return padded[:, : max(int(padded[..., 0].sum(1).max()), 1)]
