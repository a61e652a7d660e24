"""Running jobs side by side, and passing a stop signal on to them."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Protocol

import torch

from lightning_rl.cli.jobs import Job
from lightning_rl.cli.launching import Forked
from lightning_rl.errors import Stopped
from lightning_rl.runs.signals import STOP_SIGNALS

VISIBLE = "CUDA_VISIBLE_DEVICES"


class Place(Protocol):
    """Where jobs run."""

    def start(self, job: Job) -> None: ...

    def stop(self, job: Job, number: int) -> None:
        """Send it a signal."""

    def is_over(self, job: Job) -> bool: ...


class ThisMachine:
    """Each job takes the `gpus_each` visible GPUs that the fewest others use. With 0 it sees them all."""

    def __init__(self, gpus_each: int) -> None:
        self.gpus_each, self._processes = gpus_each, dict[Job, Forked | None]()
        self._held: dict[Job, list[str]] = {}

    def start(self, job: Job) -> None:
        taken = [gpu for gpus in self._held.values() for gpu in gpus]
        self._held[job] = own = sorted(visible_gpus(), key=taken.count)[: self.gpus_each]
        self._processes[job] = job.start(os.environ | ({VISIBLE: ",".join(own)} if own else {}), Forked)

    def stop(self, job: Job, number: int) -> None:
        if process := self._processes.get(job):
            process.send_signal(number)

    def is_over(self, job: Job) -> bool:
        if over := (process := self._processes[job]) is None or process.poll() is not None:
            self._held.pop(job, None)
        return over


def visible_gpus() -> list[str]:
    count = torch.cuda.device_count()
    return os.environ.get(VISIBLE, ",".join(map(str, range(count)))).split(",")[:count]


class Runner:
    def __init__(self, place: Place, at_a_time: int) -> None:
        self.place, self.at_a_time = place, at_a_time
        self._running: list[Job] = []
        self._received: list[int] = []

    def run(self, waiting: Iterator[Job], watch: Callable[[Job], None] = lambda _: None) -> Iterator[Job]:
        """Yields each job as it ends. A job is taken only once there is room, and `watch` sees it while it runs.

        After a signal it waits for the jobs to save, and raises `Stopped`.
        """
        with self._passing_signals_on():
            while True:
                while not self._received and len(self._running) < self.at_a_time and (job := next(waiting, None)):
                    self.place.start(job)
                    self._running.append(job)
                    for number in self._received[:1]:
                        self.place.stop(job, number)
                if not self._running:
                    break
                time.sleep(0.05)
                for job in list(self._running):
                    if not self.place.is_over(job):
                        watch(job)
                        continue
                    self._running.remove(job)
                    if job.finished or not self._received:
                        yield job
        if self._received:
            print("Stopped and saved. Run the same command again to resume.", file=sys.stderr)
            raise Stopped(128 + self._received[0])

    def finish(self, jobs: Sequence[Job]) -> None:
        for count, job in enumerate(self.run(iter(jobs)), 1):
            outcome = f"{job.name} finished" if job.finished else job.failure()
            print(f"[{count}/{len(jobs)}] {outcome}", file=sys.stdout if job.finished else sys.stderr, flush=True)

    @contextmanager
    def _passing_signals_on(self) -> Iterator[None]:
        def pass_on(number: int, _: FrameType | None) -> None:
            self._received.append(number)
            for job in self._running:
                self.place.stop(job, number)

        handlers = {number: signal.signal(number, pass_on) for number in STOP_SIGNALS}
        try:
            yield
        except BaseException:
            pass_on(signal.SIGTERM, None)
            raise
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
