"""What a report is made of. Every string in them is shown as text."""

from collections.abc import Sequence
from typing import NamedTuple


class Picture(NamedTuple):
    title: str
    data: bytes
    caption: str = ""
    format: str = "png"


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""


class Text(NamedTuple):
    title: str
    text: str
    caption: str = ""


Item = Picture | Table | Text
