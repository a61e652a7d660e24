"""An override on resume is applied, or refused by name. These are the ones that could not be applied."""

from collections.abc import Collection

from lightning_rl.envs.input_files import Digests, changed_file, is_place, with_absolute_paths
from lightning_rl.envs.protocol import State
from lightning_rl.errors import InputError
from lightning_rl.runs.description import Config, without_nulls
from lightning_rl.runs.outputs import without_recorders
from lightning_rl.training.clock import Clock
from lightning_rl.training.schedules import Schedule


def changed_options(saved: State, description: Config) -> list[str]:
    models = map(without_recorders, (saved["config"]["model"], description))
    before, now = ({"class_path": model["class_path"], **model["init_args"]} for model in models)
    pairs = {name: (without_nulls(before.get(name)), without_nulls(now.get(name))) for name in before | now}
    old, new = (kwargs or {} for kwargs in pairs.get("env_kwargs", ({}, {})))
    # A file may move if its digest is known, which `check_files` compares.
    moved = {key: new[key] for key in old.keys() & new.keys() if saved["files"] and is_place(key, new[key])}
    pairs["env_kwargs"] = with_absolute_paths(old) | moved, new
    return [name for name, (old, new) in pairs.items() if old != new and (old or new or name == "compile")]


def check_files(saved: State, files: Digests) -> None:
    if path := changed_file(saved["files"], files):
        raise InputError(
            f"{path} has changed since this run began, and so its game has. Restore it, or start a new run."
        )


def check_overrides(saved: State, description: Config, fixed: Collection[str], schedules: dict[str, Schedule]) -> None:
    """Compare a model with the state that it is about to resume from."""
    changed, now = changed_options(saved, description), description["init_args"]
    for name in changed:
        if name == "class_path" or name in fixed:
            raise InputError(f"model.{name} cannot change on resume: the saved state depends on it. Start a new run.")

    clock = Clock(**saved["clock"])
    clock.change_budget(int(now.get("total_timesteps", clock.budget)))
    for name in changed:
        if clock.env_steps >= clock.budget and name != "evaluation":
            raise InputError(
                f"The change to model.{name} would do nothing: the run is already at step {clock.env_steps:,}. "
                "Raise model.total_timesteps above that."
            )

    for name, schedule in schedules.items():
        old = Schedule(**saved["schedules"][name]) if name in saved["schedules"] else schedule
        corners = [max(corner, clock.progress) for corner in (0, old.fraction, schedule.fraction, 1)]
        if schedule != old and all(schedule.at(corner) == old.at(corner) for corner in corners):
            raise InputError(f"The change to the {name} schedule would do nothing: that part is over. Change its end.")
