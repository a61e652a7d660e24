"""Levels of the role task: three objects inside, and on the edge three rules that say who is you, win and defeat."""

from itertools import permutations

import numpy as np

from lightning_rl.tasks.baba.engine import FIRST_NAME, FIRST_PROPERTY, IS, KIND, OBJECTS, Board, X, Y, read_rules
from lightning_rl.tasks.baba.kernels import allocating_kernel

N_KINDS = 5
N_ROLES = 3
N_THINGS = 4 * N_ROLES
NAME_SLOTS = slice(N_ROLES, N_THINGS, 3)
ROLE_SLOTS = slice(N_ROLES + 2, N_THINGS, 3)

HELD_OUT = tuple(OBJECTS.index(name) for name in ("wall", "skull", "baba"))

_triples = np.array(list(permutations(range(N_KINDS), N_ROLES)))
_held_out_pairs = (_triples == HELD_OUT).sum(axis=1)
SPLITS = {
    "train": _triples[_held_out_pairs == 0],
    "held_out": _triples[_held_out_pairs == N_ROLES],
    "unseen_pairs": _triples[(_held_out_pairs > 0) & (_held_out_pairs < N_ROLES)],
}
"""The (you, win, defeat) kinds of each split."""


@allocating_kernel
def _below(rng: np.random.Generator, n: int) -> int:
    return int(rng.random() * n)  # `rng.integers` takes seconds longer to compile


@allocating_kernel
def _shuffle(rng: np.random.Generator, values: np.ndarray) -> None:
    for last in range(len(values) - 1, 0, -1):
        other = _below(rng, last + 1)
        values[last], values[other] = values[other], values[last]


@allocating_kernel
def _place(things: np.ndarray, slot: int, kind: int, x: int, y: int) -> bool:
    """Put a thing in a slot, and say whether the earlier slots left its cell free."""
    things[slot, KIND], things[slot, X], things[slot, Y] = kind, x, y
    for earlier in range(slot):  # noqa: SIM110 (numba has no generator expressions)
        if things[earlier, X] == x and things[earlier, Y] == y:
            return False
    return True


@allocating_kernel
def deal_levels(
    rng: np.random.Generator,
    triples: np.ndarray,
    size: int,
    rows: np.ndarray,
    things: np.ndarray,
    rules: np.ndarray,
    board: Board,
) -> None:
    """Write a new level into each of `rows`. The rules come in a random order, so a slot tells nothing of a role."""
    roles, edges = np.empty(N_ROLES, np.int64), np.empty(4, np.int64)
    for row in rows:
        level, kinds = things[row], triples[_below(rng, len(triples))]
        for values in (roles, edges):
            for index in range(len(values)):
                values[index] = index
            _shuffle(rng, values)
        for index in range(N_ROLES):
            while not _place(level, index, kinds[roles[index]], 1 + _below(rng, size - 2), 1 + _below(rng, size - 2)):
                pass
        for index in range(N_ROLES):
            words = (FIRST_NAME + kinds[roles[index]], IS, FIRST_PROPERTY + roles[index])
            across, horizontal = (size - 1) * (edges[index] % 2), edges[index] < 2
            free = False
            while not free:
                along, free = _below(rng, size - 2), True
                for word in range(3):
                    x, y = (along + word, across) if horizontal else (across, along + word)
                    free &= _place(level, N_ROLES + 3 * index + word, words[word], x, y)
        read_rules(level, rules[row], board, 1)
