"""The callback that fills a run folder."""

import math
import time
from pathlib import Path
from typing import cast, override

from filelock import FileLock
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, ModelCheckpoint

from lightning_rl.envs.protocol import State
from lightning_rl.errors import InputError
from lightning_rl.files import as_file_name
from lightning_rl.runs import slurm
from lightning_rl.runs.checkpoint_file import get_state, read_checkpoint
from lightning_rl.runs.devices import device_name, results_on_device
from lightning_rl.runs.edits import differences, edits_around
from lightning_rl.runs.folder import RunFolder
from lightning_rl.runs.loop import best_by
from lightning_rl.runs.outputs import forget_files
from lightning_rl.runs.replay_files import FOLDER, files_in
from lightning_rl.runs.run import Run, is_dev_run
from lightning_rl.runs.tracking import trackers_of

PAUSE_PER_SAVE = 40
"""Train this many times as long as the last save took before the next, which keeps saving near 2.5% of a run."""
SNAPSHOTS = 3


class RunRecorder(Checkpoint):
    """Writes the config, the metrics, the checkpoints and, at the end, the results.

    Args:
        run_dir: The folder. By default a new one under `logs/<name>`, or on resuming a run's latest checkpoint, that
            run's own.
        name: By default, from the algorithm and the environment.
        checkpoints: Whether to save any.
    """

    folder: RunFolder
    """Only rank zero has it, from the start of training."""
    edits_applied = False
    """Whether the model was built from the folder's `config.yaml`, as the command line does."""

    def __init__(self, run_dir: str | Path | None = None, name: str | None = None, checkpoints: bool = True) -> None:
        self.run_dir, self.name, self.checkpoints = run_dir, name, checkpoints
        self.best_score, self.n_rows, self.n_snapshots = -math.inf, 0, 0
        self._lock: FileLock | None = None
        self._saved_at, self._next_save = (-1, 0), 0.0

    @property
    def last_model_path(self) -> str:
        return str(self.folder.last)

    @property
    def best_model_path(self) -> str:
        return str(self.folder.best)

    def continued_folder(self, ckpt_path: str | Path | None) -> RunFolder | None:
        """The folder that resuming would go on in. Any older checkpoint forks, so that no later work is overwritten."""
        source = RunFolder.around(ckpt_path) if ckpt_path else None
        if source is None or not source.last.exists() or not source.last.samefile(ckpt_path or ""):
            return None
        return source if self.run_dir is None or Path(self.run_dir).resolve() == source.path.resolve() else None

    def check_folder(self, ckpt_path: str | Path | None) -> None:
        if self.run_dir is not None and not self.continued_folder(ckpt_path):
            RunFolder(self.run_dir).check_unused()

    def choose_folder(self, ckpt_path: str | Path | None, root: str | Path, name: str) -> RunFolder:
        """The one that is continued, the one that is named, or a new one beside the source or under `root`."""
        if continued := self.continued_folder(ckpt_path):
            return continued
        if self.run_dir is not None:
            return RunFolder(self.run_dir)
        if source := ckpt_path and RunFolder.around(ckpt_path):
            return RunFolder.new_under(source.path.resolve().parent)
        return RunFolder.new_under(self._parent(root, name))

    def _parent(self, root: str | Path, name: str) -> Path:
        logs = Path(root, "logs")
        return (logs.relative_to(Path.cwd()) if logs.is_relative_to(Path.cwd()) else logs) / as_file_name(
            self.name or name
        )

    def left_by_this_job(self, root: str | Path, run: Run) -> str | None:
        """In a requeued Slurm job, the latest checkpoint of this run from before. Ask before the run starts."""
        if not slurm.was_requeued():
            return None
        folders = [Path(self.run_dir)] if self.run_dir else sorted(self._parent(root, run.default_name()).glob("*"))
        for folder in map(RunFolder, reversed(folders)):
            if folder.last.is_file():
                saved = get_state(read_checkpoint(folder.last, lazily=True))
                same_run = (
                    saved["config"]["model"] == run.description and saved["config"]["seed_everything"] == run.seed
                )
                if saved["slurm_job"] == slurm.job_id() and (self.run_dir or same_run):
                    return str(folder.last)
        return None

    @override
    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: State) -> None:
        if trainer.state.fn != "fit" or trainer.ckpt_path is None:
            return
        continued = self.continued_folder(trainer.ckpt_path)
        savers = [callback for callback in trainer.checkpoint_callbacks if isinstance(callback, ModelCheckpoint)]
        forking = not continued and (self.run_dir is not None or RunFolder.around(trainer.ckpt_path) is not None)
        forget_files(checkpoint.get("callbacks", {}), savers, forking)
        if continued and not self.edits_applied:
            unapplied = differences(continued.read_config(), cast(Run, pl_module).config())
            for keys in edits_around(trainer.ckpt_path).keys() & unapplied.keys():
                raise InputError(
                    f"{'.'.join(keys)} was edited in {continued.config}, but this model has another value. "
                    "Build the model with that value, or undo the edit."
                )

    @override
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        run = cast(Run, pl_module)
        if trainer.is_global_zero and not is_dev_run(trainer):
            self._open_folder(trainer, run)
        self._save_last(trainer, run)

    def _open_folder(self, trainer: Trainer, run: Run) -> None:
        source = RunFolder.around(trainer.ckpt_path) if trainer.ckpt_path else None
        continued = self.continued_folder(trainer.ckpt_path)
        # Rows logged after the checkpoint was saved are about to be logged again.
        rows = source.read_rows(self.n_rows) if source else []
        self.folder = self.choose_folder(trainer.ckpt_path, trainer.default_root_dir, run.default_name())
        self._lock = self.folder.lock()
        if not continued:
            self.folder.check_unused()
            self.best_score = -math.inf
        if run.clock.env_steps < run.clock.budget:
            for stale in (self.folder.results, self.folder.report):  # they describe the weights in last.ckpt
                stale.unlink(missing_ok=True)
        self.folder.write_config(run.config())
        self.folder.write_rows(rows)
        self.n_rows = len(rows)
        for tracker in trackers_of(trainer):
            numbers = [{name: float(cell) for name, cell in row.items() if cell} for row in rows]
            tracker.open(self.folder.path, run.config(), run.clock.env_steps, numbers)
        resuming = f"Resuming at step {run.clock.env_steps:,}" + ("" if continued else ", as a new run,")
        run.notify(f"{resuming if trainer.ckpt_path else 'Training'} in {self.folder.path}, on {device_name(trainer)}")

    @override
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        run = cast(Run, pl_module)
        if (row := run.rows.new) is None or is_dev_run(trainer):
            return
        if trainer.is_global_zero:
            self.folder.append_row(run.rows.written(row))
        self.n_rows += 1
        # Every rank has the same row, but only rank zero knows whether the run was forked, and it keeps the time.
        improved, due = trainer.strategy.broadcast(
            (row.get(best_by(trainer, run), -math.inf) > self.best_score, time.monotonic() >= self._next_save)
        )
        if improved:
            self.best_score = row[best_by(trainer, run)]
            self._save(trainer, run, "best.ckpt", replay=False)
        snapshots_due = (SNAPSHOTS + 1) * run.clock.env_steps // run.clock.budget
        if self.n_snapshots < snapshots_due <= SNAPSHOTS:
            self.n_snapshots = snapshots_due
            self._save(trainer, run, f"step_{run.clock.env_steps}.ckpt", replay=False)
        if due:
            self._save_last(trainer, run)

    @override
    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        run = cast(Run, pl_module)
        if self._saved_at != (run.clock.env_steps, self.n_rows):
            self._save_last(trainer, run)
        if not run.interrupted_by and trainer.strategy.broadcast(self.best_score == -math.inf):
            self._save(trainer, run, "best.ckpt", replay=False)  # nothing was scored, so nothing is better

    @override
    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        run = cast(Run, pl_module)
        try:
            if trainer.is_global_zero and self._lock and not run.interrupted_by:
                self.folder.write_results(results := results_on_device(trainer))
                for tracker in trackers_of(trainer):
                    tracker.log_metrics(results["metrics"], run.clock.env_steps)
        finally:
            self._unlock()

    @override
    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._unlock()

    def _unlock(self) -> None:
        if self._lock:
            self._lock.release()
            self._lock = None

    def _save_last(self, trainer: Trainer, run: Run) -> None:
        started = time.monotonic()
        self._save(trainer, run, "last.ckpt", replay=True)
        self._saved_at = run.clock.env_steps, self.n_rows
        self._next_save = time.monotonic() + PAUSE_PER_SAVE * (time.monotonic() - started)

    def _save(self, trainer: Trainer, run: Run, name: str, replay: bool) -> None:
        if self.checkpoints and not is_dev_run(trainer):
            folder = Path(trainer.strategy.broadcast(str(self.folder.checkpoints) if trainer.is_global_zero else ""))
            run.saves_replay, run.replay_folder = replay, folder / FOLDER
            try:
                trainer.save_checkpoint(folder / name, weights_only=False)
            finally:
                run.saves_replay, run.replay_folder = True, None
            if replay and trainer.is_global_zero and (folder / FOLDER).is_dir():
                # Only now, since until the new checkpoint was in place the old one needed its own.
                needed = files_in(get_state(read_checkpoint(folder / name, lazily=True))["ranks"])
                for file in (folder / FOLDER).glob("[.0-9a-f]*.pt*"):
                    if file.name not in needed:
                        file.unlink()

    @override
    def state_dict(self) -> State:
        return {"best_score": self.best_score, "n_rows": self.n_rows, "n_snapshots": self.n_snapshots}

    @override
    def load_state_dict(self, state_dict: State) -> None:
        self.best_score, self.n_rows = state_dict["best_score"], state_dict["n_rows"]
        self.n_snapshots = state_dict["n_snapshots"]
