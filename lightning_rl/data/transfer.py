"""From the environment's arrays to the network's tensors."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from lightning_rl.envs.trees import Tree, leaves, map_tree

ALIGNMENT = 8
BYTES_AT_ONCE = 2**20
"""How much of several minibatches is gathered together."""


def to_device(tree: Tree, device: torch.device) -> Tree:
    """The tree with its arrays as tensors on a device. On the CPU they share their memory."""
    if device.type == "cpu":
        return map_tree(lambda leaf: torch.from_numpy(leaf) if isinstance(leaf, np.ndarray) else leaf, tree)
    return upload_packed(tree, device)


def upload_packed(tree: Tree, device: torch.device) -> Tree:
    """Send all arrays as one block of bytes: a transfer costs far more for being made than for its size."""
    sizes = [-(-leaf.nbytes // ALIGNMENT) * ALIGNMENT for leaf in leaves(tree) if isinstance(leaf, np.ndarray)]
    block = torch.empty(sum(sizes), dtype=torch.uint8)

    def views_into(memory: Tensor) -> Tree:
        parts = iter(memory.split(sizes))

        def view(leaf: np.ndarray | Tensor) -> Tensor:
            if isinstance(leaf, Tensor):
                return leaf
            return next(parts)[: leaf.nbytes].view(getattr(torch, leaf.dtype.name)).view(leaf.shape)

        return map_tree(view, tree)

    for leaf, part in zip(leaves(tree), leaves(views_into(block)), strict=True):
        if leaf is not part:
            part.numpy()[...] = leaf
    return views_into(block.to(device))


def split_tree(tree: Tree, sizes: list[int], dim: int) -> Iterator[Tree]:
    """The tree with each tensor cut to its next part along an axis."""
    if len(sizes) == 1:
        yield tree
        return
    parts = map_tree(lambda leaf: iter(leaf.split_with_sizes(sizes, dim)), tree)
    for _ in sizes:
        yield map_tree(next, parts)
