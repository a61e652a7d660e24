"""From a checkpoint file to the model in it."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from torch import nn

from lightning_rl.data.evaluation import Evaluation
from lightning_rl.data.seeding import isolate_rng
from lightning_rl.envs.text import remember
from lightning_rl.errors import InputError
from lightning_rl.networks import Policy
from lightning_rl.runs.checkpoint_file import Checkpoint, get_state, load_fitting, read_checkpoint
from lightning_rl.runs.description import Config, rebuild
from lightning_rl.runs.migrations import conventions_of
from lightning_rl.runs.outputs import without_recorders
from lightning_rl.runs.saving import restore_run
from lightning_rl.runs.trust import checked_config

STAND_IN = "CartPole-v1"
"""Holds the place of a given environment while the rest of a config is checked."""


def load_weights(model: Any, checkpoint: Checkpoint) -> None:
    restore_run(model, checkpoint)
    model.on_load_checkpoint(checkpoint)
    load_fitting(model, checkpoint["state_dict"], "The checkpoint's weights")


def load_model(path: str | Path, trust: bool, env: object = None, **changes: object) -> Any:
    """`env` and `changes` replace stored arguments, and need no trust."""
    checkpoint = read_checkpoint(path)
    description = deepcopy(_description(checkpoint, path, trust))
    stored = description["init_args"]
    if env is not None:
        # A function that stands in for a function takes the same arguments.
        keeps_kwargs = isinstance(stored["env"], dict) == callable(env) or env == stored["env"]
        kwargs = stored.get("env_kwargs") if keeps_kwargs and (callable(env) or isinstance(env, str)) else None
        changes = {"env": env, "env_kwargs": kwargs} | changes
        if kwargs is None and isinstance(stored.get("evaluation"), dict):
            stored["evaluation"]["variants"] = {}
    if description.get("class_path") == "lightning_rl.BC":
        stored.pop("teacher", None)  # acting needs none, and it may be the user's code
    for name in changes:
        stored.pop(name, None)
    stored.setdefault("env", STAND_IN)
    description = without_recorders(checked_config({"model": description}, trust)["model"])
    with isolate_rng():  # the first weights are thrown away, and should not cost the caller's seed
        model = rebuild(description, changes)
    load_weights(model, checkpoint)
    return model


def load_policies(path: str, model: Any, environment: dict[str, object]) -> dict[str, Policy]:
    """A checkpoint's policies, for a model's environment. One that names the model's own policy needs no trust."""
    checkpoint = read_checkpoint(path)
    theirs, own = _description(checkpoint, path, False), model.description
    alike = theirs["class_path"] == own["class_path"]
    alike &= theirs["init_args"].get("policy") == own["init_args"].get("policy")
    if alike and model.conventions.agrees_with(conventions_of(get_state(checkpoint, path)["conventions"])):
        networks = deepcopy(model.networks)
        load_networks(networks, checkpoint, path)
        return dict(zip(model.groups, networks, strict=True))
    opponent = load_model(path, False, evaluation=Evaluation(), **environment)
    return opponent.policies


def load_networks(networks: nn.Module, checkpoint: Checkpoint, path: str) -> None:
    weights = checkpoint["state_dict"].items()
    own = {name.removeprefix("networks."): tensor for name, tensor in weights if name.startswith("networks.")}
    remember(get_state(checkpoint, path)["words"])
    load_fitting(networks, own, f"The weights in {path}")


def _description(checkpoint: Checkpoint, path: str | Path, trust: bool) -> Config:
    description: Config = get_state(checkpoint, path)["config"]["model"]
    if not isinstance(description.get("init_args"), dict):
        checked_config({"model": description}, trust)
        raise InputError(f"{path} does not list its model's arguments.")
    return description
