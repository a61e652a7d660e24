"""Whether a tape can stand in for a network, and for how long."""

from typing import Any

from torch import nn

from lightning_rl.networks import actor_critic, encoders, heads, layers, memory, normalizers, q_network

OWN_FILES = {file.__name__ for file in (actor_critic, encoders, heads, layers, memory, normalizers, q_network)}
TORCH_LAYERS = {nn.Identity, nn.ModuleList, nn.Linear, nn.ReLU, nn.ELU, nn.SiLU, nn.GRU, nn.LSTM}
"""With the layers of `OWN_FILES`, these are known to do nothing but operate on tensors."""
PLAIN_VALUES = {bool, int, float, type(None)}
SET_EACH_ROUND = ("epsilon", "training")


def plain_settings(holder: object) -> list[Any]:
    return [
        (name, value)
        for name, value in vars(holder).items()
        if name[0] != "_" and type(value) in PLAIN_VALUES and name not in SET_EACH_ROUND
    ]


def fingerprint(network: nn.Module) -> list[Any] | None:
    """All that a tape takes for granted. None if the network has a layer or a hook that might do anything."""
    known = type(network) in TORCH_LAYERS or type(network).__module__ in OWN_FILES
    hooked = network._forward_hooks or network._forward_pre_hooks or network._backward_hooks
    if hooked or network._backward_pre_hooks or "forward" in vars(network) or not known:
        return None
    marks: list[Any] = [type(network), plain_settings(network)]
    for tensor in (*network._parameters.values(), *network._buffers.values()):
        if tensor is not None:
            if tensor._backward_hooks:
                return None
            marks += (tensor.data_ptr(), tensor.requires_grad)
    parts = [fingerprint(part) for part in network._modules.values() if part is not None]
    return None if None in parts else marks + parts
