"""An update as one `torch.compile` graph: the loss, its gradient, the clipping and the optimiser.

With a small network, an update's time goes into calls and not into arithmetic, so only the whole step is worth it.
"""

import logging
import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, override

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad

from lightning_rl.training.losses import LossFunction, Report, total_and_report
from lightning_rl.training.traced import TracedOptimizer, static

OPTIONS = {"size_asserts": False, "fallback_random": True}  # the last draws the numbers that the plain step would
CPU_OPTIONS = {"cpp_wrapper": True, "cpp.use_decompose_tanh": True}
CUDA_OPTIONS = {"triton.cudagraphs": True}
MAX_GRAPHS = 6
"""For one loss. Each new shape takes one, and so does each new value of a Python number that the loss reads."""
UNCHANGING = re.compile(
    r"^DUPLICATE_INPUT|__import_torch|__import__\('torch'\)|__builtins|^DICT_NOT_CONTAINS .*__mro__"
)
"""Guards on torch's own code and on the layout of base classes. If torch renames them, they are only checked again."""

type CompiledStep[Inputs] = Callable[[Inputs], tuple[Sequence[Tensor | None], Report]]
"""Returns the gradient of each parameter, or None for a frozen one."""


class _LossModule(nn.Module):
    """`functional_call` swaps a module's weights only while it calls `forward`."""

    def __init__(self, owner: nn.Module, loss: LossFunction[Any], total_name: str) -> None:
        super().__init__()
        self.owner, self.loss, self.total_name = owner, loss, total_name

    @override
    def forward(self, inputs: object) -> tuple[Tensor, Report]:
        return total_and_report(self.loss(inputs), self.total_name)


def compiled_step[Inputs](
    loss: LossFunction[Inputs],
    owner: nn.Module,
    parameters: Sequence[Tensor],
    total_name: str,
    optimizer: TracedOptimizer | None,
) -> CompiledStep[Inputs]:
    """Without `optimizer` it stops at the gradients. A call raises if the loss cannot be traced or compiled.

    Args:
        owner: The module that holds every weight which the loss reads.
        parameters: Those to differentiate, unless they are frozen. Freezing or thawing one needs a new step.
    """
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # it warns of CUDA on a machine without
    module = _LossModule(owner, loss, total_name)
    index_of = {weight: index for index, weight in enumerate(parameters)}
    named = list(module.named_parameters(remove_duplicate=False))
    own = [(name, index_of[weight]) for name, weight in named if weight in index_of]
    others = [(name, weight) for name, weight in named if weight not in index_of and weight.requires_grad]
    # The next replay of any CUDA graph may overwrite this one's outputs.
    kept = [static(torch.zeros_like(weight)) for weight in parameters if weight.is_cuda]

    def step(inputs: Inputs) -> tuple[Sequence[Tensor | None], Report]:
        names: list[tuple[str, ...]] = []

        def total_of(trained: dict[int, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
            weights = {name: weight.detach() for name, weight in others}
            weights |= {name: trained[index] for name, index in own if index in trained}
            total, report = functional_call(module, weights, (inputs,), tie_weights=False)
            names.append(report.names)
            return total, (total, report.values)

        trained = {index: weight.detach() for index, weight in enumerate(parameters) if weight.requires_grad}
        found, (total, values) = grad(total_of, has_aux=True)(trained)
        if total.requires_grad:
            raise RuntimeError("the loss reaches a weight other than through its module, which would get no gradient")
        gradients: Sequence[Tensor | None] = [found.get(index) for index in range(len(parameters))]
        with torch.no_grad():
            gradients = gradients if optimizer is None else optimizer.step(parameters, gradients)
            for held, gradient in zip(kept, gradients, strict=False):
                if gradient is not None:
                    held.copy_(gradient)
        return () if kept else gradients, Report(names[0], values)

    fixed = {id(each) for each in (*owner.parameters(), *kept, *chain(*(optimizer.states if optimizer else ())))}

    def worth_checking(guards: Sequence[Any]) -> list[bool]:
        """Each call checks that its graph still holds. Checking all that cannot change took as long as the step."""
        return [
            guard.name.startswith("inputs")
            or not (
                UNCHANGING.search(f"{guard.guard_type} {guard.name}") or (guard.has_value and id(guard.value) in fixed)
            )
            for guard in guards
        ]

    options = OPTIONS | (CUDA_OPTIONS if kept else CPU_OPTIONS) | {"guard_filter_fn": worth_checking}
    compiled = torch.compile(  # type: ignore[call-overload]  # its overloads lack the last two
        step, fullgraph=True, dynamic=False, options=options, recompile_limit=MAX_GRAPHS, isolate_recompiles=True
    )
    results = [held.data if weight.requires_grad else None for held, weight in zip(kept, parameters, strict=False)]

    def replay(inputs: Inputs) -> tuple[Sequence[Tensor | None], Report]:
        torch.compiler.cudagraph_mark_step_begin()
        _, report = compiled(inputs)
        return results, report._replace(values=report.values.clone())

    return replay if kept else compiled
