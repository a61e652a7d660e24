"""Where the roles lie on the board, in features that mean the same on a board of any size."""

from collections.abc import Sequence
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_rl.tasks.baba.network.things import Things

FAR = 6
"""Longer offsets look the same as this one, so a large board shows nothing that a small one has not."""
N_EDGES = 4


class RoleGeometry(nn.Module):
    """Sums role(i) x role(j) x f(offset) over pairs of things, and role(i) x nearness to each edge over things."""

    offset_features: Tensor

    def __init__(self, role_size: int) -> None:
        super().__init__()
        steps = torch.arange(-FAR, FAR + 1.0)
        offset = torch.cartesian_prod(steps, steps)
        adjacent = offset.abs().sum(1, keepdim=True) == 1
        features = [
            offset.sign(),
            offset / FAR,
            offset.sign() / offset.abs().clamp(min=1),
            offset == 0,
            offset * adjacent,
        ]
        table = torch.cat(features, dim=1) * offset.any(1, keepdim=True)
        self.register_buffer("offset_features", table, persistent=False)
        self.n_features = role_size * (role_size * table.shape[1] + N_EDGES)

    @override
    def forward(self, roles: Tensor, things: Things, board: Sequence[int]) -> Tensor:
        """[row, n_features], from the [row, slot, role] roles of the things."""
        x, y = things.x, things.y
        dx, dy = ((axis[:, None] - axis[..., None]).clamp(-FAR, FAR) + FAR for axis in (x, y))
        offsets = F.embedding(dx * (2 * FAR + 1) + dy, self.offset_features)  # [row, i, j, feature]
        both = roles.mT[:, :, None, None] * roles.mT[:, None, :, :, None]  # [row, role of j, role of i, i, j]
        pairs = both.flatten(3).flatten(1, 2) @ offsets.flatten(1, 2)
        nearness = (1 - torch.stack([x, y, board[1] - 1 - x, board[0] - 1 - y], dim=-1) / 2).clamp(min=0)
        return torch.cat([pairs.flatten(1), (roles.mT @ nearness).flatten(1)], dim=1)
