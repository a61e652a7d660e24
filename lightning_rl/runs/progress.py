"""Progress in environment steps: a live line on a terminal, and plain lines anywhere else."""

import time
from datetime import timedelta
from typing import cast, override

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ProgressBar
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from lightning_rl.runs.run import Run

LIVE_SECONDS = 0.2
PLAIN_SECONDS = 5.0


class StepProgress(ProgressBar):
    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._live: Progress | None = None

    @override
    def enable(self) -> None:
        self._enabled = True

    @override
    def disable(self) -> None:
        self._enabled = False

    @override
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._first_steps, self._shown_steps = cast(Run, pl_module).clock.env_steps, -1
        self._started = self._shown_at = time.monotonic()

    @override
    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: object) -> None:
        if self._shown_steps < 0 or time.monotonic() - self._shown_at >= (
            LIVE_SECONDS if self._live else PLAIN_SECONDS
        ):
            self._show(cast(Run, pl_module))

    @override
    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        run = cast(Run, pl_module)
        if run.clock.env_steps > self._first_steps and (self._live or run.clock.env_steps != self._shown_steps):
            self._show(run)
        self._close()

    @override
    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._close()

    def _show(self, run: Run) -> None:
        if not self._enabled:
            return
        if self._shown_steps < 0 and (console := Console()).is_interactive:
            text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True))
            bar = BarColumn(bar_width=None, table_column=Column(ratio=1, max_width=30))
            self._live = Progress(text, bar, console=console, auto_refresh=False, expand=True)
            self._task = self._live.add_task("", total=run.clock.budget)
            self._live.start()
            console.show_cursor()  # an aborted process would leave it hidden
        self._shown_at, self._shown_steps = time.monotonic(), run.clock.env_steps
        if self._live:
            self._live.update(self._task, completed=run.clock.env_steps, description=self._line(run), refresh=True)
        else:
            print(self._line(run), flush=True)

    def _line(self, run: Run) -> str:
        steps, budget, latest = run.clock.env_steps, run.clock.budget, run.rows.latest
        speed = (steps - self._first_steps) / (self._shown_at - self._started)
        parts = [f"{steps:,}/{budget:,}", f"{speed:,.0f} steps/s"]
        if "train/return" in latest:
            parts.append(f"return {latest['train/return']:.4g}")
        if "train/success" in latest:
            parts.append(f"success {latest['train/success']:.1%}")
        parts += [f"{name} {latest[name]:.4g}" for name in sorted(run.rows.in_progress_bar & latest.keys())]
        if speed:
            parts.append(f"{timedelta(seconds=round(max(budget - steps, 0) / speed))} left")
        return "  ".join(parts)

    def _close(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None
