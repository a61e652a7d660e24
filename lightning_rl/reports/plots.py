"""Plots, all in one style and of a size that a phone can show."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from lightning_rl.reports.items import Picture
from lightning_rl.reports.statistics import band

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#999933", "#332288", "#44AA99")
DASHES: tuple[Any, ...] = ("--", ":", "-.", (0, (7, 2)), (0, (5, 1.5, 1, 1.5, 1, 1.5)), (0, (1, 3)))
STEPS = "environment steps"
WIDTH, HEIGHT, LEGEND_LINE = 4.2, 2.9, 0.19
LEGEND_LETTERS = 54
STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a user's text is a dollar sign
    "font.size": 10,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def plot(
    title: str,
    labels: tuple[str, str],
    draw: Callable[[Axes], Any],
    caption: str = "",
    height: float = HEIGHT,
    long_ticks: bool = False,
) -> Picture:
    """Call `draw` on new axes with these x and y labels. Whatever it gives a label goes in a legend below."""
    with _styled():
        figure = Figure((WIDTH, height), layout="constrained" if long_ticks else None)
        axes = figure.subplots()
        draw(axes)
        axes.set(xlabel=labels[0], ylabel=textwrap.fill(labels[1], 32))
        handles, names = axes.get_legend_handles_labels()
        n_lines = 0
        if names:
            names = [textwrap.fill(name.strip(), LEGEND_LETTERS) for name in names]
            n_columns = min(max(LEGEND_LETTERS // (max(map(len, names)) + 6), 1), len(names))
            n_lines = -(-sum(name.count("\n") + 1 for name in names) // n_columns)
            figure.legend(handles, names, loc="lower center", ncols=n_columns, columnspacing=1.2, borderaxespad=0)
        if not long_ticks:  # fixed margins, since measuring every label would double the time
            below = 0.5 + LEGEND_LINE * n_lines + 0.1 * bool(names)
            figure.set_figheight(total := height + below - 0.5)
            figure.subplots_adjust(0.21, below / total, 0.96, 1 - 0.08 / total)
        figure.savefig(
            file := io.BytesIO(), format="png", dpi=160, metadata={"Software": None}, pil_kwargs={"compress_level": 3}
        )
    return Picture(title, file.getvalue(), caption)


def curves(
    title: str,
    labels: tuple[str, str],
    by_name: Mapping[str, Sequence[np.ndarray]],
    lines: Mapping[str, float] | None = None,
    caption: str = "",
) -> Picture:
    """For each name, its runs' [point, (x, y)] curves as a line in a band. `lines` are levels to compare with."""

    def draw(axes: Axes) -> None:
        for (name, runs), colour in zip(by_name.items(), cycle(COLOURS)):
            if runs := [curve for curve in runs if len(curve)]:
                places, middle, low, high = band(runs)
                label = f" {name}" if len(by_name) > 1 or lines else None  # a leading _ would hide it
                axes.plot(
                    places, middle, color=colour, label=label, marker="o" if len(places) < 13 else "", markersize=3
                )
                axes.fill_between(places, low, high, color=colour, alpha=0.18, linewidth=0)
        levels = sorted((lines or {}).items(), key=lambda line: -line[1])
        for (name, level), dashes in zip(levels, cycle(DASHES)):
            axes.axhline(level, color="#444444", linestyle=dashes, linewidth=1, label=f" {name}: {level:.4g}")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(color="#eeeeee")
        axes.set_axisbelow(True)

    return plot(title, labels, draw, caption)


def shares(
    title: str,
    labels: tuple[str, str],
    values: np.ndarray,
    columns: Sequence[str],
    rows: Sequence[str],
    caption: str = "",
) -> Picture:
    """A [row, column] grid of numbers from 0 to 1."""

    def draw(axes: Axes) -> None:
        image = axes.imshow(values, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for axis, names, most in ((axes.xaxis, columns, 16), (axes.yaxis, rows, 24)):
            step = -(-len(names) // most)
            axis.set_ticks(range(0, len(names), step), names[::step], fontsize=9)
        axes.tick_params(axis="x", labelrotation=90 if max(map(len, columns)) * len(columns) > 32 else 0)
        axes.figure.colorbar(image, label="share")

    return plot(title, labels, draw, caption, height=max(HEIGHT, 1.2 + 0.17 * min(len(rows), 24)), long_ticks=True)
