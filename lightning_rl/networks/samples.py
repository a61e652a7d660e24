"""What differs between arrays and tensors, so that one `for_env` serves both acting and an export."""

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from lightning_rl.envs.trees import Tree

type Samples = np.ndarray | Tensor


def beside(action: Samples, constant: np.ndarray) -> Tree:
    return torch.tensor(constant) if isinstance(action, Tensor) else constant


def shaped(action: Samples, space: Space) -> Tree:
    return action.reshape((*action.shape[:-1], *(space.shape or ())))


def typed(action: Samples, space: Space) -> Samples:
    if isinstance(action, Tensor):
        return action.to(getattr(torch, str(space.dtype)))
    return action.astype(space.dtype, copy=False)
