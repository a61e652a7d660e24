"""How values of Gymnasium spaces are laid out in arrays."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lightning_rl.envs.text import has_choices, is_text, text_ids
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.errors import InputError, RunError

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
ACTION_MASK = "action_mask"


def space_tree(space: Space) -> Tree:
    """The space as a tree with the structure of its values, and a space of arrays at each leaf."""
    if isinstance(space, spaces.Dict):
        return {key: space_tree(subspace) for key, subspace in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(space_tree(subspace) for subspace in space.spaces)
    if not isinstance(space, ARRAY_SPACES) and not is_text(space):
        raise InputError(
            f"{type(space).__name__} observations are not supported. "
            "Use Box, Discrete, MultiDiscrete, MultiBinary, Text, or a Dict or Tuple of them."
        )
    return space


@cache
def storage_dtype(given: Any) -> np.dtype:
    """A type that every torch device computes with. Bytes stay bytes, which keeps images small."""
    dtype = np.dtype(given)
    if dtype.kind == "f":
        return np.dtype(np.float32)
    return dtype if dtype.itemsize == 1 else np.dtype(np.int64)


def stack_observations(layout: Tree, observations: Sequence[Any]) -> Tree:
    """Copy observations into arrays with a new first axis. `layout` is their `space_tree`."""
    return map_tree(_stack_leaf, layout, *observations)


def _stack_leaf(space: Space, *values: Any) -> np.ndarray:
    if space.shape is None:  # text, which is quicker to tell by this than by its class
        return np.array(text_ids(space, values))
    try:
        given = np.array(values)
    except ValueError:
        odd = next((np.shape(value) for value in values if np.shape(value) != space.shape), None)
        raise RunError(f"its observation has shape {odd}, but should have shape {space.shape}") from None
    if given.dtype is (dtype := storage_dtype(space.dtype)):
        return given
    if given.dtype.kind == "f" and dtype.kind != "f" and not (given == given.round()).all():
        raise RunError(f"its observation holds NaN or fractions, but {space} holds whole numbers")
    return given.astype(dtype, copy=False)


def blank_value(space: Space) -> Any:
    """What an absent agent observes at a leaf."""
    if is_text(space):
        return "" if isinstance(space, spaces.Text) else ()
    return np.zeros(space.shape or ()) + getattr(space, "start", 0)


def choice_sizes(space: Space) -> np.ndarray:
    """The number of values of each entry of a Discrete or MultiDiscrete space, flat."""
    assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)


def has_action_mask(observation_space: Space, action_space: Space) -> bool:
    """Whether observations carry a mask, which holds a flag for each value of each entry of the action."""
    if not isinstance(observation_space, spaces.Dict) or ACTION_MASK not in observation_space.spaces:
        return False
    if has_choices(observation_space):
        raise InputError(f"A game with choices needs no {ACTION_MASK}: offer only the legal ones.")
    if not isinstance(action_space, spaces.Discrete | spaces.MultiDiscrete):
        raise InputError(f"{ACTION_MASK} needs Discrete or MultiDiscrete actions, not {type(action_space).__name__}.")
    flags = sum(int(np.prod(leaf.shape)) for leaf in leaves(space_tree(observation_space[ACTION_MASK])))
    if flags != choice_sizes(action_space).sum():
        raise InputError(
            f"{ACTION_MASK} has {flags} flags, but {action_space} needs {choice_sizes(action_space).sum()}."
        )
    return True
