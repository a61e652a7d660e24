"""The HTML that Twine 2 writes, for a published story or an archive: `<tw-passagedata>` in `<tw-storydata>`."""

import unicodedata
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path
from typing import override

from lightning_rl.errors import InputError
from lightning_rl.tasks.text_games.twine.passages import Passage, Story, check_size, read_story, same_name


@dataclass
class _Data:
    attributes: dict[str, str]
    line: int
    text_line: int
    text: list[str] = field(default_factory=list)


class _Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.stories: list[_Data] = []
        self.passages: list[_Data] = []
        self.open: _Data | None = None

    def fault(self, problem: str, line: int | None = None) -> InputError:
        return InputError(f"{self.path}, line {line or self.getpos()[0]}: {problem}")

    @override
    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self.open:
            raise self.fault(f"<{tag[:60]}> lies inside a passage. Close the passage, or write < as &lt;.")
        line, attributes = self.getpos()[0], {name: value or "" for name, value in attrs}
        data = _Data(attributes, line, line + (self.get_starttag_text() or "").count("\n"))
        if tag == "tw-storydata":
            self.stories.append(data)
        elif tag == "tw-passagedata":
            self.passages.append(data)
            self.open = data

    @override
    def handle_endtag(self, tag: str) -> None:
        if tag == "tw-passagedata":
            self.open = None

    @override
    def handle_data(self, data: str) -> None:
        if self.open:
            self.open.text.append(data)


def parse_published(path: Path, source: str) -> Story:
    page = _read_page(path, source)
    story, start = page.stories[0], "Start"
    passages = [_passage(page, data) for data in page.passages]
    if pid := story.attributes.get("startnode", "").strip():
        names = {data.attributes.get("pid", "").strip(): data.attributes["name"] for data in page.passages}
        if pid not in names:
            raise page.fault(f"startnode is {pid[:60]!r}, and no passage has that pid.", story.line)
        start = same_name(names[pid])
    elif all(passage.name != start for passage in passages):
        raise page.fault("the story has no start. Choose one in Twine, and publish it again.", story.line)
    return read_story(passages, start, story.attributes.get("format", ""))


def _read_page(path: Path, source: str) -> _Page:
    page = _Page(path)
    try:
        page.feed(source)
        page.close()
    except InputError:
        raise
    except ValueError:  # for thousands of digits
        raise page.fault("the number in an HTML &#...; is too long.") from None
    if page.open:
        raise page.fault("this passage is never closed. The file may be cut short.", page.open.line)
    if not page.stories or not page.passages:
        raise InputError(f"{path} holds no Twine 2 story. Use Publish to File in Twine 2, or give a .twee file.")
    if len(page.stories) > 1:
        problem = f"this archive holds {len(page.stories):,} stories. Publish the one to play to a file of its own."
        raise page.fault(problem, page.stories[1].line)
    check_size(path, len(page.passages))
    return page


def _passage(page: _Page, data: _Data) -> Passage:
    if not (name := same_name(data.attributes.get("name", ""))):
        raise page.fault("a passage has no name.", data.line)
    tags, source = same_name(data.attributes.get("tags", "")).split(), unicodedata.normalize("NFC", "".join(data.text))
    return Passage(name, tuple(tags), page.path, data.line, source, data.text_line)
