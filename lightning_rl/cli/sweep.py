"""`sweep`: one run for each seed and setting, and a table that compares them."""

import hashlib
import json
import os
import re
import sys
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import yaml

from lightning_rl.cli.experiment import ExperimentCLI
from lightning_rl.cli.jobs import Job, run_jobs
from lightning_rl.cli.main import FAILED
from lightning_rl.cli.report import FILE_NAME, write_report
from lightning_rl.commands import PlainParser
from lightning_rl.envs.input_files import Digests, changed_file, with_absolute_paths
from lightning_rl.errors import InputError, check_count
from lightning_rl.files import as_file_name, write_text
from lightning_rl.reports.tables import print_sweep, summarize
from lightning_rl.runs.checkpoint_file import get_state, read_checkpoint
from lightning_rl.runs.description import Config, without_nulls
from lightning_rl.runs.folder import RunFolder
from lightning_rl.runs.outputs import writes_files
from lightning_rl.runs.trust import needs_trust

MAX_RUNS = 1_000


@dataclass
class PlannedRun:
    setting: str
    config: Config
    folder: RunFolder
    files: Digests

    def check_folder(self) -> None:
        if not self.folder.config.exists():
            self.folder.check_unused()
        elif self.folder.last.exists() and (path := changed_file(self._saved_files(), self.files)):
            raise InputError(f"{path} has changed since the run in {self.folder.path}. Choose another --run_dir.")
        elif without_nulls(self._saved_config()) != without_nulls(self.config):
            raise InputError(f"{self.folder.path} already holds a run with another config. Choose another --run_dir.")

    def _saved_config(self) -> Config:
        stored = (config := self.folder.read_config())["model"]["init_args"]
        stored["env_kwargs"] = with_absolute_paths(stored.get("env_kwargs"))
        return config

    def _saved_files(self) -> Digests | None:
        return get_state(read_checkpoint(self.folder.last, lazily=True))["files"]

    def job(self) -> Job:
        path = self.folder.path
        if self.folder.last.exists():
            args = [
                "--ckpt_path",
                str(self.folder.last),
                *["--trust"] * (needs_trust(self.config) or writes_files(self.config)),
            ]
        else:
            if path.exists():
                self.folder.clear_unsaved_run()
            # The resolved config, so that editing the user's file during the sweep changes nothing.
            write_text(path.with_suffix(".yaml"), yaml.safe_dump(self.config, sort_keys=False))
            args = ["--config", str(path.with_suffix(".yaml")), "--run_dir", str(path)]
        if not self.config["trainer"].get("logger"):  # a logger takes its pictures from the run's own report
            args.append("--report=false")
        name = f"{self.setting} seed {self.config['seed_everything']}".strip()
        return Job(name, [sys.executable, "-m", "lightning_rl", "fit", *args], path.with_suffix(".log"))


def run(args: list[str]) -> int:
    parser = PlainParser("sweep", epilog="All other options, such as --config, are those of fit.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="(default: 0 1 2)")
    parser.add_argument("--vary", action="append", default=[], metavar="KEY=A,B", help="Give it again for a grid.")
    parser.add_argument("--jobs", type=int, help="Runs at a time. By default, as many as the cores can hold.")
    parser.add_argument("--run_dir", help="The sweep's folder. By default it is under logs/, named by the settings.")
    options, fit_args = parser.parse_known_args(args)
    for option in ("--ckpt_path", "--seed_everything"):
        if any(arg.partition("=")[0].lstrip("-") == option.lstrip("-") for arg in fit_args + options.vary):
            raise InputError(f"sweep takes no {option}. Give --seeds, and run the same command again to resume.")
    settings, seeds = _settings(options.vary), list(dict.fromkeys(options.seeds))
    check_count("The number of runs", len(settings) * len(seeds), high=MAX_RUNS)

    def resolve(setting: str, seed: int) -> ExperimentCLI:
        return ExperimentCLI("fit", [*fit_args, *settings[setting], f"--seed_everything={seed}"])

    first = resolve(next(iter(settings)), 0)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores_per_run = first.trainer.num_devices * max(first.model.n_threads, first.model.recipe.n_workers)
    n_jobs = check_count("--jobs", max(cores // cores_per_run, 1) if options.jobs is None else options.jobs)
    if options.run_dir is None:
        # The same command finds the same folder, and so goes on where it stopped.
        digest = hashlib.sha256(json.dumps([first.model.config(), options.vary]).encode()).hexdigest()[:8]
        options.run_dir = Path("logs", as_file_name(first.name or first.model.default_name()), f"sweep_{digest}")
    root = Path(options.run_dir)
    RunFolder(root).check_unused()
    runs = [
        PlannedRun(setting, model.config(), RunFolder(root / setting / f"seed_{seed}"), model.environments.files)
        for setting, seed in product(settings, seeds)
        for model in [resolve(setting, seed).model]
    ]
    for planned in runs:
        planned.check_folder()

    pending = [planned for planned in runs if not planned.folder.results.exists()]
    print(f"Sweep in {root}: {len(runs)} runs, {len(runs) - len(pending)} already finished, {n_jobs} at a time.")
    if stopped_by := run_jobs([planned.job() for planned in pending], n_jobs):
        print("Stopped and saved. Run the same command again to resume.", file=sys.stderr)
        return 128 + stopped_by
    finished = [planned for planned in runs if planned.folder.results.exists()]
    summaries = {
        setting: summarize([planned.folder.read_results() for planned in finished if planned.setting == setting])
        for setting in dict.fromkeys(planned.setting for planned in finished)
    }
    print_sweep(summaries)
    write_text(root / "summary.json", json.dumps(summaries, indent=2) + "\n")
    if finished and first.config.report:
        trust = any(needs_trust(planned.config) for planned in {one.setting: one for one in finished}.values())
        write_report([planned.folder.path for planned in finished], root / FILE_NAME, trust, nested=False)
    return 0 if len(finished) == len(runs) else FAILED


def _settings(varied: list[str]) -> dict[str, list[str]]:
    """For each point of the grid, its folder's name and its options."""
    axes = []
    for axis in varied:
        key, _, values = axis.partition("=")
        if not key or not values:
            raise InputError(f"--vary takes KEY=A,B, as in model.gamma=0.9,0.99, not {axis}.")
        # A comma inside brackets belongs to a value.
        axes.append([f"{key.lstrip('-')}={value.strip()}" for value in re.split(r",(?![^\[{]*[\]}])", values)])
    points = list(product(*axes))
    settings = {
        ",".join(as_file_name(option.removeprefix("model.")) for option in point): [f"--{option}" for option in point]
        for point in points
    }
    if len(settings) < len(points):
        raise InputError("Two values of --vary are the same, or differ only in punctuation.")
    return settings
