"""Fitting a plain `Trainer` out for reinforcement learning."""

import warnings

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint, RichProgressBar, TQDMProgressBar
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy

from lightning_rl.errors import InputError
from lightning_rl.runs.checkpoint_file import AtomicCheckpointIO
from lightning_rl.runs.progress import StepProgress
from lightning_rl.runs.recorder import RunRecorder
from lightning_rl.runs.run import Rows
from lightning_rl.runs.signals import GracefulStop

# Lightning 2.6 calls a part of torch that 2.13 deprecates, on every run. Users can do nothing about it.
warnings.filterwarnings("ignore", r".*LeafSpec", FutureWarning, module="pytorch_lightning.utilities._pytree")


def check_trainer_options(trainer: Trainer) -> None:
    if type(trainer.strategy) not in (SingleDeviceStrategy, DDPStrategy):
        raise InputError(f"trainer.strategy cannot be {type(trainer.strategy).__name__}. Choose from: auto, ddp.")
    if trainer.precision not in ("32-true", "bf16-mixed"):
        raise InputError(f"trainer.precision cannot be {trainer.precision}. Choose from: 32-true, bf16-mixed.")
    for option, is_set, instead in (
        ("gradient_clip_val", trainer.gradient_clip_val, "max_grad_norm"),
        ("accumulate_grad_batches", trainer.accumulate_grad_batches != 1, "batch_size"),
        ("min_steps", trainer.min_steps, "total_timesteps"),
        ("min_epochs", trainer.min_epochs, "total_timesteps"),
        ("val_check_interval", trainer.val_check_interval != 1, "evaluation.validations"),
        ("check_val_every_n_epoch", trainer.check_val_every_n_epoch != 1, "evaluation.validations"),
    ):
        if is_set:
            raise InputError(f"trainer.{option} does not apply to these algorithms. Use model.{instead}.")


def attach_run_callbacks(trainer: Trainer) -> list[Callback]:
    """Take out the stock progress bar and checkpoint callback, and return the callbacks that are missing.

    A trainer that has either of the two switched off gets no replacement for it.
    """
    present: list[Callback] = trainer.callbacks  # type: ignore[attr-defined]
    wanted: list[type[Callback]] = [GracefulStop]
    for callback in list(present):
        if type(callback) in (RichProgressBar, TQDMProgressBar):
            present.remove(callback)
            wanted.append(StepProgress)
        elif isinstance(callback, ModelCheckpoint):
            wanted.append(RunRecorder)
            if callback.state_key == ModelCheckpoint().state_key and callback.dirpath is None:
                present.remove(callback)
    if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
        trainer.strategy.checkpoint_io = AtomicCheckpointIO()
    return [kind() for kind in dict.fromkeys(wanted) if not any(isinstance(callback, kind) for callback in present)]


def publish(trainer: Trainer, rows: Rows) -> None:
    """Hand an epoch's row to the loggers and callbacks. `self.log` would count optimiser steps, and round them."""
    row = rows.new or {}
    trainer.callback_metrics.update({name: torch.tensor(value) for name, value in row.items()})
    for logger in trainer.loggers if row else ():
        logger.log_metrics(row, step=int(row["env_steps"]))
    for callback in trainer.early_stopping_callbacks:
        # Most rows have no validation, and patience should count only those that do.
        awaited = callback.monitor in rows.latest or callback.monitor in ("train/return", "train/success")
        callback._check_on_train_epoch_end = bool(row) and (callback.monitor in row or not awaited)
