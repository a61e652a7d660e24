"""Starting a command of this program in a process of its own, with its output in a log."""

import gc
import io
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from typing import BinaryIO

PACKAGE = "lightning_rl"


def spawn(args: list[str], log: BinaryIO, variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", PACKAGE, *args]
    # In a session of its own, a run hears Ctrl-C once, from its runner, and not from the terminal as well.
    return subprocess.Popen(command, stdout=log, stderr=log, env=variables, start_new_session=True)


class Forked:
    """As `spawn`, but from a server that has imported torch and Lightning once, which saves each run some seconds."""

    def __init__(self, args: list[str], log: BinaryIO, variables: Mapping[str, str]) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([f"{PACKAGE}.cli.fit"])
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server inherits this, and so survives Ctrl-C
        forkserver.ensure_running()
        signal.signal(signal.SIGINT, handler)
        with Connection(os.dup(log.fileno()), readable=False) as output:  # the one kind of open file that can be sent
            self._process = context.Process(target=_run, args=(args, output, dict(variables)))
            self._process.start()

    def poll(self) -> int | None:
        return self._process.exitcode

    def send_signal(self, number: int) -> None:
        if self._process.pid and self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)


def _run(args: list[str], output: Connection, variables: dict[str, str]) -> None:
    gc.freeze()
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for descriptor in (1, 2):
        os.dup2(output.fileno(), descriptor)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv[1:] = args
    try:
        runpy.run_module(PACKAGE, run_name="__main__", alter_sys=True)  # Lightning starts more ranks by that name
    finally:
        # A forked process ends without closing the files that a user's code has left open.
        for file in gc.get_objects():
            if issubclass(type(file), io.IOBase):
                with suppress(ValueError, OSError):
                    file.flush()
