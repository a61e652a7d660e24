"""An environment's moment in words, for transcripts and for play. No torch here.

An environment may help with `describe(observation)`, and with `action_names` or `commands` for Discrete actions.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from lightning_rl.envs.text import CHOICES, has_choices


def printable(text: str) -> str:
    """Without the control characters by which a story could steer a terminal."""
    return "".join(
        letter if letter in "\n\t" or not (letter < " " or "\x7f" <= letter <= "\x9f") else " " for letter in text
    )


def scene(env: Any, observation: Any) -> str:
    if env.render_mode == "ansi":
        return env.render()
    if describe := getattr(env.unwrapped, "describe", None):
        return describe(observation)
    parts = (
        [part for key, part in observation.items() if key != CHOICES]
        if isinstance(observation, dict)
        else [observation]
    )
    return "\n".join(
        part if isinstance(part, str) else np.array2string(np.asarray(part), precision=3) for part in parts
    )


def options(env: Any, observation: Any) -> list[str]:
    """The names of the actions, in order. There are none unless actions are Discrete."""
    if has_choices(env.observation_space):
        return list(observation[CHOICES])
    if not isinstance(space := env.action_space, spaces.Discrete):
        return []
    names = getattr(env.unwrapped, "action_names", None) or getattr(env.unwrapped, "commands", None)
    return list(names or (f"action {action}" for action in range(space.start, space.start + space.n)))
