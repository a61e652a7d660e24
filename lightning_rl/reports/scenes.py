"""An environment's moment in words, for transcripts and for play. No torch here.

An environment may help with `describe(observation)`, and with `action_names` or `commands` for Discrete actions.
"""

import re
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from lightning_rl.envs.last_step import own_observation
from lightning_rl.envs.text import CHOICES, has_choices
from lightning_rl.envs.trees import Tree, leaves

CONTROL = re.compile(r"(\x1b\[[\d;]*m)|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str, colours: bool = False) -> str:
    """Without the control characters by which a story could steer a terminal."""
    return CONTROL.sub(lambda found: found[1] * colours if found[1] else " ", text)


def scene(env: Any, observation: Tree) -> str:
    if env.render_mode == "ansi":
        return env.render()
    observation = own_observation(env, observation)
    if describe := getattr(env.unwrapped, "describe", None):
        return describe(observation)
    if has_choices(env.observation_space):
        observation = {key: part for key, part in observation.items() if key != CHOICES}
    parts = leaves(observation)
    return "\n".join(
        part if isinstance(part, str) else np.array2string(np.asarray(part), precision=3) for part in parts
    )


def board(game: AECEnv, observation: Tree) -> str:
    """Of a turn-based game. Two planes of marks, the mover's first, are drawn as X and O."""
    if getattr(game.unwrapped, "render_mode", None) == "ansi":
        return str(game.render())
    seen = observation.get("observation", observation) if isinstance(observation, dict) else observation
    if not isinstance(seen, np.ndarray) or seen.ndim != 3 or seen.shape[2] != 2:
        return "\n".join(np.array2string(np.asarray(part), precision=3) for part in leaves(seen))
    marks = np.where(seen[..., 0], "X", np.where(seen[..., 1], "O", "."))
    n_moves = int(getattr(game.action_space(game.possible_agents[0]), "n", 0))
    if n_moves == marks.size:  # a move for each cell
        marks = np.where(marks == ".", np.arange(marks.size).reshape(marks.shape).astype(str), marks)
    rows = [*marks.tolist(), *[range(n_moves)] * (n_moves == marks.shape[1])]
    return "\n".join(" ".join(f"{cell:>2}" for cell in row) for row in rows) + "\nYou are X."


def options(env: Any, observation: Tree) -> list[str]:
    """The names of the actions, in order. There are none unless actions are Discrete."""
    if has_choices(env.observation_space):
        return list(observation[CHOICES])
    if not isinstance(space := env.action_space, spaces.Discrete):
        return []
    names = getattr(env.unwrapped, "action_names", None) or getattr(env.unwrapped, "commands", None)
    return list(names or (f"action {action}" for action in range(space.start, space.start + space.n)))
