"""Twee, the text format of Twine: a file of passages, each under a `:: Name [tags] {metadata}` header."""

import json
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from lightning_rl.errors import InputError, suggestion
from lightning_rl.tasks.text_games.choice_game import plain_spaces
from lightning_rl.tasks.text_games.markup import BadMarkup, Link, read_passage

MAX_PASSAGES = 100_000
NOT_STORY_NAMES = {
    f"Story{part}"
    for part in ("Title", "Data", "Author", "Subtitle", "Settings", "Banner", "Caption", "Menu", "Share", "Interface")
}
NOT_STORY_TAGS = {"script", "stylesheet", "annotation", "Twine.image", "Twine.private", "twee2"}
ON_EVERY_PAGE = {"header", "footer", "PassageHeader", "PassageFooter"}

_HEADER_LINE = re.compile(r"^[ \t]*::(.*)$", re.MULTILINE)
_HEADER = re.compile(r"((?:\\.|[^\\\[{])*)(?:\[((?:\\.|[^\\\]])*)\])?\s*(?:\{.*\})?")
_OLD_POSITION = re.compile(r"<[-\d.]+, ?[-\d.]+>$")


class Passage(NamedTuple):
    name: str
    tags: tuple[str, ...]
    line: int
    """Of its header."""
    text: str = ""
    links: tuple[Link, ...] = ()


class Twee(NamedTuple):
    path: Path
    passages: dict[str, Passage]
    start: str

    def fault(self, passage: Passage, problem: str, line: int | None = None) -> InputError:
        """`line` counts from 0, within the passage."""
        number = passage.line if line is None else passage.line + 1 + line
        return InputError(f"{self.path}, line {number}, passage {passage.name!r}: {problem}")


def same_name(name: str) -> str:
    """The form in which names are compared. An accent can be typed as one character or as two."""
    return plain_spaces(unicodedata.normalize("NFC", name))


def parse_twee(path: Path, source: str) -> Twee:
    before, *parts = _HEADER_LINE.split(unicodedata.normalize("NFC", source))
    if not parts:
        raise InputError(
            f"{path} has no passage. A Twee passage starts with `:: Name`; Twine writes it by Export As Twee."
        )
    if len(parts) > 2 * MAX_PASSAGES:
        raise InputError(f"{path} has {len(parts) // 2:,} passages, and the limit is {MAX_PASSAGES:,}.")
    story, first_lines, line = Twee(path, {}, "Start"), dict[str, int](), 1 + before.count("\n")
    declaration = None
    for header, body in zip(parts[::2], parts[1::2], strict=True):
        passage = _read_header(story, header, line)
        if first_lines.setdefault(passage.name, line) != line:
            raise story.fault(passage, f"this name is already taken, on line {first_lines[passage.name]}.")
        line += body.count("\n")
        if passage.name == "StoryData":
            story, declaration = story._replace(start=_declared_start(story, passage, body)), passage
        elif passage.name not in NOT_STORY_NAMES and NOT_STORY_TAGS.isdisjoint(passage.tags):
            story.passages[passage.name] = _read_body(story, passage, body[1:])

    if story.start not in story.passages:
        problem = f"there is no start passage {story.start!r}. Name one Start, or set `start` in StoryData."
        raise story.fault(declaration or next(iter(story.passages.values()), passage), problem)
    for passage in story.passages.values():
        for link in passage.links:
            if link.target not in story.passages:
                hint = suggestion(link.target, list(story.passages)[:2000])
                raise story.fault(passage, f"the link to {link.target!r} leads nowhere.{hint}", link.line)
    return story


def _read_header(story: Twee, header: str, line: int) -> Passage:
    parts = _HEADER.fullmatch(_OLD_POSITION.sub("", header.strip()).strip())
    if not parts or not parts[1].strip():
        raise story.fault(Passage(header.strip()[:60], (), line), "a header is `:: Name [tags] {metadata}`.")
    name, tags = (re.sub(r"\\(.)", r"\1", part or "") for part in parts.groups())
    return Passage(plain_spaces(name), tuple(tags.split()), line)


def _read_body(story: Twee, passage: Passage, body: str) -> Passage:
    try:
        text, links = read_passage(body.replace("\n\\::", "\n::"))
    except BadMarkup as bad:
        raise story.fault(passage, bad.problem, bad.line) from None
    if links and not ON_EVERY_PAGE.isdisjoint([passage.name, *passage.tags]):
        raise story.fault(passage, "it puts links on every page. Write them in the passages.", links[0].line)
    return passage._replace(text=text, links=tuple(links))


def _declared_start(story: Twee, passage: Passage, body: str) -> str:
    try:
        return same_name(json.loads(body.strip() or "{}").get("start", story.start))
    except (ValueError, AttributeError, TypeError) as error:
        raise story.fault(passage, f"it must be a JSON object. {error}") from None
