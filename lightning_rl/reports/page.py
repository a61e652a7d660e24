"""The report: one HTML file that needs nothing else."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from lightning_rl.data.seeding import torch_threads
from lightning_rl.envs.checks import explain
from lightning_rl.files import write_text
from lightning_rl.reports import search, sections
from lightning_rl.reports.attention import attention_pictures
from lightning_rl.reports.items import Item, Picture, Table, Text
from lightning_rl.reports.records import Setting
from lightning_rl.runs.trials import Trials

NAME_PARTS = re.compile(r"(?<=[a-z][/_.])(?=\w)")
NOT_SHOWN = "Not shown"
MAX_SHOWN = 4
"""Settings whose agents are loaded. Each costs seconds."""


class Section(NamedTuple):
    title: str
    items: list[Item]
    note: str = ""


def _gathered(make: Callable[[], Iterable[Item]]) -> list[Item]:
    """A checkpoint or an environment that cannot be opened costs the page a part, and that part says why."""
    items: list[Item] = []
    try:
        for item in make():
            items.append(item)
    except Exception as error:  # it runs users' environments, which can fail in any way
        items.append(Text(NOT_SHOWN, explain(error)))
    return items


def compose(settings: Sequence[Setting], searches: Sequence[Trials] = ()) -> list[Section]:
    by_env: dict[str, list[Setting]] = {}
    for setting in settings:
        by_env.setdefault(setting.example.env, []).append(setting)
    shown = settings[:MAX_SHOWN]
    parts = [Section("Results", [sections.results_table(settings)])]
    parts += [Section("Search", _gathered(partial(search.search_items, each)), search.NOTE) for each in searches]
    with torch_threads(1):
        for env, alike in by_env.items():
            parts += _of_one_env(alike, [one for one in alike if one in shown], f": {env}" * (len(by_env) > 1))
        for setting in shown:
            note = f"Agents are shown for the first {MAX_SHOWN} settings." * (len(settings) > MAX_SHOWN)
            title = "The agent" + f": {setting.name}" * (len(settings) > 1)
            parts.append(Section(title, _gathered(lambda setting=setting: _of_one_agent(setting)), note))  # type: ignore[misc]
    parts.append(Section("Losses and entropy", list(sections.loss_curves(settings))))
    parts.append(Section("Configuration", [sections.options_table(settings)]))
    return [part for part in parts if part.items]


def _of_one_env(settings: list[Setting], shown: list[Setting], suffix: str) -> list[Section]:
    levels: dict[str, dict[str, dict[str, float]]] = {"return": {}, "success": {}}
    for figure, by_setting in levels.items():
        for setting in settings:
            by_setting[setting.name] = sections.known_levels(setting, figure, with_agent=False)
            with suppress(Exception):  # the agent's own section says what is wrong
                by_setting[setting.name] = sections.known_levels(setting, figure, with_agent=setting in shown)
    items = list(sections.learning_curves(settings, levels))
    if shown:
        compared = _gathered(lambda: settings[0].example.agent().model.study.comparisons(settings))
        items += [item for item in compared if item.title != NOT_SHOWN]
    return [Section(f"Learning{suffix}", items, sections.BANDS * any(len(setting.runs) > 1 for setting in settings))]


def _of_one_agent(setting: Setting) -> Iterable[Item]:
    yield from setting.example.agent().model.study.figures(setting.example)
    yield from attention_pictures(setting.example.agent())
    yield from sections.behaviour(setting.example)


def write_page(parts: Sequence[Section], settings: Sequence[Setting], path: Path) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    templates.filters["base64"] = lambda data: b64encode(data).decode()
    templates.filters["breakable"] = lambda text: Markup("<wbr>").join(NAME_PARTS.split(text))  # `join` escapes them
    templates.tests |= {
        "picture": lambda item: isinstance(item, Picture),
        "table": lambda item: isinstance(item, Table),
    }
    runs = [run for setting in settings for run in setting.runs]
    page = templates.get_template("page.html").render(
        title=", ".join(setting.name for setting in settings) if len(settings) < 4 else f"{len(settings)} settings",
        n_runs=len(runs),
        unfinished=[run for run in runs if run.results is None],
        sections=parts,
    )
    write_text(path, page.encode(errors="replace").decode())  # a path may hold bytes that are no text
