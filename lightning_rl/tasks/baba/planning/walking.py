"""Where a lone YOU object can walk without changing anything, so that a search can treat a whole walk as one move."""

from typing import NamedTuple

import numpy as np

from lightning_rl.tasks.baba.engine import (
    FIRST_NAME,
    GONE,
    KIND,
    MOVES,
    STOP,
    YOU,
    Board,
    X,
    Y,
    properties_of,
)
from lightning_rl.tasks.baba.kernels import kernel

UNSEEN, EVENT, SOLID = -1, -2, -3
"""What a cell's distance is before the flood: free, holding something that may react, or impassable."""


class Flood(NamedTuple):
    distance: np.ndarray
    """[y + 1, x + 1]."""
    reached: np.ndarray
    """[n, (x, y)], nearest first."""


def new_flood(board: Board) -> Flood:
    return Flood(np.empty(board.first.shape, np.int16), np.empty((board.first.size, 2), np.int64))


@kernel
def lone_player(things: np.ndarray, rules: np.ndarray) -> int:
    """The slot of the only YOU object, or -1."""
    player = -1
    for slot in range(len(things)):
        if properties_of(things[slot, KIND], rules) & YOU:
            if player >= 0:
                return -1
            player = slot
    return player


@kernel
def spread(things: np.ndarray, rules: np.ndarray, board: Board, player: int, x: int, y: int, flood: Flood) -> int:
    """Fill in the steps from a cell over those that hold no word and nothing with a property. Returns their number."""
    distance, reached = flood
    for row in range(distance.shape[0]):
        for column in range(distance.shape[1]):
            inside = board.top < row <= board.bottom and board.left < column <= board.right
            distance[row, column] = UNSEEN if inside else SOLID
    for slot in range(len(things)):
        kind, column, row = things[slot, KIND], things[slot, X] + 1, things[slot, Y] + 1
        if slot != player and kind != GONE and (kind >= FIRST_NAME or properties_of(kind, rules)):
            distance[row, column] = min(distance[row, column], SOLID if properties_of(kind, rules) & STOP else EVENT)
    distance[y + 1, x + 1], reached[0, 0], reached[0, 1] = 0, x, y
    n_reached, index = 1, 0
    while index < n_reached:
        x, y, index = reached[index, 0], reached[index, 1], index + 1
        for dx, dy in MOVES:
            if distance[y + dy + 1, x + dx + 1] == UNSEEN:
                distance[y + dy + 1, x + dx + 1] = distance[y + 1, x + 1] + 1
                reached[n_reached, 0], reached[n_reached, 1], n_reached = x + dx, y + dy, n_reached + 1
    return n_reached


@kernel
def step_towards(things: np.ndarray, rules: np.ndarray, board: Board, x: int, y: int, flood: Flood) -> int:
    """The first move of the lone player's shortest walk to a cell, or -1 if it is there or cannot get there."""
    player = lone_player(things, rules)
    if player < 0 or (things[player, X] == x and things[player, Y] == y):
        return -1
    spread(things, rules, board, player, x, y, flood)
    best, least = -1, 2**15
    for move in range(len(MOVES)):
        steps = flood.distance[things[player, Y] + MOVES[move][1] + 1, things[player, X] + MOVES[move][0] + 1]
        if 0 <= steps < least:
            best, least = move, steps
    return best
