"""Dense layers."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from torch import nn

from lightning_rl.errors import check_choice, check_count

Activation = Literal["tanh", "relu", "elu", "silu"]
ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU, "silu": nn.SiLU}


def mlp(n_in: int, hidden: Sequence[int], n_out: int, activation: Activation, out_gain: float | None) -> nn.Sequential:
    """A perceptron with a linear output.

    Given `out_gain`, it starts orthogonal with its output scaled by that gain, as suits policy gradients
    (Andrychowicz et al. 2021). Otherwise it starts as torch does.
    """
    widths = [n_in, *(check_count("Each width in net_arch", width) for width in hidden), n_out]
    nonlinearity = ACTIVATIONS[check_choice("activation", activation, ACTIVATIONS)]
    linears = [nn.Linear(*pair) for pair in pairwise(widths)]
    if out_gain is not None:
        for linear in linears:
            nn.init.orthogonal_(linear.weight, out_gain if linear is linears[-1] else math.sqrt(2))
            nn.init.zeros_(linear.bias)
    return nn.Sequential(*(layer for linear in linears[:-1] for layer in (linear, nonlinearity())), linears[-1])
