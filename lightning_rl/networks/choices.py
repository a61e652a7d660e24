"""Scoring sentences as actions."""

from collections.abc import Sequence
from operator import itemgetter
from typing import override

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_rl.envs.text import CHOICES, texts_of
from lightning_rl.envs.trees import Tree
from lightning_rl.errors import RunError
from lightning_rl.networks.layers import Activation, mlp
from lightning_rl.networks.text import TextOptions


class ChoiceScorer(nn.Module):
    """Scores the sentences on offer against a state's vector (He et al. 2016).

    Args:
        n_slots: The most choices at once. Only the `slots` and `linear` interactions are bound by it.
    """

    def __init__(self, options: TextOptions, net_arch: Sequence[int], activation: Activation, n_slots: int) -> None:
        super().__init__()
        width, self.interaction, self.n_slots = options.width, options.interaction, n_slots
        self.encoder = options.make_encoder(options.choice_vocabulary_size, itemgetter(CHOICES), options.word_noise)
        self.tower = mlp(width, net_arch, width, activation, out_gain=None)
        self.layers: nn.Module = nn.Identity()
        if self.interaction == "bilinear":
            self.layers = nn.Linear(width, width, bias=False)
        elif self.interaction == "mlp":
            self.layers = mlp(2 * width, [width], 1, activation, out_gain=None)
        elif self.interaction in ("slots", "linear"):
            hidden = [width] if self.interaction == "slots" else []
            self.layers = mlp((1 + n_slots) * width, hidden, n_slots, activation, out_gain=None)

    @override
    def forward(self, state: Tensor, observation: Tree, noise: float | None = None) -> tuple[Tensor, Tensor]:
        """[row, choice] scores, padded to the longest list, and which of them are real."""
        sentences, index = _distinct_sentences(observation[CHOICES])
        vectors, legal = self.tower(self.encoder(sentences, noise) if noise else self.encoder(sentences)), index > 0
        if self.interaction in ("inner", "bilinear"):
            return (self.layers(state) @ vectors.T).float().gather(1, index), legal
        choices = F.embedding(index, vectors) * legal[..., None]
        if self.interaction == "mlp":
            return self.layers(torch.cat([state[:, None].expand_as(choices), choices], -1)).float().squeeze(-1), legal
        if index.shape[1] > self.n_slots:
            raise RunError(f"The game offers {index.shape[1]} choices, but its action space has {self.n_slots}.")
        slots = F.pad(choices.flatten(1), (0, (self.n_slots - index.shape[1]) * choices.shape[2]))
        return self.layers(torch.cat([state, slots], -1)).float()[:, : index.shape[1]], legal


def _distinct_sentences(choice_ids: Tensor) -> tuple[list[str], Tensor]:
    """Each sentence once, after a blank for the padding, and the [row, choice] places in that list."""
    distinct, row_of = choice_ids.flatten().unique(return_inverse=True)
    lists, places = texts_of(distinct.tolist()), dict[str, int]()
    index = np.zeros((len(lists), max(*map(len, lists), 1)), np.int64)
    for row, sentences in zip(index, lists, strict=True):
        row[: len(sentences)] = [places.setdefault(sentence, len(places) + 1) for sentence in sentences]
    return ["", *places], torch.from_numpy(index).to(choice_ids.device)[row_of]
