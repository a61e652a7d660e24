"""A transformer over an episode's latest steps, with a cache in place of earlier chunks (Dai et al. 2019)."""

from typing import override

import torch
from torch import Tensor, nn

from lightning_rl.errors import check_count
from lightning_rl.networks.attention import HIDDEN, AttentionLayer
from lightning_rl.networks.layers import Linear
from lightning_rl.networks.memory import Memory, episode_ages

MAX_WINDOW = 4096
BLOCK = 64
"""Steps that are trained in one piece. A step's cost grows with the window plus the block."""
BIAS_GAIN = 30.0
"""Adam moves a weight by about the rate, and a bias must move by several nats to pick out one step."""


class TransformerMemory(Memory):
    """Each step attends to itself and to those before it, with a learned bias for each head and distance.

    The state holds each layer's latents of the last `window` steps, and how many of them belong to this episode.

    Args:
        window: The earlier steps that each layer sees. Acting costs the same however long the episode is.
        n_layers: Of attention. Each adds a window to the reach.
        n_heads: In each layer.
    """

    def __init__(self, n_inputs: int, size: int, window: int = 128, n_layers: int = 2, n_heads: int = 4) -> None:
        super().__init__(n_inputs, size)
        self.window = check_count("memory.window", window, high=MAX_WINDOW)
        n_layers, n_heads = check_count("memory.n_layers", n_layers, high=64), check_count("memory.n_heads", n_heads)
        self.embed, self.norm = Linear(n_inputs, size), nn.LayerNorm(size)
        self._layers = [AttentionLayer(size, n_heads) for _ in range(n_layers)]
        self.layers = nn.ModuleList(self._layers)
        self.state_size = n_layers * window * self._layers[0].latent_size + 1
        # The heads start with every outlook, from mostly the last few steps to all alike.
        recency = -torch.linspace(0, 2, n_heads)[:, None] * torch.arange(window + 1).log1p()
        self.biases = nn.Parameter(recency.repeat(n_layers, 1, 1) / BIAS_GAIN)

    @override
    def forward(self, inputs: Tensor, state: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
        outputs, state = self._run(inputs[None], state, start[None])
        return outputs[0], state

    @override
    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self(inputs, state, state.new_zeros(state.shape[0], dtype=torch.bool))

    @override
    def unroll(self, inputs: Tensor, state: Tensor, start: Tensor) -> Tensor:
        outputs = []
        for block, block_start in zip(inputs.split(BLOCK), start.split(BLOCK), strict=True):
            output, state = self._run(block, state, block_start)
            outputs.append(output)
        return torch.cat(outputs)

    def _run(self, inputs: Tensor, state: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
        n_steps, window = len(inputs), self.window
        reach = episode_ages(start, state[:, -1].long()).clamp(max=window).T
        places = torch.arange(window + n_steps, device=inputs.device)
        distance = places[window:, None] - places
        hidden = HIDDEN * ((distance < 0) | (distance > reach[..., None]))[:, :, None]
        biases = (BIAS_GAIN * self.biases).index_select(-1, distance.clamp(0, window).flatten())
        biases = biases.unflatten(-1, distance.shape).transpose(1, 2)

        tokens, kept = self.embed(inputs).transpose(0, 1), []
        caches = state[:, :-1].unflatten(1, (len(self._layers), window, -1)).unbind(1)
        for layer, cache, bias in zip(self._layers, caches, biases, strict=True):
            latents = torch.cat([cache, layer.latents(tokens)], 1)
            tokens, _ = layer(tokens, latents, bias + hidden)
            kept.append(latents[:, n_steps:].flatten(1))
        return self.norm(tokens).transpose(0, 1), torch.cat([*kept, reach[:, -1:] + 1], 1).float()
