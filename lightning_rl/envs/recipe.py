"""From the name of an environment, as a config gives it, to a batch of it."""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module, metadata
from typing import Any

import gymnasium
import pettingzoo
from gymnasium.envs.registration import EnvSpec, load_env_creator

from lightning_rl.envs.checks import CheckedEnv, explain
from lightning_rl.envs.gymnasium_batch import GymnasiumBatch
from lightning_rl.envs.many_agents import SeparateAgents
from lightning_rl.envs.pettingzoo_batch import PettingZooBatch
from lightning_rl.envs.protocol import BatchedEnv
from lightning_rl.envs.subprocesses import SubprocessBatch
from lightning_rl.envs.vector_batch import VectorBatch
from lightning_rl.errors import InputError, missing_extra, suggestion

type Source = EnvSpec | Callable[..., Any]
"""What makes one environment."""


@dataclass(frozen=True)
class EnvRecipe:
    """All that it takes to make an environment. The fields are explained in `Algorithm`."""

    name: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: Sequence[Any] = ()
    n_workers: int = 0
    share_weights: bool = True
    vectorized: bool = False
    info_keywords: Sequence[str] = ()

    def with_kwargs(self, changes: dict[str, Any]) -> EnvRecipe:
        return replace(self, kwargs=self.kwargs | changes)

    def probe(self) -> CheckedEnv:
        """One copy in this process, to read the spaces from."""
        return replace(self, n_workers=0).make(1)

    def make(self, n_envs: int) -> CheckedEnv:
        with self._source() as source:
            make = partial(self._make_here, source)
            return CheckedEnv(
                SubprocessBatch(make, n_envs, self.n_workers) if self.n_workers else make(n_envs), self.name
            )

    def make_one(self, **more: Any) -> Any:
        """A plain Gymnasium or PettingZoo environment, to watch or to play."""
        with self._source() as source:
            if isinstance(source, type) and issubclass(source, BatchedEnv):
                raise InputError("it exists only as a batch.")
            return self._simulator(source, **more)

    @contextmanager
    def _source(self) -> Iterator[Source]:
        source = None
        try:
            yield (source := _find(self.name))
        except Exception as error:
            reason = explain(error)
            unexpected = re.search(r"unexpected keyword argument '(\w+)'", reason)
            if unexpected and unexpected[1] in self.kwargs:
                reason = f"env_kwargs has no {unexpected[1]!r}.{suggestion(unexpected[1], _parameters(source))}"
            if isinstance(error, ModuleNotFoundError) and error.name in _extras():
                reason = str(missing_extra(error.name))
            raise InputError(f"Cannot make the environment {self.name}: {reason}") from error

    def _make_here(self, source: Source, n_envs: int) -> BatchedEnv:
        if self.vectorized:
            if not getattr(source, "vector_entry_point", None) or self.wrappers:
                raise InputError("vectorized needs a Gymnasium id with a vector_entry_point, and no env_wrappers.")
            return VectorBatch(
                gymnasium.make_vec(self.name, n_envs, "vector_entry_point", **self.kwargs), self.info_keywords
            )
        creator, defaults = _creator(source), getattr(source, "kwargs", {})
        parallel = isinstance(creator, type) and issubclass(creator, pettingzoo.ParallelEnv)
        time_limit = self.kwargs.get("max_episode_steps", getattr(source, "max_episode_steps", None))
        has_batch = hasattr(creator, "batch_class") and (parallel or isinstance(source, EnvSpec))
        if has_batch and not self.wrappers and time_limit is None:
            creator = creator.batch_class
        elif not (isinstance(creator, type) and issubclass(creator, BatchedEnv)):
            simulators = [self._simulator(source) for _ in range(n_envs)]
            if isinstance(simulators[0], gymnasium.Env):
                return GymnasiumBatch(simulators, self.info_keywords)
            return PettingZooBatch(simulators, self.share_weights, self.info_keywords)
        if self.wrappers:
            raise InputError("env_wrappers wrap single environments, and this one is a batch.")
        batch = creator(n_envs, **(defaults | self.kwargs))
        # A bare batch has chosen its own groups. A PettingZoo face gets what its separate copies would.
        return SeparateAgents(batch) if parallel and not self.share_weights else batch

    def _simulator(self, source: Source, **more: Any) -> Any:
        if isinstance(source, EnvSpec):
            source = partial(gymnasium.make, source, disable_env_checker=True)  # `CheckedEnv` checks every step
        simulator = source(**(self.kwargs | more))
        for wrapper in map(_wrapper, self.wrappers):
            simulator = wrapper(simulator)
        if not isinstance(simulator, gymnasium.Env | pettingzoo.ParallelEnv):
            raise InputError(f"{type(simulator).__name__} is neither a Gymnasium Env nor a PettingZoo ParallelEnv.")
        return simulator


def _extras() -> list[str]:
    """Each is named after the module that it brings."""
    installed = metadata.distributions(name="lightning-rl")
    return [extra for package in installed for extra in package.metadata.get_all("Provides-Extra", [])]


def _find(name: str) -> Source:
    """Look up a Gymnasium or PettingZoo id, with an optional `module:` that registers it, or an import path."""
    module, _, env_id = name.rpartition(":")
    registrar = import_module(module) if module else None
    if env_id in gymnasium.registry:
        return gymnasium.registry[env_id]
    if env_id in pettingzoo.parallel_registry:
        return partial(pettingzoo.make, "parallel", pettingzoo.parallel_registry[env_id])
    if hasattr(registrar, env_id) or re.fullmatch(r"\w+(\.\w+)+", name):
        found = _import(name)
        return found.parallel_env if inspect.ismodule(found) else found
    known = [*gymnasium.registry, *pettingzoo.parallel_registry]
    in_a_namespace = [other for other in known if other.endswith(f"/{env_id}")]
    hint = suggestion(in_a_namespace[0] if in_a_namespace else env_id, known)
    raise InputError("no such id is registered." + (hint or f" If a module registers it, write my_module:{env_id}."))


def _import(path: str) -> Any:
    """A module or one of its attributes. Unlike `pkgutil.resolve_name`, this shows why an import failed."""
    module, _, name = path.replace(":", ".").rpartition(".")
    return getattr(__import__(module or name, fromlist=[name]), name)


def _creator(source: Source) -> Any:
    if not isinstance(source, EnvSpec):
        return source
    return load_env_creator(source.entry_point) if isinstance(source.entry_point, str) else source.entry_point


def _parameters(source: Any) -> list[str]:
    creator = _creator(source)
    names = inspect.signature(getattr(creator, "batch_class", creator)).parameters
    return [name for name in names if name not in ("n_envs", "args", "kwargs")]


def _wrapper(given: Any) -> Callable[[Any], Any]:
    """A wrapper, from itself, from its import path, or from a `class_path` with `init_args`."""
    if isinstance(given, str):
        return _import(given)
    if not isinstance(given, dict):
        return given
    if "class_path" not in given or given.keys() - {"class_path", "init_args"}:
        raise InputError(f"an entry of env_wrappers takes class_path and init_args, not {', '.join(given)}.")
    return partial(_import(given["class_path"]), **given.get("init_args", {}))
