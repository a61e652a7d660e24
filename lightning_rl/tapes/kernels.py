"""From a recorded operation to calls that repeat it in the same memory.

Torch can repeat any. Where NumPy has the same operation, it is used on the same memory, because its call costs a fifth
as much. The choice depends on shapes alone, never on a timing, so that every run rounds alike.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

Kernels = list[Callable[[], Any]]
SMALL = 2048
"""Entries, beyond which torch's loops make up for its slower call."""
SHORT_AXIS = 8
LARGE_PRODUCT = 2_000_000
"""Multiplications, from which oneDNN's kernels pay for their set-up."""

UFUNCS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in ("add", "exp", "log", "minimum", "reciprocal", "sqrt", "tanh")},
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "eq": np.equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "logical_and": np.logical_and,
    "bitwise_not": np.logical_not,
}
LOGICAL = (np.logical_and, np.logical_not)
FASTER_AT_ANY_SIZE = (np.exp, np.tanh)
FILLS = {"zeros": 0, "zeros_like": 0, "new_zeros": 0, "ones_like": 1, "scalar_tensor": None}


class Operation(NamedTuple):
    op: OpOverload
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any


def bind(operation: Operation) -> Kernels:
    op, args, kwargs, result = operation
    name = op.overloadpacket.__name__
    if name in FILLS:
        return [partial(result.numpy().fill, args[0] if name == "scalar_tensor" else FILLS[name])]
    ufunc = UFUNCS.get(name.removesuffix("_"))  # in place, the result is the first argument
    dtypes = {leaf.dtype for leaf in tree_leaves(args) if isinstance(leaf, Tensor)}
    if not kwargs and dtypes == {torch.bool if ufunc in LOGICAL else torch.float32}:  # NumPy mixes types otherwise
        shortcut = partial(_elementwise, ufunc) if ufunc else SHORTCUTS.get(name)
        if shortcut and (kernels := shortcut(result, *args)):
            return kernels
    return _by_torch(*operation)


def _by_torch(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> Kernels:
    if op._schema.is_mutable:
        return [partial(op._op, *args, **kwargs)]
    if isinstance(result, Tensor) and (variant := _writing_variant(op)):
        return [partial(variant._op, *args, **kwargs, **{variant._schema.arguments[-1].name: result})]
    kept = tree_leaves(result)

    def compute_and_copy() -> None:
        new = op._op(*args, **kwargs)
        for own, tensor in zip(kept, (new,) if isinstance(new, Tensor) else tree_leaves(new), strict=True):
            if own is not None:
                own.copy_(tensor)

    return [compute_and_copy]


@cache
def _writing_variant(op: OpOverload) -> OpOverload | None:
    """The same operation with one more argument, for its result."""
    wanted = [(argument.name, argument.type) for argument in op._schema.arguments]
    for variant in (getattr(op.overloadpacket, name) for name in op.overloadpacket.overloads()):
        *inputs, last = variant._schema.arguments
        if last.is_out and [(argument.name, argument.type) for argument in inputs] == wanted:
            return variant
    return None


def _elementwise(ufunc: np.ufunc, out: Tensor, *args: Any) -> Kernels:
    if len(args) != ufunc.nin or (out.numel() > SMALL and ufunc not in FASTER_AT_ANY_SIZE):
        return []
    arrays = [arg.numpy() if isinstance(arg, Tensor) else np.array(arg, np.float32) for arg in args]
    return [partial(ufunc, *arrays, out=out.numpy())]


def _product(out: Tensor, left: Tensor, right: Tensor, bias: Tensor | None = None) -> Kernels:
    large = out.numel() * len(right) >= LARGE_PRODUCT and min(*left.shape, *right.shape) > 16
    plain_bias = bias is None or (bias.shape == out.shape[1:] and bias.is_contiguous())  # oneDNN misreads any other
    if large and plain_bias and torch.backends.mkldnn.is_available():
        linear, weight = torch.ops.mkldnn._linear_pointwise.default._op, right.T
        return [lambda: out.copy_(linear(left, weight, bias, "none", [], ""))]
    product: Kernels = [partial(left.numpy().dot, right.numpy(), out.numpy())]
    return product if bias is None else product + bind(Operation(torch.ops.aten.add_.Tensor, (out, bias), {}, out))


def _sum(out: Tensor, values: Tensor, dims: list[int] | None = None, keepdim: bool = False) -> Kernels:
    if values.ndim == 0:
        return []
    if values.ndim == 2 and dims == [0]:  # as for the gradient of each bias
        return _product(out.view(1, -1), torch.ones(1, len(values)), values)
    reduce = partial(np.add.reduce, values.numpy(), tuple(dims) if dims else None, None, out.numpy(), keepdim)
    return [reduce] if values.numel() <= SMALL else []


def _mean(out: Tensor, values: Tensor, *where: Any) -> Kernels:
    total = _sum(out, values, *where)
    return total and [*total, partial(np.divide, out.numpy(), np.float32(values.numel() / out.numel()), out.numpy())]


def _norms(outs: list[Tensor], tensors: list[Tensor], order: float = 2) -> Kernels:
    if order != 2 or not all(tensor.is_contiguous() for tensor in tensors):
        return []
    kernels: Kernels = []
    for out, tensor in zip(outs, tensors, strict=True):
        kernels += _product(out.view(1, 1), tensor.view(1, -1), tensor.view(-1, 1)) + _elementwise(np.sqrt, out, out)
    return kernels


def _scale_each(outs: list[Tensor], tensors: list[Tensor], factor: Any) -> Kernels:
    if not isinstance(factor, Tensor):
        return []
    pairs = zip(outs, tensors, strict=True)
    return [partial(np.multiply, tensor.numpy(), factor.numpy(), out.numpy()) for out, tensor in pairs]


def _stack(out: Tensor, parts: list[Tensor], dim: int = 0) -> Kernels:
    return [
        partial(slot.numpy().__setitem__, ..., part.numpy()) for slot, part in zip(out.unbind(dim), parts, strict=True)
    ]


def _clamp(out: Tensor, values: Tensor, low: Any = None, high: Any = None) -> Kernels:
    kernels = []
    for ufunc, bound in ((np.maximum, low), (np.minimum, high)):
        if bound is not None:
            kernels += _elementwise(ufunc, out, values, bound)
            values = out
    return kernels


def _along_first_axis(function: Callable[..., Tensor], out: Tensor, *args: Any) -> Kernels:
    """Torch's softmax is vectorised along a short axis only if that axis is not the last."""
    axis = next(arg for arg in args if type(arg) is int)
    if out.numel() < SMALL or out.shape[axis] > SHORT_AXIS:
        return []
    moved = [arg.movedim(axis, 0) if isinstance(arg, Tensor) else 0 if type(arg) is int else arg for arg in args]
    target = out.movedim(axis, 0)
    return [lambda: target.copy_(function(*moved))]


def _argmax(out: Tensor, values: Tensor, dim: int | None = None, keepdim: bool = False) -> Kernels:
    return [] if keepdim or not out.is_contiguous() else [partial(values.numpy().argmax, dim, out.numpy())]


SHORTCUTS: dict[str, Callable[..., Kernels]] = {
    "mm": _product,
    "addmm": lambda out, bias, left, right: _product(out, left, right, bias),
    "relu": lambda out, values: _elementwise(np.maximum, out, values, 0.0),
    "pow": lambda out, values, power: _elementwise(np.square, out, values) if type(power) is int and power == 2 else [],
    "clamp": _clamp,
    "clamp_": _clamp,
    "stack": _stack,
    "_log_softmax": partial(_along_first_axis, torch._log_softmax),
    "_log_softmax_backward_data": partial(_along_first_axis, torch._log_softmax_backward_data),
    "sum": _sum,
    "mean": _mean,
    "argmax": _argmax,
    "_foreach_norm": _norms,
    "_foreach_mul": _scale_each,
}
"""Each takes the result and then the arguments, and gives nothing for a case that it leaves to torch."""
