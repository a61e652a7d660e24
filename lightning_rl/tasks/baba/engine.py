"""The rules of Baba Is You, as the Keke AI Competition plays them, for a batch of levels.

A level is an ordered list of things, `things[slot] = (kind, x, y, facing)`, and not a grid: things stack in one cell,
and their order decides who moves first. A removed thing keeps its slot, with the kind `GONE`. What the words on the
board say is cached in `rules`: a row with a bit for each property of each kind of object, and rows that list the kinds
that are YOU, and MOVE, in the order of their rules.
"""

from typing import NamedTuple

import numpy as np

from lightning_rl.tasks.baba.kernels import kernel
from lightning_rl.tasks.baba.levels import Level

OBJECTS = ("baba", "flag", "rock", "wall", "skull", "floor", "grass", "lava", "keke", "goop", "love")
PROPERTIES = ("you", "win", "defeat", "push", "stop", "move", "hot", "melt", "sink")
YOU, WIN, DEFEAT, PUSH, STOP, MOVE, HOT, MELT, SINK = (1 << bit for bit in range(len(PROPERTIES)))

# Kinds count through the objects, then their names, then IS, then the properties.
GONE = -1
FIRST_NAME = len(OBJECTS)
IS = 2 * FIRST_NAME
FIRST_PROPERTY = IS + 1
N_KINDS = FIRST_PROPERTY + len(PROPERTIES)
LABELS = (*OBJECTS, *(word.upper() for word in (*OBJECTS, "is", *PROPERTIES)))

KIND, X, Y, FACING = range(4)
BITS, YOU_ORDER, MOVE_ORDER = range(3)
MOVES = ((0, -1), (0, 1), (-1, 0), (1, 0))
UP, DOWN, LEFT, RIGHT, WAIT = range(5)
NO_FACING = -1
PLAYING, WON, LOST = 0, 1, -1


class Board(NamedTuple):
    """The walkable cells, and room to work out a turn. Between turns it holds nothing."""

    left: int
    top: int
    right: int
    bottom: int
    """`right` and `bottom` are exclusive."""
    first: np.ndarray
    """[y + 1, x + 1]: the first slot in each cell, or -1."""
    slots: np.ndarray
    """Rows of one number a slot: the next in its cell, whether it has moved, and the chain being pushed."""
    spare: np.ndarray
    """[4 * slot, 4]: the NAME IS NAME rules, and then things being reordered."""


NEXT, MOVED, CHAIN = range(3)


def new_board(width: int, height: int, n_slots: int, margin: int) -> Board:
    first, slots = np.full((height + 2, width + 2), -1, np.int16), np.zeros((3, n_slots), np.int16)
    return Board(margin, margin, width - margin, height - margin, first, slots, np.zeros((4 * n_slots, 4), np.int8))


def new_things(*shape: int) -> np.ndarray:
    return np.tile(np.array([GONE, 0, 0, NO_FACING], np.int8), (*shape, 1))


def new_rules(*shape: int) -> np.ndarray:
    return np.zeros((*shape, 3, len(OBJECTS)), np.int16)


@kernel
def index_cells(things: np.ndarray, board: Board) -> None:
    for slot in range(len(things) - 1, -1, -1):
        x, y = things[slot, X] + 1, things[slot, Y] + 1
        board.slots[NEXT, slot], board.slots[MOVED, slot], board.first[y, x] = board.first[y, x], False, slot


@kernel
def clear_cells(things: np.ndarray, board: Board) -> None:
    for slot in range(len(things)):
        board.first[things[slot, Y] + 1, things[slot, X] + 1] = -1


@kernel
def properties_of(kind: int, rules: np.ndarray) -> int:
    return rules[BITS, kind] if 0 <= kind < FIRST_NAME else 0


@kernel
def _in_cell(things: np.ndarray, rules: np.ndarray, board: Board, x: int, y: int) -> tuple[int, int]:
    """All properties of the objects in a cell, and the slot that a push would move: its word, or else a PUSH object."""
    bits, pushed, slot = 0, -1, board.first[y + 1, x + 1]
    while slot >= 0:
        own = properties_of(things[slot, KIND], rules)
        if things[slot, KIND] >= FIRST_NAME or (own & PUSH and pushed < 0):
            pushed = slot
        bits, slot = bits | own, board.slots[NEXT, slot]
    return bits, pushed


@kernel
def _word_at(things: np.ndarray, board: Board, x: int, y: int) -> int:
    """The kind of the word in a cell, or `GONE`. Words push each other, so they never stack."""
    slot = board.first[y + 1, x + 1]
    while slot >= 0 and things[slot, KIND] < FIRST_NAME:
        slot = board.slots[NEXT, slot]
    return things[slot, KIND] if slot >= 0 else GONE


@kernel
def parse(things: np.ndarray, rules: np.ndarray, board: Board) -> int:
    """Fill `rules` from the indexed words. Returns how many NAME IS NAME rules it has listed in `board.spare`."""
    for kind in range(FIRST_NAME):
        rules[BITS, kind], rules[YOU_ORDER, kind], rules[MOVE_ORDER, kind] = 0, GONE, GONE
    n_you = n_move = n_changes = 0
    for slot in range(len(things)):
        for down in range(2 if things[slot, KIND] == IS else 0):
            x, y = things[slot, X], things[slot, Y]
            subject = _word_at(things, board, x - 1 + down, y - down) - FIRST_NAME
            after = _word_at(things, board, x + 1 - down, y + down)
            if not 0 <= subject < FIRST_NAME or after in (GONE, IS):
                continue
            bit = 1 << max(after - FIRST_PROPERTY, 0)
            if after < IS and not _is_listed(board.spare, n_changes, subject, after - FIRST_NAME):
                board.spare[n_changes, 0], board.spare[n_changes, 1] = subject, after - FIRST_NAME
                n_changes += 1
            elif after > IS and not rules[BITS, subject] & bit:
                rules[BITS, subject] |= bit
                if bit == YOU:
                    rules[YOU_ORDER, n_you] = subject
                    n_you += 1
                elif bit == MOVE:
                    rules[MOVE_ORDER, n_move] = subject
                    n_move += 1
    return n_changes


@kernel
def _is_listed(changes: np.ndarray, n_changes: int, old: int, new: int) -> bool:
    for index in range(n_changes):  # noqa: SIM110 (numba has no generator expressions)
        if changes[index, 0] == old and changes[index, 1] == new:
            return True
    return False


@kernel
def _transform(things: np.ndarray, old: int, new: int, waiting: np.ndarray) -> None:
    """Each old object becomes a new one, with no facing, at the end of the order."""
    n_kept = n_made = 0
    for slot in range(len(things)):
        if things[slot, KIND] == old:
            waiting[n_made, X], waiting[n_made, Y], n_made = things[slot, X], things[slot, Y], n_made + 1
        else:
            for field in range(4):
                things[n_kept, field] = things[slot, field]
            n_kept += 1
    for made in range(n_made):
        thing = things[n_kept + made]
        thing[KIND], thing[X], thing[Y], thing[FACING] = new, waiting[made, X], waiting[made, Y], NO_FACING


@kernel
def _read(things: np.ndarray, rules: np.ndarray, board: Board, times: int) -> None:
    n_changes, changes = parse(things, rules, board), board.spare
    if n_changes:
        clear_cells(things, board)
        for _ in range(times):
            for index in range(n_changes):
                if not _is_listed(changes, n_changes, changes[index, 0], changes[index, 0]):
                    _transform(things, changes[index, 0], changes[index, 1], changes[2 * len(things) :])
        index_cells(things, board)
    for slot in range(len(things) if rules[MOVE_ORDER, 0] != GONE else 0):
        if things[slot, FACING] == NO_FACING and properties_of(things[slot, KIND], rules) & MOVE:
            things[slot, FACING] = RIGHT


@kernel
def read_rules(things: np.ndarray, rules: np.ndarray, board: Board, times: int) -> None:
    """Fill one level's `rules`. A new level applies its NAME IS NAME rules once, and a restored one no more."""
    index_cells(things, board)
    _read(things, rules, board, times)
    clear_cells(things, board)


@kernel
def _shift(things: np.ndarray, board: Board, slot: int, move: int) -> None:
    x, y, following = things[slot, X] + 1, things[slot, Y] + 1, board.slots[NEXT]
    before = board.first[y, x]
    if before == slot:
        board.first[y, x] = following[slot]
    else:
        while following[before] != slot:
            before = following[before]
        following[before] = following[slot]
    x, y = x + MOVES[move][0], y + MOVES[move][1]
    following[slot], board.first[y, x], board.slots[MOVED, slot] = board.first[y, x], slot, True
    things[slot, X], things[slot, Y], things[slot, FACING] = x - 1, y - 1, move


@kernel
def _move(things: np.ndarray, rules: np.ndarray, board: Board, slot: int, move: int) -> int:
    """Move a thing, and the chain that it pushes. Returns how many words moved, or -1 if nothing could."""
    length = 0
    while slot >= 0:
        x, y = things[slot, X] + MOVES[move][0], things[slot, Y] + MOVES[move][1]
        if board.slots[MOVED, slot] or not (board.left <= x < board.right and board.top <= y < board.bottom):
            return -1
        bits, pushed = _in_cell(things, rules, board, x, y)
        if bits & STOP:
            return -1
        if pushed < 0 and (properties_of(things[slot, KIND], rules) & YOU if bits & YOU else bits & MOVE):
            return -1
        board.slots[CHAIN, length], length, slot = slot, length + 1, pushed
    n_words = 0
    for link in board.slots[CHAIN, :length]:
        _shift(things, board, link, move)
        n_words += things[link, KIND] >= FIRST_NAME
    return n_words


@kernel
def _remove(things: np.ndarray, rules: np.ndarray, board: Board, slot: int, bits: int) -> None:
    """Remove the objects with any of these properties, or with -1 all objects, from a slot to the end of its cell."""
    while slot >= 0:
        kind = things[slot, KIND]
        if properties_of(kind, rules) & bits or (bits == -1 and kind < FIRST_NAME):
            things[slot, KIND] = GONE
        slot = board.slots[NEXT, slot]


@kernel
def _hazards(things: np.ndarray, rules: np.ndarray, board: Board) -> None:
    in_play = 0
    for kind in range(FIRST_NAME):
        in_play |= rules[BITS, kind]
    suspects = in_play & SINK | (YOU if in_play & DEFEAT else 0) | (MELT if in_play & HOT else 0)
    for slot in range(len(things) if suspects else 0):
        if not properties_of(things[slot, KIND], rules) & suspects:
            continue
        x, y = things[slot, X], things[slot, Y]
        first = other = board.first[y + 1, x + 1]
        bits = n_objects = 0
        while other >= 0:
            bits |= properties_of(things[other, KIND], rules)
            n_objects += 0 <= things[other, KIND] < FIRST_NAME
            other = board.slots[NEXT, other]
        if bits & YOU and bits & (DEFEAT | SINK):
            _remove(things, rules, board, first, YOU | DEFEAT | SINK)
        if bits & SINK and n_objects > 1:  # a SINK object drowns the others even if it has just gone
            _remove(things, rules, board, first, -1)
        if bits & MELT and _in_cell(things, rules, board, x, y)[0] & (HOT | MELT) == HOT | MELT:
            _remove(things, rules, board, first, HOT | MELT)


@kernel
def _move_all(things: np.ndarray, rules: np.ndarray, board: Board, move: int) -> int:
    """Move what is YOU, or with `WAIT` what is MOVE, and then apply the hazards. Returns how many words moved."""
    n_words = 0
    for kind in rules[MOVE_ORDER if move == WAIT else YOU_ORDER]:
        for slot in range(len(things) if kind != GONE else 0):
            if things[slot, KIND] == kind:
                moved = _move(things, rules, board, slot, things[slot, FACING] if move == WAIT else move)
                n_words += max(moved, 0)
                if moved < 0 and move == WAIT:
                    things[slot, FACING] ^= 1  # it turns round
    _hazards(things, rules, board)
    return n_words


@kernel
def turn(things: np.ndarray, rules: np.ndarray, board: Board, move: int) -> int:
    """Play a move in one level, in place. A level is lost once nothing is YOU and nothing moves by itself."""
    index_cells(things, board)
    n_words = 0
    if move != WAIT:
        n_words += _move_all(things, rules, board, move)
    if move == WAIT or rules[MOVE_ORDER, 0] != GONE:
        n_words += _move_all(things, rules, board, np.int64(WAIT))
    if n_words:
        _read(things, rules, board, n_words)
    status = LOST
    for slot in range(len(things)):
        own = properties_of(things[slot, KIND], rules)
        if own & YOU and _in_cell(things, rules, board, things[slot, X], things[slot, Y])[0] & WIN:
            status = WON
            break
        if own & (YOU | MOVE):
            status = PLAYING
    clear_cells(things, board)
    return status


@kernel
def play(things: np.ndarray, rules: np.ndarray, board: Board, moves: np.ndarray, status: np.ndarray) -> None:
    """Play one move in each of [level, ...] levels, and write each one's `PLAYING`, `WON` or `LOST`."""
    for level in range(len(things)):
        status[level] = turn(things[level], rules[level], board, moves[level])


def start_of(level: Level) -> tuple[np.ndarray, np.ndarray, Board]:
    """The things and rules before the first move, and a board for them."""
    things, rules = new_things(len(level.things)), new_rules()
    things[:, :3] = level.things
    board = new_board(level.width, level.height, len(things), margin=1)
    read_rules(things, rules, board, 1)
    return things, rules, board
