"""An environment's moment in words, for transcripts and for play. No torch here.

An environment may help with `describe(observation)`, and with `action_names` or `commands` for Discrete actions.
"""

import re
from typing import Any

import numpy as np
from gymnasium import spaces

from lightning_rl.envs.text import CHOICES, has_choices
from lightning_rl.envs.trees import Tree, leaves

CONTROL = re.compile(r"(\x1b\[[\d;]*m)|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str, colours: bool = False) -> str:
    """Without the control characters by which a story could steer a terminal."""
    return CONTROL.sub(lambda found: found[1] * colours if found[1] else " ", text)


def scene(env: Any, observation: Tree) -> str:
    if env.render_mode == "ansi":
        return env.render()
    if describe := getattr(env.unwrapped, "describe", None):
        return describe(observation)
    if has_choices(env.observation_space):
        observation = {key: part for key, part in observation.items() if key != CHOICES}
    parts = leaves(observation)
    return "\n".join(
        part if isinstance(part, str) else np.array2string(np.asarray(part), precision=3) for part in parts
    )


def options(env: Any, observation: Tree) -> list[str]:
    """The names of the actions, in order. There are none unless actions are Discrete."""
    if has_choices(env.observation_space):
        return list(observation[CHOICES])
    if not isinstance(space := env.action_space, spaces.Discrete):
        return []
    names = getattr(env.unwrapped, "action_names", None) or getattr(env.unwrapped, "commands", None)
    return list(names or (f"action {action}" for action in range(space.start, space.start + space.n)))
