"""Stopping a run between two rounds, where it can be saved."""

import atexit
import os
import signal
import threading
import time
from types import FrameType
from typing import cast, override

from pytorch_lightning import Callback, LightningModule, Trainer

from lightning_rl.errors import Stopped
from lightning_rl.runs import slurm
from lightning_rl.runs.run import Run
from lightning_rl.training.ranks import end_with_parent

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
ECHO_SECONDS = 0.1
"""`timeout` and some schedulers signal a process and then its group. That is one request, not two."""


class GracefulStop(Callback):
    """The first SIGINT or SIGTERM ends the run after the current round. A second ends the process at once."""

    def __init__(self) -> None:
        self._signal, self._received_at = 0, 0.0

    @override
    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if trainer.local_rank:
            end_with_parent()

    @override
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        def request_stop(number: int, _: FrameType | None) -> None:
            if not self._signal:
                self._signal, self._received_at = number, time.monotonic()
                run.stop_requested = True
                if trainer.is_global_zero:  # `print` is not safe in a handler
                    os.write(2, b"\nStopping after this round. Press Ctrl-C again to abort.\n")
            elif time.monotonic() - self._received_at > ECHO_SECONDS:
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)

        run = cast(Run, pl_module)
        self._signal, run.stop_requested, run.interrupted_by = 0, False, None
        # These replace Lightning's handlers, which can hang the ranks. Its teardown restores the original ones.
        if threading.current_thread() is threading.main_thread():
            for number in filter(None, (*STOP_SIGNALS, slurm.requeue_signal(trainer))):
                signal.signal(number, request_stop)

    @override
    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: object) -> None:
        self._agree(trainer, cast(Run, pl_module))

    @override
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._agree(trainer, cast(Run, pl_module))

    @override
    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._agree(trainer, cast(Run, pl_module))

    def _agree(self, trainer: Trainer, run: Run) -> None:
        """A signal may reach only one rank."""
        if trainer.strategy.reduce_boolean_decision(bool(self._signal), all=False):
            trainer.should_stop, run.interrupted_by = True, max(run.ranks.gather(self._signal))

    @override
    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        # At the very end, since Lightning kills rank zero when another dies, and its message must be out by then.
        if trainer.is_global_zero and (launcher := trainer.strategy.launcher) is not None:
            atexit.register(launcher.kill, signal.SIGKILL)

    @override
    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit" and (number := cast(Run, pl_module).interrupted_by):
            if trainer.is_global_zero and number == slurm.requeue_signal(trainer):
                slurm.requeue()
            # Lightning's launcher kills rank zero as soon as another rank exits with an error.
            raise Stopped(128 + number if trainer.is_global_zero else 0)
