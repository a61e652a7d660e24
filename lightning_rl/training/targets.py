"""Slow copies of the networks, which give temporal-difference targets that hold still."""

from copy import deepcopy

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from lightning_rl.networks.observers import Observer


class TargetNetworks(nn.ModuleList):
    def __init__(self, networks: nn.ModuleList) -> None:
        # A copy must read an observation as its source does, so the two share their normalisers and vocabularies.
        shared: dict[int, object] = {id(part): part for part in networks.modules() if isinstance(part, Observer)}
        super().__init__(deepcopy(networks, shared))
        self.requires_grad_(False)
        self._weights = list(self.parameters()), list(networks.parameters())
        pairs = zip(self.modules(), networks.modules(), strict=True)
        self._with_buffers = [pair for pair in pairs if pair[0] is not pair[1] and list(pair[0].buffers(recurse=False))]

    @torch.no_grad()
    def follow(self, tau: float) -> None:
        """Move each weight by this part of the way to its source (Polyak averaging), and copy the buffers."""
        get_ema_multi_avg_fn(1 - tau)(*self._weights, None)
        for target, source in self._with_buffers:
            for held, current in zip(target.buffers(recurse=False), source.buffers(recurse=False), strict=True):
                held.copy_(current)
