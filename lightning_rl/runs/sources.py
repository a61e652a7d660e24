"""What cloning learns from: the teacher that an argument names, and the environment that a dataset names."""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name

from lightning_rl.data.teachers import EnvTeacher, FunctionTeacher, PolicyTeacher, Teacher
from lightning_rl.envs.datasets import ENV_KEY, open_dataset
from lightning_rl.errors import InputError
from lightning_rl.networks import Policy
from lightning_rl.runs.description import Config
from lightning_rl.runs.trust import EXTRA_ENV, Untrusted, checked_config

ENV_ARGUMENTS = ("env", "env_kwargs", "env_wrappers", "last_action_and_reward")


def with_absolute_path[T](source: T) -> T | str:
    """A dataset or a teacher that means the same from any working folder."""
    if not isinstance(source, str | Path) or source == "env" or not Path(source).expanduser().exists():
        return str(source) if isinstance(source, Path) else source
    return str(Path(source).expanduser().absolute())


def make_teacher(given: object, load_policies: Callable[[str], dict[str, Policy]]) -> Teacher:
    if isinstance(given, str):
        if given == "env":
            return EnvTeacher()
        if given.endswith(".ckpt"):
            return PolicyTeacher(load_policies(given))
        try:
            given = resolve_name(given)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"teacher must be env, a .ckpt file or an import path, and {given} fails: {error}"
            ) from error
    given = given() if isinstance(given, type) else given
    if isinstance(given, Teacher):
        return given
    if not callable(given):
        raise InputError(f"teacher must be a function or a Teacher, not {type(given).__name__}.")
    return FunctionTeacher(given)


def environment_of(dataset: str) -> Config:
    """The model's arguments for a dataset's environment. A dataset gets no more trust than a checkpoint does."""
    opened = open_dataset(dataset)
    if isinstance(named := opened.storage.metadata.get(ENV_KEY), dict):
        arguments = {key: named[key] for key in ENV_ARGUMENTS if key in named}
    elif (spec := opened.env_spec) is not None:
        in_extra = f"{str(spec.entry_point).partition('.')[0]}:{spec.id}"
        limit = {"max_episode_steps": spec.max_episode_steps} if spec.max_episode_steps else {}
        arguments = {
            "env": in_extra if EXTRA_ENV.fullmatch(in_extra) else spec.id,
            "env_kwargs": {key: value for key, value in spec.kwargs.items() if key != "render_mode"} | limit,
            "env_wrappers": [
                {"class_path": wrapper.entry_point.replace(":", "."), "init_args": wrapper.kwargs or {}}
                for wrapper in spec.additional_wrappers
            ],
        }
    else:
        raise InputError(f"The dataset {dataset} names no environment to score the agent on. Give model.env.")
    try:
        checked_config({"model": {"class_path": "lightning_rl.BC", "init_args": arguments}}, trust=False)
    except Untrusted as error:
        raise InputError(f"The environment of {dataset} is not a stock one. Name it yourself, in model.env.") from error
    return arguments
