"""The linear recurrent unit (Orvieto et al. 2023), with resets inside its scan (Lu et al. 2023)."""

import math
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_rl.errors import check_number
from lightning_rl.networks.layers import Linear
from lightning_rl.networks.memory import Memory, episode_ages


class LRUMemory(Memory):
    """h <- lambda h + B x, for `size` complex numbers that each fade and turn at a rate of their own.

    They are held as [..., 2, size] real and imaginary parts, since compilers and half precision have no complex type.

    Args:
        horizon: At first, the slowest of them fades over this many steps, and the fastest over one.
    """

    def __init__(self, n_inputs: int, size: int, horizon: float = 256.0) -> None:
        super().__init__(n_inputs, size)
        self.state_size = 2 * size
        span = math.log(check_number("memory.horizon", horizon, 1))
        self.log_decay = nn.Parameter(-span * torch.rand(size))
        self.log_turn = nn.Parameter(math.log(math.pi) - span * torch.rand(size))
        self.embed = nn.Sequential(Linear(n_inputs, size), nn.LayerNorm(size), nn.SiLU())
        self.write, self.read, self.gate = Linear(size, 2 * size), Linear(3 * size, size), Linear(size, 2 * size)

    @override
    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        embedded = self.embed(inputs)
        hidden = self._advanced(state.unflatten(-1, (2, -1)), 1) + self._written(embedded)
        return self._output(embedded, hidden), hidden.flatten(-2)

    @override
    def unroll(self, inputs: Tensor, state: Tensor, start: Tensor) -> Tensor:
        """The scan of Hillis and Steele (1986): each pass doubles the span of steps that a place has summed."""
        embedded = self.embed(inputs)
        hidden = self._written(embedded)
        carried = self._advanced(state.masked_fill(start[0, :, None], 0.0).unflatten(-1, (2, -1)), 1)
        hidden = torch.cat([hidden[:1] + carried, hidden[1:]])
        age = episode_ages(start)[..., None, None]
        for span in (2**power for power in range((len(inputs) - 1).bit_length())):
            earlier = self._advanced(hidden[:-span] * (age[span:] >= span), span)
            hidden = hidden + F.pad(earlier, (0, 0, 0, 0, 0, 0, span, 0))
        return self._output(embedded, hidden)

    def _advanced(self, hidden: Tensor, n_steps: int) -> Tensor:
        """Times lambda to the power of `n_steps`."""
        # The floor keeps products clear of subnormal numbers, which are slow.
        radius, angle = (-n_steps * self.log_decay.exp()).clamp(min=-20).exp(), n_steps * self.log_turn.exp()
        real, imaginary = radius * angle.cos(), radius * angle.sin()
        return torch.addcmul(hidden * real, hidden.flip(-2), torch.stack([-imaginary, imaginary]))

    def _written(self, embedded: Tensor) -> Tensor:
        """Scaled by sqrt(1 - |lambda|^2), so that slow and fast numbers have one size."""
        scale = (-torch.expm1(-2 * self.log_decay.exp())).sqrt()
        return self.write(embedded).float().unflatten(-1, (2, -1)) * scale

    def _output(self, embedded: Tensor, hidden: Tensor) -> Tensor:
        mixed = F.silu(self.read(torch.cat([embedded, hidden.flatten(-2)], -1)))
        return embedded + F.glu(self.gate(mixed))
