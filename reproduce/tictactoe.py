"""Tic-tac-toe against a perfect player who breaks ties at random. It is small enough to work out exactly."""

from functools import cache
from pathlib import Path

import numpy as np

import lightning_rl

LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))

type Board = tuple[int, ...]
"""1 for the mover's marks, and -1 for the other player's."""


def has_lost(board: Board) -> bool:
    return any(all(board[cell] == -1 for cell in line) for line in LINES)


def after(board: Board, move: int) -> Board:
    return tuple(-1 if cell == move else -mark for cell, mark in enumerate(board))


def moves(board: Board) -> list[int]:
    return [] if has_lost(board) else [cell for cell, mark in enumerate(board) if not mark]


@cache
def value(board: Board) -> int:
    return max((-value(after(board, move)) for move in moves(board)), default=-has_lost(board))


def chance_of_losing(checkpoint: Path, side: str) -> float:
    """With greedy moves."""
    agent = lightning_rl.load(checkpoint)

    @cache
    def own_turn(board: Board) -> float:
        if not moves(board):
            return float(has_lost(board))
        marks = np.reshape(board, (3, 3))
        seen = {"observation": np.stack([marks == 1, marks == -1], -1), "action_mask": marks.ravel() == 0}
        return their_turn(after(board, int(agent.predict({side: seen})[0][side])))

    def their_turn(board: Board) -> float:
        best = [move for move in moves(board) if -value(after(board, move)) == value(board)]
        return float(np.mean([own_turn(after(board, move)) for move in best])) if best else 0.0

    return (own_turn if side == "player_1" else their_turn)((0,) * 9)
