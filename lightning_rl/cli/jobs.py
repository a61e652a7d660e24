"""One run of a sweep or a search, as a process that can be stopped and started again."""

import fcntl
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import yaml

from lightning_rl.envs.input_files import Digests, changed_file, with_absolute_paths
from lightning_rl.errors import InputError
from lightning_rl.files import reporting_write_errors, write_text
from lightning_rl.runs.checkpoint_file import get_state, read_checkpoint
from lightning_rl.runs.description import Config, without_nulls
from lightning_rl.runs.folder import RunFolder
from lightning_rl.runs.outputs import writes_files
from lightning_rl.runs.trust import needs_trust


@dataclass(eq=False)
class Job:
    setting: str
    config: Config
    folder: RunFolder
    files: Digests

    @property
    def name(self) -> str:
        return f"{self.setting} seed {self.config['seed_everything']}".strip()

    @property
    def log(self) -> Path:
        return self.folder.path.with_suffix(".log")

    @property
    def finished(self) -> bool:
        return self.folder.results.exists()

    def failure(self) -> str:
        said = self.log.read_text(errors="replace").strip() if self.log.exists() else "It never started."
        return f"{self.name} failed; see {self.log}\n{said.rpartition('\n')[2]}"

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

    def start[Process](
        self, variables: Mapping[str, str], launch: Callable[[list[str], BinaryIO, Mapping[str, str]], Process]
    ) -> Process | None:
        """Its process, or None if the run has finished."""
        with reporting_write_errors(self.log):
            self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            # The process inherits this lock, so one that outlived a killed sweep is waited for.
            fcntl.flock(log, fcntl.LOCK_EX)
            return None if self.finished else launch(["fit", *self._arguments()], log, variables)

    def _arguments(self) -> list[str]:
        path = self.folder.path
        # A logger takes its pictures from the run's own report.
        report = [] if self.config["trainer"].get("logger") else ["--report=false"]
        if self.folder.last.exists():
            trust = ["--trust"] * (needs_trust(self.config) or writes_files(self.config))
            return ["--ckpt_path", str(self.folder.last), *trust, *report]
        if path.exists():
            self.folder.clear_unsaved_run()
        # The resolved config, so that editing the user's file during the sweep changes nothing.
        write_text(path.with_suffix(".yaml"), yaml.safe_dump(self.config, sort_keys=False))
        return ["--config", str(path.with_suffix(".yaml")), "--run_dir", str(path), *report]
