"""From a checkpoint file to the model in it."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from lightning_rl.data.seeding import isolate_rng
from lightning_rl.errors import InputError
from lightning_rl.runs.checkpoint_file import Checkpoint, get_state, load_fitting, read_checkpoint
from lightning_rl.runs.description import Config, rebuild, unsaved_parts
from lightning_rl.runs.outputs import without_recorders
from lightning_rl.runs.trust import checked_config

STAND_IN = "CartPole-v1"
"""Holds the place of a given environment while the rest of a config is checked."""


def load_weights(model: Any, checkpoint: Checkpoint) -> None:
    model.restore_run(checkpoint)
    model.on_load_checkpoint(checkpoint)
    load_fitting(model, checkpoint["state_dict"], "The checkpoint's weights")


def load_model(path: str | Path, trust: bool, env: object = None, **changes: object) -> Any:
    """`env` and `changes` replace stored arguments, and need no trust."""
    checkpoint = read_checkpoint(path)
    description = deepcopy(get_state(checkpoint, path)["config"]["model"])
    stored = description["init_args"]
    if env is not None:
        # A function that stands in for a function takes the same arguments.
        keeps_kwargs = isinstance(stored["env"], dict) == callable(env) or env == stored["env"]
        kwargs = stored.get("env_kwargs") if keeps_kwargs and (callable(env) or isinstance(env, str)) else None
        changes = {"env": env, "env_kwargs": kwargs} | changes
        if kwargs is None and isinstance(stored.get("evaluation"), dict):
            stored["evaluation"]["variants"] = {}
    for name in changes:
        stored.pop(name, None)
    stored.setdefault("env", STAND_IN)
    description = without_recorders(checked_config({"model": description}, trust)["model"])
    with isolate_rng():  # the first weights are thrown away, and should not cost the caller's seed
        model = rebuild(description, changes)
    load_weights(model, checkpoint)
    return model


def load_opponent(path: str, own: Config, arguments: dict[str, object]) -> Any:
    """A model for the same environment. It needs no trust for classes that the run names itself."""
    theirs = get_state(read_checkpoint(path, lazily=True), path)["config"]["model"]
    if unsaved_parts(theirs["init_args"].get("policy")):
        raise InputError(f"The policy in evaluation.opponent was built in Python, and {path} cannot rebuild it.")
    return load_model(path, _classes(theirs) <= _classes(own), **arguments)


def _classes(value: object, key: str = "") -> set[str]:
    """Every text that could name code."""
    if isinstance(value, dict):
        return set().union(*(_classes(item, name) for name, item in value.items() if name not in ("env", "opponent")))
    if isinstance(value, list):
        return set().union(*(_classes(item, key) for item in value))
    return {value} if isinstance(value, str) else set()
