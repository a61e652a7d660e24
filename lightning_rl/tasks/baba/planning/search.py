"""Best-first search over positions, which prefers those that show something new (Lipovetzky and Geffner 2017).

A position is new if it puts a thing where few earlier ones with the same rules have, so each new set of rules is
explored afresh. Several queues rank the same positions in different ways, and take turns.
"""

from typing import NamedTuple

import numpy as np

from lightning_rl.tasks.baba.engine import (
    BITS,
    FACING,
    FIRST_NAME,
    GONE,
    IS,
    KIND,
    LOST,
    MOVE_ORDER,
    MOVES,
    WAIT,
    WON,
    Board,
    X,
    Y,
    clear_cells,
    index_cells,
    parse,
    turn,
)
from lightning_rl.tasks.baba.kernels import kernel
from lightning_rl.tasks.baba.planning.estimate import estimate
from lightning_rl.tasks.baba.planning.tables import count, is_new, mix, pop, push
from lightning_rl.tasks.baba.planning.walking import EVENT, Flood, lone_player, spread

PARENT, FROM_X, FROM_Y, LAST_MOVE, STEPS, EFFORT, EXPANDED = range(7)
"""What is kept of a node. The player first walks to (`FROM_X`, `FROM_Y`), unless they are -1."""
N_NODES, N_EXPANDED, WINNER = range(3)
BREADTH_FIRST, PLAIN, PORTFOLIO = range(3)
N_QUEUES = (1, 1, 3)
SEARCHING, SOLVED, EXHAUSTED, OUT_OF_MEMORY = range(4)
NONE = np.int64(-1)
"""Numba would compile a function again for a literal -1."""


class Tree(NamedTuple):
    strategy: int
    facing_matters: bool
    positions: np.ndarray
    """[node, slot, field]."""
    nodes: np.ndarray
    queues: np.ndarray
    seen: np.ndarray
    counts: np.ndarray
    totals: np.ndarray
    rules: np.ndarray
    """Those of the node being expanded, and of its latest child."""
    scratch: np.ndarray


@kernel
def _code(thing: np.ndarray) -> int:
    return np.int64(thing[KIND]) << 16 | np.int64(thing[X]) << 8 | thing[Y]


@kernel
def digest(things: np.ndarray, facing_matters: bool, leave_out: int) -> int:
    """Alike things are interchangeable, so their order is not hashed."""
    total = 0
    for slot in range(len(things)):
        if things[slot, KIND] != GONE and slot != leave_out:
            facing = things[slot, FACING] + 1 if facing_matters and things[slot, KIND] < FIRST_NAME else 0
            total += mix(_code(things[slot]) << 3 | facing)
    return total


@kernel
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(source.size):
        target.flat[index] = source.flat[index]


@kernel
def _try(tree: Tree, board: Board, node: int, player: int, x: int, y: int, move: int) -> int:
    """Play a move into the first free node, from a cell that the player has walked to."""
    things = tree.positions[tree.totals[N_NODES]]
    copy(tree.positions[node], things)
    copy(tree.rules[0], tree.rules[1])
    if player >= 0:
        things[player, X], things[player, Y] = x, y
    return turn(things, tree.rules[1], board, move)


@kernel
def _rarity(tree: Tree, old: np.ndarray, new: np.ndarray, context: int, player: int) -> int:
    """The fewest times that any changed thing has been seen in its place, in this context."""
    least = 255
    for slot in range(len(new)):
        if slot != player and _code(new[slot]) != _code(old[slot]):
            least = min(least, count(tree.counts, context + (_code(new[slot]) << 3 | new[slot, FACING] + 1)))
    return least


@kernel
def _disturbance(old: np.ndarray, new: np.ndarray, player: int) -> int:
    """What a move costs a plain plan beyond its steps. The shortest plans are full of tricks that are hard to learn."""
    cost = 0
    for slot in range(len(new)):
        if slot != player and _code(new[slot]) != _code(old[slot]):
            cost += 2 if FIRST_NAME <= old[slot, KIND] < IS else 10
    return cost


@kernel
def _branch(tree: Tree, board: Board, node: int, player: int, x: int, y: int, move: int, steps: int) -> bool:
    """Add a child, if it is new and alive. Says whether it wins."""
    status, child = _try(tree, board, node, player, x, y, move), tree.totals[N_NODES]
    old, new, rules = tree.positions[node], tree.positions[child], tree.rules[1]
    if status == LOST or (status != WON and not is_new(tree.seen, digest(new, tree.facing_matters, NONE))):
        return False
    effort, steps = steps + tree.nodes[node, EFFORT], steps + tree.nodes[node, STEPS]
    record = tree.nodes[child]
    record[PARENT], record[FROM_X], record[FROM_Y], record[LAST_MOVE] = node, x, y, move
    record[STEPS], record[EXPANDED] = steps, False
    tree.totals[N_NODES] += 1
    if status == WON or tree.strategy == BREADTH_FIRST:
        push(tree.queues[0], 0, child)
        return status == WON

    regime = 0
    for kind in range(FIRST_NAME):
        regime = regime * 1021 + rules[BITS, kind]
    regime = mix(regime)
    rarity = _rarity(tree, old, new, regime, player)
    if tree.strategy == PLAIN:
        record[EFFORT] = effort + _disturbance(old, new, player)
        push(tree.queues[0], min(rarity, 1) << 16 | record[EFFORT], child)
        return False
    distance = estimate(new, rules, board, tree.scratch)
    push(tree.queues[0], rarity << 16 | steps, child)
    push(tree.queues[1], (_rarity(tree, old, new, mix(regime + distance), player) << 8 | distance) << 16 | steps, child)
    push(tree.queues[2], (distance + count(tree.counts, regime - distance) // 16) << 16 | steps, child)
    return False


@kernel
def _expand(tree: Tree, board: Board, flood: Flood, node: int) -> bool:
    things, rules = tree.positions[node], tree.rules[0]
    index_cells(things, board)
    parse(things, rules, board)
    clear_cells(things, board)
    player = lone_player(things, rules) if tree.strategy != BREADTH_FIRST and rules[MOVE_ORDER, 0] == GONE else -1
    if player >= 0:  # a new rule's hazards, or its win, strike on the next move, which is then no mere step
        won = _try(tree, board, node, NONE, NONE, NONE, np.int64(WAIT)) == WON
        after = tree.positions[tree.totals[N_NODES]]
        if won or digest(after, tree.facing_matters, NONE) != digest(things, tree.facing_matters, NONE):
            player = NONE
    if player < 0:
        for move in range(WAIT + 1):  # noqa: SIM110 (numba has no generator expressions)
            if _branch(tree, board, node, NONE, NONE, NONE, move, np.int64(1)):
                return True
        return False

    reached = flood.reached[: spread(things, rules, board, player, things[player, X], things[player, Y], flood)]
    region = 0
    for x, y in reached:
        region += mix(-1 - (np.int64(x) << 8 | y))
    if tree.strategy == PORTFOLIO and not is_new(tree.seen, mix(digest(things, tree.facing_matters, player) + region)):
        return False
    for x, y in reached:
        for move in range(len(MOVES)):
            eventful = flood.distance[y + MOVES[move][1] + 1, x + MOVES[move][0] + 1] == EVENT
            if eventful and _branch(tree, board, node, player, x, y, move, flood.distance[y + 1, x + 1] + 1):
                return True
    return False


@kernel
def grow(tree: Tree, board: Board, flood: Flood, n_expansions: int) -> int:
    """Go on with a search for a while."""
    for _ in range(n_expansions):
        if tree.totals[N_NODES] + len(MOVES) * board.first.size + WAIT + 1 >= len(tree.nodes):
            return OUT_OF_MEMORY
        queue, node = tree.queues[tree.totals[N_EXPANDED] % len(tree.queues)], -1
        while node < 0 or tree.nodes[node, EXPANDED]:
            if not queue[0]:
                return EXHAUSTED
            node = pop(queue)
        tree.nodes[node, EXPANDED] = True
        tree.totals[N_EXPANDED] += 1
        if _expand(tree, board, flood, node):
            tree.totals[WINNER] = tree.totals[N_NODES] - 1
            return SOLVED
    return SEARCHING
