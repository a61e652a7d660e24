"""The run folder, checkpoint files, and the callbacks that keep them, show progress and stop on a signal."""

from lightning_rl.runs.recorder import RunRecorder

__all__ = ["RunRecorder"]
