"""Twee, the text format of Twine: a file of passages, each under a `:: Name [tags] {metadata}` header."""

import json
import re
import unicodedata
from pathlib import Path

from lightning_rl.errors import InputError
from lightning_rl.tasks.text_games.choice_game import plain_spaces
from lightning_rl.tasks.text_games.twine.passages import Passage, Story, check_size, read_story, same_name

_HEADER_LINE = re.compile(r"^::(.*)$", re.MULTILINE)
_HEADER = re.compile(r"((?:\\.|[^\\\[{])*+)(?:\[((?:\\.|[^\\\]])*+)\])?\s*+(?:\{.*\})?")
_OLD_POSITION = re.compile(r"<[-\d.]+, ?[-\d.]+>$")


def parse_twee(path: Path, source: str) -> Story:
    before, *parts = _HEADER_LINE.split(unicodedata.normalize("NFC", source))
    if not parts:
        raise InputError(
            f"{path} has no passage. In Twee, `:: Name` at the very start of a line begins one. "
            "A published story's name must end in .html."
        )
    check_size(path, len(parts) // 2)
    passages, line = [], 1 + before.count("\n")
    for header, body in zip(parts[::2], parts[1::2], strict=True):
        passage = _read_header(header, path, line)
        passages.append(passage._replace(source=body.replace("\n\\::", "\n::")[1:], source_line=line + 1))
        line += body.count("\n")
    declaration = next((passage for passage in passages if passage.name == "StoryData"), None)
    return read_story(passages, *(_start_and_format(declaration) if declaration else ("Start", "")))


def _read_header(header: str, path: Path, line: int) -> Passage:
    parts = _HEADER.fullmatch(_OLD_POSITION.sub("", header.strip()).strip())
    if not parts or not parts[1].strip():
        raise Passage(header.strip()[:60], (), path, line).fault("a header is `:: Name [tags] {metadata}`.")
    name, tags = (re.sub(r"\\(.)", r"\1", part or "") for part in parts.groups())
    return Passage(plain_spaces(name), tuple(tags.split()), path, line)


def _start_and_format(declaration: Passage) -> tuple[str, str]:
    try:
        declared = json.loads(declaration.source.strip() or "{}")
        return same_name(declared.get("start", "Start")), str(declared.get("format") or "")
    except (ValueError, AttributeError, TypeError, RecursionError) as error:
        raise declaration.fault(f"it must be a JSON object. {error}") from None
