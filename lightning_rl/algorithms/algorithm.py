"""What every algorithm shares: policies in an environment, trained in rounds of collecting and learning."""

import math
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import IO, Any, ClassVar, Self, TypedDict, cast, override

import torch
from gymnasium import Space
from numpy.random import SeedSequence
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim import Adam, Optimizer
from torchmetrics import Metric

from lightning_rl.data.collector import Collector
from lightning_rl.data.environments import Environments
from lightning_rl.data.evaluation import Evaluation, Evaluator, Results
from lightning_rl.data.rounds import Pacing
from lightning_rl.data.seeding import (
    Purpose,
    isolate_rng,
    seed_global_generators,
    seed_sequence,
    torch_threads,
)
from lightning_rl.data.study import study_of
from lightning_rl.data.transfer import to_device
from lightning_rl.envs import BatchedEnv, Group
from lightning_rl.envs.checks import CheckedEnv
from lightning_rl.envs.input_files import with_absolute_paths
from lightning_rl.envs.protocol import State
from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.errors import InputError, RunError, check_count, check_number, suggestion
from lightning_rl.networks import Batch, Policy
from lightning_rl.networks.conventions import Conventions
from lightning_rl.networks.normalizers import RewardScaler, RunningMoments
from lightning_rl.networks.observers import Observer
from lightning_rl.options import EnvLike
from lightning_rl.runs import saving
from lightning_rl.runs.attach import attach_run_callbacks, check_trainer_options
from lightning_rl.runs.checkpoint_file import KEY, Checkpoint, get_state, migrated, read_checkpoint
from lightning_rl.runs.description import Config, describe
from lightning_rl.runs.loading import load_networks, load_policies
from lightning_rl.runs.loop import log_to_row
from lightning_rl.runs.migrations import conventions_of
from lightning_rl.runs.sources import ENV_ARGUMENTS
from lightning_rl.runs.validation import validate
from lightning_rl.training.clock import Clock
from lightning_rl.training.losses import Losses
from lightning_rl.training.optimization import Optimization
from lightning_rl.training.ranks import Ranks, share_cores_with_gloo
from lightning_rl.training.rows import Rows
from lightning_rl.training.schedules import Schedule, Schedules, as_schedule
from lightning_rl.training.targets import TargetNetworks
from lightning_rl.training.updater import StepContext, Updater
from lightning_rl.zoo import advice_on_value

MAX_ENVS, MAX_WORKERS = 65_536, 1_024
MAX_ROUND = 2**24
"""Steps in a round or a minibatch, and updates in a round."""
STEPS_PER_ITEM = 1024
"""The fewest environment steps that are worth the overhead of a Lightning step."""
MAX_EVALUATION_BATCHES = 100
BUILT_IN_LOSSES = ("policy", "value", "entropy", "approx_kl", "td", "q", "total")


class RunOptions(TypedDict, total=False):
    """The arguments of `Algorithm` that every method passes on as they are."""

    env_kwargs: dict | None
    env_wrappers: Sequence[str | dict]
    n_workers: int
    share_weights: bool
    vectorized: bool | None
    info_keywords: Sequence[str] | None
    last_action_and_reward: bool | None
    total_timesteps: int | float
    log_interval: int | float | None
    evaluation: Evaluation
    n_threads: int
    gamma: float
    optimizer_kwargs: dict | None
    loss_weights: dict | None
    compile: bool | None
    initial_weights: str | None


class Algorithm[PolicyT: Policy, Experience, Minibatch](LightningModule, ABC):
    """Trains in rounds: its dataset collects `steps_per_round` steps of each copy, and `learn` updates the policies.

    Args:
        env: A Gymnasium or PettingZoo id, `module:id` if a module registers it, or the import path of a class or
            function that makes the environment. In Python, also that class or function, or an environment.
        policy: Makes the policy of a group of agents from its observation and action spaces.
        env_kwargs: The environment's arguments. Each may be `{curriculum: [...]}` with `steps` or `success`.
        env_wrappers: Applied in order: import paths, or `class_path` entries with `init_args`.
        n_envs: Copies of the environment, over all devices.
        n_workers: Processes on each device that share its copies. With 0 they run in this one.
        share_weights: Give one policy to PettingZoo agents with the same spaces and, but for a number, the same name.
        vectorized: Train on the environment's own Gymnasium `VectorEnv`. Evaluation still uses separate copies.
        info_keywords: Numbers in the environment's `info` to log. An episode counts with the last that it reported.
        last_action_and_reward: Add each agent's last action and reward to its observation, after all wrappers.
        total_timesteps: The budget of environment steps, over all devices. It is rounded up to whole rounds.
        log_interval: Steps between rows of metrics. By default a hundredth of the budget, and 50,000 at most.
        evaluation: How the agent is scored.
        n_threads: Torch's threads, and those of NumPy's products. Small networks are fastest on one.
        gamma: The discount.
        normalize_rewards: Scale rewards by the running deviation of the return. Logged returns stay unscaled.
        learning_rate: A number, or a schedule: `{start: 1e-3, end: 1e-4}`.
        max_grad_norm: Gradients are scaled down to this norm. Null leaves them alone.
        optimizer_class: Any torch optimiser.
        optimizer_kwargs: Its arguments, other than the rate.
        loss_weights: Factors for the network's own losses, by name. Each is a number or `{start, end, fraction}`.
        compile: Run updates through `torch.compile`. By default a run does if it has enough updates ahead to gain.
        initial_weights: A checkpoint whose policies this run starts from. All else starts anew.
    """

    fixed_on_resume: tuple[str, ...] = (
        *("env", "env_kwargs", "env_wrappers", "n_envs", "n_workers", "share_weights", "vectorized", "policy"),
        *("optimizer_class", "optimizer_kwargs", "normalize_rewards", "initial_weights", "last_action_and_reward"),
    )
    """Arguments that the saved state depends on."""
    live_arguments: ClassVar[tuple[str, ...]] = ("env", "policy")
    """Those that may be objects which cannot be copied, and so stay out of `hparams`."""
    clones: ClassVar[bool] = False
    """Whether it imitates, and so leaves its critics untrained."""
    steps_per_round: int
    updates_per_round = 1
    minibatch_size = 1.0
    saves_replay = True
    replay_folder: Path | None = None
    """Where the save under way may put a large replay buffer."""
    side_masked = False
    """Whether it was trained with masks that come beside the observation."""
    stop_requested = False
    """Whether this rank has had a signal."""
    interrupted_by: int | None = None
    """The signal that all ranks have agreed to stop for."""

    def __init__(
        self,
        env: EnvLike,
        *,
        policy: Callable[[Space, Space], PolicyT],
        learning_rate: float | Schedule,
        env_kwargs: dict | None = None,
        env_wrappers: Sequence[str | dict] = (),
        n_envs: int = 8,
        n_workers: int = 0,
        share_weights: bool = True,
        vectorized: bool | None = None,
        info_keywords: Sequence[str] | None = None,
        last_action_and_reward: bool | None = None,
        total_timesteps: int | float = 100_000,
        log_interval: int | float | None = None,
        evaluation: Evaluation = Evaluation(),  # noqa: B008 (never changed)
        n_threads: int = 1,
        gamma: float = 0.99,
        normalize_rewards: bool = False,
        max_grad_norm: float | None = 0.5,
        optimizer_class: type[Optimizer] = Adam,
        optimizer_kwargs: dict | None = None,
        loss_weights: dict | None = None,
        compile: bool | None = None,
        initial_weights: str | None = None,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.save_hyperparameters(ignore=list(self.live_arguments), logger=False)
        self.hparams.update({"env": env} if isinstance(env, str) else {})
        if isinstance(policy, str):
            raise InputError(
                advice_on_value("policy", policy) or f"policy must be a class or a function, not {policy!r}."
            )
        env_kwargs, evaluation = with_absolute_paths(env_kwargs), evaluation.with_absolute_paths()
        self._init_args: dict[str, Any] = dict(self.hparams) | {
            "env": env,
            "policy": policy,
            "env_kwargs": env_kwargs,
            "evaluation": evaluation,
            "env_wrappers": env_wrappers,
            "last_action_and_reward": last_action_and_reward,
        }
        self.environments = Environments(
            env,
            env_kwargs or {},
            wrappers=env_wrappers,
            n_workers=check_count("n_workers", n_workers, 0, MAX_WORKERS),
            share_weights=share_weights,
            vectorized=bool(vectorized),
            last_action_and_reward=bool(last_action_and_reward),
            info_keywords=[info_keywords] if isinstance(info_keywords, str) else info_keywords or (),
        )
        self.n_envs = check_count("n_envs", n_envs, high=MAX_ENVS)
        self.n_threads = check_count("n_threads", n_threads)
        self.gamma = check_number("gamma", gamma, 0, 1)
        self.evaluation, self.initial_weights = evaluation, initial_weights
        self.seed = torch.initial_seed() % 2**32  # what `seed_everything` was given, or else a random one
        self.trainer_config: Config = {}
        """The command line's options for the Trainer, which the config keeps for resuming."""

        self.clock, self.rows, self.ranks = Clock(check_count("total_timesteps", total_timesteps)), Rows(), Ranks()
        default_interval = min(max(self.clock.budget // 100, 1), 50_000)
        self.log_interval = check_count("log_interval", default_interval if log_interval is None else log_interval)
        self.schedules = Schedules(self.progress_of)
        self.schedules["learning_rate"] = as_schedule("learning_rate", learning_rate)
        self.weighted_losses = list(loss_weights or {})
        for name, weight in (loss_weights or {}).items():
            if name in BUILT_IN_LOSSES:
                raise InputError(f"loss_weights scales only a network's own losses, and {name} is the algorithm's.")
            self.schedules[f"weight/{name}"] = as_schedule(f"loss_weights.{name}", weight)
        self.optimization = Optimization(optimizer_class, optimizer_kwargs or {}, max_grad_norm, compile)
        self.updater = self.add_updater("total", self._remaining_parameters)

        self.conventions = Conventions()
        self.build_networks()
        self.environments.note_files()
        self.reward_scalers = nn.ModuleList(RewardScaler(self.gamma) for _ in self.groups if normalize_rewards)
        self.resumed: State | None = None
        """A checkpoint's state, from loading until the ranks have their devices and environments."""
        self._others: dict[str, dict[str, Policy]] = {}
        self._said: set[str] = set()

    @property
    def recipe(self) -> EnvRecipe:
        """The environment that the agent is scored on."""
        return self.environments.final

    @property
    def is_fitting(self) -> bool:
        return self._trainer is not None and self.trainer.state.fn == "fit" and not self.trainer.state.finished

    @property
    def has_memory(self) -> bool:
        return any(policy.memory is not None for policy in self.policies.values())

    # What a method defines

    @abstractmethod
    def learn(self, experience: Experience) -> None:
        """Update the policies from one round of the dataset."""

    def minibatch_losses(self, minibatch: Minibatch) -> Losses:
        """The loss of each group, for `update`."""
        raise NotImplementedError

    def update(self, minibatch: Minibatch) -> bool:
        """Descend on `minibatch_losses`. Says whether the round's updates should go on."""
        return self.updater.minimize(self.minibatch_losses, minibatch) is not None

    def descend(self, losses: Losses) -> None:
        """Take one optimiser step on the sum of the groups' losses, with gradients averaged over the ranks."""
        self.updater.step(losses)

    def prepare_to_act(self, testing: bool) -> None:
        """Set how the policies sample. Called before each round, and before they are evaluated."""

    def build_critics(self, policies: dict[str, PolicyT], env: BatchedEnv) -> None:
        """Build the parts of new policies that depend on the other agents."""

    def check_ranks(self) -> None:
        """Refuse settings that cannot be split over the ranks."""
        if self.n_envs < self.ranks.size:
            raise InputError(f"n_envs ({self.n_envs}) must be at least the number of devices ({self.ranks.size}).")

    def rate(self) -> float:
        """The learning rate of the next round."""
        return self.scheduled("learning_rate")

    def progress_of(self, schedule: str) -> float:
        return self.clock.progress

    # What a method uses

    def add_updater(self, name: str, parameters: Callable[[], Iterable[Tensor]]) -> Updater:
        """Give some parameters an optimiser of their own. `self.updater` has all that no other updater has."""
        return self.optimization.add_updater(name, parameters)

    def scheduled(self, name: str) -> float:
        """The current value of one of the `schedules`."""
        return self.schedules.value(name)

    def weighted(self, network_losses: dict[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: self.scheduled(f"weight/{name}") * loss if name in self.weighted_losses else loss
            for name, loss in network_losses.items()
        }

    def scale_rewards(self, group: str, reward: Tensor) -> Tensor:
        return self.reward_scalers[list(self.groups).index(group)](reward) if self.reward_scalers else reward

    def update_reward_scalers(self, fresh: dict[str, Batch]) -> None:
        for scaler, batch in zip(self.reward_scalers, fresh.values(), strict=False):
            scaler.update(batch, self.ranks.sum)  # type: ignore[operator]

    def update_observers(self, fresh: dict[str, Batch]) -> None:
        """Show a round to the policies' normalisers and vocabularies."""
        for name, batch in fresh.items():
            for observer in self.observers[name]:
                observation, valid = to_device((getattr(batch, observer.field), batch.valid), self.device)
                observer.observe(observation, valid, self.ranks)

    def notify(self, message: str, once: bool = False) -> None:
        if self.global_rank == 0 and message not in self._said:
            self._said.update([message] * once)
            print(message, file=sys.stderr, flush=True)

    # The networks

    def build_networks(self) -> None:
        env, self.networks = self.new_policies(self.recipe)
        self.groups, self.study = env.groups, study_of(env)
        self.policies: dict[str, PolicyT] = dict(zip(self.groups, self.networks, strict=True))  # type: ignore[arg-type]
        self.observers = {
            name: [module for module in policy.modules() if isinstance(module, Observer)]
            for name, policy in self.policies.items()
        }
        if self.evaluation.opponent is not None and not env.turn_based:
            raise InputError("evaluation.opponent is for turn-based games, and this is not one.")
        # Find a bad variant or stage now, not when its time has come.
        variants = {f"evaluation.variants.{name}": changes for name, changes in self.evaluation.variants.items()}
        for name, changes in (variants | self.environments.curriculum.earlier()).items():
            with isolate_rng():
                other, networks = self.new_policies(self.recipe.with_kwargs(changes))
            if _shapes(networks) != _shapes(self.networks):
                raise InputError(f"The policy does not fit the spaces of {name}.")
            if name not in variants:
                self.check_stage(name, other.groups)

    def check_stage(self, name: str, groups: dict[str, Group]) -> None:
        """Refuse a stage of a curriculum that training could not pass through."""
        if [(group.agents, group.action_space) for group in groups.values()] != [
            (group.agents, group.action_space) for group in self.groups.values()
        ]:
            raise InputError(f"The agents or the actions of {name} are not those of the last stage.")

    def on_new_episodes(self) -> None:
        """The episodes under way have been dropped, as for a new stage of a curriculum."""

    def new_policies(self, recipe: EnvRecipe) -> tuple[BatchedEnv, nn.ModuleList]:
        """Untrained policies, and the closed environment that they were made for."""
        env = self.environments.probe(recipe)
        with closing(env), torch_threads(self.n_threads), self.conventions.in_force():
            policies = {name: self._init_args["policy"](*spaces) for name, (_, *spaces) in env.groups.items()}
            self.build_critics(policies, env)
            return env, nn.ModuleList(policies.values())

    def adopt(self, conventions: Conventions) -> None:
        """Read observations and scale actions as a checkpoint's networks did, if that is not today's way."""
        if not self.conventions.agrees_with(conventions):
            self.conventions = conventions
            with isolate_rng():
                self.build_networks()
            self.to(self.device)

    def start_from(self, path: str) -> None:
        load_networks(self.networks, checkpoint := read_checkpoint(path), path)
        if get_state(checkpoint, path)["clones"] and not self.clones:
            self.take_over_from_cloning()

    def take_over_from_cloning(self) -> None:
        """The agent will now see other states than its teacher did, and new statistics would change what it does."""
        for module in self.networks.modules():
            if isinstance(module, RunningMoments):
                module.settle()

    def _remaining_parameters(self) -> list[Tensor]:
        taken = {weight for each in self.optimization.updaters[1:] for weight in each.parameters()}
        taken.update(*(part.parameters() for part in self.children() if isinstance(part, TargetNetworks)))
        return [weight for weight in self.parameters() if weight not in taken]

    # Training

    @LightningModule.trainer.setter  # type: ignore[attr-defined]
    @override
    def trainer(self, trainer: Trainer | None) -> None:
        # This comes before any hook, and no subclass replaces it by accident.
        LightningModule.trainer.fset(self, trainer)  # type: ignore[attr-defined]
        if trainer is not None:
            self.check_trainer(trainer)
            attach_run_callbacks(trainer, self)
            if self.ranks.size > 1 and trainer.strategy.root_device.type == "cpu":
                share_cores_with_gloo()

    def check_trainer(self, trainer: Trainer) -> None:
        self.ranks = Ranks(trainer.global_rank, trainer.world_size)
        self.check_ranks()
        check_trainer_options(trainer, self)

    def prepare_to_fit(self) -> None:
        self.ranks = Ranks(self.trainer.global_rank, self.trainer.world_size)
        if self.initial_weights and not self.clock.env_steps and Path(self.initial_weights).is_file():
            saved = get_state(read_checkpoint(self.initial_weights, lazily=True), self.initial_weights)
            self.adopt(conventions_of(saved["conventions"]))

    @override
    def configure_optimizers(self) -> OptimizerLRScheduler:
        """One for each updater. An override may return any optimisers, groups and schedulers instead."""
        owned = filter(None, (list(updater.parameters()) for updater in self.optimization.updaters))
        optimizers = [self.optimization.make_optimizer([own], self.scheduled("learning_rate")) for own in owned]
        return optimizers[0] if len(optimizers) == 1 else optimizers

    def start_training(self) -> None:
        """The weights are on their device by now, and a checkpoint has been read."""
        if self.initial_weights is not None and self.resumed is None and not self.clock.env_steps:
            self.start_from(self.initial_weights)
        seed = seed_sequence(self.seed, Purpose.TRAINING, self.ranks.rank, self.clock.env_steps)
        seed_global_generators(seed)
        self._opponents()  # a bad one is refused now
        self.collector = self.make_collector(seed)
        self.side_masked = any(agents.action_mask is not None for agents in self.collector.groups.values())
        self.collector.counts_successes = self.environments.curriculum.needs_success
        saving.go_on(self.trainer, self)
        for policy in self.modules():
            if isinstance(policy, Policy):
                policy.modal_modules()  # filling that cache in a compiled step would not trace
        rounds = (self.clock.budget - self.clock.env_steps) / (self.steps_per_round * self.n_envs)
        context = StepContext(self, self.ranks, self.schedules, self._explain_plain_step)
        self.optimization.start(context, rounds * self.updates_per_round, self.minibatch_size)
        self.prepare_to_act(testing=False)

    def training_env(self) -> CheckedEnv:
        return self.environments.for_training(self.ranks.share_size(self.n_envs))

    def make_collector(self, seed: SeedSequence) -> Collector:
        return Collector(self.training_env(), self.policies, seed, self.device)

    def _explain_plain_step(self, reason: str) -> None:
        if self.optimization.compile:  # by default it was only our idea
            self.notify(f"compile is on, but updates take the plain step: {reason}", once=True)

    def pacing(self) -> Pacing:
        round_steps = self.steps_per_round * self.n_envs
        rounds_per_item = math.ceil(STEPS_PER_ITEM / round_steps)
        items_per_epoch = math.ceil(self._row_interval / (round_steps * rounds_per_item))
        return Pacing(self.steps_per_round, rounds_per_item, items_per_epoch, self.epoch_goes_on)

    @property
    def _row_interval(self) -> int:
        return self.clock.budget if self.trainer.fast_dev_run else self.log_interval  # which has a single epoch

    def row_is_due(self) -> bool:
        return self.clock.row_is_due(self._row_interval)

    def epoch_goes_on(self) -> bool:
        trainer = self.trainer
        stops = trainer.should_stop or (self.stop_requested and self.ranks.size == 1)  # several must agree first
        return not (stops or self.clock.spent or self.row_is_due() or 0 <= trainer.max_steps <= trainer.global_step)

    @override
    def training_step(self, rounds: Iterator[Experience], batch_idx: int = 0) -> None:
        started = time.perf_counter()
        self.optimization.before_step()
        self.prepare_to_act(testing=False)
        for experience in rounds:
            self.optimization.set_rate(self.trainer, self.rate())
            self.learn(experience)
            self.clock.env_steps += self.steps_per_round * self.n_envs
            if self.environments.follow_curriculum(self.collector, self.clock.env_steps, self.ranks.sum):
                self.on_new_episodes()
            self.prepare_to_act(testing=False)
        self.environments.note_statistics(self.collector)
        self.optimization.after_step(self.rows.losses)
        for name in self.weighted_losses if (known := self.rows.losses.names()) else ():
            if name not in known:
                raise RunError(f"loss_weights names {name}, which the policy has not.{suggestion(name, known)}")
        self.clock.train_seconds += time.perf_counter() - started

    @override
    def log(  # type: ignore[override]
        self,
        name: str,
        value: float | Tensor | Metric,
        prog_bar: bool = False,
        logger: bool | None = None,
        **options: Any,
    ) -> None:
        """In a fit, the next row of metrics gets the mean over its steps and all ranks, or else the `reduce_fx`."""
        if torch.compiler.is_compiling():
            raise RuntimeError("the loss calls self.log")
        if self.optimization.context is None:
            return super().log(name, value, prog_bar, logger, **options)
        return log_to_row(self.trainer, self, name, value, prog_bar, logger, options)

    # Evaluating. Copies end their episodes at different times, so the first batch plays those of all batches.

    @override
    def val_dataloader(self) -> range:
        return range(min(int(self.evaluation.validation_episodes), MAX_EVALUATION_BATCHES))

    @override
    def test_dataloader(self) -> range:
        return range(min(int(self.evaluation.episodes), MAX_EVALUATION_BATCHES))

    @override
    def validation_step(self, batch: int, batch_idx: int = 0) -> None:
        fitting = self.trainer.state.fn == "fit"
        if batch or (fitting and self.ranks.rank):
            return
        batches = self.trainer.num_sanity_val_batches if self.trainer.sanity_checking else self.trainer.num_val_batches
        evaluator = self.evaluator(batches[0] / len(self.val_dataloader()))
        self.log_dict(validate(self, evaluator, fitting), batch_size=1)

    @override
    def test_step(self, batch: int, batch_idx: int = 0) -> None:
        if not batch:
            whole, share = self.evaluation, self.trainer.num_test_batches[0] / len(self.test_dataloader())
            self.evaluation = whole.shortened(share)
            try:
                self.test_results = self.results()
            finally:
                self.evaluation = whole
            self.log_dict(self.test_results["metrics"], batch_size=1)

    def evaluator(self, share: float = 1.0) -> Evaluator:
        self.prepare_to_act(testing=True)
        settings, recipe = self.evaluation.shortened(share), replace(self.recipe, vectorized=False)
        evaluator = Evaluator(settings, recipe, self.policies, self.n_envs, self.seed, self.device, self.study)
        return replace(evaluator, say=partial(self.notify, once=True), opponents=self._opponents())

    def _opponents(self) -> dict[str, Policy] | None:
        path = self.evaluation.opponent
        return None if path in (None, "random", "self") else self.other_policies(str(path))

    def other_policies(self, path: str) -> dict[str, Policy]:
        """Those of another run's checkpoint, for this run's environment."""
        if path not in self._others:
            own = {name: self._init_args.get(name) for name in (*ENV_ARGUMENTS, "share_weights")}
            self.prepare_to_act(testing=True)
            self._others[path] = load_policies(path, self, own)
        return {name: policy.to(self.device).eval() for name, policy in self._others[path].items()}

    def results(self) -> Results:
        """Test the current weights."""
        run = {
            "env_steps": self.clock.env_steps,
            "train_seconds": round(self.clock.train_seconds, 3),
            "seed": self.seed,
        }
        return run | {"episodes": self.evaluation.episodes} | self.evaluator().test()

    # Saving and resuming

    def rank_state(self) -> State:
        """The state that differs between the ranks."""
        return saving.rank_state(self)

    def load_rank_states(self, states: list[State]) -> bool:
        """Take this rank's part of the saved states. Says whether its episodes go on where they were."""
        return saving.load_rank_states(self, states)

    @override
    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        if KEY not in checkpoint:  # Lightning saves weights alone without asking the callbacks
            saving.save_run(self, checkpoint)

    @override
    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        saving.restore_run(self, checkpoint)

    @classmethod
    @override
    def load_from_checkpoint(cls, checkpoint_path: str | Path | IO, *args: Any, **kwargs: Any) -> Self:
        """As Lightning's, after bringing the class paths of an earlier release up to date."""
        return super().load_from_checkpoint(migrated(checkpoint_path), *args, **kwargs)

    @cached_property
    def description(self) -> Config:
        return describe(type(self), self._init_args)

    def config(self) -> Config:
        """The config that reruns the run, in plain values."""
        return {"seed_everything": self.seed, "trainer": self.trainer_config, "model": self.description}

    def default_name(self) -> str:
        return f"{self.recipe.name.rpartition('/')[2]}_{type(self).__name__}".lower()


def _shapes(module: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in module.state_dict().items()}


def only_in_fit[Learn: Callable](learn: Learn) -> Learn:
    """For `learn`, which a user of Stable-Baselines3 would call to train."""

    @wraps(learn)
    def guarded(self: Algorithm, *args: object, **kwargs: object) -> None:
        if self.optimization.context is None:
            raise InputError(
                "learn is one round of updates, which the Trainer calls. To train, give the model its "
                "total_timesteps, and call pytorch_lightning.Trainer().fit(model)."
            )
        learn(self, *args, **kwargs)

    return cast(Learn, guarded)
