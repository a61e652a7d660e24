"""The tables that end a run and a sweep."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table
from scipy.special import stdtrit

from lightning_rl.data.evaluation import Results

CURVE_POINTS = 10


def console() -> Console:
    """Prints names as they are, never as markup, and does not fold a table that goes to a file."""
    options: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False}
    return Console(**options, width=None if Console().is_terminal else 200)


def _table(names: Sequence[str], numbers: Sequence[str]) -> Table:
    columns = [*(Column(name, overflow="fold") for name in names), *(Column(name, justify="right") for name in numbers)]
    return Table(*columns, box=box.SIMPLE_HEAD)


def _number(value: float | None, digits: int = 5) -> str:
    return "" if value is None else np.format_float_positional(value, digits, fractional=False, trim="-")


def print_results(results: Results) -> None:
    table = _table(["figure"], ["mean", "standard error"])
    for name, value in results["metrics"].items():
        table.add_row(name, _number(value), _number(results["standard_errors"].get(name), 2))
    out = console()
    out.print(table)
    for name, curve in results["curves"].items():
        shown = sorted(set(np.geomspace(1, len(curve), CURVE_POINTS).round().astype(int)))
        out.print(f"{name}:  " + "  ".join(f"[{place}] {curve[place - 1]:.3f}" for place in shown))
    out.print(
        f"{results['episodes']:,} episodes a figure, seed {results['seed']}, "
        f"after {results['env_steps']:,} steps and {results['train_seconds']:.1f} s of training."
    )


def summarize(runs: Sequence[Results]) -> dict[str, dict[str, Any]]:
    """For each figure of runs that differ only in seed: the mean, its 95% Student interval, and the extremes."""
    figures = [run["metrics"] | {"train_seconds": run["train_seconds"]} for run in runs]
    summary = {}
    for name in dict.fromkeys(name for run in figures for name in run):
        values = np.array([run[name] for run in figures if name in run], float)  # JSON takes no NumPy integer
        n = len(values)
        margin = float(stdtrit(n - 1, 0.975) * values.std(ddof=1) / np.sqrt(n)) if n > 1 else None
        summary[name] = {"mean": values.mean(), "ci95": margin, "min": values.min(), "max": values.max(), "seeds": n}
    return summary


def print_sweep(summaries: Mapping[str, dict[str, dict[str, Any]]]) -> None:
    for setting, summary in summaries.items():
        table = _table([setting or "figure"], ["mean", "95% interval", "min", "max", "seeds"])
        for name, row in summary.items():
            margin = "" if row["ci95"] is None else f"+-{_number(round(row['ci95'], 12), 2)}"
            table.add_row(
                name, _number(row["mean"]), margin, _number(row["min"]), _number(row["max"]), str(row["seeds"])
            )
        console().print(table)
