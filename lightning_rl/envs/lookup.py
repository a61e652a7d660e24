"""From the names in a config to the environments and wrappers that they stand for."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from importlib import import_module, metadata
from typing import Any

import gymnasium
import pettingzoo
from gymnasium.envs.registration import EnvSpec, load_env_creator

from lightning_rl.errors import InputError, suggestion

type Simulator = gymnasium.Env | pettingzoo.ParallelEnv | pettingzoo.AECEnv
type Source = EnvSpec | Callable[..., Simulator]
"""What makes one environment."""
type Wrapper = Callable[[Simulator], Simulator]
type GivenWrapper = Wrapper | str | dict


def extras() -> list[str]:
    """Each is named after the module that it brings."""
    installed = metadata.distributions(name="lightning-rl")
    return [extra for package in installed for extra in package.metadata.get_all("Provides-Extra", [])]


def find_source(name: str) -> Source:
    """Look up a Gymnasium or PettingZoo id, with an optional `module:` that registers it, or an import path."""
    module, _, env_id = name.rpartition(":")
    module = module or "ale_py" * env_id.startswith("ALE/")
    registrar = import_module(module) if module else None
    if env_id in gymnasium.registry:
        return gymnasium.registry[env_id]
    if env_id in pettingzoo.parallel_registry:
        return partial(pettingzoo.make, "parallel", pettingzoo.parallel_registry[env_id])
    if env_id in pettingzoo.aec_registry:
        return partial(pettingzoo.make, "aec", pettingzoo.aec_registry[env_id])
    if hasattr(registrar, env_id) or re.fullmatch(r"\w+(\.\w+)+", name):
        found = _import(name)
        return getattr(found, "parallel_env", None) or found.env if inspect.ismodule(found) else found
    known = [*gymnasium.registry, *pettingzoo.aec_registry, *pettingzoo.parallel_registry]
    in_a_namespace = [other for other in known if other.endswith(f"/{env_id}")]
    hint = suggestion(in_a_namespace[0] if in_a_namespace else env_id, known)
    raise InputError("no such id is registered." + (hint or f" If a module registers it, write my_module:{env_id}."))


def _import(path: str) -> Any:
    """A module or one of its attributes. Unlike `pkgutil.resolve_name`, this shows why an import failed."""
    module, _, name = path.replace(":", ".").rpartition(".")
    return getattr(__import__(module or name, fromlist=[name]), name)


def creator_of(source: Source) -> Any:
    if not isinstance(source, EnvSpec):
        return source
    return load_env_creator(source.entry_point) if isinstance(source.entry_point, str) else source.entry_point


def parameters_of(source: Source) -> list[str]:
    creator = creator_of(source)
    names = inspect.signature(getattr(creator, "batch_class", creator)).parameters
    return [name for name in names if name not in ("n_envs", "args", "kwargs")]


def as_wrapper(given: GivenWrapper) -> Wrapper:
    """A wrapper, from itself, from its import path, or from a `class_path` with `init_args`."""
    if isinstance(given, str):
        return _import(given)
    if not isinstance(given, dict):
        return given
    if "class_path" not in given or given.keys() - {"class_path", "init_args"}:
        raise InputError(f"an entry of env_wrappers takes class_path and init_args, not {', '.join(given)}.")
    return partial(_import(given["class_path"]), **given.get("init_args", {}))


def class_of(given: GivenWrapper) -> object:
    return getattr(wrapper := as_wrapper(given), "func", wrapper)
