"""Trees: arrays or tensors nested in dicts and tuples, as Dict and Tuple spaces nest them."""

from collections.abc import Callable, Iterator
from typing import Any

type Tree = Any
BRANCHES = (dict, tuple)


def map_tree(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply a function to the matching leaves of trees. The first gives the structure, and its Nones stay None."""
    if not isinstance(tree, BRANCHES):
        return None if tree is None else function(tree, *others)
    if isinstance(tree, dict):
        return {key: map_tree(function, branch, *[other[key] for other in others]) for key, branch in tree.items()}
    if others:
        branches = [map_tree(function, *matching) for matching in zip(tree, *others, strict=True)]
    else:  # the usual case, which is worth sparing a call for each leaf
        branches = [x if x is None else map_tree(function, x) if isinstance(x, BRANCHES) else function(x) for x in tree]
    return tuple.__new__(type(tree), branches)  # a named tuple too


def leaves(tree: Tree) -> Iterator[Any]:
    if isinstance(tree, BRANCHES):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(branch)
    elif tree is not None:
        yield tree
