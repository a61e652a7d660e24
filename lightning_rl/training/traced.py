"""The steps of torch's optimisers in plain operations, which can be part of a compiled graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

NEGLIGIBLE = 1e-32


class TracedOptimizer:
    """Adam, AdamW, or SGD without momentum, on the state of a torch optimiser. It also clips."""

    @staticmethod
    def suits(optimizer: Optimizer) -> bool:
        options = (group.get(name) for group in optimizer.param_groups for name in ("amsgrad", "maximize", "momentum"))
        return type(optimizer) in (Adam, AdamW, SGD) and not any(options)

    def __init__(self, optimizer: Optimizer, parameters: Sequence[Tensor], max_grad_norm: float | None) -> None:
        self.groups, self.max_grad_norm = optimizer.param_groups, max_grad_norm
        group_of = {weight: index for index, group in enumerate(self.groups) for weight in group["params"]}
        self.places = [group_of[weight] for weight in parameters]
        self.states = [
            [] if type(optimizer) is SGD else _adam_state(optimizer, weight, self.groups[group_of[weight]])
            for weight in parameters
        ]
        # A graph is compiled anew for each value of a Python number, so the rates are tensors.
        self.rates, self._rates = static(parameters[0].new_zeros(len(self.groups))), list[float]()

    def read_rates(self) -> None:
        if (rates := [float(group["lr"]) for group in self.groups]) != self._rates:
            self._rates = rates
            for held, rate in zip(self.rates, rates, strict=True):
                held.fill_(rate)

    def step(self, parameters: Sequence[Tensor], gradients: Sequence[Tensor | None]) -> list[Tensor | None]:
        """Returns the clipped gradients."""
        if self.max_grad_norm is not None:
            norm = torch.stack([each.square().sum() for each in gradients if each is not None]).sum().sqrt()
            scale = (self.max_grad_norm / (norm + 1e-6)).clamp(max=1.0)
            gradients = [None if each is None else each * scale for each in gradients]
        for weight, gradient, place, state in zip(parameters, gradients, self.places, self.states, strict=True):
            if gradient is None:
                continue
            group, rate = self.groups[place], self.rates[place]
            if (decay := group["weight_decay"]) and group.get("decoupled_weight_decay"):
                weight.mul_(1 - rate * decay)
            elif decay:
                gradient = gradient + decay * weight
            weight.sub_(_adam_move(gradient, rate, group, *state) if state else rate * gradient)
        return list(gradients)


def _adam_state(optimizer: Optimizer, weight: Tensor, group: dict[str, Any]) -> list[Tensor]:
    if not (state := optimizer.state[weight]):
        state["step"] = torch.zeros((), device=weight.device if group["fused"] or group["capturable"] else "cpu")
        state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(weight), torch.zeros_like(weight)
    return [static(state[name]) for name in ("step", "exp_avg", "exp_avg_sq")]


def _adam_move(
    gradient: Tensor, rate: Tensor, group: dict[str, Any], count: Tensor, mean: Tensor, square: Tensor
) -> Tensor:
    """What to take from the weight (Kingma and Ba 2015). The count and the averages change in place."""
    beta1, beta2 = group["betas"]
    count.add_(1)
    mean.copy_(_flushed(mean.lerp(gradient, 1 - beta1)))
    square.copy_(_flushed(square.lerp(gradient.square(), 1 - beta2)))
    first, second = (1 - beta ** count.clamp(max=20 / (1 - beta)) for beta in (beta1, beta2))
    # Stacking stores these two. Otherwise the compiler would work out the powers again for every weight.
    size, correction = torch.stack([rate / first, second.rsqrt().to(rate.device)])
    return size * mean / (square.sqrt() * correction + group["eps"])


def _flushed(average: Tensor) -> Tensor:
    """A dead unit's averages decay into subnormal numbers and stay there, and processors are slow with those."""
    return average.masked_fill(average.abs() < NEGLIGIBLE, 0.0)


def static(tensor: Tensor) -> Tensor:
    """The same memory. A CUDA graph may write in place only to parameters, since it knows that those stay put."""
    return nn.Parameter(tensor, requires_grad=False) if tensor.is_cuda else tensor
