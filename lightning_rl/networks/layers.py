"""Dense layers."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, override

import torch
from torch import Tensor, nn
from torch.compiler import is_exporting
from torch.nn import functional as F

from lightning_rl.errors import check_choice, check_count

LARGE_PRODUCT = 6_000_000
"""Multiplications, from which oneDNN's kernels pay for their set-up."""
MKL_LAGS = all(torch.cpu.get_capabilities().get(name) for name in ("sse4a", "avx512_f"))
"""MKL uses AVX-512 on Intel's processors alone, and only AMD's have SSE4a."""
LARGE_TANH = 12_000
MAX_WIDTH = 32_768


class Linear(nn.Linear):
    """On an AMD processor with AVX-512, a large product goes through a 1x1 convolution.

    That is torch's one differentiable way to oneDNN, which there has twice the speed of its default, MKL.
    """

    @override
    def forward(self, input: Tensor) -> Tensor:
        if not MKL_LAGS or is_exporting() or input.numel() * self.out_features < LARGE_PRODUCT:
            return F.linear(input, self.weight, self.bias)
        n_in, n_out = self.in_features, self.out_features
        if min(n_in, n_out) <= 16 or input.numel() % (16 * n_in) or not input.is_cpu:
            return F.linear(input, self.weight, self.bias)
        images = input.reshape(16, -1, 1, n_in).permute(0, 3, 1, 2)  # torch keeps fewer than 16 from oneDNN
        outputs = F.conv2d(images, self.weight[..., None, None], self.bias)
        return outputs.permute(0, 2, 3, 1).reshape(*input.shape[:-1], n_out)


class Tanh(nn.Tanh):
    """On the CPU, torch's sigmoid is up to ten times as fast as its tanh, which pays for three more operations."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        if not is_exporting() and input.numel() >= LARGE_TANH and input.is_cpu and input.dtype == torch.float32:
            return ((input * 2).sigmoid_() * 2).sub_(1)
        return input.tanh()


Activation = Literal["tanh", "relu", "elu", "silu"]
ACTIVATIONS = {"tanh": Tanh, "relu": nn.ReLU, "elu": nn.ELU, "silu": nn.SiLU}


def mlp(n_in: int, hidden: Sequence[int], n_out: int, activation: Activation, out_gain: float | None) -> nn.Sequential:
    """A perceptron with a linear output.

    Given `out_gain`, it starts orthogonal with its output scaled by that gain, as suits policy gradients
    (Andrychowicz et al. 2021). Otherwise it starts as torch does.
    """
    widths = [n_in, *(check_count("Each width in net_arch", width, high=MAX_WIDTH) for width in hidden), n_out]
    nonlinearity = ACTIVATIONS[check_choice("activation", activation, ACTIVATIONS)]
    linears = [Linear(*pair) for pair in pairwise(widths)]
    if out_gain is not None:
        for linear in linears:
            nn.init.orthogonal_(linear.weight, out_gain if linear is linears[-1] else math.sqrt(2))
            nn.init.zeros_(linear.bias)
    return nn.Sequential(*(layer for linear in linears[:-1] for layer in (linear, nonlinearity())), linears[-1])
