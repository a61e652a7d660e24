"""A GRU through time on the CPU, where torch's own makes about 45 calls a step. This makes 8."""

from typing import override

import torch
from torch import Tensor, nn
from torch.autograd.function import FunctionCtx, once_differentiable
from torch.nn import functional as F


def unroll_gru(gru: nn.RNNBase, inputs: Tensor, state: Tensor, start: Tensor) -> Tensor:
    """The [time, row, size] outputs of a one-layer GRU, whose state is zeroed wherever [time, row] `start` is set."""
    (input_weight, weight, input_bias, bias), *_ = gru.all_weights
    projected = F.linear(inputs, input_weight, input_bias).to(weight.dtype)
    return _Recurrence.apply(projected, state.to(weight.dtype), start, weight, bias)


class _Context(FunctionCtx):
    saved_tensors: tuple[Tensor, ...]


class _Recurrence(torch.autograd.Function):
    """Cho et al. (2014), in torch's form. With x the projected input, and g = W h + b:

    r = sigmoid(x_r + g_r), z = sigmoid(x_z + g_z), n = tanh(x_n + r g_n), and the next state is (1 - z) n + z h.
    """

    @staticmethod
    @override
    def forward(ctx: _Context, x: Tensor, state: Tensor, start: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        size, transposed = state.shape[-1], weight.T
        gates, (n, outputs) = torch.empty_like(x), (x.new_empty(*start.shape, size) for _ in range(2))
        parts = (gates, gates[..., : 2 * size], x[..., : 2 * size], *gates.chunk(3, -1), x[..., 2 * size :], n, outputs)
        h, steps = state, zip(start.any(1).tolist(), *(part.unbind() for part in parts), strict=True)
        for time, (resets, g, g_rz, x_rz, r, z, g_n, x_n, candidate, output) in enumerate(steps):
            h = h.masked_fill(start[time, :, None], 0.0) if resets else h
            torch.addmm(bias, h, transposed, out=g)
            g_rz.add_(x_rz).sigmoid_()  # g now holds r, z and g_n
            h = torch.lerp(torch.addcmul(x_n, r, g_n, out=candidate).tanh_(), h, z, out=output)
        ctx.save_for_backward(state, start, weight, gates, n, outputs)
        return outputs

    @staticmethod
    @once_differentiable
    @override
    def backward(ctx: _Context, gradient: Tensor) -> tuple[Tensor | None, ...]:
        state, start, weight, gates, n, outputs = ctx.saved_tensors
        (r, z, g_n), resets = gates.chunk(3, -1), start.any(1).tolist()
        h = torch.cat([state[None], outputs[:-1]])
        h[start] = 0.0
        # The slopes of the next state need no loop. The loop only scales them by that state's whole gradient.
        by_g = torch.empty_like(gates)
        by_r, by_z, by_n = by_g.chunk(3, -1)
        openness = 1 - z
        by_x_n = torch.addcmul(openness, openness * n, n, value=-1)
        torch.mul(by_x_n, r, out=by_n)
        torch.mul(by_n, torch.addcmul(g_n, g_n, r, value=-1), out=by_r)
        torch.mul(openness, outputs - n, out=by_z)  # since z (h - n) is the output less n
        by_h = torch.cat([torch.zeros_like(gradient[:1]), gradient])
        parts = (by_h[:-1], by_h[1:], by_h[1:, :, None], by_g.unflatten(-1, (3, -1)), by_g, z)
        steps = list(enumerate(zip(*(part.unbind() for part in parts), strict=True)))
        for time, (earlier, whole, for_each_gate, slopes, g, update) in reversed(steps):
            slopes.mul_(for_each_gate)
            if resets[time]:
                earlier.add_(torch.addmm(whole * update, g, weight).masked_fill_(start[time, :, None], 0.0))
            else:
                earlier.addcmul_(whole, update).addmm_(g, weight)
        by_weight, by_bias = by_g.flatten(0, 1).T @ h.flatten(0, 1), by_g.sum((0, 1))
        torch.mul(by_x_n, by_h[1:], out=by_n)  # the other two gates take x as they take g
        return by_g, by_h[0], None, by_weight, by_bias
