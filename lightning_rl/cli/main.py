"""Choosing the command, and turning its errors into messages and exit codes."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from lightning_rl.commands import COMMANDS
from lightning_rl.errors import InputError, RunError, Stopped, check_choice
from lightning_rl.reports.scenes import printable

FAILED, BAD_INPUT = 1, 2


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
        print("\n".join(f"  {name:<7}{purpose}" for name, (purpose, _) in COMMANDS.items()))
        return 0
    if "" not in sys.path:
        sys.path.append("")  # the user's own modules, which `python -m` finds but an installed script does not
    try:
        # Imported late, so that help and `list` do not wait for torch.
        return import_lasting(COMMANDS[check_choice("The command", command, COMMANDS)].module).run(args)
    except (InputError, RunError) as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except Stopped as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def program() -> int:
    """`main`, for a process that then ends. Freeing torch's objects one by one would keep it for two more seconds."""
    # Registered first, it runs last, and hides only Triton's list of the objects that were not freed.
    atexit.register(lambda: os.dup2(os.open(os.devnull, os.O_WRONLY), 2))
    code = main()
    atexit.unregister(gc.unfreeze)
    return code
