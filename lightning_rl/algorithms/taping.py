"""When an algorithm's steps and updates may be played from tapes."""

from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from lightning_rl.algorithms.experiment import Experiment
from lightning_rl.networks.recordable import fingerprint, plain_settings


def taken_for_granted(run: Experiment, optimizer: Optimizer) -> list[Any] | None:
    """All that a recording of this run would fix, or None if it cannot be recorded.

    A class says with `recordable` that it hides nothing from a tape. That is not inherited, since a subclass might.
    """
    plain = run.device.type == "cpu" and run.trainer.precision == "32-true" and not torch.is_anomaly_enabled()
    # Another optimiser might keep a gradient that the next play writes over, or move the weights to new memory.
    known = vars(type(run)).get("recordable") and type(optimizer).__module__.startswith("torch.optim.")
    if not plain or not known or nn.modules.module._has_any_global_hook():
        return None
    marks = [plain_settings(run), *map(fingerprint, run.children())]
    return None if None in marks else [marks, [(line.start, line.end) for line in run.schedules.values()]]
