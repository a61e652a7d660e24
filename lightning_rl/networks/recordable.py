"""Whether a tape can stand in for a network, and for how long."""

from functools import cache
from typing import Any

import numpy as np
from torch import Tensor, nn

from lightning_rl.networks import actor_critic, encoders, heads, layers, memory, normalizers, q_network

OWN_FILES = {file.__name__ for file in (actor_critic, encoders, heads, layers, memory, normalizers, q_network)}
TORCH_LAYERS = {nn.Identity, nn.ModuleList, nn.Linear, nn.ReLU, nn.ELU, nn.SiLU, nn.GRU, nn.LSTM}
"""With the layers of `OWN_FILES`, these are known to do nothing but operate on tensors."""
NUMBERS = (int, float, np.generic, type(None))
SET_EACH_ROUND = ("epsilon", "training", "running_sum")


def plain_settings(holder: object) -> list[Any] | None:
    """Its public numbers. None if a method of its class has been replaced on it."""
    kind: type = type(holder)
    if not _methods(kind).isdisjoint(vars(holder)):
        return None
    public = [(name, value) for name, value in vars(holder).items() if name[0] != "_" and name not in SET_EACH_ROUND]
    numbers = [pair for pair in public if isinstance(pair[1], NUMBERS)]
    return numbers + [(name, value.data_ptr()) for name, value in public if type(value) is Tensor]


@cache
def _methods(kind: type) -> frozenset[str]:
    return frozenset(name for name in dir(kind) if callable(getattr(kind, name, None)))


def fingerprint(network: nn.Module) -> list[Any] | None:
    """All that a tape takes for granted. None if the network has a layer or a hook that might do anything."""
    known = type(network) in TORCH_LAYERS or type(network).__module__ in OWN_FILES
    hooked = network._forward_hooks or network._forward_pre_hooks or network._backward_hooks
    if hooked or network._backward_pre_hooks or not known or (settings := plain_settings(network)) is None:
        return None
    marks: list[Any] = [type(network), settings]
    for tensor in (*network._parameters.values(), *network._buffers.values()):
        if tensor is not None:
            if tensor._backward_hooks:
                return None
            marks += (tensor.data_ptr(), tensor.requires_grad)
    parts = [fingerprint(part) for part in network._modules.values() if part is not None]
    return None if None in parts else marks + parts
