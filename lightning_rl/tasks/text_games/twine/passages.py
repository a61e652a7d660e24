"""A story's passages, whichever kind of file they came from."""

import unicodedata
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lightning_rl.errors import InputError, suggestion
from lightning_rl.tasks.text_games.choice_game import plain_spaces
from lightning_rl.tasks.text_games.twine.markup import Link, read_passage
from lightning_rl.tasks.text_games.twine.source import BadMarkup

MAX_PASSAGES = 100_000
NOT_STORY_NAMES = {
    f"Story{part}"
    for part in ("Title", "Data", "Author", "Subtitle", "Settings", "Banner", "Caption", "Menu", "Share", "Interface")
}
NOT_STORY_TAGS = {"script", "stylesheet", "annotation", "Twine.image", "Twine.private", "twee2"}
ON_EVERY_PAGE = {"header", "footer", "PassageHeader", "PassageFooter"}


class Passage(NamedTuple):
    name: str
    tags: tuple[str, ...]
    path: Path
    line: int
    """Of its header."""
    source: str = ""
    source_line: int = 0
    text: str = ""
    links: tuple[Link, ...] = ()

    def fault(self, problem: str, line: int | None = None) -> InputError:
        """`line` counts from 0, within the passage."""
        number = self.line if line is None else self.source_line + line
        return InputError(f"{self.path}, line {number}, passage {self.name[:100]!r}: {problem}")


class Story(NamedTuple):
    passages: dict[str, Passage]
    start: str


def same_name(name: str) -> str:
    """The form in which names are compared. An accent can be typed as one character or as two."""
    return plain_spaces(unicodedata.normalize("NFC", name))


def similar_name(name: str, names: Collection[str]) -> str:
    """Comparing two names takes time in the product of their lengths, so long ones get no suggestion."""
    return suggestion(name, list(islice(names, 2000))) if len(name) <= 100 else ""


def check_size(path: Path, count: int) -> None:
    if count > MAX_PASSAGES:
        raise InputError(f"{path} has {count:,} passages, and the limit is {MAX_PASSAGES:,}.")


def read_story(written: Sequence[Passage], start: str, story_format: str) -> Story:
    by_name, passages = dict[str, Passage](), dict[str, Passage]()
    for passage in written:
        if (first := by_name.setdefault(passage.name, passage)) is not passage:
            raise passage.fault(f"this name is already taken, on line {first.line}.")
        if passage.name not in NOT_STORY_NAMES and NOT_STORY_TAGS.isdisjoint(passage.tags):
            passages[passage.name] = _read(passage, story_format)
    if start not in passages:
        problem = f"there is no start passage {start[:100]!r}. Name one Start, or set `start` in StoryData."
        raise by_name.get("StoryData", next(iter(passages.values()), written[-1])).fault(problem)
    for passage in passages.values():
        for link in passage.links:
            if link.target not in passages:
                hint = similar_name(link.target, passages)
                raise passage.fault(f"the link to {link.target[:100]!r} leads nowhere.{hint}", link.line)
    return Story(passages, start)


def _read(passage: Passage, story_format: str) -> Passage:
    try:
        text, links = read_passage(passage.source, story_format)
    except BadMarkup as bad:
        raise passage.fault(bad.problem, bad.line) from None
    except ValueError:  # from the standard library, for thousands of digits
        raise passage.fault("the number in an HTML &#...; is too long.") from None
    if links and not ON_EVERY_PAGE.isdisjoint([passage.name, *passage.tags]):
        raise passage.fault("it puts links on every page. Write them in the passages.", links[0].line)
    return passage._replace(text=text, links=tuple(links))
