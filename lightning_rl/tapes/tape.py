"""Recording a function of tensors, and playing it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tag, Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode
from torch.utils._pytree import tree_leaves, tree_map_only

from lightning_rl.envs.trees import BRANCHES, Tree, map_tree
from lightning_rl.tapes.kernels import Operation, bind

MOST_BYTES = 2**28
"""A tape keeps every intermediate result. A function that makes more than this has little overhead to lose."""


class Unrecordable(Exception):
    """Playing the operations again would not be the same as calling the function again, or would not pay."""


def is_recording() -> bool:
    return not torch.compiler.is_compiling() and isinstance(_get_current_dispatch_mode(), _Recorder)


def _memory_of(tree: Any) -> set[int]:
    return {leaf.untyped_storage().data_ptr() for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)}


def _flatten(tree: Tree) -> list[Tensor]:
    """In an order that does not depend on how a dict was filled."""
    found = []
    for branch in map(tree.get, sorted(tree)) if isinstance(tree, dict) else tree:
        if isinstance(branch, BRANCHES):
            found += _flatten(branch)
        elif branch is not None:
            found.append(branch)
    return found


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self.read: set[int] = set()
        self.made: set[int] = set()
        self.n_bytes = 0

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _reads_values_or_draws(op, args):
            raise Unrecordable(f"{op} makes the operations depend on the data, or on chance")
        changed = _memory_of(_written_arguments(op, args, kwargs))
        if not changed <= self.made:
            raise Unrecordable(f"{op} changes a tensor from outside")
        result = op(*args, **kwargs)
        given = _memory_of((args, kwargs))
        self.read |= given
        # A view needs no playing: it goes on showing the same memory.
        if (new := _memory_of(result) - given) or changed:
            self.operations.append(Operation(op, *tree_map_only(Tensor, Tensor.detach, (args, kwargs, result))))
            self.made |= new
            self.n_bytes += sum(leaf.nbytes for leaf in tree_leaves(result) if new and leaf is not None)
        if self.n_bytes > MOST_BYTES:
            raise Unrecordable("its results take too much memory")
        return result


def _written_arguments(op: OpOverload, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    if not op._schema.is_mutable or Tag.inplace_view in op.tags:
        return []
    parameters = op._schema.arguments
    given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
    return [given.get(parameter.name) for parameter in parameters if parameter.is_write]


def _reads_values_or_draws(op: OpOverload, args: Any) -> bool:
    if op is torch.ops.aten.index.Tensor:  # only a mask makes its shape vary
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return bool({Tag.data_dependent_output, Tag.dynamic_output_shape, Tag.nondeterministic_seeded} & {*op.tags})


class Tape:
    """One call of a function on the CPU. Other tensors that it reads, such as weights, may change in place.

    All else is fixed by the recording: shapes, Python's numbers and branches, and whatever went through NumPy.

    Attributes:
        inputs: Copies of the arguments. Write new values into them, and then `play`.
        outputs: What the function returned. Each `play` writes over it.
    """

    def __init__(self, function: Callable[..., Any], *args: Tree) -> None:
        self.inputs = map_tree(lambda leaf: leaf.detach().clone(memory_format=torch.contiguous_format), args)
        with _Recorder() as recorder:
            self.outputs = function(*self.inputs)
        self._kernels = [kernel for operation in recorder.operations for kernel in bind(operation)]
        used = recorder.read | _memory_of(self.outputs)
        self._used = [(place, leaf) for place, leaf in enumerate(_flatten(self.inputs)) if _memory_of(leaf) <= used]

    @np.errstate(all="ignore")  # as in torch, an overflow gives infinity in silence
    def play(self) -> None:
        for kernel in self._kernels:
            kernel()

    def __call__(self, tensors: list[Tensor]) -> Any:
        """Play on the leaves of new arguments."""
        for place, own in self._used:
            own.copy_(tensors[place])
        self.play()
        return self.outputs


class Taped:
    """A function of tensor trees, with a tape for each set of shapes. Where none can be recorded, it runs as it is."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.tapes: dict[tuple[Any, ...], Tape | None] = {}

    def __call__(self, *args: Tree) -> Any:
        tensors = _flatten(args)
        shapes = tuple([(tensor.shape, tensor.dtype) for tensor in tensors])
        if shapes not in self.tapes:
            try:
                self.tapes[shapes] = Tape(self.function, *args)
            except Unrecordable:
                self.tapes[shapes] = None
        # Even the first call is played, since a resumed run must round as the unbroken one does.
        tape = self.tapes[shapes]
        return self.function(*args) if tape is None else tape(tensors)
