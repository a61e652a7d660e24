"""A model as plain data, `{class_path, init_args}`, which configs and checkpoints hold and from which it is rebuilt."""

import dataclasses
import os
import sys
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import yaml
from jsonargparse import ArgumentError, ArgumentParser, set_parsing_settings
from pytorch_lightning import LightningModule

from lightning_rl.errors import InputError

type Config = dict[str, Any]
"""Options as YAML holds them."""

UNSAVED = "__unsaved__"
"""Stands for a value with no import path, such as a lambda."""

# Wrappers are given as `class_path` entries, and must stay data until there is an environment to wrap.
set_parsing_settings(instantiate_subclass_spec_in_any=False)


def model_parser() -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False)
    parser.add_subclass_arguments(LightningModule, "model", fail_untyped=False)
    return parser


def normalized(parser: ArgumentParser, config: Config) -> Config:
    """The config with every default written out and every class under its shortest path."""
    return yaml.safe_load(parser.dump(parser.parse_object(deepcopy(config)), skip_unset=False))


def describe(cls: type, given: Mapping[str, object]) -> Config:
    # A subclass may fix some arguments of its base. They are among those given, but it would not take them back.
    accepted = ArgumentParser().add_class_arguments(cls, fail_untyped=False)
    accepted_names = {name.partition(".")[0] for name in accepted}
    init_args = {name: value for name, value in given.items() if name in accepted_names}
    if not isinstance(env := init_args.get("env", ""), str):
        path = None if isinstance(env, partial) else _import_path(env)
        elsewhere = path is not None and not path.startswith("__main__.")  # a script's or a notebook's is not
        init_args["env"] = path if elsewhere else {UNSAVED: getattr(env, "__name__", type(env).__name__)}
    description = {"class_path": _plain(cls), "init_args": _plain(init_args)}
    try:
        return (
            description if unsaved_parts(description) else normalized(model_parser(), {"model": description})["model"]
        )
    except ArgumentError:  # Python callers may bend the annotations, and that should not stop their training
        return description


def rebuild(description: Config, live: Mapping[str, object] | None = None) -> Any:
    """`live` holds arguments that no config could, such as an environment."""
    parser = model_parser()
    try:
        config = parser.parse_object({"model": deepcopy(description)})
        if not live:
            return parser.instantiate(config).model
        parser.add_instantiator(lambda cls, **stored: cls(**(stored | dict(live))), LightningModule)
        return parser.instantiate(config).model
    except ArgumentError as error:
        raise InputError(f"The checkpoint's model cannot be rebuilt. {error}") from error
    except ValueError as error:  # the parser wraps whatever a constructor raises
        raise (error.__cause__ if isinstance(error.__cause__, InputError) else error) from None


def without_nulls(config: Any) -> Any:
    """For comparing configs. A new option defaults to null, so one that an earlier release wrote means the same."""
    if not isinstance(config, dict):
        return config
    return {key: without_nulls(value) for key, value in config.items() if value is not None}


def unsaved_parts(description: object) -> list[str]:
    if isinstance(description, dict):
        return [description[UNSAVED]] if UNSAVED in description else unsaved_parts(list(description.values()))
    return [part for item in description for part in unsaved_parts(item)] if isinstance(description, list) else []


def _plain(value: object) -> object:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _plain(vars(value))
    if isinstance(value, partial):
        # jsonargparse makes a partial of its own instantiator, with the class as the last positional argument.
        from_config = getattr(value.func, "__module__", "").startswith("jsonargparse.")
        if from_config or not value.args:
            return {
                "class_path": _plain(value.args[-1] if from_config else value.func),
                "init_args": _plain(value.keywords),
            }
    return _import_path(value) or {UNSAVED: getattr(value, "__qualname__", type(value).__qualname__)}


def _import_path(value: object) -> str | None:
    """The shortest path, which is the public one and so outlives a move between files."""
    name, parts = getattr(value, "__qualname__", ""), str(getattr(value, "__module__", "")).split(".")
    modules = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
    return next(
        (f"{module}.{name}" for module in modules if getattr(sys.modules.get(module), name, None) is value), None
    )
