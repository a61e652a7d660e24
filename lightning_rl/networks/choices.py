"""Scoring sentences as actions."""

from collections.abc import Sequence
from operator import itemgetter
from typing import cast, override

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_rl.envs.text import CHOICES, texts_of
from lightning_rl.envs.trees import Tree
from lightning_rl.errors import RunError
from lightning_rl.networks.layers import Activation, mlp
from lightning_rl.networks.repertoire import Repertoire
from lightning_rl.networks.text import PretrainedEncoder, TextOptions, sent_to

NO_CHOICE = -2
"""Fills the word indices of a list that is shorter than the longest."""


class ChoiceScorer(nn.Module):
    """Scores the sentences on offer against a state's vector (He et al. 2016).

    Args:
        n_slots: The most choices at once. Only the `slots` and `linear` interactions are bound by it.
    """

    def __init__(self, options: TextOptions, net_arch: Sequence[int], activation: Activation, n_slots: int) -> None:
        super().__init__()
        width, self.interaction, self.n_slots = options.width, options.interaction, n_slots
        self.encoder = options.make_encoder(options.choice_vocabulary_size, itemgetter(CHOICES), options.word_noise)
        self.repertoire = None
        if options.recognize:
            self.repertoire = Repertoire(options.choice_vocabulary_size, cast(PretrainedEncoder, self.encoder).frozen)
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
        encoded, index = self.read(observation, noise)
        vectors, legal = self.tower(encoded), index > 0
        if self.interaction in ("inner", "bilinear"):
            return (self.layers(state) @ vectors.T).float().gather(1, index), legal
        choices = F.embedding(index, vectors) * legal[..., None]
        if self.interaction == "mlp":
            return self.layers(torch.cat([state[:, None].expand_as(choices), choices], -1)).float().squeeze(-1), legal
        if index.shape[1] > self.n_slots:
            raise RunError(f"The game offers {index.shape[1]} choices, but its action space has {self.n_slots}.")
        slots = F.pad(choices.flatten(1), (0, (self.n_slots - index.shape[1]) * choices.shape[2]))
        return self.layers(torch.cat([state, slots], -1)).float()[:, : index.shape[1]], legal

    def read(self, observation: Tree, noise: float | None) -> tuple[Tensor, Tensor]:
        """A vector for each distinct sentence, after one for the padding, and the [row, choice] places among them."""
        if torch.compiler.is_exporting():
            return self._read_indices(observation[CHOICES])
        distinct, row_of = observation[CHOICES].cpu().flatten().unique(return_inverse=True)
        lists, places = texts_of(distinct.tolist()), dict[str, int]()
        lists = lists if self.repertoire is None else list(map(self.repertoire.meant, lists))
        index = np.zeros((len(lists), max(*map(len, lists), 1)), np.int64)
        for row, own in zip(index, lists, strict=True):
            row[: len(own)] = [places.setdefault(sentence, len(places) + 1) for sentence in own]
        sentences = ["", *places]
        if self.repertoire is not None:
            encoded = cast(PretrainedEncoder, self.encoder).project(list(map(self.repertoire.vector, sentences)), noise)
        else:
            encoded = self.encoder(sentences, noise) if noise else self.encoder(sentences)
        return encoded, sent_to(encoded, torch.from_numpy(index)[row_of])

    def _read_indices(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """An exported agent gets [row, choice, word] indices."""
        places = torch.arange(words.shape[0])[:, None] * words.shape[1] + torch.arange(words.shape[1]) + 1
        return F.pad(self.encoder(words.flatten(0, 1)), (0, 0, 1, 0)), places * (words[..., 0] != NO_CHOICE)
