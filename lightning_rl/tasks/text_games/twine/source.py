"""What the readers of a passage's source share. Each rewrites it and keeps its line breaks, for the messages."""

import re
from collections.abc import Iterable

GAP = "\0"
"""Stands where markup was dropped, so that the brackets on its two sides do not join into a link."""
STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""

_MARKUP = "[]<>|(){}$_"
_STAND_INS = "".join(chr(0xFDD0 + place) for place in range(len(_MARKUP)))  # Unicode reserves these for such use
_TO_STAND_INS, _TO_MARKUP = str.maketrans(_MARKUP, _STAND_INS), str.maketrans(_STAND_INS, _MARKUP)


class BadMarkup(Exception):
    def __init__(self, problem: str, line: int) -> None:
        self.problem, self.line = problem, line


def bad_at(problem: str, text: str, place: int) -> BadMarkup:
    return BadMarkup(problem, text.count("\n", 0, place))


def steers(code: str, text: str, place: int) -> BadMarkup:
    """Without its code, the story would be another game."""
    return bad_at(f"{code[:60]} steers the story, and only links can. Write its outcomes as passages.", text, place)


def blank(text: str) -> str:
    """What is left of dropped text."""
    return "\n" * text.count("\n")


def replaced(text: str, spans: Iterable[tuple[int, int, str]]) -> str:
    """Each span is a start, an end and what to put there. One that starts inside another goes with it."""
    kept, place = [], 0
    for start, end, new in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= place:
            kept += [text[place:start], new, blank(text[start:end])]
            place = end
    return "".join(kept) + text[place:]


def literal(text: str) -> str:
    """Text that no later reader takes for markup, until it is `restored`."""
    return text.translate(_TO_STAND_INS)


def restored(text: str) -> str:
    return text.translate(_TO_MARKUP)


def unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if word.startswith(("'", '"')) else word


def split_link(inside: str) -> tuple[str, str]:
    """The label, which is empty if there is none, and the target."""
    if "<-" in inside and "->" not in inside:
        target, _, label = inside.partition("<-")
    else:
        label, _, target = inside.rpartition("->" if "->" in inside else "|")
    return label, target
