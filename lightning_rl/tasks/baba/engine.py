"""The rules of Baba Is You, for a batch of levels.

A level is an ordered list of things, `things[slot] = (kind, x, y)`, and not a grid: things stack in one cell, and
their order decides who moves first. A removed thing keeps its slot, with the kind `GONE`. What the words on the board
say is cached in `rules[object kind]`, a bit for each property.
"""

import numpy as np
from numba import njit

OBJECTS = ("baba", "flag", "rock", "wall", "skull", "floor", "grass", "lava", "keke", "goop", "love")
PROPERTIES = ("you", "win", "defeat")

# Kinds count through the objects, then their names, then IS, then the properties.
GONE = -1
FIRST_NAME = len(OBJECTS)
IS = 2 * FIRST_NAME
FIRST_PROPERTY = IS + 1

YOU, WIN, DEFEAT = 1, 2, 4
KIND, X, Y = 0, 1, 2
MOVES = ((0, -1), (0, 1), (-1, 0), (1, 0))  # up, down, left, right
PLAYING, WON, LOST = 0, 1, -1


@njit(cache=True)
def _word_at(things: np.ndarray, x: int, y: int) -> int:
    """The slot of the word in a cell, or -1. Words push each other, so they never stack."""
    for slot in range(len(things)):
        if things[slot, KIND] >= FIRST_NAME and things[slot, X] == x and things[slot, Y] == y:
            return slot
    return -1


@njit(cache=True)
def _has(things: np.ndarray, rules: np.ndarray, slot: int, bit: int) -> bool:
    kind = things[slot, KIND]
    return 0 <= kind < FIRST_NAME and rules[kind] & bit != 0


@njit(cache=True)
def _object_at(things: np.ndarray, rules: np.ndarray, x: int, y: int, bit: int) -> int:
    """The slot of the first object in a cell that has a property, or -1."""
    for slot in range(len(things)):
        if things[slot, X] == x and things[slot, Y] == y and _has(things, rules, slot, bit):
            return slot
    return -1


@njit(cache=True)
def read_rules(things: np.ndarray, rules: np.ndarray) -> None:
    """Fill one level's `rules` from each NAME IS PROPERTY that reads rightwards or downwards."""
    rules[:] = 0
    for slot in range(len(things)):
        if things[slot, KIND] != IS:
            continue
        x, y = things[slot, X], things[slot, Y]
        for dx, dy in ((1, 0), (0, 1)):
            before, after = _word_at(things, x - dx, y - dy), _word_at(things, x + dx, y + dy)
            if before >= 0 and after >= 0 and things[before, KIND] < IS < things[after, KIND]:
                rules[things[before, KIND] - FIRST_NAME] |= 1 << (things[after, KIND] - FIRST_PROPERTY)


@njit(cache=True)
def _move(things: np.ndarray, rules: np.ndarray, bounds: np.ndarray, mover: int, dx: int, dy: int) -> bool:
    """Move an object, and the row of words in front of it, if there is room. Says whether a word moved."""
    x, y = things[mover, X] + dx, things[mover, Y] + dy
    words = 0
    while _word_at(things, x, y) >= 0:
        x, y, words = x + dx, y + dy, words + 1
    if not (bounds[0] <= x < bounds[2] and bounds[1] <= y < bounds[3]):
        return False
    if words == 0 and _object_at(things, rules, x, y, YOU) >= 0:
        return False
    for _ in range(words):  # from the far end, so that each word steps into a free cell
        word = _word_at(things, x - dx, y - dy)
        things[word, X], things[word, Y] = x, y
        x, y = x - dx, y - dy
    things[mover, X], things[mover, Y] = x, y
    return words > 0


@njit(cache=True)
def _turn(things: np.ndarray, rules: np.ndarray, bounds: np.ndarray, move: int) -> int:
    dx, dy = MOVES[move]
    words_moved = False
    for slot in range(len(things)):
        if _has(things, rules, slot, YOU):
            words_moved |= _move(things, rules, bounds, slot, dx, dy)
    for slot in range(len(things)):
        if _has(things, rules, slot, YOU):
            hazard = _object_at(things, rules, things[slot, X], things[slot, Y], DEFEAT)
            if hazard >= 0:
                things[slot, KIND] = things[hazard, KIND] = GONE
    if words_moved:
        read_rules(things, rules)
    status = LOST
    for slot in range(len(things)):
        if _has(things, rules, slot, YOU):
            if _object_at(things, rules, things[slot, X], things[slot, Y], WIN) >= 0:
                return WON
            status = PLAYING
    return status


@njit(cache=True)
def play(things: np.ndarray, rules: np.ndarray, bounds: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Play one move in each level, in place.

    Args:
        things: [level, slot, 3].
        rules: [level, object kind].
        bounds: (left, top, right, bottom) of the walkable cells; the last two are exclusive.
        moves: [level], indices into `MOVES`.

    Returns:
        [level], each `PLAYING`, `WON` or `LOST`. A level is lost when nothing is YOU.
    """
    status = np.empty(len(things), np.int8)
    for level in range(len(things)):
        status[level] = _turn(things[level], rules[level], bounds, moves[level])
    return status


@njit(cache=True)
def one_hot_grid(things: np.ndarray, channel_of_kind: np.ndarray, grid: np.ndarray, origin: int) -> None:
    """Mark things on a zeroed `grid[level, y, x, channel]`, leaving out the kinds whose channel is -1."""
    for level in range(len(things)):
        for slot in range(things.shape[1]):
            kind = things[level, slot, KIND]
            if kind != GONE and channel_of_kind[kind] >= 0:
                grid[level, things[level, slot, Y] - origin, things[level, slot, X] - origin, channel_of_kind[kind]] = 1
