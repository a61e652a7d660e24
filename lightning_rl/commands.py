"""The commands of the command line, to which a task adds its own, and what their modules share."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, override

from lightning_rl.errors import InputError


class Command(NamedTuple):
    purpose: str
    module: str
    """It has `run(args)`, which returns the exit code. It is imported only to be run, so that help is quick."""


COMMANDS = {
    name: Command(purpose, f"lightning_rl.cli.{name}")
    for name, purpose in {
        "fit": "Train and test an agent, or resume a run with --ckpt_path.",
        "test": "Score a checkpoint, also on a changed environment.",
        "sweep": "Train several seeds and settings in parallel, and compare them.",
        "tune": "Search for the best settings within ranges, and score them on fresh seeds.",
        "report": "Write one HTML page for runs and sweeps.",
        "watch": "Show an agent's episodes, as a GIF or a transcript.",
        "record": "Write an agent's episodes as a Minari dataset.",
        "export": "Write an agent as an ONNX model or a torch.export program.",
        "play": "Play an environment yourself, in the terminal.",
        "list": "Show the shipped experiments.",
    }.items()
}
ENV_OPTIONS: list[str] = []
"""Modules that give `play` and `watch` more ways to name an environment.

Each has `add_options(parser)`, and `recipe(options)`, which returns an `EnvRecipe` or None.
"""


class PlainParser(argparse.ArgumentParser):
    def __init__(self, command: str, **kwargs: Any) -> None:
        super().__init__(f"lightning-rl {command}", description=COMMANDS[command].purpose, allow_abbrev=False, **kwargs)

    @override
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def check_output(path: Path, *suffixes: str) -> Path:
    """Refuse it before the work is done. The suffix also keeps a slip from overwriting a checkpoint or a config."""
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must be a file that ends in {' or '.join(suffixes)}.")
    return path
