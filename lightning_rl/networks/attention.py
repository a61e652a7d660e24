"""One layer of a transformer, for all that attends here: over time, over things, and over sentences."""

from typing import override

from torch import Tensor, nn

from lightning_rl.networks.layers import Linear

HIDDEN = -1e4
"""Added to the score of what must not be seen. Its weight is then exactly 0, in half precision too."""


class AttentionLayer(nn.Module):
    """Attention and then a perceptron, each added to its input after a layer norm (Xiong et al. 2020).

    What is attended to is one short vector for each token, its `latent`, which all heads use as key and as value
    (after Shazeer 2019). A memory then has little to store, and nothing to compute again.
    """

    def __init__(self, width: int, n_heads: int) -> None:
        super().__init__()
        self.n_heads, self.latent_size = n_heads, max(width // 2, 1)
        self.norm, self.latent = nn.LayerNorm(width), Linear(width, self.latent_size)
        self.query, self.merge = Linear(width, n_heads * self.latent_size), Linear(n_heads * self.latent_size, width)
        self.layers = nn.Sequential(nn.LayerNorm(width), Linear(width, 2 * width), nn.ReLU(), Linear(2 * width, width))

    def latents(self, tokens: Tensor) -> Tensor:
        return self.latent(self.norm(tokens))

    @override
    def forward(self, tokens: Tensor, latents: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The new [row, token, width] tokens, and the [row, token, head, latent] weights that they attended with.

        Args:
            latents: [row, latent, n], of all that may be attended to.
            bias: Added to the scores, whose shape is that of the weights.
        """
        n_rows, n_tokens, _ = tokens.shape
        queries = self.query(self.norm(tokens)).view(n_rows, -1, self.latent_size) * self.latent_size**-0.5
        weights = ((queries @ latents.mT).view(n_rows, n_tokens, self.n_heads, -1) + bias).softmax(-1)
        tokens = tokens + self.merge((weights.flatten(1, 2) @ latents).view(n_rows, n_tokens, -1))
        return tokens + self.layers(tokens), weights
