"""Reading a grid of codes or a set of things as entities, which attend to each other and to an instruction's words."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast, override

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_rl.envs.spaces import ACTION_MASK, is_vector_sequence, leaf_shape
from lightning_rl.envs.text import is_text
from lightning_rl.envs.trees import Tree, leaves
from lightning_rl.errors import InputError, check_count
from lightning_rl.networks.attention import HIDDEN, AttentionLayer
from lightning_rl.networks.conventions import N_CODES, reading_of
from lightning_rl.networks.encoders import Encoder, TextPart, in_space_order, leaf_at, leaf_encoder, readable_layout
from lightning_rl.networks.layers import MAX_WIDTH, Linear
from lightning_rl.networks.sequences import without_spare_places
from lightning_rl.networks.text import TextOptions, distinct_texts

BACKGROUND_WIDTH = 8
"""Of a cell, in the summary of the whole grid."""
WORD_PLACES = 32
"""Later words of an instruction share the last place."""


class Things(NamedTuple):
    """What one part of an observation holds, as [row, thing, ...]."""

    kinds: Tensor
    """What each thing is, which the instruction may pick out."""
    places: Tensor | float
    present: Tensor
    cells: Tensor | None = None
    """Of a grid, the flat index of each thing's cell."""


class GridOfCodes(nn.Module):
    """The things are the cells whose codes are rarest in the view, so floor and walls make way for what matters."""

    first_code: Tensor
    radix: Tensor

    def __init__(self, space: Space, width: int, max_entities: int) -> None:
        super().__init__()
        shape = space.shape or ()
        self.channels_first = len(shape) == 3 and shape[0] < shape[1] == shape[2]
        self.sides = shape[1:] if self.channels_first else shape[:2]
        n_cells = math.prod(self.sides)
        self.n_channels, self.n_things = math.prod(shape) // n_cells, min(max_entities, n_cells)
        self.register_buffer("first_code", N_CODES * torch.arange(self.n_channels), persistent=False)
        self.register_buffer("radix", torch.tensor(1_000_003).pow(torch.arange(self.n_channels)), persistent=False)
        self.codes = nn.Parameter(torch.randn(N_CODES * self.n_channels, width) / self.n_channels**0.5)
        self.rows, self.columns = (nn.Parameter(0.5 * torch.randn(side, width)) for side in self.sides)
        self.cells = nn.Parameter(torch.zeros(n_cells, width))
        self.background_codes = nn.Parameter(torch.randn(N_CODES * self.n_channels, BACKGROUND_WIDTH) * 0.3)
        self.background = Linear(n_cells * BACKGROUND_WIDTH, width // 2)

    def by_cell(self, grid: Tensor) -> Tensor:
        """[row, cell, channel]."""
        return (grid.movedim(1, -1) if self.channels_first else grid).reshape(grid.shape[0], -1, self.n_channels).long()

    @override
    def forward(self, grid: Tensor) -> tuple[Things, Tensor]:
        """Also a summary of all cells, since walls and floor still show the way."""
        codes = self.by_cell(grid) % N_CODES + self.first_code
        keys = (codes * self.radix).sum(-1)
        counts = _occurrences(keys)
        n_cells = keys.shape[1]
        cells = (
            (counts * n_cells + torch.arange(n_cells, device=keys.device)).topk(self.n_things, largest=False).indices
        )
        kinds = _summed(self.codes, codes.gather(1, cells[..., None].expand(-1, -1, self.n_channels)))
        places = F.embedding(cells, (self.rows[:, None] + self.columns).flatten(0, 1) + self.cells)
        summary = self.background(_summed(self.background_codes, codes).flatten(1)).relu()
        return Things(kinds, places, torch.ones_like(cells, dtype=torch.bool), cells), summary


def _occurrences(keys: Tensor) -> Tensor:
    if torch.compiler.is_exporting():  # ONNX cannot search
        return (keys[:, None] == keys[..., None]).sum(-1)
    ordered = keys.sort().values
    return torch.searchsorted(ordered, keys, right=True) - torch.searchsorted(ordered, keys)


def _summed(table: Tensor, codes: Tensor) -> Tensor:
    return table.index_select(0, codes.movedim(-1, 0).flatten()).unflatten(0, (-1, *codes.shape[:2])).sum(0)


class SetOfThings(nn.Module):
    """The items of a Sequence, or the rows of a matrix, in any order."""

    def __init__(self, space: Space, width: int) -> None:
        super().__init__()
        self.padded = is_vector_sequence(space)
        self.embed = nn.Sequential(Linear(leaf_shape(space)[1] - self.padded, width), nn.ReLU(), Linear(width, width))

    @override
    def forward(self, items: Tensor) -> tuple[Things, None]:
        if not self.padded:
            return Things(self.embed(items.float()), 0.0, items.new_ones(items.shape[:2], dtype=torch.bool)), None
        items = without_spare_places(items)
        return Things(self.embed(items[..., 1:]), 0.0, items[..., 0] > 0), None


class Attended(NamedTuple):
    features: Tensor
    things: list[Things]
    winners: Tensor
    """[row, width]: the thing that each pooled feature came from."""
    weights: Tensor
    """[row, thing, head, thing and then word], of the first layer."""


class Focus(NamedTuple):
    """What was made of one observation's first grid, and of its instruction."""

    codes: np.ndarray
    """[row, column, channel]."""
    cells: np.ndarray
    """[row, column]: each cell's share of the pooled features, or NaN if it was no entity."""
    words: list[tuple[str, float]]
    """The share of the first layer's attention that each got."""


class EntityEncoder(Encoder):
    """An entity is its kind times a projection of the instruction, plus its place. Attention and a maximum follow.

    A Box of whole numbers with two or three axes is a grid. A Sequence of vectors, or a matrix of floats, is a set.
    Each text is an instruction, and all other parts are read as `SpaceEncoder` reads them.

    Args:
        width: Of each entity.
        max_entities: Cells of a grid that become entities. The others enter only through a summary of the grid.
        n_layers: Of attention.
        n_heads: In each layer.
        text: How text is read. A policy that makes this encoder by default passes its own options.
    """

    def __init__(
        self,
        observation_space: Space,
        width: int = 64,
        max_entities: int = 16,
        n_layers: int = 1,
        n_heads: int = 4,
        text: TextOptions | None = None,
    ) -> None:
        super().__init__()
        width, text = check_count("width", width, 2, MAX_WIDTH), text or TextOptions()
        self.layout, self.parts = readable_layout(observation_space), nn.ModuleList()
        mask = list(leaves(self.layout.get(ACTION_MASK))) if isinstance(self.layout, dict) else []
        for place, space in enumerate(leaves(self.layout)):
            if is_text(space):
                self.parts.append(TextPart(text, partial(leaf_at, self.layout, place)))
            elif self.takes_raw(space) and not any(space is part for part in mask):
                self.parts.append(GridOfCodes(space, width, check_count("max_entities", max_entities)))
            elif is_vector_sequence(space) or (_is_matrix(space) and not any(space is part for part in mask)):
                self.parts.append(SetOfThings(space, width))
            else:
                self.parts.append(leaf_encoder(space))
        if not any(isinstance(part, GridOfCodes | SetOfThings) for part in self.parts):
            raise InputError(f"EntityEncoder finds no grid of codes and no set of things in {observation_space}.")
        n_texts = sum(isinstance(part, TextPart) for part in self.parts)
        if n_texts:
            self.pick, self.words = Linear(n_texts * text.width, width), Linear(text.width, width)
            self.word_places = nn.Parameter(0.3 * torch.randn(n_texts, WORD_PLACES, width))
            nn.init.normal_(self.pick.weight, std=3 / self.pick.in_features**0.5)
        layers = range(check_count("n_layers", n_layers, high=64))
        self.layers = nn.ModuleList(AttentionLayer(width, check_count("n_heads", n_heads)) for _ in layers)
        self.norm = nn.LayerNorm(width)
        plain = sum(part.n_features for part in self.parts if isinstance(part, Encoder))
        self.n_features = width + plain + width // 2 * sum(isinstance(part, GridOfCodes) for part in self.parts)

    @override
    def takes_raw(self, space: Space) -> bool:
        if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3) or space.dtype.kind == "f":
            return False
        is_picture = reading_of(space).encoder == "image" and min(sorted(space.shape)[-2:]) > 32
        return not is_picture and int(space.high.max()) - int(space.low.min()) < N_CODES

    @override
    def forward(self, observation: Tree) -> Tensor:
        return self.attend(observation).features

    def attend(self, observation: Tree) -> Attended:
        things, texts, rest = list[Things](), list[tuple[TextPart, Tensor]](), list[Tensor]()
        for part, leaf in zip(self.parts, in_space_order(self.layout, observation), strict=True):
            if isinstance(part, TextPart):
                texts.append((part, leaf))
            elif isinstance(part, Encoder):
                rest.append(part(leaf))
            else:
                found, summary = part(leaf)
                things.append(found)
                rest += [] if summary is None else [summary]
        sentences, words, is_word = self._instruction(texts)
        picked = self.pick(torch.cat(sentences, 1))[:, None] if texts else 1.0
        tokens = torch.cat([each.kinds * picked + each.places for each in things], 1)
        present = torch.cat([each.present for each in things], 1)
        bias, weights = HIDDEN * ~torch.cat([present, *is_word], 1)[:, None, None], []
        for layer in cast(Sequence[AttentionLayer], self.layers):
            tokens, weight = layer(tokens, layer.latents(torch.cat([tokens, *words], 1)), bias)
            weights.append(weight)
        pooled, winners = (tokens + HIDDEN * ~present[..., None]).max(1)
        pooled = self.norm(pooled) * present.any(1, keepdim=True)
        return Attended(torch.cat([pooled, *sentences, *rest], 1), things, winners, weights[0])

    def focus(self, observation: Tree) -> Focus | None:
        """For a batch of one. None if it holds no grid."""
        _, things, winners, weights = self.attend(observation)
        pairs = list(zip(self.parts, in_space_order(self.layout, observation), strict=True))
        sizes = [each.present.shape[1] for each in things]
        won = winners[0].bincount(minlength=sum(sizes)) / winners.shape[1]
        texts = [(part.sentences, distinct_texts(ids)[0][0]) for part, ids in pairs if isinstance(part, TextPart)]
        names = [word for reader, text in texts for word in reader.spelling(text)]
        words = list(zip(names, (won @ weights[0].mean(1))[sum(sizes) :].tolist(), strict=True))
        holders = [(part, leaf) for part, leaf in pairs if not isinstance(part, Encoder)]
        for (part, leaf), found, shares in zip(holders, things, won.split(sizes), strict=True):
            if isinstance(part, GridOfCodes) and found.cells is not None:
                cells = won.new_full((math.prod(part.sides),), math.nan).index_copy(0, found.cells[0], shares)
                return Focus(part.by_cell(leaf).view(*part.sides, -1).numpy(), cells.view(part.sides).numpy(), words)
        return None

    def _instruction(self, texts: list[tuple[TextPart, Tensor]]) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """For each text: its [row, n] vector, its [row, word, width] tokens, and which of those are real."""
        sentences, words, is_word = [], [], []
        for index, (part, ids) in enumerate(texts):
            distinct, row_of = distinct_texts(ids)
            vectors, real = part.sentences.words(distinct)
            places = torch.arange(real.shape[1], device=real.device).clamp(max=WORD_PLACES - 1)
            sentences.append(part.sentences(distinct).index_select(0, row_of))
            words.append(
                (self.words(vectors) + self.word_places[index].index_select(0, places)).index_select(0, row_of)
            )
            is_word.append(real[row_of])
        return sentences, words, is_word


def _is_matrix(space: Space) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 2 and space.dtype.kind == "f"
