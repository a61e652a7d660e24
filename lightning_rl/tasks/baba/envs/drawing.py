"""A board as a picture. Objects are shapes, and words are their text: a name in its object's colour."""

import math
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from lightning_rl.reports.animation import font
from lightning_rl.tasks.baba.engine import FIRST_NAME, IS, LABELS, OBJECTS

CELL, WIDEST = 44, 900
GROUND, LINES, EDGE = "#1b1e27", "#2a2e3b", "#08090c"
LOOKS = {
    "baba": ("#ffffff", 0),
    "flag": ("#f2d338", 3),
    "rock": ("#c29a6b", 6),
    "wall": ("#9aa5b8", 4),
    "skull": ("#ff6b6b", 5),
    "floor": ("#8f8a80", 4),
    "grass": ("#7ccb5b", 4),
    "lava": ("#ff9440", 4),
    "keke": ("#f7a1d4", 0),
    "goop": ("#5cb8ff", 4),
    "love": ("#d68cff", 8),
}
"""A colour, and the corners of a shape. With none it is round."""
PROPERTY_COLOUR = "#3f58b8"


@cache
def _tile(kind: int) -> Image.Image:
    size = 3 * CELL  # drawn large and shrunk, for smooth edges
    tile = Image.new("RGBA", (size, size))
    pen, middle, label = ImageDraw.Draw(tile), size / 2, LABELS[kind]
    colour, corners = LOOKS[OBJECTS[kind % FIRST_NAME]] if kind < IS else ("#ffffff", 4)
    if kind >= FIRST_NAME:
        pen.rounded_rectangle(
            (4, 4, size - 5, size - 5), 16, PROPERTY_COLOUR if kind > IS else EDGE, colour if kind <= IS else None, 4
        )
    elif corners == 4:
        pen.rectangle((3, 3, size - 4, size - 4), colour)
    elif corners:
        turns = (2 * math.pi * (corner / corners - 0.25) for corner in range(corners))
        pen.polygon(
            [
                (
                    middle + 0.7 * size * math.cos(turn) * (0.72 if corners > 3 else 0.8),
                    middle + 0.47 * size * math.sin(turn) * (1 if corners > 3 else 1.2) + 14 * (corners == 3),
                )
                for turn in turns
            ],
            colour,
        )
    else:
        pen.ellipse((3, 3, size - 4, size - 4), colour)
    points = next(
        points
        for points in range(52, 8, -1)
        if font(points).getlength(label) <= size * (0.84 if kind >= FIRST_NAME else 0.66)
    )
    ink = colour if kind >= FIRST_NAME else "#000000"
    pen.text(
        (middle, middle + 18 * (corners == 3 and kind < FIRST_NAME)),
        label,
        ink,
        font(points),
        "mm",
        stroke_width=1,
        stroke_fill=ink,
    )
    return tile.resize((CELL, CELL), Image.Resampling.LANCZOS)


def draw_board(cells: dict[tuple[int, int], list[int]], width: int, height: int, margin: int) -> Image.Image:
    """From the kinds in each cell. The margin cannot be walked on, and is left out if it holds nothing."""

    def walkable(x: int, y: int) -> bool:
        return margin <= x < width - margin and margin <= y < height - margin

    skip = margin if all(walkable(*cell) for cell in cells) else 0
    picture = Image.new("RGB", ((width - 2 * skip) * CELL, (height - 2 * skip) * CELL), EDGE)
    pen = ImageDraw.Draw(picture)
    for x, y in np.ndindex(width, height):
        corner = left, top = (x - skip) * CELL, (y - skip) * CELL
        if walkable(x, y):
            pen.rectangle((left, top, left + CELL, top + CELL), GROUND, LINES)
        for kind in cells.get((x, y), ()):
            picture.paste(_tile(kind), corner, _tile(kind))
    return picture
