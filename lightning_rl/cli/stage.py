"""The environment that `play` and `watch` show, from their options. Without a checkpoint it needs no torch."""

import argparse
from dataclasses import replace
from importlib import import_module
from typing import Any

from lightning_rl.cli.configs import find_config
from lightning_rl.cli.free_form import set_entry, take_entries
from lightning_rl.commands import ENV_OPTIONS
from lightning_rl.envs.curriculum import Curriculum
from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.errors import InputError, check_count
from lightning_rl.files import read_text


def parse_stage(parser: argparse.ArgumentParser, args: list[str]) -> argparse.Namespace:
    parser.epilog = "--model.env_kwargs.NAME VALUE changes an argument of the environment."
    parser.add_argument("--ckpt_path", help="The agent.")
    parser.add_argument("--trust", action="store_true", help="Let the checkpoint name, and so run, your own code.")
    parser.add_argument("--model.env", dest="env", metavar="ID", help="Another environment.")
    for module in ENV_OPTIONS:
        import_module(module).add_options(parser)
    parser.add_argument("--seed", type=int, help="Of the first episode.")
    args, entries = take_entries(args)
    options = parser.parse_args(args)
    options.changes = entries.pop("env_kwargs", [])
    if entries:
        raise InputError(f"{parser.prog} takes no --model.{next(iter(entries))}.")
    if options.seed is not None:
        check_count("--seed", options.seed, 0, 2**32 - 1)
    options.recipe = next(filter(None, [import_module(module).recipe(options) for module in ENV_OPTIONS]), None)
    return options


def recipe_in(config: str) -> EnvRecipe:
    import yaml
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    path = find_config(config)
    try:
        model: Any = OmegaConf.to_container(OmegaConf.create(read_text(path)), resolve=True)["model"]  # type: ignore[index,call-overload]
        given = model.get("init_args", model)
        kwargs = given.get("env_kwargs") or {}
        return EnvRecipe(given["env"], kwargs | Curriculum(kwargs).final(), given.get("env_wrappers") or ())
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise InputError(f"{path} cannot be read: {' '.join(str(error).split())}") from error
    except (LookupError, TypeError, AttributeError, AssertionError) as error:
        raise InputError(f"{path} names no environment under model.init_args.env.") from error


def staged(options: argparse.Namespace, recipe: EnvRecipe | None) -> EnvRecipe:
    """The recipe of a config or a checkpoint, as the options change it."""
    if options.recipe is not None:
        recipe = options.recipe
    elif options.env is not None:
        recipe = EnvRecipe(options.env, last_action_and_reward=bool(recipe and recipe.last_action_and_reward))
    if recipe is None:
        raise InputError("Give a --config, a --ckpt_path or a --model.env. See --help for more ways.")
    kwargs = dict(recipe.kwargs)
    for keys, value in options.changes:
        set_entry(kwargs, keys, value)
    return replace(recipe, kwargs=kwargs)
