"""A search's part of a report."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from matplotlib.ticker import LogFormatter

from lightning_rl.reports.items import Item, Table
from lightning_rl.reports.plots import COLOURS, plot
from lightning_rl.runs.trials import Trials

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NOTE = (
    "A score is the mean of the last quarter of a trial's validations. The best of many is partly luck, so the "
    "winner's results come from other seeds."
)
MARKERS = {"finished": "o", "pruned": "x"}


def search_items(record: Trials) -> Iterator[Item]:
    for axis in record.ranges:
        key, _, within = axis.lstrip("-").partition("=")
        yield plot(f"Score by {key}", (key, "validation return"), partial(_scatter, record, key, "log:" in within))
    keys, best = [key for trial in record.trials[:1] for key in trial.setting], record.best
    ranked = sorted(record.trials, key=lambda one: (one is not best, one.state != "finished", -(one.score or 0)))
    rows = [
        [str(one.number), "winner" if one is best else one.state, *map(_shown, [one.score, *one.setting.values()])]
        for one in ranked
    ]
    yield Table("Trials", ["trial", "state", "score", *keys], rows)


def _shown(value: float | str | None) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)


def _scatter(record: Trials, key: str, log: bool, axes: Axes) -> None:
    for (state, marker), colour in zip(MARKERS.items(), COLOURS, strict=False):
        if trials := [one for one in record.trials if one.state == state]:
            values, scores = [one.setting[key] for one in trials], [one.score or 0.0 for one in trials]
            axes.scatter(values, scores, marker=marker, color=colour, label=state)
    if log:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")  # the usual ones write TeX, which is switched off
        axes.xaxis.set_minor_formatter(LogFormatter())
