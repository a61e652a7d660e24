"""What the callbacks know of an algorithm."""

from typing import Protocol

from pytorch_lightning import Trainer

from lightning_rl.data.collector import Collector
from lightning_rl.data.environments import Environments
from lightning_rl.data.evaluation import Evaluation, Results
from lightning_rl.data.study import Study
from lightning_rl.runs.checkpoint_file import Checkpoint
from lightning_rl.runs.description import Config
from lightning_rl.training.clock import Clock
from lightning_rl.training.optimization import Optimization
from lightning_rl.training.ranks import Ranks
from lightning_rl.training.rows import Rows
from lightning_rl.training.schedules import Schedules


class Run(Protocol):
    """The attributes are explained in `Algorithm`."""

    environments: Environments
    collector: Collector
    clock: Clock
    rows: Rows
    ranks: Ranks
    schedules: Schedules
    optimization: Optimization
    evaluation: Evaluation
    study: Study
    n_threads: int
    saves_replay: bool
    stop_requested: bool
    interrupted_by: int | None

    def prepare_to_fit(self) -> None: ...

    def start_training(self) -> None: ...

    def row_is_due(self) -> bool: ...

    def save_run(self, checkpoint: Checkpoint) -> None: ...

    def restore_run(self, checkpoint: Checkpoint) -> None: ...

    def config(self) -> Config: ...

    def default_name(self) -> str: ...

    def results(self) -> Results: ...

    def notify(self, message: str, once: bool = False) -> None: ...


def is_dev_run(trainer: Trainer) -> bool:
    return bool(trainer.fast_dev_run)  # type: ignore[attr-defined]
