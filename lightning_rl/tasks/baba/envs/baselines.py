"""What can be had without learning, on the same budget of steps in a level as the agent."""

from typing import Any

import numpy as np

from lightning_rl.tasks.baba import engine
from lightning_rl.tasks.baba.planning import search
from lightning_rl.tasks.baba.planning.planner import new_tree, replant

LEVELS = 300


def baseline_successes(task: Any) -> dict[str, float]:
    """One episode of random moves, and breadth-first search that may try as many moves as an episode has."""
    batch = type(task)(LEVELS, task.tasks, "held_out" if task.held_out else "train", task.size, task.step_limit)
    batch.begin(np.arange(LEVELS))
    tree, found = new_tree(batch.things[0], search.BREADTH_FIRST, task.step_limit + 5 * batch.board.first.size), 0
    for things in batch.things:
        replant(tree, things)
        found += search.grow(tree, batch.board, batch.flood, task.step_limit // (engine.WAIT + 1)) == search.SOLVED
    won, playing = np.zeros(LEVELS, bool), np.ones(LEVELS, bool)
    for _ in range(task.step_limit):
        _, reward, terminated, *_ = batch.advance(batch.rng.integers(engine.WAIT + 1, size=LEVELS))
        won, playing = won | playing & (reward > 0), playing & ~terminated
    return {"baseline/random/success": float(won.mean()), "baseline/breadth_first/success": found / LEVELS}
