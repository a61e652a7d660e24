"""Levels in the format of the Keke AI Competition."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lightning_rl.errors import InputError, suggestion
from lightning_rl.files import read_text

OBJECT_LETTERS = "bfrwsoalkgv"
LETTERS = OBJECT_LETTERS + OBJECT_LETTERS.upper() + "1234567890"
"""In the order of the engine's kinds. The competition calls DEFEAT KILL."""
BORDER, EMPTY = "_", "."
MOVE_LETTERS = "udlrs"
LONGEST_SIDE, MAX_THINGS = 100, 5_000


class Level(NamedTuple):
    """`things` is [slot, (kind, x, y)], in reading order. The sides and the coordinates take in the border."""

    width: int
    height: int
    things: np.ndarray


def parse_level(ascii: object, name: str = "The level") -> Level:
    if not isinstance(ascii, str):
        raise InputError(f"{name} must be text, not {ascii!r}.")
    rows = [row.strip() for row in ascii.removeprefix("\ufeff").strip().splitlines()]
    width, height = len(rows[0]) if rows else 0, len(rows)
    if not 3 <= min(width, height) <= max(width, height) <= LONGEST_SIDE:
        raise InputError(f"{name} is {width} by {height}. With its border, a side has 3 to {LONGEST_SIDE} cells.")
    things = []
    for y, row in enumerate(rows):
        for x, cell in enumerate(row[:width]):
            on_edge = y in (0, height - 1) or x in (0, width - 1)
            if cell not in LETTERS + BORDER + EMPTY:
                fault = f"{cell!r} is no object or word"
            elif len(row) == width and on_edge != (cell == BORDER):
                fault = f"the border must be {BORDER}, not {cell!r}" if on_edge else f"{BORDER} lies inside the border"
            else:
                things += [(LETTERS.index(cell), x, y)] if cell in LETTERS else []
                continue
            raise InputError(f"{name}, row {y + 1}, column {x + 1}: {fault}.")
        if len(row) != width:
            place = f"row {y + 1}, column {min(len(row), width) + 1}"
            raise InputError(f"{name}, {place}: this row has {len(row)} cells, and the first has {width}.")
    if len(things) > MAX_THINGS:
        raise InputError(f"{name} holds {len(things):,} things, and the limit is {MAX_THINGS:,}.")
    return Level(width, height, np.array(things, np.int8).reshape(-1, 3))


def read_levels(path: str | Path) -> dict[str, str]:
    """Each level's text by its id, all checked. Stored solutions are not read."""
    text = read_text(path)
    if text.lstrip().startswith(BORDER):  # one level, as it is drawn
        text = json.dumps({"levels": [{"id": 1, "ascii": text}]})
    try:
        content = json.loads(text) if text.strip() else None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from error
    entries = content.get("levels") if isinstance(content, dict) else None
    if not isinstance(entries, list) or not entries:
        raise InputError(f'{path} holds no levels. It should be {{"levels": [{{"id": ..., "ascii": ...}}]}}.')
    levels = {}
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or type(entry.get("id")) not in (int, float, str):
            raise InputError(f"{path}: entry {number} has no id.")
        given = entry["id"]
        level_id = str(int(given) if isinstance(given, float) and given.is_integer() else given).strip()
        if level_id in levels:
            raise InputError(f"{path}: two levels have the id {level_id}.")
        parse_level(entry.get("ascii"), f"{path}: level {level_id}")
        levels[level_id] = entry["ascii"]
    return levels


def pick_level(path: str | Path, level_id: str | None) -> str:
    """The text of one level of a file, by default its first."""
    levels = read_levels(path)
    if level_id is not None and level_id not in levels:
        raise InputError(f"{path} has no level {level_id}.{suggestion(level_id, levels)}")
    return levels[level_id or next(iter(levels))]
