"""The run folder, checkpoint files, and the callbacks that keep them, show progress and stop on a signal."""

from lightning_rl.runs.recorder import RunRecorder
from lightning_rl.runs.tracking import TensorBoard, WandB

__all__ = ["RunRecorder", "TensorBoard", "WandB"]
