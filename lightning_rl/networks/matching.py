"""Scoring choices by the words that they share with the text, which carries over to names that were never seen."""

import math
import re
from functools import lru_cache
from typing import NamedTuple, override

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_rl.envs.text import CHOICES, digest, is_text, sentences_of, texts_of
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.envs.words import words_of
from lightning_rl.errors import InputError
from lightning_rl.networks.attention import HIDDEN, AttentionLayer
from lightning_rl.networks.layers import Linear, mlp
from lightning_rl.networks.text import TextOptions

MAX_TEXTS = 8
"""In an observation, beside its choices. There is an embedding for each set of them that a word can occur in."""
PLACES = 4
"""A word is the first of its sentence, the second, the last, or another."""
ORDINALS = 8
"""Later sentences of a text share the last."""
N_NUMBERS, N_HEADS = 5, 4
NUMERAL = re.compile(r"([0-9]{1,15})")

_spelling: dict[int, str] = {}


@lru_cache(maxsize=2**17)
def pieces_of(sentence: str) -> tuple[str, ...]:
    """Its words, with each numeral apart from its unit."""
    return tuple(piece for word in words_of(sentence) for piece in NUMERAL.split(word) if piece)


def _without_numerals(sentence: str) -> tuple[str, ...]:
    return tuple(piece for piece in pieces_of(sentence) if not NUMERAL.fullmatch(piece))


class Parsed(NamedTuple):
    """Of one text, or of many end to end."""

    words: np.ndarray
    """[word] digests."""
    places: np.ndarray
    lengths: np.ndarray
    """[sentence]."""
    sentences: np.ndarray
    """[sentence] digests."""
    ordinals: np.ndarray
    numbers: np.ndarray
    """[sentence, N_NUMBERS]: whether it holds a numeral, and the sizes of its first and its last."""


@lru_cache(maxsize=2**16)
def _parsed(text_id: int) -> Parsed:
    (text,) = texts_of([text_id])
    each = [_parsed_sentence(sentence) for sentence in (sentences_of(text) if isinstance(text, str) else text)]
    words, places, keys, numbers = zip(*each, strict=True) if each else ((), (), (), ())
    nothing = np.zeros(0, np.int64)
    return Parsed(
        np.concatenate([nothing, *words]),
        np.concatenate([nothing, *places]),
        np.array([len(sentence) for sentence in words], np.int64),
        np.array(keys, np.int64),
        np.arange(len(each)).clip(max=ORDINALS - 1),
        np.array(numbers, np.float32).reshape(-1, N_NUMBERS),
    )


@lru_cache(maxsize=2**17)
def _parsed_sentence(sentence: str) -> tuple[np.ndarray, np.ndarray, int, tuple[float, ...]]:
    pieces = pieces_of(sentence)
    words, places = [digest(piece) for piece in pieces], np.arange(len(pieces)).clip(max=2)
    _spelling.update(zip(words, (NUMERAL.sub("", piece) for piece in pieces), strict=True))
    places[2:][-1:] = 3
    sizes = [_size(int(piece)) for piece in pieces if NUMERAL.fullmatch(piece)]
    numbers = (1.0, *sizes[0], *sizes[-1]) if sizes else (0.0,) * N_NUMBERS
    return np.array(words, np.int64), places, digest(pieces), numbers


def _size(number: int) -> tuple[float, float]:
    """On one scale products are sums. The other is nearly linear for everyday numbers."""
    return math.log1p(number), 4 * math.tanh(number / 100)


class Page(NamedTuple):
    """All sentences of some observations, each observation's choices first. A part is the choices, or one text."""

    spellings: list[str]
    """The distinct words. A numeral is blank."""
    words: Tensor
    """[word] indices of those."""
    patterns: Tensor
    """[word]: the parts of its observation that it occurs in, a bit for each, and then its place."""
    lengths: Tensor
    """[sentence]."""
    kinds: Tensor
    """[sentence]: its part, and its ordinal in that."""
    facts: Tensor
    """[sentence, n]: its `numbers`, and whether each part holds the same sentence."""
    slots: Tensor
    """[sentence]: its flat place in the padded [row, slot] table."""
    present: Tensor
    """[row, slot]."""
    legal: Tensor
    """[row, choice]."""
    overlaps: Tensor
    """[row, choice, slot]: the words that a choice shares with a sentence, of which rare ones count most."""


def read_page(ids: np.ndarray, device: torch.device) -> Page:
    """From [row, part] text ids, of which the first are the choices."""
    (n_rows, n_parts), each = ids.shape, [_parsed(number) for number in ids.ravel().tolist()]
    whole = Parsed(*map(np.concatenate, zip(*each, strict=True)))
    sizes = np.array([len(text.lengths) for text in each]).reshape(ids.shape)
    row, part = np.divmod(np.arange(ids.size).repeat(sizes.ravel()), n_parts)
    totals = sizes.sum(1)
    n_choices, n_slots = max(sizes[:, 0].max(), 1), max(totals.max(), 1)
    slot = np.arange(len(row)) - (totals.cumsum() - totals)[row]
    word_row, word_part, word_slot = (array.repeat(whole.lengths) for array in (row, part, slot))

    distinct, words = np.unique(whole.words, return_inverse=True)
    occurs = np.zeros((n_rows, len(distinct), n_parts), bool)
    occurs[word_row, words, word_part] = True
    patterns = (occurs[word_row, words] @ (1 << np.arange(n_parts))) * PLACES + whole.places
    _, sentences = np.unique(whole.sentences ^ row, return_inverse=True)  # digests, so each row's stay apart
    repeated = np.zeros((len(row), n_parts), np.float32)
    repeated[sentences, part] = 1

    # Only the words of a row's choices can overlap with them, so each row numbers those anew.
    column, shared = occurs[..., 0].cumsum(1) - 1, occurs[word_row, words, 0]
    holds = np.zeros((n_rows, n_slots, column.max(initial=0) + 1), np.float32)
    holds[word_row[shared], word_slot[shared], column[word_row, words][shared]] = 1
    legal = np.arange(n_choices) < sizes[:, :1]
    in_texts = holds.sum(1, keepdims=True) - (holds[:, :n_choices] * legal[..., None]).sum(1, keepdims=True)
    overlaps = (holds[:, :n_choices] / in_texts.clip(min=1)) @ holds.mT

    arrays = (
        *(words, patterns, whole.lengths, part * ORDINALS + whole.ordinals * (part > 0)),
        *(np.concatenate([whole.numbers, repeated[sentences]], 1), row * n_slots + slot),
        *(np.arange(n_slots) < totals[:, None], legal, overlaps),
    )
    return Page([_spelling[word] for word in distinct.tolist()], *(torch.from_numpy(x).to(device) for x in arrays))


class MatchScorer(nn.Module):
    """Every sentence of the observation is an entity, and each choice attends to them, above all to those like it.

    A word counts by its embedding, and by which of the observation's texts it also occurs in. A numeral has its size in
    place of an embedding, by which it would be learned by heart. Nothing is known of any game.

    Args:
        layout: The observation's `space_tree`.
    """

    def __init__(self, options: TextOptions, layout: dict[str, Tree]) -> None:
        super().__init__()
        others = {key: part for key, part in layout.items() if key != CHOICES}
        self.is_text, width = map_tree(is_text, others), options.width
        if (n_parts := 1 + sum(leaves(self.is_text))) > 1 + MAX_TEXTS:
            raise InputError(f"text.interaction match reads at most {MAX_TEXTS} texts beside the choices.")
        self.encoder = options.make_encoder(options.choice_vocabulary_size, self.text_ids, split=_without_numerals)
        self.patterns = nn.Parameter(0.3 * torch.randn(2**n_parts * PLACES, width))
        self.kinds = nn.Parameter(0.3 * torch.randn(n_parts * ORDINALS, width))
        self.facts = Linear(N_NUMBERS + n_parts, width)
        self.mix = nn.Sequential(nn.LayerNorm(width), Linear(width, width), nn.ReLU(), Linear(width, width))
        self.likeness = nn.Parameter(torch.linspace(0, 1, N_HEADS)[:, None])
        self.attention = AttentionLayer(width, N_HEADS)
        self.score = mlp(width, [width], 1, "relu", out_gain=0.01)

    def text_ids(self, observation: Tree) -> Tensor:
        """[..., part], the choices first."""
        texts = map_tree(lambda wanted, leaf: leaf if wanted else None, self.is_text, observation)
        return torch.stack([observation[CHOICES], *leaves(texts)], -1)

    @override
    def forward(self, state: Tensor, observation: Tree) -> tuple[Tensor, Tensor]:
        """[row, choice] scores, padded to the longest list, and which of them are real."""
        page = read_page(self.text_ids(observation).flatten(0, -2).cpu().numpy(), state.device)
        table = torch.cat([self.encoder(page.spellings or [""]).float(), self.patterns])
        pairs = torch.stack([page.words, page.patterns + len(table) - len(self.patterns)], 1).flatten()
        bags = F.embedding_bag(pairs, table, 2 * (page.lengths.cumsum(0) - page.lengths), mode="sum")
        sentences = bags * page.lengths.clamp(min=1).rsqrt()[:, None] + self.kinds.index_select(0, page.kinds)
        sentences = sentences + self.facts(page.facts)
        sentences = sentences + self.mix(sentences)

        def padded(values: Tensor) -> Tensor:
            blank = values.new_zeros(page.present.numel(), values.shape[1])
            return blank.index_copy(0, page.slots, values).unflatten(0, page.present.shape)

        choices = padded(sentences)[:, : page.legal.shape[1]] + state[:, None]
        bias = 5 * self.likeness * page.overlaps[:, :, None] + HIDDEN * ~page.present[:, None, None]
        choices, _ = self.attention(choices, padded(self.attention.latents(sentences)), bias)
        return self.score(choices).float().squeeze(-1), page.legal
