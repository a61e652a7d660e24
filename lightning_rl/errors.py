"""The errors that the command line shows as one message, and the checks of arguments that raise them."""

import math
import sys
from collections.abc import Collection
from difflib import get_close_matches
from numbers import Real
from typing import Any


class InputError(ValueError):
    """An option, file or environment that cannot work. Raised before anything is trained or written."""


class RunError(RuntimeError):
    """A run cannot go on. Its last checkpoint is whole."""


class Stopped(SystemExit):
    """A signal stopped the run, and it was saved. The exit code is 128 plus the signal, as in a shell."""


def suggestion(word: str, known: Collection[str]) -> str:
    """A sentence that offers the known word closest to a misspelt one, or else all of a short list."""
    if matches := get_close_matches(word, known, n=1, cutoff=0.7):
        return f" Did you mean {matches[0]}?"
    return f" Choose from: {', '.join(known)}." if 0 < len(known) <= 12 else ""


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} cannot be {value!r}.{suggestion(str(value), choices)}")
    return value


def check_number(name: str, value: Any, low: float = 0, high: float = math.inf, noun: str = "a number") -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high or math.isinf(value):
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} must be {noun} {limits}, not {value!r}.")
    return float(value)


def check_count(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """The value as an int. People write large counts as `1e5`, so a whole float will do."""
    if not check_number(name, value, low, high, "a whole number").is_integer():
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    return int(value)


def missing_extra(name: str) -> InputError:
    return InputError(
        f'{name} is an extra. In a clone of lightning_rl, run: {sys.executable} -m pip install ".[{name}]"'
    )
