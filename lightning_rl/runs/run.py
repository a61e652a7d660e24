"""What the callbacks and the checkpoints know of an algorithm."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Protocol

import torch
from pytorch_lightning import Trainer
from torch import nn

from lightning_rl.data.collector import Collector
from lightning_rl.data.environments import Environments
from lightning_rl.data.evaluation import Evaluation, Results
from lightning_rl.data.study import Study
from lightning_rl.envs.protocol import State
from lightning_rl.networks import Policy
from lightning_rl.networks.conventions import Conventions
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
    n_envs: int
    steps_per_round: int
    updates_per_round: int
    minibatch_size: float
    saves_replay: bool
    replay_folder: Path | None
    stop_requested: bool
    interrupted_by: int | None
    seed: int
    conventions: Conventions
    reward_scalers: nn.ModuleList
    side_masked: bool
    clones: ClassVar[bool]
    fixed_on_resume: tuple[str, ...]
    resumed: State | None

    @property
    def device(self) -> torch.device: ...

    @property
    def policies(self) -> Mapping[str, Policy]: ...

    @property
    def description(self) -> Config: ...

    @property
    def is_fitting(self) -> bool: ...

    def prepare_to_fit(self) -> None: ...

    def start_training(self) -> None: ...

    def row_is_due(self) -> bool: ...

    def prepare_to_act(self, testing: bool) -> None: ...

    def adopt(self, conventions: Conventions) -> None: ...

    def rank_state(self) -> State: ...

    def load_rank_states(self, states: list[State]) -> bool: ...

    def on_new_episodes(self) -> None: ...

    def config(self) -> Config: ...

    def default_name(self) -> str: ...

    def results(self) -> Results: ...

    def notify(self, message: str, once: bool = False) -> None: ...


def is_dev_run(trainer: Trainer) -> bool:
    return bool(trainer.fast_dev_run)  # type: ignore[attr-defined]
