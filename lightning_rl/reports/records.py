"""Run folders, read back for a report."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from lightning_rl.agent import Agent, load
from lightning_rl.data.evaluation import Results
from lightning_rl.errors import InputError
from lightning_rl.runs.description import Config, without_nulls
from lightning_rl.runs.folder import RunFolder
from lightning_rl.runs.trials import FILE_NAME as TRIALS

MAX_RUNS = 1_000
QUICK_EPISODES, QUICK_LIMIT = 256, 1_000
STAGES = {"early": 0.25, "midway": 0.5, "last": 1.0}
"""The share of a run's steps at which each stage's checkpoint is sought."""


class RecordedRun:
    """A run, finished or not. It is only read, so it may still be training."""

    def __init__(self, folder: RunFolder, trust: bool = False) -> None:
        self.folder, self.trust, self._agents = folder, trust, dict[str, Agent]()
        try:
            self.config = folder.read_config()
            self.env = str(self.config["model"]["init_args"]["env"])
            self.results = folder.read_results() if folder.results.exists() else None
            self.metrics: dict[str, float] = dict(self.results["metrics"]) if self.results else {}
            # A row that is being written may be cut short.
            rows = [row for row in folder.read_rows() if None not in row and None not in row.values()]
            self.columns = {
                name: np.array([(float(row["env_steps"]), float(row[name])) for row in rows if row[name]]).reshape(
                    -1, 2
                )
                for name in (rows[0] if rows else ())
            }
            """[row, (steps, value)] of each column of the metrics."""
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, yaml.YAMLError) as error:
            raise InputError(f"{folder.path} holds a damaged config, metrics or results file: {error!r}") from error
        self.env_steps = int(self.columns["env_steps"][-1, 0]) if rows else 0

    def checkpoint(self, stage: str) -> Path:
        snapshots = {
            int(path.stem[5:]): path
            for path in self.folder.checkpoints.glob("step_*.ckpt")
            if path.stem[5:].isdecimal()
        }
        if stage == "last" or not snapshots:
            return self.folder.last
        return snapshots[min(snapshots, key=lambda steps: abs(steps - STAGES[stage] * self.env_steps))]

    def agent(self, stage: str = "last") -> Agent:
        if (path := str(self.checkpoint(stage))) not in self._agents:
            self._agents[path] = load(path, self.trust, seed=0)
        return self._agents[path]

    @cached_property
    def scores(self) -> Results:
        """The results, or for an unfinished run those of a short test of its latest checkpoint."""
        if self.results is not None:
            return self.results
        model = self.agent().model
        usual = model.evaluation
        episodes, limit = min(usual.episodes, QUICK_EPISODES), min(usual.episode_limit, QUICK_LIMIT)
        model.evaluation = replace(usual, episodes=episodes, episode_limit=limit, variants={})
        return model.results()


@dataclass
class Setting:
    """Runs that differ only in their seeds."""

    name: str
    runs: list[RecordedRun]

    @property
    def example(self) -> RecordedRun:
        """The run that pictures of one agent show: the first, and never the best."""
        return self.runs[0]

    @cached_property
    def options(self) -> Config:
        return _options(self.example)

    def curves(self, name: str) -> list[np.ndarray]:
        """Each run's [point, (place, value)] curve of the final test. Places count from 1."""
        found = [run.results["curves"] for run in self.runs if run.results] or [self.example.scores["curves"]]
        return [
            np.array([*enumerate(curves[f"test/{name}"], 1)], float) for curves in found if f"test/{name}" in curves
        ]


def _flat(tree: Any, prefix: str = "") -> dict[str, Any]:
    if not isinstance(tree, dict):
        return {prefix: tree}
    branches = (
        _flat(branch, prefix if key == "init_args" else f"{prefix}.{key}".lstrip(".")) for key, branch in tree.items()
    )
    return {name: value for branch in branches for name, value in branch.items()}


def _options(run: RecordedRun) -> Config:
    trainer = {"devices": 1, "precision": "32-true"} | without_nulls(run.config.get("trainer") or {})
    return _flat(without_nulls(run.config["model"])) | {name: trainer[name] for name in ("devices", "precision")}


def find_settings(directories: Sequence[str | Path], trust: bool = False, nested: bool = True) -> list[Setting]:
    """The runs in some folders, and if `nested` below them, by setting."""
    paths: dict[Path, None] = {}
    for directory in map(Path, directories):
        found = (
            [config.parent for config in directory.glob("**/" * nested + "config.yaml")] if directory.is_dir() else []
        )
        found = [path for path in found if RunFolder(path).metrics.exists() or RunFolder(path).results.exists()]
        # A search is shown by its own section, and by its winner's runs once there are any.
        found = [
            path for path in found if not (path.parent.parent / TRIALS).exists() or path.parent.name != "trials"
        ] or found
        if not found:
            raise InputError(f"{directory} holds no run." if directory.is_dir() else f"{directory} is not a folder.")
        paths |= dict.fromkeys(
            sorted((path.resolve() for path in found), key=lambda path: (path.parent, len(path.name), path))
        )
    if len(paths) > MAX_RUNS:
        raise InputError(f"These folders hold {len(paths):,} runs, and a report takes {MAX_RUNS:,}.")
    grouped: dict[tuple[str, int], list[RecordedRun]] = {}
    repeats: Counter[tuple[str, Any]] = Counter()
    for path in paths:
        run = RecordedRun(RunFolder(path), trust)
        # Each seed may start from weights of its own. A seed that comes again is another experiment, and no new sample.
        options = _options(run)
        key = repr(sorted((options | {"initial_weights": "initial_weights" in options}).items()))
        repeats[key, run.config.get("seed_everything")] += 1
        grouped.setdefault((key, repeats[key, run.config.get("seed_everything")]), []).append(run)
    homes = [Path(os.path.commonpath([run.folder.path for run in runs])) for runs in grouped.values()]
    return [Setting(name, runs) for name, runs in zip(_short_names(homes), grouped.values(), strict=True)]


def _short_names(homes: list[Path]) -> list[str]:
    """The ends of the paths, long enough to say something and to tell them apart."""
    lengths = [1 + home.name.startswith(("seed_", "sweep_", "20")) for home in homes]
    names = ["/".join(home.parts[-length:]) for home, length in zip(homes, lengths, strict=True)]
    names = [
        "/".join(home.parts[-length - (names.count(name) > 1) :])
        for home, length, name in zip(homes, lengths, names, strict=True)
    ]
    return [name if names.count(name) == 1 else f"{name} ({place})" for place, name in enumerate(names, 1)]
