"""What `sweep` and `tune` share: a folder of runs that come from one command line, and a runner for them."""

import argparse
import hashlib
import json
import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from lightning_rl.algorithms import Algorithm
from lightning_rl.cli.experiment import ExperimentCLI
from lightning_rl.cli.jobs import Job
from lightning_rl.cli.main import FAILED
from lightning_rl.cli.report import FILE_NAME, write_report
from lightning_rl.cli.runners import Runner, ThisMachine, visible_gpus
from lightning_rl.commands import PlainParser
from lightning_rl.errors import InputError, check_count, missing_extra
from lightning_rl.files import as_file_name, write_text
from lightning_rl.reports.tables import print_sweep, summarize
from lightning_rl.runs.folder import RunFolder
from lightning_rl.runs.trust import needs_trust

MAX_RUNS = 1_000


def campaign_parser(command: str, seeds: str) -> PlainParser:
    parser = PlainParser(command, epilog="All other options, such as --config, are those of fit.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help=f"{seeds} (default: 0 1 2)")
    parser.add_argument("--jobs", type=int, help="Runs at a time. By default, as many as the cores and GPUs can hold.")
    parser.add_argument("--run_dir", help="The folder. By default it is under logs/, named by the settings.")
    parser.add_argument(
        "--slurm",
        nargs="*",
        metavar="KEY=VALUE",
        help="Submit each run to Slurm, as in --slurm partition=gpu time=240.",
    )
    return parser


def listed(values: str) -> list[str]:
    """A comma inside brackets belongs to a value."""
    return [value.strip() for value in re.split(r",(?![^\[{]*[\]}])", values)]


class Campaign:
    """Checks the options, and writes nothing yet.

    Args:
        axes: The `KEY=...` that it varies.
        example: Options for one setting of them.
        most_on_slurm: The default of `--jobs` there.
    """

    def __init__(
        self,
        command: str,
        options: argparse.Namespace,
        fit_args: list[str],
        axes: list[str],
        example: Sequence[str],
        most_on_slurm: int,
    ) -> None:
        for option in ("ckpt_path", "seed_everything"):
            if any(arg.partition("=")[0].lstrip("-") == option for arg in fit_args + axes):
                raise InputError(
                    f"{command} takes no --{option}. Give --seeds, and run the same command again to resume."
                )
        self.fit_args, self.seeds = fit_args, list(dict.fromkeys(options.seeds))
        self.for_cluster = options.slurm is not None
        self.first = first = self.resolve(example, 0)
        # The same command finds the same folder, and so goes on where it stopped.
        digest = hashlib.sha256(json.dumps([first.model.config(), axes]).encode()).hexdigest()[:8]
        name = as_file_name(first.name or first.model.default_name())
        self.root = Path(options.run_dir or Path("logs", name, f"{command}_{digest}"))
        RunFolder(self.root).check_unused()
        self.runner = self._runner(options.slurm, most_on_slurm)
        if options.jobs is not None:
            self.runner.at_a_time = check_count("--jobs", options.jobs)

    def resolve(self, setting: Sequence[str], seed: int) -> ExperimentCLI:
        return ExperimentCLI("fit", [*self.fit_args, *setting, f"--seed_everything={seed}"], self.for_cluster)

    def _runner(self, slurm: list[str] | None, most_on_slurm: int) -> Runner:
        trainer, model, asked = self.first.trainer, self.first.model, self.first.config.trainer
        cores_each = trainer.num_devices * max(model.n_threads, model.recipe.n_workers)
        if slurm is not None:
            if not find_spec("submitit"):
                raise missing_extra("submitit")
            from lightning_rl.cli.cluster import Cluster

            needs = {
                "cpus_per_task": cores_each,
                "gpus_per_node": trainer.num_devices * (asked.accelerator in ("gpu", "cuda")),
            }
            return Runner(Cluster(self.root / "slurm", slurm, needs), most_on_slurm)
        room = (os.process_cpu_count() or 1) // cores_each
        if trainer.strategy.root_device.type == "cuda":
            room = min(room, len(visible_gpus()) // trainer.num_devices if _is_count(asked.devices) else 1)
        return Runner(ThisMachine(trainer.num_devices * _is_count(asked.devices)), max(room, 1))

    def job(self, name: str, model: Algorithm, path: Path) -> Job:
        (job := Job(name, model.config(), RunFolder(path), model.environments.files)).check_folder()
        return job

    def seeds_of(self, name: str, setting: Sequence[str]) -> list[Job]:
        return [
            self.job(name, self.resolve(setting, seed).model, self.root / name / f"seed_{seed}") for seed in self.seeds
        ]

    def conclude(self, jobs: list[Job]) -> int:
        """Finish these jobs, and write their table and report. Returns the exit code."""
        self.runner.finish([job for job in jobs if not job.finished])
        finished = [job for job in jobs if job.finished]
        summaries = {
            setting: summarize([job.folder.read_results() for job in finished if job.setting == setting])
            for setting in dict.fromkeys(job.setting for job in finished)
        }
        print_sweep(summaries)
        write_text(self.root / "summary.json", json.dumps(summaries, indent=2) + "\n")
        if finished and self.first.config.report:
            trust = any(needs_trust(job.config) for job in {one.setting: one for one in finished}.values())
            write_report([job.folder.path for job in finished], self.root / FILE_NAME, trust, False, self.root)
        return 0 if len(finished) == len(jobs) else FAILED


def _is_count(devices: object) -> bool:
    """A list of devices, or all of them, is not shared out."""
    return str(devices).isdecimal()
