"""The planner as a teacher: for a position, the good moves from every cell."""

import numpy as np

from lightning_rl.tasks.baba.engine import MOVES, Board, X, Y, read_rules
from lightning_rl.tasks.baba.kernels import kernel
from lightning_rl.tasks.baba.planning import search
from lightning_rl.tasks.baba.planning.search import FROM_X, FROM_Y, LAST_MOVE, PARENT, WINNER, Tree, digest, grow
from lightning_rl.tasks.baba.planning.walking import Flood, lone_player, spread

MAX_EXPANSIONS = 400
MAX_PUSHES = 24
PLAYER_IS_HERE = 1 << len(MOVES)
"""In a cell's advice, beside a bit for each good move."""


@kernel
def _situation(things: np.ndarray, rules: np.ndarray) -> int:
    """The same wherever the player has merely walked to, and never 0."""
    return digest(things, np.bool_(False), lone_player(things, rules)) | 1


@kernel
def make_plan(tree: Tree, board: Board, flood: Flood, plan: np.ndarray) -> int:
    """Search a new tree. Each row of `plan` gets a situation, the cell to walk to in it, and the move to make there.

    Returns the plan's steps, or 0 if none was found. `tree.rules[0]` is left with the rules at its end.
    """
    for row in plan:
        row[0] = 0
    if grow(tree, board, flood, MAX_EXPANSIONS) != search.SOLVED:
        return 0
    node, rules = tree.totals[WINNER], tree.rules[0]
    for row in plan:
        record = tree.nodes[node]
        node = record[PARENT]
        read_rules(tree.positions[node], rules, board, np.int64(0))
        row[0] = _situation(tree.positions[node], rules)
        row[1], row[2], row[3] = record[FROM_X], record[FROM_Y], record[LAST_MOVE]
        if node == 0:
            read_rules(tree.positions[tree.totals[WINNER]], rules, board, np.int64(0))
            return tree.nodes[tree.totals[WINNER], search.STEPS]
    return 0


@kernel
def advise(
    things: np.ndarray, rules: np.ndarray, board: Board, flood: Flood, plans: np.ndarray, out: np.ndarray
) -> None:
    """Fill a zeroed `out[level, y, x]`, without the border. A level that is off its plan stays zero."""
    for level in range(len(things)):
        player, situation = lone_player(things[level], rules[level]), _situation(things[level], rules[level])
        for row in plans[level]:
            if row[0] == situation and player >= 0 and row[1] >= 0:
                _mark_the_way(things[level], rules[level], board, flood, player, row, out[level])
                break


@kernel
def _mark_the_way(
    things: np.ndarray, rules: np.ndarray, board: Board, flood: Flood, player: int, row: np.ndarray, out: np.ndarray
) -> None:
    n_reached = spread(things, rules, board, player, row[1], row[2], flood)
    if flood.distance[things[player, Y] + 1, things[player, X] + 1] < 0:
        return
    out[row[2] - 1, row[1] - 1] = 1 << row[3]
    for x, y in flood.reached[1:n_reached]:
        for move in range(len(MOVES)):
            if flood.distance[y + MOVES[move][1] + 1, x + MOVES[move][0] + 1] == flood.distance[y + 1, x + 1] - 1:
                out[y - 1, x - 1] += 1 << move
    out[things[player, Y] - 1, things[player, X] - 1] += PLAYER_IS_HERE
