"""Evaluation episodes. They have environments and generators of their own, so they cannot disturb training."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.random import SeedSequence

from lightning_rl.data.averages import Averages
from lightning_rl.data.collector import Collector
from lightning_rl.data.matches import Match
from lightning_rl.data.seeding import Purpose, isolate_rng, seed_global_generators, seed_sequence
from lightning_rl.data.study import Study
from lightning_rl.envs import BatchedEnv
from lightning_rl.envs.checks import CheckedEnv
from lightning_rl.envs.input_files import with_absolute_paths
from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.errors import InputError, RunError, check_count
from lightning_rl.networks import Policy
from lightning_rl.networks.policy import acting

MAX_EPISODES = 100_000_000
QUIET_SECONDS = 5.0

type Results = dict[str, Any]
"""What `results.json` holds."""


@dataclass
class Evaluation:
    """How an agent is scored.

    Args:
        episodes: Episodes for each figure of the final test.
        deterministic: Take the likeliest action, and do not sample.
        variants: More environments for the final test alone: a name for each, and its changes to `env_kwargs`.
        validations: How often a run is scored on the way, which picks `best.ckpt`. With 0, training returns do.
        validation_episodes: Episodes for each of those scores.
        episode_limit: Steps after which an episode is cut short, so that a task without an end can be scored.
        opponent: Who takes the other seats of a turn-based game: `random` by default, a checkpoint, or `self`.
    """

    episodes: int | float = 100
    deterministic: bool = True
    variants: dict[str, dict] = field(default_factory=dict)
    validations: int = 10
    validation_episodes: int | float = 16
    episode_limit: int | float = 30_000
    opponent: str | None = None

    def __post_init__(self) -> None:
        for name in ("episodes", "validation_episodes", "episode_limit"):
            setattr(self, name, check_count(f"evaluation.{name}", getattr(self, name), high=MAX_EPISODES))
        check_count("evaluation.validations", self.validations, low=0)

    def with_absolute_paths(self) -> Self:
        named = self.opponent not in (None, "random", "self")
        opponent = str(Path(str(self.opponent)).expanduser().absolute()) if named else self.opponent
        return replace(self, variants=with_absolute_paths(self.variants), opponent=opponent)

    def shortened(self, share: float) -> Self:
        """With a share of the episodes."""
        episodes, validation_episodes = (math.ceil(share * n - 1e-9) for n in (self.episodes, self.validation_episodes))
        return replace(self, episodes=episodes, validation_episodes=validation_episodes)


class CannotOpen(RunError):
    """The environment for an evaluation cannot be made."""


class Interrupted(Exception):
    """An evaluation was given up, because the run is to stop."""


@dataclass
class Evaluator:
    settings: Evaluation
    recipe: EnvRecipe
    policies: Mapping[str, Policy]
    n_envs: int
    seed: int
    device: torch.device
    study: Study = field(default_factory=Study)
    interrupted: Callable[[], bool] = lambda: False
    say: Callable[[str], None] = lambda _: None
    opponents: Mapping[str, Policy] | None = None
    """Those of `settings.opponent`, if it names a checkpoint."""

    def validate(self, usual_length: float) -> dict[str, float]:
        """Score on the training environment. Each time has the same episodes, so that the scores compare."""
        seed = seed_sequence(self.seed, Purpose.VALIDATION)
        # A young greedy policy often walks in circles. Without a time limit, that would take longer than the training.
        limit = min(self.settings.episode_limit, max(10 * usual_length, 1_000))
        with self.episodes(self.recipe, self.settings.validation_episodes, limit, seed) as (averages, _):
            return {f"val/{name}": mean for name, mean in self.study.row(averages).items()}

    def test(self) -> Results:
        """The final scores, on other episodes: `metrics`, their `standard_errors`, and `curves`."""
        scores: Results = {"metrics": {}, "standard_errors": {}, "curves": {}}
        variants = [(f"test/{name}", changes) for name, changes in self.settings.variants.items()]
        for prefix, changes in [("test", {}), *variants]:
            seed = seed_sequence(self.seed, Purpose.TEST, *prefix.encode())
            recipe = self.recipe.with_kwargs(changes)
            with self.episodes(recipe, self.settings.episodes, self.settings.episode_limit, seed) as (averages, env):
                figures = env.report(self.study.row(averages) | averages.curves())
            if prefix == "test":
                figures |= self.study.measure(self)
            for name, figure in figures.items():
                scores["curves" if isinstance(figure, list) else "metrics"][f"{prefix}/{name}"] = figure
            scores["standard_errors"] |= {
                f"{prefix}/{name}": error for name, error in averages.standard_errors().items()
            }
        return scores

    @contextmanager
    def collecting(self, recipe: EnvRecipe, n_envs: int, seed: SeedSequence) -> Iterator[Collector]:
        """A collector that is ready to step, and leaves no trace on training."""
        with isolate_rng(self.device), closing(_make(recipe, n_envs)) as env:
            env.name += " (in evaluation)"
            seed_global_generators(seed)
            with acting([*self.policies.values(), *(self.opponents or {}).values()]):
                if env.turn_based and self.settings.opponent != "self":
                    yield Match(env, self.policies, seed, self.device, self.opponents)
                else:
                    yield Collector(env, self.policies, seed, self.device)

    @contextmanager
    def episodes(
        self, recipe: EnvRecipe, count: float, limit: float, seed: SeedSequence
    ) -> Iterator[tuple[Averages, BatchedEnv]]:
        with self.collecting(recipe, min(self.n_envs, int(count)), seed) as collector:
            # Taking the first episodes to finish would favour short ones, so each copy has its own quota.
            collector.quota = np.bincount(np.arange(int(count)) % collector.env.n_envs).astype(float)
            collector.episode_limit, collector.keeps_states = int(limit), False
            next_word = time.monotonic() + QUIET_SECONDS
            while collector.quota.any():
                collector.step(self.settings.deterministic)
                if self.interrupted():
                    raise Interrupted
                if time.monotonic() > next_word:
                    next_word += QUIET_SECONDS
                    self._show_progress(collector, int(count))
            any_cut, state = collector.episodes.means()["cut_short"], collector.episodes.state_dict()
            if any_cut and limit == self.settings.episode_limit:
                self.say(_endless(int(limit)))
            yield Averages({name: state[name] for name in state if any_cut or name != "cut_short"}), collector.env

    def _show_progress(self, collector: Collector, count: int) -> None:
        done = count - int(collector.quota.sum())
        self.say(f"Evaluating: {done:,} of {count:,} episodes, after {collector.env.steps:,} steps.")
        if collector.n_cut_short and collector.episode_limit:
            self.say(_endless(collector.episode_limit))


def _endless(limit: int) -> str:
    return (
        f"Some episodes do not end, and are cut after {limit:,} steps. "
        "Give the environment a TimeLimit, or lower evaluation.episode_limit."
    )


def _make(recipe: EnvRecipe, n_envs: int) -> CheckedEnv:
    try:
        return recipe.make(n_envs)
    except InputError as error:  # it was made before, so the input is not at fault
        raise CannotOpen(str(error)) from error
