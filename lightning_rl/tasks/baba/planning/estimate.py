"""A guess at how far a position is from a win: the pushes that would spell WIN, or the walk to what is WIN."""

import numpy as np

from lightning_rl.tasks.baba.engine import (
    BITS,
    FIRST_NAME,
    FIRST_PROPERTY,
    IS,
    KIND,
    WIN,
    YOU,
    Board,
    X,
    Y,
    properties_of,
)
from lightning_rl.tasks.baba.kernels import kernel

HOPELESS = 200
NO_WIN_YET = 12
WIN_WORD = FIRST_PROPERTY + 1


@kernel
def _pushes(things: np.ndarray, board: Board, slot: int, x: int, y: int) -> int:
    """At least this many take a word to a cell. Nothing can get behind a word at the border to push it away."""
    old_x, old_y = things[slot, X], things[slot, Y]
    if not (board.left <= x < board.right and board.top <= y < board.bottom):
        return HOPELESS
    if (x != old_x and old_x in (board.left, board.right - 1)) or (
        y != old_y and old_y in (board.top, board.bottom - 1)
    ):
        return HOPELESS
    return abs(x - old_x) + abs(y - old_y)


@kernel
def _nearest_name(things: np.ndarray, board: Board, words: np.ndarray, present: int, x: int, y: int) -> int:
    least = HOPELESS
    for slot in words:
        if FIRST_NAME <= things[slot, KIND] < IS and present >> (things[slot, KIND] - FIRST_NAME) & 1:
            least = min(least, _pushes(things, board, slot, x, y))
    return least


@kernel
def _to_spell_win(things: np.ndarray, board: Board, words: np.ndarray, present: int) -> int:
    """The fewest pushes that line up a present kind's name, an IS and a WIN, near where that IS or WIN is."""
    least = HOPELESS
    for win in words:
        for verb in words[: len(words) * (things[win, KIND] == WIN_WORD)]:
            for choice in range(8 if things[verb, KIND] == IS else 0):
                down, across = choice & 1, 1 - (choice & 1)
                x = things[verb, X] if choice & 2 else things[win, X] - across
                y = things[verb, Y] if choice & 4 else things[win, Y] - down
                pushes = _pushes(things, board, verb, x, y) + _pushes(things, board, win, x + across, y + down)
                if pushes < least:
                    least = min(least, pushes + _nearest_name(things, board, words, present, x - across, y - down))
    return least


@kernel
def estimate(things: np.ndarray, rules: np.ndarray, board: Board, scratch: np.ndarray) -> int:
    present = n_words = 0
    for slot in range(len(things)):
        if things[slot, KIND] >= FIRST_NAME:
            scratch[n_words], n_words = slot, n_words + 1
        elif things[slot, KIND] >= 0:
            present |= 1 << things[slot, KIND]
    wins = False
    for kind in range(FIRST_NAME):
        wins |= bool(present >> kind & 1 and rules[BITS, kind] & WIN)
    if not wins:
        return NO_WIN_YET + _to_spell_win(things, board, scratch[:n_words], present)
    least = NO_WIN_YET
    for player in range(len(things)):
        for goal in range(len(things) if properties_of(things[player, KIND], rules) & YOU else 0):
            if properties_of(things[goal, KIND], rules) & WIN:
                least = min(least, abs(things[player, X] - things[goal, X]) + abs(things[player, Y] - things[goal, Y]))
    return least
