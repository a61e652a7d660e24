"""Working together with the other processes of a multi-device run. With one process, each of these does nothing."""

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple, cast

import torch
from torch import Tensor, distributed


class Ranks(NamedTuple):
    rank: int = 0
    size: int = 1

    def share(self, total: int) -> slice:
        """This rank's part of a total. The parts differ by one at most."""
        return slice(total * self.rank // self.size, total * (self.rank + 1) // self.size)

    def share_size(self, total: int) -> int:
        return len(range(total)[self.share(total)])

    def sum(self, tensor: Tensor) -> Tensor:
        """In place."""
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def gather[T](self, value: T, everywhere: bool = True) -> list[T]:
        """The value of each rank: on all ranks, or else on rank zero alone and an empty list elsewhere."""
        values = [value] * self.size if everywhere or self.rank == 0 else []
        if self.size > 1 and everywhere:
            distributed.all_gather_object(values, value, _host_group(distributed.group.WORLD))
        elif self.size > 1:
            distributed.gather_object(value, values or None, group=_host_group(distributed.group.WORLD))
        return values

    def average_gradients(self, parameters: Sequence[Tensor]) -> None:
        """One all-reduce for all. Unlike DDP's hooks, it does not care which parameters a loss has used."""
        if self.size == 1:
            return
        for weight in parameters:
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        gradients = [cast(Tensor, weight.grad) for weight in parameters]
        flat = self.sum(torch.cat([gradient.flatten() for gradient in gradients])).div_(self.size)
        for gradient, mean in zip(gradients, flat.split([gradient.numel() for gradient in gradients]), strict=True):
            gradient.copy_(mean.view_as(gradient))


@cache
def _host_group(world: distributed.ProcessGroup) -> distributed.ProcessGroup:
    """Objects travel through main memory. NCCL would put each rank's replay buffer on a GPU first."""
    if distributed.get_backend(world) == "gloo":
        return world
    return cast(distributed.ProcessGroup, distributed.new_group(backend="gloo"))


def end_with_parent() -> None:
    """For a rank that another process has started. In a collective it would wait half an hour for one that has died."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()


def share_cores_with_gloo() -> None:
    """Call before CPU ranks connect, since threads inherit the setting.

    With a rank on every core, Gloo's network thread preempts the thread that holds its lock, and then spins on that
    lock for a whole time slice. Linux's batch policy turns such preemption off, and an all-reduce gets 4x faster.
    """
    with suppress(AttributeError, OSError):  # not Linux, or not allowed
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
