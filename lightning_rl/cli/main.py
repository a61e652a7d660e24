"""Choosing the command, and turning its errors into messages and exit codes."""

import argparse
import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from lightning_rl.errors import InputError, RunError, check_choice
from lightning_rl.reports.scenes import printable

COMMANDS = {
    "fit": "Train and test an agent, or resume a run with --ckpt_path.",
    "test": "Score a checkpoint, also on a changed environment.",
    "sweep": "Train several seeds and settings in parallel, and compare them.",
    "report": "Write one HTML page for runs and sweeps.",
    "watch": "Show an agent's episodes, as a GIF or a transcript.",
    "play": "Play an environment yourself, in the terminal.",
    "solve": "Plan Baba levels.",
    "list": "Show the shipped experiments.",
}
FAILED, BAD_INPUT = 1, 2


class PlainParser(argparse.ArgumentParser):
    def __init__(self, command: str, **kwargs: object) -> None:
        super().__init__(f"lightning-rl {command}", description=COMMANDS[command], allow_abbrev=False, **kwargs)  # type: ignore[arg-type]

    def error(self, message: str) -> None:  # type: ignore[override]
        raise InputError(f"{message}. See {self.prog} --help.")


def import_lasting(name: str) -> ModuleType:
    """Torch's import makes a million objects that never die. Searching them for cycles would add a quarter to it."""
    if name not in sys.modules:
        gc.disable()
        try:
            import_module(name)
        finally:
            gc.freeze()
            atexit.register(gc.unfreeze)  # or Triton, which torch imports, reports its objects as leaked
            gc.enable()
    return sys.modules[name]


def main(argv: Sequence[str] | None = None) -> int:
    command, *args = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help"):
        print("usage: lightning-rl COMMAND [--help] [options]\n")
        print("\n".join(f"  {name:<7}{purpose}" for name, purpose in COMMANDS.items()))
        return 0
    if "" not in sys.path:
        sys.path.append("")  # the user's own modules, which `python -m` finds but an installed script does not
    try:
        # Imported late, so that help and `list` do not wait for torch.
        return import_lasting(f"lightning_rl.cli.{check_choice('The command', command, COMMANDS)}").run(args)
    except (InputError, RunError) as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
