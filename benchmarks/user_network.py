"""A network that no library ships, as a user would write it for any of them."""

from gymnasium import Space
from torch import Tensor, nn

WIDTH = 64


class Residual(nn.Module):
    n_features = features_dim = WIDTH  # this library's name for it, and Stable-Baselines3's

    def __init__(self, observation_space: Space) -> None:
        super().__init__()
        self.first = nn.Linear(observation_space.shape[0], WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))
            for _ in range(2)
        )

    def forward(self, observation: Tensor) -> Tensor:
        features = self.first(observation)
        for block in self.blocks:
            features = features + block(features)
        return features
