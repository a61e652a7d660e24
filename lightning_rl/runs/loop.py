"""The callback that ties Lightning's loop to a run's budget, validations and rows of metrics.

This is a callback, and not the module's own hooks, so that a subclass may define any hook without calling `super`.
"""

import math
import os
import re
import sys
from contextlib import ExitStack
from typing import cast, override

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torchmetrics import Metric

from lightning_rl.data.averages import Averages
from lightning_rl.data.seeding import torch_threads
from lightning_rl.errors import InputError, RunError
from lightning_rl.runs.checkpoint_file import Checkpoint
from lightning_rl.runs.description import Config
from lightning_rl.runs.run import Run
from lightning_rl.runs.saving import restore_run, save_run
from lightning_rl.training.internals import act_at_epoch_end, set_logger_step
from lightning_rl.training.optimization import scheduled_groups
from lightning_rl.training.rows import Row

NEVER = sys.maxsize
NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"


class RunLoop(Callback):
    """An epoch ends when a row of metrics is due. Lightning validates after its last step, if the row needs it."""

    def __init__(self) -> None:
        self._scores: Row | None = None
        self._cleanup = ExitStack()

    @override
    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        run = cast(Run, pl_module)
        self._cleanup.enter_context(torch_threads(run.n_threads))
        self._cleanup.enter_context(threadpool_limits(run.n_threads, "blas"))
        if stage == "fit":
            _check_savers(trainer)
            run.prepare_to_fit()

    @override
    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._cleanup.close()

    @override
    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._cleanup.close()

    @override
    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: Checkpoint) -> None:
        save_run(cast(Run, pl_module), checkpoint)

    @override
    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: Checkpoint) -> None:
        restore_run(cast(Run, pl_module), checkpoint)

    @override
    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        run = cast(Run, pl_module)
        run.start_training()
        self._cleanup.callback(lambda: run.collector.env.close())
        self._cleanup.callback(run.optimization.stop)
        # Lightning sets this, and then each step of an optimiser loads NVIDIA's library anew to ask for a GPU.
        if pl_module.device.type == "cpu" and (setting := os.environ.pop(NVML_CHECK, None)):
            self._cleanup.callback(os.environ.setdefault, NVML_CHECK, setting)
        self._cleanup.callback(setattr, trainer, "check_val_every_n_epoch", 1)

    @override
    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        cast(Run, pl_module).collector.env.close()  # before the test opens copies of its own

    @override
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        run = cast(Run, pl_module)
        self._schedule_validation(trainer, run, due=False)
        if run.clock.spent and not run.row_is_due():
            run.notify("The budget is already spent. To train on, raise total_timesteps.")
            trainer.should_stop = True

    @override
    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        cast(Run, pl_module).rows.new = self._scores = None

    @override
    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: object) -> None:
        set_logger_step(trainer, cast(Run, pl_module).clock.env_steps)

    @override
    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: object) -> None:
        run = cast(Run, pl_module)
        set_logger_step(trainer, run.clock.env_steps)
        last = _at_max_steps(trainer) or (trainer.is_last_batch and _in_last_epoch(trainer))
        due = last or (run.row_is_due() and run.clock.row_needs_validation(run.evaluation.validations))
        self._schedule_validation(trainer, run, due)

    def _schedule_validation(self, trainer: Trainer, run: Run, due: bool) -> None:
        """Lightning also validates when `should_stop` is set, which must not delay the save after a signal."""
        trainer.check_val_every_n_epoch = None if run.evaluation.validations and not run.interrupted_by else NEVER
        trainer.val_check_batch = 1 if due else NEVER

    @override
    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        set_logger_step(trainer, cast(Run, pl_module).clock.env_steps)

    @override
    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.on_validation_start(trainer, pl_module)

    @override
    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit":
            run = cast(Run, pl_module)
            scores = run.rows.validation.take(run.ranks.gather)
            self._scores = None if trainer.sanity_checking else scores
            trainer.callback_metrics.update({name: torch.tensor(value) for name, value in scores.items()})
            for callback in trainer.callbacks:  # type: ignore[attr-defined]
                act_at_epoch_end(callback, True)  # monitors wait for the whole row

    @override
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        run = cast(Run, pl_module)
        if not nn.utils.get_total_norm(pl_module.parameters(), math.inf).isfinite():
            raise RunError(f"Training diverged by step {run.clock.env_steps:,}. Lower learning_rate.")
        ending = trainer.should_stop or _at_max_steps(trainer) or _in_last_epoch(trainer)
        validates = trainer.enable_validation and run.clock.row_needs_validation(run.evaluation.validations)
        complete = run.row_is_due() and not (validates and self._scores is None)
        # After a signal the row stays due, and so the resumed run takes it, with its validation.
        if not run.interrupted_by and (complete or (ending and run.clock.env_steps > run.clock.last_row_steps)):
            run.rows.new = self._take_row(trainer, run)
            score = run.rows.new.get(best_by(trainer, run))
            run.optimization.step_schedulers(pl_module, run.clock.n_rows, score)
        publish(trainer, run, run.rows.new or {})
        trainer.should_stop |= run.clock.spent and not run.row_is_due()

    @override
    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        run = cast(Run, pl_module)
        run.rows.new = None
        run.optimization.stop()
        for key in run.environments.final.info_keywords if "train/return" in run.rows.latest else ():
            if f"train/{key}" not in run.rows.latest:
                run.notify(f"info_keywords names {key}, which no episode has reported.")

    def _take_row(self, trainer: Trainer, run: Run) -> Row:
        clock, rows = run.clock, run.rows
        gathered = run.ranks.gather((run.collector.episodes.state_dict(), rows.losses.state_dict()))
        episodes, losses = map(Averages.merged, zip(*gathered, strict=True))
        run.collector.episodes, rows.losses = Averages(), Averages()
        clock.last_row_steps, clock.n_rows = clock.env_steps, clock.n_rows + 1
        scheduled = run.schedules.changing()
        if not scheduled_groups(trainer):
            scheduled["learning_rate"] = float(trainer.optimizers[0].param_groups[0]["lr"])
        time = {"env_steps": clock.env_steps, "train_seconds": round(clock.train_seconds, 3)}
        return (
            time
            | {f"train/{name}": mean for name, mean in run.study.row(episodes).items()}
            | (self._scores or {})
            | {f"loss/{name}": mean for name, mean in losses.means().items()}
            | scheduled
            | run.environments.curriculum.row()
            | rows.training.take(run.ranks.gather)
            | time
        )


def best_by(trainer: Trainer, run: Run) -> str:
    """The column that picks the best checkpoint."""
    return "val/return" if run.evaluation.validations and trainer.enable_validation else "train/return"


def publish(trainer: Trainer, run: Run, values: Row) -> None:
    """Hand values of the new row to the loggers, and to callbacks such as `EarlyStopping` and `ModelCheckpoint`."""
    rows = run.rows
    rows.latest |= values
    trainer.callback_metrics.update({name: torch.tensor(value) for name, value in values.items()})
    for logger in trainer.loggers if (written := rows.written(values)) else ():
        logger.log_metrics(written, step=run.clock.env_steps)
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        # A monitor acts only on a row that holds its column, so never on the score of other weights.
        # One that names no column at all must act too, since that is when Lightning says so.
        monitor = getattr(callback, "monitor", None) or "env_steps"
        awaited = monitor in (*rows.latest, "train/return", "train/success") or not trainer.global_step
        act_at_epoch_end(callback, rows.new is not None and (monitor in rows.new or not awaited))


def log_to_row(
    trainer: Trainer,
    run: Run,
    name: str,
    value: float | Tensor | Metric,
    prog_bar: bool,
    logger: bool | None,
    options: Config,
) -> None:
    """`self.log` during a fit."""
    if isinstance(value, Tensor) and value.numel() != 1:
        raise ValueError(f"self.log({name!r}, ...) takes one number, not a tensor of shape {tuple(value.shape)}.")
    rows, given = run.rows, value.item() if isinstance(value, Tensor) else value
    rows.in_progress_bar.update([name] * prog_bar)
    rows.unwritten.update([name] * (logger is False))
    values = rows.validation if trainer.validating or trainer.sanity_checking else rows.training
    values.add(name, given, options.get("reduce_fx", "mean"), options.get("batch_size") or 1)
    if rows.new is not None:  # from a hook at the end of the epoch, when its row is already made
        late = values.take(run.ranks.gather if options.get("sync_dist") else lambda own: [own])
        rows.new |= late
        publish(trainer, run, late)
    elif not isinstance(given, Metric):
        trainer.callback_metrics[name] = torch.tensor(float(given))


def _at_max_steps(trainer: Trainer) -> bool:
    return 0 <= trainer.max_steps <= trainer.global_step


def _in_last_epoch(trainer: Trainer) -> bool:
    return trainer.current_epoch + 1 == trainer.max_epochs


def _check_savers(trainer: Trainer) -> None:
    for saver in trainer.checkpoint_callbacks:
        # Lightning looks at these two between training steps, each of which holds many updates or none.
        if found := re.search(r"'(every_n_train_steps|train_time_interval)': (?!0|None)", saver.state_key):
            raise InputError(
                f"ModelCheckpoint's {found[1]} does not apply here. An epoch is a row: use every_n_epochs."
            )
