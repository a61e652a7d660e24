"""`torch.compile` for an update: the same code, with its forward pass, backward pass and clipping as one graph."""

import os
import shutil
from collections.abc import Callable, Iterable
from typing import Any

import torch
from gymnasium import spaces

from lightning_rl.envs import Group
from lightning_rl.networks import ActorCritic, Policy, QNetwork, SpaceEncoder

WORTHWHILE_UPDATES = 200_000
"""Compiling takes up to a minute, and saves a small update about 0.4 ms."""


def has_cpp_compiler() -> bool:
    return shutil.which(os.environ.get("CXX", "g++")) is not None


def pays_to_compile(n_updates: float, groups: Iterable[Group], policies: Iterable[Policy]) -> bool:
    """Only for the default perceptrons on vectors, which are known to compile whole."""
    vectors = all(isinstance(space, spaces.Box) and len(space.shape) == 1 for _, space, _ in groups)
    plain = all(
        type(policy) in (ActorCritic, QNetwork) and type(policy.encoder) is SpaceEncoder and policy.memory is None
        for policy in policies
    )
    return n_updates >= WORTHWHILE_UPDATES and vectors and plain and has_cpp_compiler()


def compiled(
    function: Callable[..., Any], device: torch.device, on_failure: Callable[[str], None]
) -> Callable[..., Any]:
    """If the compiler fails, `on_failure` is told why. Unless that raises, the function runs as it is from then on."""
    torch._dynamo.config.trace_autograd_ops = True
    on_cpu = {"options": {"cpp_wrapper": True, "size_asserts": False}}
    how: Any = {"mode": "reduce-overhead"} if device.type == "cuda" else on_cpu  # that mode is CUDA graphs
    current = torch.compile(function, dynamic=False, **how)

    def call(*args: Any) -> Any:
        nonlocal current
        try:
            return current(*args)
        except torch._dynamo.exc.BackendCompilerFailed as error:
            on_failure(f"{str(error).splitlines()[0]}. It needs a C++ compiler, and Python's header files.")
            current = function
            return function(*args)

    return call
