"""A batch spread over worker processes, for simulators slow enough to pay for the messages."""

import multiprocessing
import os
import pickle
import random
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.util import Finalize
from operator import itemgetter
from typing import Any, override

import cloudpickle
import numpy as np

from lightning_rl.envs.checks import explain
from lightning_rl.envs.protocol import BatchedEnv, CannotRestore, Figures, State, Step, View
from lightning_rl.envs.text import text_id, texts_after
from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.envs.wrapper_statistics import Statistics, pooled
from lightning_rl.errors import RunError


class WorkerDied(RunError):
    pass


def _serve(pipe: Connection, pickled_maker: bytes, n_envs: int, variables: dict[str, str]) -> None:
    # Ctrl-C and job schedulers signal the whole process group, and the parent still needs its workers to save.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.environ.update(variables)  # the fork server has those of the time when it started
    env, n_texts_sent = None, 0
    with suppress(EOFError, OSError):  # the parent has closed its end, or died
        while True:
            method, arguments = pipe.recv()
            try:
                env = env or cloudpickle.loads(pickled_maker)(n_envs)
                if method == "seed":  # for simulators that draw from the global generators
                    random.seed(int(arguments[0][0]))
                    np.random.seed(arguments[0][0] % 2**32)  # noqa: NPY002
                reply = (
                    (env.groups, env.study, env.turn_based)
                    if method == "describe"
                    else getattr(env, method)(*arguments)
                )
            except Exception as error:
                reply = error if isinstance(error, CannotRestore) else RunError(explain(error))
            new_texts = texts_after(n_texts_sent)
            n_texts_sent += len(new_texts)
            pipe.send_bytes(
                cloudpickle.dumps((reply, new_texts)) if method == "describe" else pickle.dumps((reply, new_texts))
            )
    if env:
        env.close()


def _concatenate(parts: list[Tree]) -> Tree:
    return map_tree(lambda *arrays: np.concatenate(arrays), *parts)


class SubprocessBatch(BatchedEnv):
    """Each worker holds a share of the copies, made by `make(n_envs)`."""

    fresh_arrays = True

    def __init__(self, make: Callable[[int], BatchedEnv], n_envs: int, n_workers: int) -> None:
        self.n_envs = n_envs
        self._shares = np.array_split(np.arange(n_envs), min(n_workers, n_envs))
        try:
            self._start(make)
        except WorkerDied:  # a Ctrl-C that is meant for the run can reach a worker before it ignores the signal
            self.close()
            self._start(make)

    def _start(self, make: Callable[[int], BatchedEnv]) -> None:
        self._pipes: list[Connection] = []
        processes: list[BaseProcess] = []
        # At exit multiprocessing sends SIGTERM, which the workers ignore, and then waits for them.
        self._release = Finalize(self, _stop, (self._pipes, processes), exitpriority=0)
        # Never `fork`, which is unsafe in a process that has threads or CUDA.
        context = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
        for share in self._shares:
            pipe, far_end = context.Pipe()
            arguments = (far_end, cloudpickle.dumps(make), len(share), dict(os.environ))
            process = context.Process(target=_serve, args=arguments, daemon=True)  # type: ignore[attr-defined]
            process.start()
            far_end.close()
            self._pipes.append(pipe)
            processes.append(process)
        self.groups, self.study, self.turn_based = self._ask("describe", [()] * len(self._shares))[0]

    def _ask(self, method: str, arguments: Iterable[tuple[Any, ...] | None]) -> list[Any]:
        """Call a method in each worker whose arguments are not None."""
        asked = [(pipe, given) for pipe, given in zip(self._pipes, arguments, strict=True) if given is not None]
        try:
            for pipe, given in asked:
                pipe.send((method, given))
            replies, new_texts = zip(*(pipe.recv() for pipe, _ in asked), strict=True)
        except (EOFError, OSError) as error:
            raise WorkerDied("its worker process died") from error
        for text in chain(*new_texts):
            text_id(text)
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return list(replies)

    @override
    def seed(self, seeds: np.ndarray) -> None:
        self._ask("seed", [(seeds[share],) for share in self._shares])

    @override
    def reset(self, rows: np.ndarray) -> dict[str, View]:
        own_rows = [np.flatnonzero(np.isin(share, rows)) for share in self._shares]
        return _concatenate(self._ask("reset", [(own,) if len(own) else None for own in own_rows]))

    @override
    def step(self, actions: dict[str, np.ndarray]) -> Step:
        steps = self._ask("step", [(map_tree(itemgetter(share), actions),) for share in self._shares])
        # A worker in which no episode ended may leave its metrics out.
        examples = {name: values[0] for step in steps for name, values in step.metrics.items()}
        for step in steps:
            for name in examples.keys() - step.metrics.keys():
                step.metrics[name] = np.full((len(step.done), *examples[name].shape), np.nan)
        return _concatenate(steps)

    @override
    def state_dict(self) -> State:
        return {"workers": self._ask("state_dict", [()] * len(self._shares))}

    @override
    def load_state_dict(self, state: State) -> None:
        self._ask("load_state_dict", [(worker,) for worker in state["workers"]])

    @override
    def states(self) -> dict[str, np.ndarray] | None:
        return _concatenate(self._ask("states", [()] * len(self._shares)))

    @override
    def teacher_actions(self) -> dict[str, Tree] | None:
        return _concatenate(self._ask("teacher_actions", [()] * len(self._shares)))

    @override
    def statistics(self) -> Statistics:
        return pooled(self._ask("statistics", [()] * len(self._shares)))

    @override
    def report(self, means: Figures) -> Figures:
        return self._ask("report", [(means,), *[None] * (len(self._shares) - 1)])[0]

    @override
    def close(self) -> None:
        self._release()


def _stop(pipes: list[Connection], processes: list[BaseProcess]) -> None:
    for pipe in pipes:
        pipe.close()
    for process in processes:
        process.join(timeout=5)
        process.kill()
