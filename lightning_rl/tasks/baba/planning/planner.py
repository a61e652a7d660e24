"""Planning a level within limits of time and memory. Nothing here knows any one level, or its stored solution."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lightning_rl.errors import check_choice
from lightning_rl.tasks.baba import engine
from lightning_rl.tasks.baba.engine import FIRST_PROPERTY, KIND, PROPERTIES, Board, start_of, turn
from lightning_rl.tasks.baba.kernels import kernel
from lightning_rl.tasks.baba.levels import MOVE_LETTERS, Level
from lightning_rl.tasks.baba.planning import search
from lightning_rl.tasks.baba.planning.search import FROM_X, FROM_Y, LAST_MOVE, PARENT, WINNER, Tree
from lightning_rl.tasks.baba.planning.tables import NODE_BITS, mix
from lightning_rl.tasks.baba.planning.walking import new_flood, step_towards

METHODS = ("novelty", "breadth_first", "random")
MAX_NODES_A_SECOND = 3_000_000
"""More than any machine reaches. Tables are sized by it, since clearing large ones costs time."""
RANDOM_MOVES = 100
SLICE_SECONDS = 0.002


class Result(NamedTuple):
    moves: str | None
    outcome: str
    """`solved`, `out of time`, `out of memory` or `no way found`."""
    seconds: float


def new_tree(things: np.ndarray, strategy: int, n_nodes: int) -> Tree:
    n_slots, table_size = len(things), 2 ** math.ceil(math.log2(3 * n_nodes))  # each node adds two hashes at most
    tree = Tree(
        strategy,
        facing_matters=bool((things[:, KIND] == FIRST_PROPERTY + PROPERTIES.index("move")).any()),
        positions=np.empty((n_nodes, n_slots, 4), np.int8),
        nodes=np.empty((n_nodes, search.EXPANDED + 1), np.int32),
        queues=np.empty((search.N_QUEUES[strategy], n_nodes + 1), np.int64),
        seen=np.zeros(table_size, np.int32),
        counts=np.zeros(min(4 * table_size, 2**22), np.uint8),
        totals=np.zeros(3, np.int64),
        rules=engine.new_rules(2),
        scratch=np.empty(n_slots, np.int64),
    )
    _plant(tree, things)
    return tree


def _plant(tree: Tree, things: np.ndarray) -> None:
    tree.positions[0], tree.nodes[0], tree.totals[:] = things, 0, (1, 0, 0)
    tree.queues[:, :2] = (1, 0)  # each holds the root alone


def replant(tree: Tree, things: np.ndarray) -> None:
    """Use a tree's memory again, for another level of the same size."""
    tree.seen[:], tree.counts[:] = 0, 0
    _plant(tree, things)


def bytes_a_node(n_slots: int) -> int:
    return 4 * n_slots + 7 * 4 + 3 * 8 + 6 * 4  # its position, its record, the queues and the hashes


def winning_path(tree: Tree) -> list[int]:
    """The nodes from the first move to the win."""
    path = [int(tree.totals[WINNER])]
    while parent := int(tree.nodes[path[-1], PARENT]):
        path.append(parent)
    return path[::-1]


def _spell_out(tree: Tree, level: Level) -> str:
    (things, rules, board), moves = start_of(level), []
    flood = new_flood(board)
    for x, y, last_move in tree.nodes[winning_path(tree)][:, [FROM_X, FROM_Y, LAST_MOVE]].tolist():
        while x >= 0 and (move := step_towards(things, rules, board, x, y, flood)) >= 0:
            moves.append(move)
            turn(things, rules, board, move)
        moves.append(last_move)
        turn(things, rules, board, last_move)
    return "".join(MOVE_LETTERS[move] for move in moves)


def winning_move(level: Level, moves: str) -> int | None:
    """How many of the moves it takes to win, played from the start."""
    things, rules, board = start_of(level)
    for number, letter in enumerate(moves.lower(), 1):
        if turn(things, rules, board, MOVE_LETTERS.index(letter)) == engine.WON:
            return number
    return None


@kernel
def _play_at_random(
    start: np.ndarray, now: np.ndarray, rules: np.ndarray, board: Board, moves: np.ndarray, seed: int
) -> int:
    """One episode. Returns the number of moves that won it, or 0."""
    search.copy(start, now)
    engine.read_rules(now, rules, board, 0)
    for index in range(len(moves)):
        moves[index] = mix(seed * len(moves) + index) % len(MOVE_LETTERS)
        status = turn(now, rules, board, moves[index])
        if status != engine.PLAYING:
            return index + 1 if status == engine.WON else 0
    return 0


def solve(level: Level, seconds: float, megabytes: float = 1_000, method: str = "novelty") -> Result:
    """A plan is reported only after it has been played from the start, and has won."""
    started = time.perf_counter()

    def in_time() -> bool:
        return time.perf_counter() - started < seconds - SLICE_SECONDS

    if check_choice("method", method, METHODS) == "random":
        moves, outcome = _by_chance(level, in_time)
    else:
        most_nodes = min(megabytes * 1e6 / bytes_a_node(len(level.things)), MAX_NODES_A_SECOND * seconds + 100_000)
        strategy = search.PORTFOLIO if method == "novelty" else search.BREADTH_FIRST
        moves, outcome = _by_search(level, strategy, int(min(max(most_nodes, 2), 2**NODE_BITS)), in_time)
    if moves is not None:
        won_at = winning_move(level, moves)
        moves, outcome = (moves[:won_at], outcome) if won_at else (None, "no way found")
    return Result(moves, outcome, time.perf_counter() - started)


def _by_search(level: Level, strategy: int, n_nodes: int, in_time: Callable[[], bool]) -> tuple[str | None, str]:
    things, _, board = start_of(level)
    tree, flood, at_once = new_tree(things, strategy, n_nodes), new_flood(board), 1
    while True:
        started = time.perf_counter()
        status = search.grow(tree, board, flood, at_once)
        if status == search.SOLVED:
            return _spell_out(tree, level), "solved"
        if status != search.SEARCHING:
            return None, "out of memory" if status == search.OUT_OF_MEMORY else "no way found"
        if not in_time():
            return None, "out of time"
        at_once = 2 * at_once if time.perf_counter() - started < SLICE_SECONDS / 2 else max(at_once // 2, 1)


def _by_chance(level: Level, in_time: Callable[[], bool]) -> tuple[str | None, str]:
    (start, rules, board), moves, episode = start_of(level), np.empty(RANDOM_MOVES, np.int64), 0
    now = start.copy()
    while in_time():
        if length := _play_at_random(start, now, rules, board, moves, episode := episode + 1):
            return "".join(MOVE_LETTERS[move] for move in moves[:length]), "solved"
    return None, "out of time"


def warm_up() -> None:
    """Compile, or load what was compiled, so that no level's time pays for it."""
    level = Level(5, 4, np.array([(11, 1, 1), (22, 2, 1), (23, 3, 1), (0, 1, 2)], np.int8))
    for method in METHODS:
        solve(level, 0.01, method=method)
    things, rules, board = start_of(level)
    step_towards(things, rules, board, 3, 2, new_flood(board))
    winning_move(level, "r")
