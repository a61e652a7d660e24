"""A device that computes on the CPU, refuses what a GPU would, and counts what would be slow on one.

Importing this registers the device for good, so only a process of its own may do that.
"""

from collections import Counter

import torch
from pytorch_lightning.accelerators import CPUAccelerator
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from lightning_rl.training.ranks import Ranks

_setup_privateuseone_for_python_backend("standin")
DEVICE, aten = torch.device("standin:0"), torch.ops.aten
counts = Counter()
"""`uploads`, and `waits`: each time that the host cannot go on until the device has caught up."""

WAITING = {aten._local_scalar_dense, aten.nonzero, aten._unique2, aten.masked_select, aten.equal, aten.bincount}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        if inner.dtype == torch.float64:
            raise TypeError("The device has no float64.")
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset(), "dtype": inner.dtype}
        return torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=DEVICE, **layout)

    def __init__(self, inner):
        self.inner = inner

    def __repr__(self):
        return f"OnDevice({self.inner!r})"

    def __tensor_flatten__(self):
        return ["inner"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return OnDevice(parts["inner"])

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)

    def tolist(self):
        return self.detach().cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        kwargs, kind = dict(kwargs or {}), operation.overloadpacket
        if kind is aten.copy_:
            return _copy(*args, **kwargs)
        _check(kind, args, kwargs)
        leaves_device = kwargs.get("device") == torch.device("cpu")
        counts["waits"] += kind in WAITING or (leaves_device and kind is aten._to_copy)
        on_host = tree_map(_inner, (args, kwargs | ({"device": "cpu"} if kwargs.get("device") else {})))
        result = operation(*on_host[0], **on_host[1])
        if leaves_device:
            return result
        wrapped = tree_map(lambda x: OnDevice(x) if isinstance(x, torch.Tensor) else x, result)
        return wrapped if wrapped is None else return_and_correct_aliasing(operation, args, kwargs, wrapped)


def _inner(value):
    return value.inner if isinstance(value, OnDevice) else value


def _check(kind, args, kwargs):
    if kind in INDEXING:  # a GPU takes indices from the host, and waits for them, or to count a mask
        indices, args = [index for index in args[1] if index is not None], (args[0], *args[2:])
        counts["waits"] += any(index.is_cpu or index.dtype == torch.bool for index in indices)
        if args[0].is_cpu:
            raise RuntimeError("A tensor on the CPU is indexed from the device.")
        args = args[:1]
    if any(isinstance(x, torch.Tensor) and x.is_cpu and x.ndim for x in tree_leaves((args, kwargs))):
        raise RuntimeError(f"{kind} got tensors on two devices.")


def _copy(target, source, non_blocking=False):
    if target.is_cpu != source.is_cpu:
        counts["uploads"] += source.is_cpu
        counts["waits"] += target.is_cpu or not non_blocking
    _inner(target).copy_(_inner(source))
    return target


def _factory(operation):
    def make(*args, **kwargs):
        return OnDevice(operation(*args, **kwargs | {"device": "cpu"}))

    return make


library = torch.library.Library("aten", "IMPL")
for factory in (aten.empty.memory_format, aten.empty_strided.default, aten.eye.default):
    library.impl(factory, _factory(factory), "PrivateUse1")
for factory in (aten.arange.default, aten.arange.start, aten.arange.start_step):
    library.impl(factory, _factory(factory), "PrivateUse1")
library.impl("_copy_from", lambda source, target, *rest: _copy(target, source, *rest), "PrivateUse1")
for recurrence in (aten.gru.input, aten.lstm.input):  # torch would ask the device for fused cells
    library.impl(recurrence, decomposition_table[recurrence], "AutogradPrivateUse1")


class Generator(torch.Generator):
    device = None

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.device = torch.device(device)
        return generator


def _sum_on_device(ranks, tensor):
    if tensor.is_cpu:
        raise RuntimeError("NCCL cannot add up tensors on the CPU.")
    return tensor


torch.Generator, Ranks.sum = Generator, _sum_on_device


class StandIn(CPUAccelerator):
    def setup_device(self, device):
        pass
