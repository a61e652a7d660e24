"""The parts of a report that every task has."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

import numpy as np

from lightning_rl.reports import episodes
from lightning_rl.reports.items import Item, Picture, Table, Text
from lightning_rl.reports.plots import COLOURS, STEPS, curves
from lightning_rl.reports.records import RecordedRun, Setting
from lightning_rl.reports.statistics import bootstrap_interval, interquartile_mean

BANDS = "A line is the interquartile mean over the seeds, and its band runs from the lowest seed to the highest."
SPELLED_OUT = {
    "td": "TD loss",
    "q": "mean Q",
    "approx kl": "KL divergence",
    "policy": "policy loss",
    "value": "value loss",
}
TITLES = {"train": "in training", "val": "in validation"}


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"


def _summary(values: Sequence[float]) -> str:
    if len(values) < 2 or min(values) == max(values):
        return _number(values[0]) if values else ""
    low, high = bootstrap_interval(np.array(values))
    return f"{_number(float(interquartile_mean(np.array(values))))} [{_number(low)}, {_number(high)}]"


def results_table(settings: Sequence[Setting]) -> Table:
    finished = [[run for run in setting.runs if run.results] for setting in settings]
    figures = [
        [
            run.metrics | {name: run.results[name] for name in ("env_steps", "train_seconds")}
            for run in runs
            if run.results
        ]
        for runs in finished
    ]
    rows = [
        ["finished seeds", *(f"{len(done)} of {len(one.runs)}" for done, one in zip(finished, settings, strict=True))]
    ]
    for name in dict.fromkeys(name for runs in figures for run in runs for name in run):
        cells = (_summary([run[name] for run in runs if name in run]) for runs in figures)
        rows.append([name.removeprefix("test/"), *cells])
    caption = (
        "The test of each run's final weights. Over several seeds: the interquartile mean, and its 95% bootstrap "
        "interval, which is too narrow with fewer than about ten. A return is the mean over the agents."
    )
    return Table("Final results", ["figure", *(setting.name for setting in settings)], rows, caption)


def options_table(settings: Sequence[Setting]) -> Table:
    def shown(value: object) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)

    names = dict.fromkeys(name for setting in settings for name in setting.options)
    rows = [[name, *(shown(setting.options.get(name, "")) for setting in settings)] for name in names]
    if len(settings) == 1:
        return Table("Settings", ["option", "value"], rows)
    rows = [row for row in rows if len(set(row[1:])) > 1]
    return Table("Settings that differ", ["option", *(setting.name for setting in settings)], rows)


def _column(settings: Sequence[Setting], name: str) -> Iterator[dict[str, list[np.ndarray]]]:
    """The curves of as many settings at a time as there are colours."""
    for first in range(0, len(settings), len(COLOURS)):
        some = settings[first : first + len(COLOURS)]
        by_name = {one.name: [run.columns[name] for run in one.runs if len(run.columns.get(name, ()))] for one in some}
        if any(by_name.values()):
            yield by_name


def _is_flat(by_name: Mapping[str, list[np.ndarray]]) -> bool:
    values = np.concatenate([curve[:, 1] for runs in by_name.values() for curve in runs])
    return len(values) > 1 and not np.ptp(values)


def _columns(settings: Sequence[Setting], prefix: str) -> list[str]:
    names = (name for setting in settings for run in setting.runs for name in run.columns)
    return [name for name in dict.fromkeys(names) if name.startswith(prefix)]


def baselines(metrics: Mapping[str, float], figure: str) -> dict[str, float]:
    parts = ((name.split("/"), value) for name, value in metrics.items())
    return {path[2].replace("_", " "): value for path, value in parts if path[1::2] == ["baseline", figure]}


def known_levels(setting: Setting, figure: str, with_agent: bool) -> dict[str, float]:
    """Baselines, optima and published figures. The last, and all of an unfinished run's, need its checkpoint."""
    levels = baselines(next((run.metrics for run in setting.runs if run.metrics), {}), figure)
    if with_agent:
        model = setting.example.agent().model
        with closing(model.recipe.probe()) as env:
            if not levels and setting.example.results is None and env.study:
                levels = baselines(setting.example.scores["metrics"], figure)
            levels |= model.study.published(env.unwrapped) if figure == "return" else {}
    return levels


def learning_curves(
    settings: Sequence[Setting], levels: Mapping[str, Mapping[str, dict[str, float]]]
) -> Iterator[Item]:
    """`levels` has, by figure and then by setting, the lines to draw."""
    wanted = [f"{stage}/{figure}" for figure in ("return", "success") for stage in TITLES]
    for name in dict.fromkeys([*wanted, *_columns(settings, "train/")]):
        stage, _, figure = name.partition("/")
        for by_name in _column(settings, name):
            if name not in wanted and _is_flat(by_name):
                continue
            lines = _merged({setting: levels.get(figure, {}).get(setting, {}) for setting in by_name})
            words = figure.replace("_", " ")
            yield curves(f"{words.capitalize()} {TITLES[stage]}", (STEPS, words), by_name, lines)


def _merged(by_setting: Mapping[str, dict[str, float]]) -> dict[str, float]:
    """The levels that the settings agree on, and of the others each setting's highest."""
    known = [levels for levels in by_setting.values() if levels]
    everyone = {name: value for levels in known for name, value in levels.items()}
    shared = {
        name: value for name, value in everyone.items() if all(levels.get(name, value) == value for levels in known)
    }
    for setting, levels in by_setting.items():
        if own := levels.keys() - shared.keys():
            best = max(sorted(own), key=levels.__getitem__)
            shared[f"{best} ({setting})"] = levels[best]
    return shared


def loss_curves(settings: Sequence[Setting]) -> Iterator[Item]:
    for name in _columns(settings, "loss/"):
        words = name.removeprefix("loss/").replace("_", " ")
        words = SPELLED_OUT.get(words, words)
        for by_name in _column(settings, name):
            if not _is_flat(by_name):
                yield curves(words[:1].upper() + words[1:], (STEPS, words), by_name)


def behaviour(run: RecordedRun) -> Iterator[Item]:
    """The same episodes, midway and at the end."""
    stages = {"midway": "Midway", "last": "At the end" if run.results else "At the latest checkpoint"}
    if run.checkpoint("midway") == run.folder.last:
        del stages["midway"]
    for stage, title in stages.items():
        agent = run.agent(stage)
        recipe, caption = agent.model.recipe, f"Seed {agent.model.seed}, after {agent.model.clock.env_steps:,} steps."
        if episodes.draws_itself(recipe):
            yield Picture(title, episodes.animation(agent, recipe, range(4), 200, 440, max_frames=52), caption, "gif")
        else:
            yield Text(title, episodes.transcript(agent, recipe, range(1), max_steps=30), caption)
