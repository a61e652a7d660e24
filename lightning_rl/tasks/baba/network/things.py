"""A one-hot grid as the list of what is on it. Boards are nearly empty, so networks work on the list."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class Things(NamedTuple):
    """[row, slot] each, padded to the fullest row."""

    channel: Tensor
    x: Tensor
    y: Tensor
    present: Tensor

    def counts(self, n_channels: int) -> Tensor:
        """[row, channel]."""
        counts = torch.zeros(len(self.channel), n_channels, device=self.channel.device)
        return counts.scatter_add_(1, self.channel, self.present.float())


def list_things(grid: Tensor) -> Things:
    """From a [row, y, x, channel] grid of bytes."""
    n_rows, height, width, n_channels = grid.shape
    if n_rows == 1 and len(found := grid[0].nonzero()):  # in `predict`, where each call counts and nothing is padded
        y, x, channel = found.T[:, None]
        return Things(channel, x, y, torch.ones_like(x, dtype=torch.bool))
    index = _set_bytes(grid.flatten()).int()
    row, place = index // (height * width * n_channels), index % (height * width * n_channels)
    counts = torch.bincount(row, minlength=n_rows)
    present = torch.arange(max(int(counts.max()), 1), device=grid.device) < counts[:, None]
    place = place.new_zeros(present.shape).masked_scatter_(present, place)
    cell = place // n_channels
    return Things((place % n_channels).long(), cell % width, cell // width, present)


def _set_bytes(flat: Tensor) -> Tensor:
    """`flat.nonzero()`, several times faster for a sparse tensor: it looks at eight bytes at a time."""
    if len(flat) % 8 or flat.storage_offset() % 8:
        flat = F.pad(flat, (0, 8 - len(flat) % 8))
    words = flat.view(torch.int64)
    occupied = words.nonzero().squeeze(1)
    word, byte = words.index_select(0, occupied).view(torch.int8).view(-1, 8).nonzero(as_tuple=True)
    return occupied.index_select(0, word) * 8 + byte
