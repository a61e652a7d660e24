"""From the name of an environment, as a config gives it, to a batch of it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import gymnasium
import pettingzoo
from gymnasium.envs.registration import EnvSpec

from lightning_rl.envs import atari
from lightning_rl.envs.checks import CheckedEnv, explain
from lightning_rl.envs.gymnasium_batch import GymnasiumBatch
from lightning_rl.envs.infos import OLD_GYM
from lightning_rl.envs.last_step import with_last_step
from lightning_rl.envs.lookup import (
    GivenWrapper,
    Simulator,
    Source,
    as_wrapper,
    creator_of,
    extras,
    find_source,
    parameters_of,
)
from lightning_rl.envs.many_agents import SeparateAgents
from lightning_rl.envs.pettingzoo_batch import PettingZooBatch
from lightning_rl.envs.protocol import BatchedEnv
from lightning_rl.envs.scoring import ParallelScorekeeper, keep_score, layers_of
from lightning_rl.envs.subprocesses import SubprocessBatch
from lightning_rl.envs.turn_based import TurnBasedBatch
from lightning_rl.envs.vector_batch import VectorBatch
from lightning_rl.envs.wrapper_statistics import Statistics, WrapperStatistics
from lightning_rl.errors import InputError, missing_extra, suggestion

SIMULATORS = (gymnasium.Env, pettingzoo.ParallelEnv, pettingzoo.AECEnv)
WRAPPERS = "env_wrappers"


@dataclass(frozen=True)
class EnvRecipe:
    """All that it takes to make an environment. The fields are explained in `Algorithm`."""

    name: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: Sequence[GivenWrapper] = ()
    n_workers: int = 0
    share_weights: bool = True
    vectorized: bool = False
    info_keywords: Sequence[str] = ()
    last_action_and_reward: bool = False
    given: Simulator | Source | None = field(default=None, compare=False)
    """An environment, or a function that makes one. `name` is then only for messages."""
    statistics: Statistics = field(default_factory=list, compare=False)
    """What the wrappers' running statistics start from."""
    evaluating: bool = False
    """Freeze those statistics, and play whole games."""

    def with_kwargs(self, changes: Mapping[str, object]) -> EnvRecipe:
        return replace(self, kwargs=self.kwargs | dict(changes))

    def probe(self) -> CheckedEnv:
        """One copy in this process, to read the spaces from."""
        return replace(self, n_workers=0).make(1)

    def make(self, n_envs: int) -> CheckedEnv:
        with self._source() as source:
            make = partial(self._make_here, source)
            return CheckedEnv(
                SubprocessBatch(make, n_envs, self.n_workers) if self.n_workers else make(n_envs), self.name
            )

    def make_one(self, **more: object) -> Simulator:
        """A plain Gymnasium or PettingZoo environment, to watch or to play."""
        with self._source() as source:
            if isinstance(source, type) and issubclass(source, BatchedEnv):
                raise InputError("it exists only as a batch.")
            return self._simulator(source, **more)

    @contextmanager
    def _source(self) -> Iterator[Source]:
        source = None
        try:
            yield (source := find_source(self.name) if self.given is None else _maker(self.given))
        except Exception as error:
            reason = explain(error)
            unexpected = re.search(r"unexpected keyword argument '(\w+)'", reason)
            if source and unexpected and unexpected[1] in self.kwargs:
                reason = f"env_kwargs has no {unexpected[1]!r}.{suggestion(unexpected[1], parameters_of(source))}"
            if isinstance(error, ModuleNotFoundError) and (extra := str(error.name).replace("_", "-")) in extras():
                reason = str(missing_extra(extra))
            raise InputError(f"Cannot make the environment {self.name}: {reason}") from error

    def _make_here(self, source: Source, n_envs: int) -> BatchedEnv:
        wrapped_by = WRAPPERS if self.wrappers else "last_action_and_reward" * self.last_action_and_reward
        if self.vectorized and atari.is_atari(source):
            with closing(self._simulator(source)) as one:
                return atari.vector_batch(one, self.wrappers, n_envs, source.kwargs | self.kwargs, self.info_keywords)
        if self.vectorized:
            if not getattr(source, "vector_entry_point", None) or wrapped_by:
                raise InputError(f"vectorized needs an id with a vector_entry_point, and no {wrapped_by or WRAPPERS}.")
            return VectorBatch(
                gymnasium.make_vec(self.name, n_envs, "vector_entry_point", **self.kwargs), self.info_keywords
            )
        creator, defaults = creator_of(source), getattr(source, "kwargs", {})
        parallel = isinstance(creator, type) and issubclass(creator, pettingzoo.ParallelEnv)
        time_limit = self.kwargs.get("max_episode_steps", getattr(source, "max_episode_steps", None))
        has_batch = hasattr(creator, "batch_class") and (parallel or isinstance(source, EnvSpec))
        if has_batch and not wrapped_by and time_limit is None:
            creator = creator.batch_class
        elif not (isinstance(creator, type) and issubclass(creator, BatchedEnv)):
            with ExitStack() as made:  # those made so far are closed if one fails
                simulators = [made.enter_context(closing(self._simulator(source))) for _ in range(n_envs)]
                made.pop_all()
            if isinstance(simulators[0], gymnasium.Env):
                return GymnasiumBatch(simulators, self.info_keywords)
            kind = TurnBasedBatch if isinstance(simulators[0], pettingzoo.AECEnv) else PettingZooBatch
            return kind(simulators, self.share_weights, self.info_keywords)
        if wrapped_by:
            raise InputError(f"{wrapped_by} can only wrap single environments, and this one is a batch.")
        batch = creator(n_envs, **(defaults | self.kwargs))
        # A bare batch has chosen its own groups. A PettingZoo face gets what its separate copies would.
        return SeparateAgents(batch) if parallel and not self.share_weights else batch

    def _simulator(self, source: Source, **more: object) -> Simulator:
        source = atari.with_raw_frames(source, self.wrappers)
        if registered := isinstance(source, EnvSpec):
            source = partial(gymnasium.make, source, disable_env_checker=True)  # `CheckedEnv` checks every step
        if self.given is not None and more:  # a function of the user's may take no render_mode
            simulator = source(**self.kwargs)
            vars(simulator.unwrapped).update(more)
        else:
            simulator = source(**(self.kwargs | more))
        if not isinstance(simulator, SIMULATORS):
            kind, old = (
                type(simulator).__name__,
                any(cls.__module__.startswith("gym.") for cls in type(simulator).__mro__),
            )
            raise InputError(OLD_GYM if old else f"{kind} is neither a Gymnasium Env nor a PettingZoo environment.")
        atari.spare_rom_loads(simulator)
        n_own = len(layers_of(simulator)) * registered
        if self.wrappers and isinstance(simulator, pettingzoo.ParallelEnv):
            simulator = ParallelScorekeeper(simulator)
        for wrapper in map(as_wrapper, self.wrappers):
            simulator = wrapper(simulator)
        if not isinstance(simulator, SIMULATORS):
            raise InputError(f"its wrappers give a {type(simulator).__name__}, which is no environment.")
        if isinstance(simulator, gymnasium.Env):
            keep_score(simulator, n_own)
        self._set_wrappers(simulator)
        return with_last_step(simulator) if self.last_action_and_reward else simulator

    def _set_wrappers(self, simulator: Simulator) -> None:
        statistics = WrapperStatistics(simulator)
        if self.statistics and len(self.statistics) == len(statistics.estimates):
            statistics.set(self.statistics)
            if self.evaluating:
                statistics.freeze()
        if self.evaluating:
            atari.play_whole_games(simulator)


def recipe_for(env: object, **options: Any) -> EnvRecipe:
    """From a name, an environment, or a function or class that makes one."""
    if isinstance(env, str):
        if options.get("vectorized") and not options.get("wrappers"):
            options["wrappers"] = atari.wrappers_of_vector_env(env)
        return EnvRecipe(env, **options)
    if not isinstance(env, SIMULATORS):
        if not callable(env):
            raise InputError(
                f"env must be an id, an import path, one environment or a function that makes one, "
                f"not {type(env).__name__}. The copies are made here, by n_envs."
            )
        return EnvRecipe(getattr(env, "__name__", "env").strip("<>"), given=env, **options)
    if options.get("kwargs"):
        raise InputError("env_kwargs cannot change an environment that is already made. Give a function that makes it.")
    try:
        own = deepcopy(env)  # the caller's is never stepped or closed
    except Exception as error:
        raise InputError(f"The environment cannot be copied ({error}). Give a function that makes one.") from error
    return EnvRecipe(getattr(getattr(env, "spec", None), "id", type(env.unwrapped).__name__), given=own, **options)


def _maker(given: Simulator | Source) -> Source:
    return partial(deepcopy, given) if isinstance(given, SIMULATORS) else given
