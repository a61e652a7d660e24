"""Reading sentences, and scoring them as actions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Literal, override

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_rl.envs.text import CHOICES, texts_of
from lightning_rl.envs.trees import Tree
from lightning_rl.errors import InputError, RunError, check_choice, check_count, check_number
from lightning_rl.networks.layers import Activation, mlp
from lightning_rl.networks.vocabulary import Vocabulary


class TextEncoder(nn.Module):
    """Maps a list of sentences to [sentence, width] vectors. A subclass takes the width as its first argument."""

    @override
    def forward(self, sentences: Sequence[str]) -> Tensor:
        raise NotImplementedError


@dataclass
class TextOptions:
    """How a policy reads text.

    Args:
        encoder: A bag of words, the mean output of a GRU or an LSTM over the words, or a subclass of `TextEncoder`.
        width: Of word embeddings and sentence vectors.
        interaction: How a state scores a choice. With `inner`, `bilinear` and `mlp`, each choice is scored alone.
            `slots` (MA-DQN) and `linear` take all choices at once and have an output for each place in the list.
        vocabulary_size: Words of the observed text that get an embedding of their own. Later ones share.
        choice_vocabulary_size: The same for the choices, which have a separate vocabulary.
        word_noise: The chance that an update drops a word of a choice, and that it adds a stray one. No single word
            then decides a score, which helps with reworded choices.
        rewording: The same chance, but for a loss of its own, `rewording`: the garbled choices should be ranked as the
            true ones are. That teaches every choice on offer, and keeps the noise out of the values.
    """

    encoder: Literal["bag", "gru", "lstm"] | Callable[[int], TextEncoder] = "bag"
    width: int = 64
    interaction: Literal["inner", "bilinear", "mlp", "slots", "linear"] = "inner"
    vocabulary_size: int = 4096
    choice_vocabulary_size: int = 1024
    word_noise: float = 0.0
    rewording: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.encoder, str):
            check_choice("text.encoder", self.encoder, ("bag", "gru", "lstm"))
        elif self.word_noise or self.rewording:
            raise InputError("text.word_noise and text.rewording need a built-in text.encoder, which has a vocabulary.")
        check_choice("text.interaction", self.interaction, ("inner", "bilinear", "mlp", "slots", "linear"))
        for name in ("width", "vocabulary_size", "choice_vocabulary_size"):
            check_count(f"text.{name}", getattr(self, name), high=1_000_000)
        check_number("text.word_noise", self.word_noise, 0, 1)
        check_number("text.rewording", self.rewording or 0, 0, 1)

    def make_encoder(self, vocabulary_size: int, pick: Callable[[Tree], Tensor], noise: float = 0.0) -> TextEncoder:
        """`pick` takes the ids of the texts that it will read out of an observation."""
        if isinstance(self.encoder, str):
            return WordEncoder(self, vocabulary_size, pick, noise)
        return self.encoder(self.width)


class WordEncoder(TextEncoder):
    """Learns an embedding for each word. A sentence with no known word is zero."""

    def __init__(self, options: TextOptions, size: int, pick: Callable[[Tree], Tensor], noise: float = 0.0) -> None:
        super().__init__()
        self.vocabulary, self.noise = Vocabulary(size, pick), noise
        self.embeddings = nn.Parameter(0.3 * torch.randn(size, options.width))
        self.rnn = None
        if options.encoder != "bag":
            self.rnn = (nn.GRU if options.encoder == "gru" else nn.LSTM)(options.width, options.width, batch_first=True)

    @override
    def forward(self, sentences: Sequence[str], noise: float | None = None) -> Tensor:
        indices = [self.vocabulary.indices(sentence) for sentence in sentences]
        if self.training and (noise := noise or self.noise):
            indices = _garble(indices, noise)
        device = self.embeddings.device
        words = torch.from_numpy(np.concatenate(indices)).to(device)
        lengths = torch.tensor([len(sentence) for sentence in indices], device=device)
        if self.rnn is None:
            # Over the root of the length, so that a page and a phrase start on one scale.
            sums = F.embedding_bag(words, self.embeddings, lengths.cumsum(0) - lengths, mode="sum")
            return sums * lengths.clamp(min=1).rsqrt()[:, None]
        is_word = torch.arange(max(*map(len, indices), 1), device=device) < lengths[:, None]
        padded = words.new_zeros(is_word.shape).masked_scatter_(is_word, words)
        outputs, _ = self.rnn(F.embedding(padded, self.embeddings))
        return (outputs * is_word[..., None]).sum(1) / lengths.clamp(min=1)[:, None]


def _garble(indices: list[np.ndarray], chance: float) -> list[np.ndarray]:
    """Drop some words, and add as many from other sentences, which is what a rewording looks like to a vocabulary."""
    words = np.concatenate(indices)
    dropped, joined, other = torch.rand(3, len(words)).numpy()
    pairs = np.stack([words, words[(other * len(words)).astype(int) % max(len(words), 1)]], axis=1)
    kept = np.stack([dropped >= chance, joined < chance], axis=1)
    ends = np.cumsum([0, *kept.sum(1)])[np.cumsum([len(sentence) for sentence in indices])]
    return np.split(pairs[kept], ends[:-1])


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
    def forward(self, state: Tensor, choice_ids: Tensor, noise: float | None = None) -> tuple[Tensor, Tensor]:
        """[row, choice] scores, padded to the longest list, and which of them are real."""
        sentences, index = _distinct_sentences(choice_ids)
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
