"""Fitting a plain `Trainer` out for reinforcement learning."""

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint, RichProgressBar, TQDMProgressBar
from pytorch_lightning.plugins.io import TorchCheckpointIO

from lightning_rl.runs.checkpoint_file import AtomicCheckpointIO
from lightning_rl.runs.progress import StepProgress
from lightning_rl.runs.recorder import RunRecorder
from lightning_rl.runs.signals import GracefulStop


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
