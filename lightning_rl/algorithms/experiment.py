"""Policies in an environment, over a run: setting up, logging and evaluating."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import Space
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.utilities.seed import isolate_rng
from threadpoolctl import threadpool_limits
from torch import nn

from lightning_rl.algorithms.ranks import Ranks, share_cores_with_gloo
from lightning_rl.algorithms.schedules import Schedule
from lightning_rl.data.collector import Collector
from lightning_rl.data.evaluation import Evaluation, Evaluator
from lightning_rl.data.seeding import (
    Purpose,
    seed_global_generators,
    seed_sequence,
    torch_threads,
)
from lightning_rl.data.study import study_of
from lightning_rl.data.tally import Tally
from lightning_rl.envs import BatchedEnv
from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.errors import InputError, RunError, check_count
from lightning_rl.networks import Policy
from lightning_rl.runs.attach import attach_run_callbacks, check_trainer_options, publish
from lightning_rl.runs.description import describe
from lightning_rl.runs.run import Clock, Rows, Run

MOST_ENVS = 65_536


class Experiment(Run):
    """The part of an algorithm that does not learn.

    Args:
        env: A Gymnasium or PettingZoo id, `module:id` if a module registers it, or the import path of a class or
            function that makes the environment.
        env_kwargs: The environment's arguments.
        env_wrappers: Applied in order: import paths, or `class_path` entries with `init_args`.
        n_envs: Copies of the environment, over all devices.
        n_workers: Processes on each device that share its copies. With 0 they run in this one.
        share_weights: Give one policy to PettingZoo agents with the same spaces and, but for a number, the same name.
        vectorized: Train on the environment's own Gymnasium `VectorEnv`. Evaluation still uses separate copies.
        total_timesteps: The budget of environment steps, over all devices. It is rounded up to whole rounds.
        log_interval: Steps between rows of metrics. By default a hundredth of the budget, and 50,000 at most.
        evaluation: How the agent is scored.
        n_threads: Torch's threads, and those of NumPy's products. Small networks are fastest on one.
    """

    collector_class: ClassVar[type[Collector]] = Collector

    def __init__(
        self,
        env: str,
        *,
        env_kwargs: dict | None = None,
        env_wrappers: Sequence[str | dict] = (),
        n_envs: int = 8,
        n_workers: int = 0,
        share_weights: bool = True,
        vectorized: bool | None = None,
        total_timesteps: int | float = 100_000,
        log_interval: int | float | None = None,
        evaluation: Evaluation = Evaluation(),  # noqa: B008 (never changed)
        n_threads: int = 1,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self._init_args = dict(self.hparams)  # Lightning later drops from `hparams` whatever it cannot pickle
        if not isinstance(env, str):
            raise InputError(f"env must be an id or an import path, so that a checkpoint can name it, not {env!r}.")
        n_workers = check_count("n_workers", n_workers, low=0)
        self.recipe = EnvRecipe(env, env_kwargs or {}, env_wrappers, n_workers, share_weights, bool(vectorized))
        self.n_envs = check_count("n_envs", n_envs, high=MOST_ENVS)
        self.n_threads = check_count("n_threads", n_threads)
        self.clock, self.rows = Clock(check_count("total_timesteps", total_timesteps)), Rows()
        default_interval = min(max(self.clock.budget // 100, 1), 50_000)
        self.log_interval = check_count("log_interval", default_interval if log_interval is None else log_interval)
        self.evaluation = evaluation
        self.best_by = "val/return" if evaluation.validations else "train/return"
        self.seed = torch.initial_seed() % 2**32  # what `seed_everything` was given, or else a random one
        self.ranks = Ranks()
        self.schedules: dict[str, Schedule] = {}
        self.trainer_config: dict[str, Any] = {}
        """The command line's options for the Trainer, which the config keeps for resuming."""

    def build_policies(self, make_policy: Callable[[Space, Space], Policy]) -> None:
        self._init_args["policy"] = make_policy
        env, self.networks = self.new_policies(self.recipe)
        self.groups, self.study = env.groups, study_of(env)
        self.policies: dict[str, Any] = dict(zip(self.groups, self.networks, strict=True))
        # Find a bad variant now, not when the training is over.
        for name, changes in self.evaluation.variants.items():
            with isolate_rng(include_cuda=False):
                _, networks = self.new_policies(self.recipe.with_kwargs(changes))
            if _shapes(networks) != _shapes(self.networks):
                raise InputError(f"The policy does not fit the spaces of evaluation.variants.{name}.")

    def new_policies(self, recipe: EnvRecipe) -> tuple[BatchedEnv, nn.ModuleList]:
        """Untrained policies, and the closed environment that they were made for."""
        with isolate_rng(include_cuda=False):
            env = recipe.probe()
        with closing(env), torch_threads(self.n_threads):
            policies = {name: self._init_args["policy"](*spaces) for name, (_, *spaces) in env.groups.items()}
            self.connect(policies, env)
            return env, nn.ModuleList(policies.values())

    def connect(self, policies: dict[str, Any], env: BatchedEnv) -> None:
        """Build the parts of new policies that depend on the other agents."""

    def prepare_to_act(self, testing: bool) -> None:
        """Set how the policies sample. Called before each round, and before they are evaluated."""

    def check_ranks(self) -> None:
        """Refuse settings that cannot be split over the ranks."""
        if self.n_envs < self.ranks.size:
            raise InputError(f"n_envs ({self.n_envs}) must be at least the number of devices ({self.ranks.size}).")

    def scheduled(self, name: str) -> float:
        """The current value of one of the `schedules`."""
        return self.schedules[name].at(self.progress_of(name))

    def progress_of(self, schedule: str) -> float:
        return self.clock.progress

    # Setting up

    @LightningModule.trainer.setter  # type: ignore[attr-defined]
    def trainer(self, trainer: Trainer | None) -> None:
        LightningModule.trainer.fset(self, trainer)  # type: ignore[attr-defined]
        # The budget ends a run. No hook comes before Lightning warns and sets a limit of 1,000 epochs.
        if trainer is not None and trainer.max_epochs is None:
            trainer.fit_loop.max_epochs = -1

    def configure_callbacks(self) -> list[Callback]:
        self.check_trainer(self.trainer)
        if self.ranks.size > 1 and self.trainer.strategy.root_device.type == "cpu":
            share_cores_with_gloo()
        self.trainer.log_every_n_steps = 1  # an epoch has few steps, and Lightning would warn
        return attach_run_callbacks(self.trainer)

    def check_trainer(self, trainer: Trainer) -> None:
        self.ranks = Ranks(trainer.global_rank, trainer.world_size)
        self.check_ranks()
        check_trainer_options(trainer)

    def setup(self, stage: str) -> None:
        self.ranks = Ranks(self.trainer.global_rank, self.trainer.world_size)
        # Once glibc has seen a block this large freed, it keeps freed memory, and updates stop faulting it in again.
        np.empty(31 * 2**20, np.uint8)
        self._while_running = ExitStack()
        self._while_running.enter_context(torch_threads(self.n_threads))
        self._while_running.enter_context(threadpool_limits(self.n_threads, "blas"))  # tapes multiply in NumPy

    def teardown(self, stage: str) -> None:
        self._while_running.close()
        del self._while_running

    def on_fit_start(self) -> None:
        seed = seed_sequence(self.seed, Purpose.TRAINING, self.ranks.rank, self.clock.env_steps)
        seed_global_generators(seed)
        env = self.recipe.make(self.ranks.share_size(self.n_envs))
        self._while_running.callback(env.close)
        self.collector, self.losses = self.collector_class(env, self.policies, seed, self.device), Tally()

    def on_train_start(self) -> None:
        self.prepare_to_act(testing=False)
        if self.clock.env_steps >= self.clock.budget:
            self.notify("The budget is already spent. To train on, raise total_timesteps.")
            self.trainer.should_stop = True

    # Logging and evaluating

    def epoch_goes_on(self) -> bool:
        return not (self._row_is_due() or self.trainer.should_stop)

    def _row_is_due(self) -> bool:
        next_row = (self.clock.last_row_steps // self.log_interval + 1) * self.log_interval
        return self.clock.env_steps >= min(next_row, self.clock.budget)

    def on_train_epoch_end(self) -> None:
        if not nn.utils.get_total_norm(self.parameters(), math.inf).isfinite():
            raise RunError(f"Training diverged by step {self.clock.env_steps:,}. Lower learning_rate.")
        self.rows.new = self._take_row() if self._row_is_due() else None
        if self.rows.new:
            self.rows.latest |= self.rows.new
        publish(self.trainer, self.rows)
        self.trainer.should_stop |= self.clock.env_steps >= self.clock.budget

    def _take_row(self) -> dict[str, float]:
        clock, validations = self.clock, self.evaluation.validations
        before, now = (steps * validations // clock.budget for steps in (clock.last_row_steps, clock.env_steps))
        validate = self.ranks.rank == 0 and validations and (now > before or clock.last_row_steps == 0)
        usual_length = self.collector.episodes.means().get("length", self.rows.latest.get("train/length", 0))
        own = (self.collector.episodes, self.losses, self.evaluator().validate(usual_length) if validate else {})
        self.prepare_to_act(testing=False)
        episodes, losses, scores = zip(*self.ranks.gather(own), strict=True)
        self.collector.episodes, self.losses, clock.last_row_steps = Tally(), Tally(), clock.env_steps
        return (
            {"env_steps": clock.env_steps, "train_seconds": round(clock.train_seconds, 3)}
            | {f"train/{name}": mean for name, mean in self.study.row(Tally.merged(episodes)).items()}
            | scores[0]
            | {f"loss/{name}": mean for name, mean in Tally.merged(losses).means().items()}
            | {name: self.scheduled(name) for name, line in self.schedules.items() if line.start != line.end}
        )

    def evaluator(self) -> Evaluator:
        self.prepare_to_act(testing=True)
        recipe = replace(self.recipe, vectorized=False)
        return Evaluator(self.evaluation, recipe, self.policies, self.n_envs, self.seed, self.device, self.study)

    def results(self) -> dict[str, Any]:
        run = {
            "env_steps": self.clock.env_steps,
            "train_seconds": round(self.clock.train_seconds, 3),
            "seed": self.seed,
        }
        return run | {"episodes": self.evaluation.episodes} | self.evaluator().test()

    def test_dataloader(self) -> list[int]:
        return [0]  # one step, which plays every episode

    def test_step(self, batch: int) -> None:
        self.test_results = self.results()
        self.log_dict(self.test_results["metrics"], batch_size=1)

    # Describing

    @cached_property
    def description(self) -> dict[str, Any]:
        return describe(type(self), self._init_args)

    def config(self) -> dict[str, Any]:
        return {"seed_everything": self.seed, "trainer": self.trainer_config, "model": self.description}

    def default_name(self) -> str:
        return f"{self.recipe.name.rpartition('/')[2]}_{type(self).__name__}".lower()


def _shapes(module: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in module.state_dict().items()}
