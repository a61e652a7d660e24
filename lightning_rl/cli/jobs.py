"""Running commands side by side, and passing a stop signal on to them."""

import signal
import subprocess
import sys
import time
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from lightning_rl.runs.signals import STOP_SIGNALS


class Job(NamedTuple):
    name: str
    command: list[str]
    log: Path


def run_jobs(jobs: list[Job], at_a_time: int) -> int | None:
    """Returns the signal that stopped them, if one did."""
    waiting, received = list(jobs), []
    running: dict[subprocess.Popen, Job] = {}

    def pass_on(number: int, _: FrameType | None) -> None:
        received.append(number)
        for process in running:
            process.send_signal(number)

    handlers = {number: signal.signal(number, pass_on) for number in STOP_SIGNALS}
    try:
        while running or (waiting and not received):
            if waiting and not received and len(running) < at_a_time:
                job = waiting.pop(0)
                with job.log.open("ab") as log:
                    # In a session of its own, a run hears Ctrl-C once, from here, and not from the terminal as well.
                    process = subprocess.Popen(job.command, stdout=log, stderr=log, start_new_session=True)
                running[process] = job
                if received:
                    process.send_signal(received[0])
                continue
            time.sleep(0.05)
            for process in [process for process in running if process.poll() is not None]:
                job = running.pop(process)
                count = f"[{len(jobs) - len(waiting) - len(running)}/{len(jobs)}]"
                if process.returncode == 0:
                    print(f"{count} {job.name} finished", flush=True)
                elif not received:
                    last_line = job.log.read_text(errors="replace").strip().rpartition("\n")[2]
                    print(f"{count} {job.name} failed; see {job.log}\n{last_line}", file=sys.stderr)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return received[0] if received else None
