"""The particle world as a picture. An agent has the colour of its goal, and a bubble shows what it says."""

import colorsys
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from lightning_rl.reports.animation import font
from lightning_rl.tasks.particles.physics import AGENT_RADIUS
from lightning_rl.tasks.particles.world import ParticleWorld

SIDE, SMOOTHING = 420, 2
COLOURS = {
    "blue": "#0072B2",
    "red": "#D55E00",
    "green": "#009E73",
    "pink": "#CC79A7",
    "gold": "#E69F00",
    "sky": "#56B4E9",
}


def colour_of(index: Any) -> str:
    if index < len(COLOURS):
        return list(COLOURS.values())[index]
    return "#" + "".join(f"{round(255 * part):02x}" for part in colorsys.hsv_to_rgb(index * 0.618 % 1, 0.7, 0.7))


def kind_name(world: ParticleWorld, kind: int) -> str:
    colour = world.kind_colour[kind]
    name = list(COLOURS)[colour] if colour < len(COLOURS) else f"colour {colour}"
    return f"{name} {world.radii[kind]:g}" if world.kind_size_index.any() else name


def draw_world(world: ParticleWorld) -> Image.Image:
    """The first copy. The view widens if an agent leaves it."""
    picture = Image.new("RGB", (SMOOTHING * SIDE,) * 2, "#fafafa")
    pen, half = ImageDraw.Draw(picture, "RGBA"), SMOOTHING * SIDE / 2
    scale = half / (max(1.0, np.abs(world.places[0]).max()) + 0.3)

    def disc(place: np.ndarray, radius: float, **look: object) -> tuple[float, float]:
        centre = (half + scale * place[0], half - scale * place[1])
        pen.circle(centre, max(radius * scale, 4), **look)  # type: ignore[arg-type]
        return centre

    colours = [colour_of(world.kind_colour[kind]) for kind in world.kinds[0]]
    for place in world.obstacles[0]:
        disc(place, world.obstacle_size, fill="#555555")
    for place, kind, colour in zip(world.landmarks[0], world.kinds[0], colours, strict=True):
        disc(place, world.radii[kind], fill=colour + "44", outline=colour, width=3)
    centres = [
        disc(place, AGENT_RADIUS, fill=colours[goal], outline="black", width=3)
        for place, goal in zip(world.places[0], world.goals[0], strict=True)
    ]
    for (x, y), symbol in zip(centres, world.symbols[0], strict=True):
        if symbol:
            pen.polygon([(x + 8, y - 12), (x + 16, y - 34), (x + 32, y - 28)], "black")
            pen.rounded_rectangle((x + 8, y - 76, x + 30 + 22 * len(str(symbol)), y - 28), 12, "white", "black", 3)
            pen.text((x + 19, y - 52), str(symbol), "black", font(38), "lm")
    return picture.reduce(SMOOTHING)
