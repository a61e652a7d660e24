"""The folder that holds one run."""

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import cast

import yaml
from filelock import FileLock, Timeout
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lightning_rl.data.evaluation import Results
from lightning_rl.errors import InputError
from lightning_rl.files import read_text, replacing, reporting_write_errors, write_text
from lightning_rl.runs.description import Config
from lightning_rl.runs.migrations import with_new_paths

type CsvRow = Mapping[str, str | float]


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.csv"
        self.results = self.path / "results.json"
        self.report = self.path / "report.html"
        self.checkpoints = self.path / "checkpoints"
        self.last = self.checkpoints / "last.ckpt"
        self.best = self.checkpoints / "best.ckpt"
        self._columns: list[str] = []

    @classmethod
    def new_under(cls, parent: Path) -> RunFolder:
        """A folder named by the time. It is made here, so that runs which start together cannot pick the same."""
        stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
        for attempt in count(1):
            path = parent / (stamp if attempt == 1 else f"{stamp}_{attempt}")
            with reporting_write_errors(path):
                parent.mkdir(parents=True, exist_ok=True)
                try:
                    path.mkdir()
                    break
                except FileExistsError:
                    continue
        return cls(path)

    @classmethod
    def around(cls, checkpoint: str | Path) -> RunFolder | None:
        """The run that a checkpoint file lies in, if any."""
        checkpoint = Path(checkpoint).resolve() if Path(checkpoint).parent.name != "checkpoints" else Path(checkpoint)
        folder = cls(checkpoint.parent.parent)
        return folder if checkpoint.parent == folder.checkpoints and folder.config.is_file() else None

    def check_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --run_dir a folder.")
        if any(part.exists() for part in (self.config, self.metrics, self.results, self.checkpoints)):
            resume = f", or resume it with --ckpt_path {self.last}" if self.last.exists() else ""
            raise InputError(f"{self.path} already holds a run. Choose another --run_dir{resume}.")

    def links_out(self) -> Iterator[Path]:
        """Links through which writing here would change a file elsewhere. W&B's to its own logs are only replaced."""
        for path in self.path.rglob("*"):
            spared = path.relative_to(self.path).parts[0] == "wandb" and path.suffix == ".log"
            if not spared and not path.resolve().is_relative_to(self.path.resolve()):
                yield path

    def lock(self) -> FileLock:
        """Keep other processes from writing here. The system releases the lock if this process is killed."""
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"Another process is training in {self.path}. Stop it first.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}. Choose another --run_dir.") from error
        return lock

    def clear_unsaved_run(self) -> None:
        """Remove what a run leaves if it is killed before its first checkpoint."""
        with ExitStack() as held:
            held.callback(self.lock().release)
            for file in (self.config, self.metrics, *self.checkpoints.glob(".*.partial")):
                file.unlink(missing_ok=True)
            with suppress(OSError):  # it is missing, or holds something worth keeping
                self.checkpoints.rmdir()

    def read_config(self) -> Config:
        """As the command line reads a config, in which `1e-3` is a number."""
        try:
            config = OmegaConf.to_container(OmegaConf.create(with_new_paths(read_text(self.config))))
        except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
            raise InputError(f"{self.config} cannot be read: {' '.join(str(error).split())}") from error
        if not isinstance(config, dict) or not isinstance(config.get("model"), dict):
            raise InputError(f"{self.config} has no model.")
        return cast(Config, config)

    def write_config(self, config: Config) -> None:
        """A file that says the same already is left alone, with its comments."""
        with suppress(InputError):
            if self.read_config() == config and (text := read_text(self.config)) == with_new_paths(text):
                return
        write_text(self.config, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def write_results(self, results: Results) -> None:
        write_text(self.results, json.dumps(results, indent=2) + "\n")

    def read_results(self) -> Results:
        return json.loads(self.results.read_bytes())

    def read_rows(self, most: int | None = None) -> list[dict[str, str]]:
        """The first rows of the metrics, as text."""
        if not self.metrics.exists():
            return []
        try:
            with self.metrics.open(encoding="utf-8-sig", newline="") as file:
                rows = [row for row in csv.DictReader(file) if any(row.values())][:most]
            for row in rows:
                float(row["env_steps"])
                for cell in filter(None, row.values()) if row is not rows[-1] else ():  # the last may be half written
                    float(cell)
        except (ValueError, KeyError, TypeError, csv.Error) as error:
            raise InputError(
                f"{self.metrics} is no longer as it was written: numbers with a decimal point, between commas, under "
                "a header. If a spreadsheet has saved it, save it again in that form."
            ) from error
        return rows

    def write_rows(self, rows: Sequence[CsvRow]) -> None:
        self._columns = list(dict.fromkeys(["env_steps", *(column for row in rows for column in row)]))
        with replacing(self.metrics) as file:
            file.write(self._as_csv([dict(zip(self._columns, self._columns, strict=True)), *rows]))

    def append_row(self, row: CsvRow) -> None:
        if row.keys() - self._columns:
            self.write_rows([*self.read_rows(), row])
            return
        with reporting_write_errors(self.metrics), self.metrics.open("ab") as file:
            file.write(self._as_csv([row]))

    def _as_csv(self, rows: Sequence[CsvRow]) -> bytes:
        text = io.StringIO()
        csv.DictWriter(text, self._columns, lineterminator="\n").writerows(rows)
        return text.getvalue().encode()
