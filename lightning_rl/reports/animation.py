"""GIFs, and the lettering in them."""

import io
import textwrap
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

MAX_FPS = 15
PAUSE_MS = 1_200
NOTE_HEIGHT, MIN_WIDTH = 26, 300
HEADING_LINES, LINE_HEIGHT, LETTER_WIDTH = 3, 18, 8


@cache
def font(size: int) -> Any:
    """Pillow's own, so that frames are the same on every machine."""
    return ImageFont.load_default(size)


class Film:
    """Frames with a line of text below each, and any heading above.

    Attributes:
        stride: Add a frame for every so many steps, and the film runs at the environment's own speed.
    """

    def __init__(self, fps: float, most_width: int) -> None:
        self.stride, self.most_width = int(-(-fps // MAX_FPS)), most_width
        self.milliseconds = round(1_000 * self.stride / fps)
        self.frames: list[Image.Image] = []
        self.durations: list[int] = []

    def __len__(self) -> int:
        return len(self.frames)

    def add(self, pixels: np.ndarray, note: str, pause: bool = False, heading: str = "") -> None:
        picture = Image.fromarray(pixels.astype(np.uint8, copy=False)).convert("RGB")
        if (width := min(max(picture.width, MIN_WIDTH), self.most_width)) != picture.width:
            how = Image.Resampling.NEAREST if width > picture.width else Image.Resampling.BILINEAR
            picture = picture.resize((width, max(picture.height * width // picture.width, 1)), how)
        if not self.frames:  # all frames of a GIF have one size
            self._top = HEADING_LINES * LINE_HEIGHT + 6 if heading else 0
        frame = Image.new("RGB", (width, self._top + picture.height + NOTE_HEIGHT), "white")
        frame.paste(picture, (0, self._top))
        draw = ImageDraw.Draw(frame)
        draw.text((width / 2, frame.height - NOTE_HEIGHT / 2), note, "black", font(15), "mm")
        if self._top:
            lines = textwrap.fill(heading, width // LETTER_WIDTH, max_lines=HEADING_LINES, placeholder=" ...")
            draw.multiline_text((width / 2, self._top / 2), lines, "black", font(15), "mm", align="center")
        self.frames.append(frame.quantize(128, Image.Quantize.FASTOCTREE))
        self.durations.append(PAUSE_MS if pause else self.milliseconds)

    def as_gif(self) -> bytes:
        first, *rest = self.frames
        first.save(file := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=self.durations, loop=0)
        return file.getvalue()
