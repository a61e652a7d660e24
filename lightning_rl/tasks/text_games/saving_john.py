"""Saving John, from a checkout of the DRRN paper's simulators. Its pickle is read as data, and nothing in it is run."""

import io
import pickle
from functools import lru_cache
from pathlib import Path
from typing import Any, override

from lightning_rl.errors import InputError
from lightning_rl.files import read_text
from lightning_rl.tasks.text_games.choice_game import in_checkout, plain_spaces
from lightning_rl.tasks.text_games.graph import GraphGame, Node

STEP_REWARD = -0.1
ENDINGS = {"TheEnd1": -20, "TheEnd2": 20, "TheEnd3": 10, "TheEnd4": 0, "TheEnd5": -10}
LAST_CHOICE = "Ending1"
"""It stores five choices. It offers the first, and the one that the way there has unlocked."""
UNLOCKS = {"Adam1.6": 1, "Adam8": 1, "Sam10": 2, "Lucretia10": 3, "Cherie7": 4, "Sam9": 4, "Lucretia7": 4}


class SavingJohnEnv(GraphGame):
    """A story of 73 passages with five endings and no chance.

    Args:
        checkout: A clone of github.com/jvking/text-games.
        shuffle: Offer the choices in a random order, as the paper does.
    """

    def __init__(self, checkout: str | Path | None = None, shuffle: bool = True) -> None:
        path = in_checkout(checkout, "savingjohn.pickle")
        try:
            nodes = _unfold(read_text(path))  # as text, which undoes the CRLF of a Windows checkout
        except (pickle.PickleError, EOFError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is not the story of Saving John: {error}") from error
        super().__init__(nodes, start=0, max_steps=500, shuffle=shuffle)


class _StoryNode:
    """Holds whatever the pickle gives it."""


class _DataOnly(pickle.Unpickler):
    @override
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) != ("__main__", "StoryNode"):
            raise pickle.UnpicklingError(f"it names {module}.{name}")
        return _StoryNode


@lru_cache(maxsize=2)
def _unfold(source: str) -> list[Node]:
    """A node for each passage and value of the hidden variable, which makes the optimum computable."""
    passages, start = _DataOnly(io.BytesIO(source.encode()), encoding="utf-8").load()
    states, nodes = [(start, 0)], []
    for name, unlocked in states:  # it grows as states are found
        passage = passages[name]
        offered = (0, unlocked) if name == LAST_CHOICE else () if name in ENDINGS else range(len(passage.actions))
        following = [(passage.links[index], UNLOCKS.get(passage.links[index], unlocked)) for index in offered]
        states += [state for state in dict.fromkeys(following) if state not in states]
        text, *labels = (
            plain_spaces(part.replace("\\n", " "))
            for part in (passage.text, *(passage.actions[index] for index in offered))
        )
        nodes.append(Node(text, tuple(labels), tuple(map(states.index, following)), STEP_REWARD + ENDINGS.get(name, 0)))
    return nodes
