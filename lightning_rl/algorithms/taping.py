"""When an algorithm's steps and updates may be played from tapes."""

from typing import Any

import torch

from lightning_rl.algorithms.experiment import Experiment
from lightning_rl.networks.recordable import fingerprint, plain_settings


def taken_for_granted(run: Experiment) -> list[Any] | None:
    """All that a recording of this run would fix, or None if it cannot be recorded.

    A class says with `recordable` that it hides nothing from a tape. That is not inherited, since a subclass might.
    """
    plain = run.device.type == "cpu" and run.trainer.precision == "32-true" and not torch.is_anomaly_enabled()
    if not plain or not vars(type(run)).get("recordable"):
        return None
    networks = [fingerprint(network) for network in run.children()]
    lines = [(line.start, line.end) for line in run.schedules.values()]
    return None if None in networks else [networks, lines, plain_settings(run)]
