"""Action masks that come beside an observation: in the `info`, or from the method `action_masks` of sb3-contrib."""

from collections.abc import Sequence

import numpy as np
from gymnasium import Env, Space, spaces

from lightning_rl.envs.infos import Info
from lightning_rl.envs.spaces import ACTION_MASK, choice_sizes
from lightning_rl.envs.trees import Tree, leaves
from lightning_rl.errors import RunError

MASKABLE = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def as_flags(mask: Tree | None, action_space: Space) -> np.ndarray:
    """A flag for each value of each entry of the action. No mask allows all."""
    size = int(choice_sizes(action_space).sum())
    if mask is None:
        return np.ones(size, bool)
    parts = mask if isinstance(mask, list) and mask and np.ndim(mask[0]) else leaves(mask)
    flags = np.concatenate([np.ravel(part) for part in parts]) != 0
    if len(flags) != size:
        raise RunError(f"its {ACTION_MASK} has {len(flags)} flags, but {action_space} needs {size}")
    return flags


def mask_beside(env: Env, info: Info | None) -> Tree | None:
    """The mask that goes with an environment's latest observation, if that does not hold it."""
    if not isinstance(env.action_space, MASKABLE):
        return None
    return (
        env.get_wrapper_attr("action_masks")()
        if env.has_wrapper_attr("action_masks")
        else (info or {}).get(ACTION_MASK)
    )


class SideMasks:
    """Stacks one group's masks. Its first reset says whether it has any."""

    def __init__(self, action_space: Space) -> None:
        self.action_space = action_space
        self.in_use: bool | None = None if isinstance(action_space, MASKABLE) else False

    def stack(self, masks: Sequence[Tree | None], leading: tuple[int, int]) -> np.ndarray | None:
        given = any(mask is not None for mask in masks)
        self.in_use = given if self.in_use is None else self.in_use
        if self.in_use:
            return np.array([as_flags(mask, self.action_space) for mask in masks]).reshape(*leading, -1)
        if given and isinstance(self.action_space, MASKABLE):
            raise RunError(f"its step gives an {ACTION_MASK} in the info, and so its reset must too")
        return None
