"""`torch.compile` for an update: the same code, with its forward pass, backward pass and clipping as one graph."""

from collections.abc import Callable
from typing import Any

import torch

from lightning_rl.errors import RunError


def compiled(function: Callable[..., Any], device: torch.device) -> Callable[..., Any]:
    torch._dynamo.config.trace_autograd_ops = True
    on_cpu = {"options": {"cpp_wrapper": True, "size_asserts": False}}
    how: Any = {"mode": "reduce-overhead"} if device.type == "cuda" else on_cpu  # that mode is CUDA graphs
    graph = torch.compile(function, dynamic=False, **how)

    def call(*args: Any) -> Any:
        try:
            return graph(*args)
        except torch._dynamo.exc.BackendCompilerFailed as error:
            reason = str(error).splitlines()[0]
            raise RunError(f"compile failed: {reason}. It needs a C++ compiler, and Python's header files.") from error

    return call
