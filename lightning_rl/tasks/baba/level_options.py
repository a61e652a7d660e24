"""`--level`, for `play` and `watch`."""

from argparse import ArgumentParser, Namespace

from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.errors import InputError
from lightning_rl.tasks.baba.levels import pick_level


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--level", metavar="FILE", help="A file of Baba levels, in the Keke competition's format.")
    parser.add_argument("--id", help="The level in that file. By default its first.")


def recipe(options: Namespace) -> EnvRecipe | None:
    if options.level is not None:
        return EnvRecipe("lightning_rl/BabaLevel-v0", {"level": pick_level(options.level, options.id)})
    if options.id is not None:
        raise InputError("--id needs --level FILE.")
    return None
