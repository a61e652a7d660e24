"""How values of Gymnasium spaces are laid out in arrays."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space, iterate

from lightning_rl.envs.text import has_choices, is_text, text_ids, texts_of
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.errors import InputError, RunError

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
ACTION_MASK = "action_mask"
MAX_SEQUENCE = 64


def space_tree(space: Space) -> Tree:
    """The space as a tree with the structure of its values, and a space of arrays at each leaf."""
    if isinstance(space, spaces.Dict):
        return {key: space_tree(subspace) for key, subspace in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(space_tree(subspace) for subspace in space.spaces)
    if isinstance(space, ARRAY_SPACES):
        return None if 0 in (space.shape or ()) else space  # an empty part holds nothing to read
    if not is_text(space) and not (isinstance(space, spaces.Sequence) and space.feature_space.is_np_flattenable):
        raise InputError(
            f"{type(space).__name__} observations are not supported. "
            "Use Box, Discrete, MultiDiscrete, MultiBinary, Text, a Sequence of one of them, or a Dict or Tuple of all."
        )
    return space


def parts_of(space: Space) -> Tree:
    if isinstance(space, spaces.Dict):
        return {key: parts_of(part) for key, part in space.spaces.items()}
    return tuple(map(parts_of, space.spaces)) if isinstance(space, spaces.Tuple) else space


def is_vector_sequence(space: Space) -> bool:
    return isinstance(space, spaces.Sequence) and not is_text(space)


def leaf_shape(space: Space) -> tuple[int, ...]:
    """Of one value in an array. A text is one id, and a sequence has a row for each place, with a flag first."""
    if isinstance(space, spaces.Sequence) and not is_text(space):
        return getattr(space, "max_length", MAX_SEQUENCE), 1 + spaces.flatdim(space.feature_space)
    return space.shape or ()


@cache
def storage_dtype(given: Any) -> np.dtype:
    """A type that every torch device computes with. Bytes stay bytes, which keeps images small."""
    dtype = np.dtype(given)
    if dtype.kind == "f":
        return np.dtype(np.float32)
    return dtype if dtype.itemsize == 1 else np.dtype(np.int64)


def stack_observations(layout: Tree, observations: Sequence[Any]) -> Tree:
    """Copy observations into arrays with a new first axis. `layout` is their `space_tree`."""
    return map_tree(lambda space, *values: stack_leaf(space, values), layout, *observations)


def stack_leaf(space: Space, values: Sequence[Any]) -> np.ndarray:
    if space.shape is None:  # which is quicker to tell than its class
        return np.array(text_ids(space, values)) if is_text(space) else _stack_sequences(space, values)  # type: ignore[arg-type]
    try:
        given = np.array(values)
    except ValueError:
        each = [_with_shape(np.asarray(value)[None], space)[0] for value in values]
        if odd := [value.shape for value in each if value.shape != space.shape]:
            raise RunError(f"its observation has shape {odd[0]}, but should have shape {space.shape}") from None
        given = np.array(each)
    if given.dtype is (dtype := storage_dtype(space.dtype)) and given.shape[1:] == space.shape:
        return given
    if given.dtype.kind not in "biuf":
        keys = f", with the keys {', '.join(map(str, values[0]))}" if isinstance(values[0], dict) else ""
        raise RunError(f"its observation is a {type(values[0]).__name__}{keys}, but its space is {space}")
    if given.dtype.kind == "f" and dtype.kind != "f" and not (given == given.round()).all():
        raise RunError(f"its observation holds NaN or fractions, but {space} holds whole numbers")
    if dtype.kind != "f" and given.dtype is not dtype and not np.array_equal(narrow := given.astype(dtype), given):
        raise RunError(
            f"its observation holds {given[narrow != given][0]}, which does not fit its space's {space.dtype}"
        )
    return _with_shape(given.astype(dtype, copy=False), space)


def _with_shape(values: np.ndarray, space: Space) -> np.ndarray:
    """Axes of length 1 may be missing or spare, as in a bare number for a Box of one entry."""
    given, wanted = values.shape[1:], space.shape or ()
    if given == wanted:
        return values
    alike = [size for size in given if size != 1] == [size for size in wanted if size != 1]
    return values.reshape(len(values), *wanted) if alike else values  # which the environment's checks then refuse


def _stack_sequences(space: spaces.Sequence, values: Sequence[Tree]) -> np.ndarray:
    padded = np.zeros((len(values), *leaf_shape(space)), np.float32)
    for rows, value in zip(padded, values, strict=True):
        stacked = space.stack and not (isinstance(value, tuple) and not value)
        items = list(iterate(batch_space(space.feature_space, 1), value) if stacked else value)
        if len(items) > len(rows):
            raise RunError(
                f"its Sequence holds {len(items)} items, and the limit is {len(rows)}. Set the space's max_length"
            )
        for row, item in zip(rows, items, strict=False):
            row[0], row[1:] = 1, spaces.flatten(space.feature_space, item)
    return padded


def value_at(place: tuple[int, ...], space: Space, stacked: np.ndarray) -> Tree:
    """One value of a leaf, back in the form that the environment gave it."""
    if is_text(space):
        return texts_of([int(stacked[place])])[0]
    if isinstance(space, spaces.Sequence):
        return tuple(spaces.unflatten(space.feature_space, row[1:]) for row in stacked[place] if row[0])
    return stacked[place].astype(space.dtype)


def check_declared(space: Space, observation: Tree) -> None:
    """A mask that the space does not declare would be dropped without a word."""
    if isinstance(observation, dict) and ACTION_MASK in observation and ACTION_MASK not in getattr(space, "spaces", ()):
        raise RunError(f"its observation has the key {ACTION_MASK}, which its observation_space does not declare")


def blank_value(space: Space) -> Tree:
    """What an absent agent observes at a leaf."""
    if space.shape is None:
        return () if isinstance(space, spaces.Sequence) else ""
    return (np.zeros(space.shape) + getattr(space, "start", 0)).astype(storage_dtype(space.dtype))


def choice_sizes(space: Space) -> np.ndarray:
    """The number of values of each entry of a Discrete, MultiDiscrete or MultiBinary space, flat."""
    if isinstance(space, spaces.MultiBinary):
        return np.full(math.prod(space.shape), 2)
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
