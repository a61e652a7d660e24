"""From losses to an optimiser step, with as little Python as a small network can afford."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, Optimizer


def gradients_of(losses: Sequence[Tensor], parameters: Sequence[Tensor]) -> list[Any]:
    """Of the losses' sum. A parameter that they do not use gets None."""
    gradients = torch.autograd.grad(losses, parameters, allow_unused=True)
    # A fused optimiser walks both in memory order.
    return [
        gradient
        if gradient is None or gradient.stride() == weight.stride()
        else torch.empty_like(weight).copy_(gradient)
        for weight, gradient in zip(parameters, gradients, strict=True)
    ]


def clipped(gradients: list[Any], max_norm: float | None) -> list[Any]:
    """As `clip_grad_norm_`, less its sorting of tensors by device."""
    if max_norm is None:
        return gradients
    given = [gradient for gradient in gradients if gradient is not None]
    if torch.compiler.is_compiling():  # it fuses these, but not the list operations
        scale = max_norm / (torch.stack([gradient.square().sum() for gradient in given]).sum().sqrt() + 1e-6)
        scaled = iter([gradient * scale.clamp(max=1.0) for gradient in given])
    else:
        scale = max_norm / (torch.linalg.vector_norm(torch.stack(torch._foreach_norm(given))) + 1e-6)
        scaled = iter(torch._foreach_mul(given, scale.clamp_(max=1.0)))
    return [None if gradient is None else next(scaled) for gradient in gradients]


class Stepper:
    """Steps an optimiser. For plain fused Adam it calls the kernel itself, which is a third of the cost of `step`."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        self._moments: list[list[Tensor]] = []

    def step(self, gradients: list[Any]) -> None:
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            if parameter.grad is not gradient:  # a tape's are the same tensors each time
                parameter.grad = gradient
        complete = all(gradient is not None for gradient in gradients)
        if complete and self._moments:
            self._step_adam(gradients, self.optimizer.param_groups[0])
            return
        self.optimizer.step()
        group, *others = self.optimizer.param_groups
        if complete and type(self.optimizer) is Adam and not others and group["fused"] and not group["weight_decay"]:
            states = [self.optimizer.state[parameter] for parameter in self.parameters]
            names = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq", "step")
            self._moments = [[state[name] for state in states if name in state] for name in names]
            self._one = torch.ones_like(states[0]["step"])

    def _step_adam(self, gradients: list[Tensor], group: dict[str, Any]) -> None:
        averages, squares, largest, counts = self._moments
        options = {name: group[name] for name in ("lr", "eps", "weight_decay", "amsgrad", "maximize")}
        beta1, beta2 = group["betas"]
        with torch.no_grad():
            torch._foreach_add_(counts, self._one, alpha=1)
            torch._fused_adam_(
                self.parameters, gradients, averages, squares, largest, counts, beta1=beta1, beta2=beta2, **options
            )
