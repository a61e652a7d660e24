"""Text in arrays: a sentence, or a tuple of sentences to choose from, travels as a 63-bit digest of itself.

Equal texts have equal ids in every process, so ranks and workers never have to agree on a numbering.
"""

import hashlib
import re
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, override

import numpy as np
from gymnasium import Space, spaces

from lightning_rl.errors import RunError

type Text = str | tuple[str, ...]
CHOICES = "choices"

_ids: dict[Text, int] = {}
_texts: dict[int, Any] = {}
_in_order: list[Text] = []


class AnyText(spaces.Text):
    """Gymnasium's Text holds only the characters that it lists."""

    def __init__(self) -> None:
        super().__init__(max_length=100, min_length=0)  # these bound only what `sample` gives

    @override
    def contains(self, x: object) -> bool:
        return isinstance(x, str)


def choice_game_space() -> spaces.Dict:
    return spaces.Dict({"text": AnyText(), CHOICES: spaces.Sequence(AnyText())})


def _is_sentence(space: Space) -> bool:
    """Such as Text, or MiniGrid's MissionSpace."""
    return space.dtype is not None and space.dtype.kind == "U"


def is_text(space: Space) -> bool:
    """Whether a space holds a sentence, or a sequence of them."""
    return _is_sentence(space.feature_space if isinstance(space, spaces.Sequence) else space)


def has_choices(observation_space: Space) -> bool:
    choices = observation_space.spaces.get(CHOICES) if isinstance(observation_space, spaces.Dict) else None
    return isinstance(choices, spaces.Sequence) and is_text(choices)


@lru_cache(maxsize=2**16)
def sentences_of(text: str) -> tuple[str, ...]:
    """Its lines, each cut after any stop that a space follows."""
    return tuple(filter(None, map(str.strip, re.split(r"\n|(?<=[.!?])\s|(?<=\u3002)", text))))


def digest(text: Text) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(text).encode(), digest_size=8).digest()) >> 1


def text_id(text: Text) -> int:
    if text not in _ids:
        # Interned, so that the many tuples which hold one sentence share it, in memory and in checkpoints.
        text = sys.intern(str(text)) if isinstance(text, str) else tuple(sys.intern(str(part)) for part in text)
        _ids[text] = digest(text)
        _texts[_ids[text]] = text
        _in_order.append(text)
    return _ids[text]


def text_ids(space: Space, values: Iterable[Any]) -> list[int]:
    """The ids of values of a text space."""
    ids = []
    for value in values:
        if _is_sentence(space) != isinstance(value, str) or not isinstance(value, str | tuple | list):
            wanted = "a str" if _is_sentence(space) else "a tuple of str"
            raise RunError(f"its observation holds a {type(value).__name__} where it should hold {wanted}")
        ids.append(text_id(value if isinstance(value, str) else tuple(value)))
    return ids


def is_known(number: int) -> bool:
    return number in _texts


def remember(texts: Iterable[Text]) -> None:
    for text in texts:
        text_id(text)


def texts_of(ids: Iterable[int]) -> list[Any]:
    return [_texts[number] for number in ids]


def texts_after(count: int) -> list[Text]:
    """The texts that this process has met, less the first so many."""
    return _in_order[count:]


def ids_in(state: object, known: set[int]) -> list[int]:
    """The known ids that any array of a nested state holds."""
    if not known:
        return []
    if isinstance(state, dict | list | tuple):
        return sorted(
            set().union(*(ids_in(part, known) for part in (state.values() if isinstance(state, dict) else state)))
        )
    holds_ids = isinstance(state, np.ndarray) and state.dtype == np.int64
    return sorted(known.intersection(np.unique(np.asarray(state)).tolist())) if holds_ids else []
