"""HTML elements inside a passage. Macros and links lie between them, so the whole is no HTML document."""

import re
from collections import defaultdict
from collections.abc import Iterator
from html.parser import HTMLParser
from typing import NamedTuple, override

TAG = re.compile(r"<(/?)([A-Za-z][\w-]*+)[^<>]*+>")
LINE_BREAK = re.compile(r"</?(br|p|div|li|h\d|tr)\b[^<>]*>", re.IGNORECASE)
_EMPTY = {"area", "br", "hr", "img", "input", "source"}


class Element(NamedTuple):
    name: str
    attributes: dict[str, str]
    opener: re.Match[str]
    closer: re.Match[str] | None
    """None if it is never closed. An element that can hold nothing closes itself."""


class _Attributes(HTMLParser):
    def __init__(self, tag: str) -> None:
        super().__init__()
        self.found: dict[str, str] = {}
        self.feed(tag)

    @override
    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found = {name: value or "" for name, value in attrs}


def elements(text: str, mention: str) -> Iterator[Element]:
    """Those whose opening tag has a match of the pattern `mention`, in order."""
    wanted, tags = re.compile(mention, re.IGNORECASE), list(TAG.finditer(text))
    unclosed, closers = defaultdict[str, list[int]](list), dict[int, re.Match[str]]()
    for tag in tags:
        name = tag[2].lower()
        if name in _EMPTY:
            closers[tag.start()] = tag
        elif not tag[1]:
            unclosed[name].append(tag.start())
        elif unclosed[name]:
            closers[unclosed[name].pop()] = tag
    for tag in tags:
        if not tag[1] and wanted.search(tag[0]):
            yield Element(tag[2].lower(), _Attributes(tag[0]).found, tag, closers.get(tag.start()))


def caption(text: str) -> str:
    """The words that stand for the pictures in the text."""
    pictures = (picture.attributes for picture in elements(text, r"^<(img|area)\b"))
    return " ".join(picture.get("alt") or picture.get("title", "") for picture in pictures)
