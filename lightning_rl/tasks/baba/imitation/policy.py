"""A policy that reads any board: convolutions over what is where, and messages between names and their objects."""

from typing import NamedTuple, override

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_rl.errors import InputError, check_count
from lightning_rl.networks import Encoder, Policy
from lightning_rl.networks.distributions import Categorical
from lightning_rl.networks.heads import make_head
from lightning_rl.networks.layers import mlp
from lightning_rl.tasks.baba.engine import FIRST_NAME, IS, MOVES, N_KINDS
from lightning_rl.tasks.baba.network import NameAttention

NEVER = -20.0


class Reading(NamedTuple):
    moves: Tensor
    """[row, cell, move] logits of the move to make, were the player in that cell."""
    player: Tensor
    """[row, cell] logarithms of the chance that it is."""
    counts: Tensor
    """[row, object kinds and then names]."""


class Exchange(nn.Module):
    """Pools the cells of each kind's objects and of its names, and tells both what the two say together."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = mlp(2 * width + 2, [width], 2 * width, "relu", out_gain=0.5)

    @override
    def forward(self, cells: Tensor, cell: Tensor, group: Tensor, counts: Tensor, binding: Tensor) -> Tensor:
        """Each thing has a `cell` among the [row * cell, width] features, and a `group`: its row and kind."""
        sums = cells.new_zeros(counts.numel(), cells.shape[1]).index_add_(0, group, cells.index_select(0, cell))
        pooled = torch.cat([sums.view(*counts.shape, -1), counts[..., None]], -1) / counts.clamp(min=1)[..., None]
        objects, names = pooled.transpose(0, 1).split(FIRST_NAME)
        objects = (binding.T @ objects.flatten(1)).view_as(names)
        for_objects, for_names = self.layers(torch.cat([objects, names], -1)).chunk(2, -1)
        for_objects = (binding @ for_objects.flatten(1)).view_as(for_names)
        messages = torch.cat([for_objects, for_names]).transpose(0, 1).flatten(0, 1)
        return cells.index_add(0, cell, messages.index_select(0, group).to(cells.dtype))


class BoardReader(Encoder):
    """The convolutions see that a cell holds an object or a name, but not which, so all kinds share what is learned.

    Which name is whose is learned, by the attention of the role task. Nothing is told of what a rule is.
    """

    def __init__(
        self, observation_space: Space, width: int, dilations: tuple[int, ...], exchanges: tuple[int, ...]
    ) -> None:
        super().__init__()
        self.n_features = len(MOVES) + 1
        self.lookup = NameAttention(FIRST_NAME, FIRST_NAME, same_channels=False)
        self.stem = nn.Conv2d(3 + N_KINDS - IS, width, 5, padding=2)
        self.convolutions = nn.ModuleList(nn.Conv2d(width, width, 3, padding=step, dilation=step) for step in dilations)
        self.exchanges = nn.ModuleDict({str(depth): Exchange(width) for depth in exchanges})
        self.out = nn.Linear(width, len(MOVES) + 1)
        nn.init.normal_(self.stem.weight, std=0.2)  # boards are nearly empty, which the usual scale does not expect

    def read(self, grid: Tensor) -> Reading:
        n_rows, height, width, _ = grid.shape
        cell, kind = grid.flatten(0, 2)[:, :IS].nonzero(as_tuple=True)
        group = cell // (height * width) * IS + kind
        counts = torch.bincount(group, minlength=n_rows * IS).view(n_rows, IS).float()
        planes = F.pad(grid[..., IS:].float(), (3, 0))
        planes.view(-1, planes.shape[-1])[cell, kind // FIRST_NAME] = 1.0
        planes[..., 2] = 1.0  # against the padding, this marks the border
        features, binding = self.stem(planes.permute(0, 3, 1, 2)), self.lookup.weights()
        for depth, convolution in enumerate(self.convolutions):
            if str(depth) in self.exchanges:
                cells = self.exchanges[str(depth)](
                    features.permute(0, 2, 3, 1).flatten(0, 2), cell, group, counts, binding
                )
                features = cells.view(n_rows, height, width, -1).permute(0, 3, 1, 2)
            features = features + convolution(features.relu())
        outputs = self.out(features.relu().permute(0, 2, 3, 1).flatten(1, 2)).float()
        return Reading(outputs[..., 1:], outputs[..., 0].log_softmax(1), counts)

    @override
    def forward(self, observation: Tensor) -> Tensor:
        moves, player, _ = self.read(observation)
        return F.pad((player.exp()[..., None] * moves).sum(1), (0, 1), value=NEVER)  # nothing here is won by waiting


class RulePolicy(Policy):
    """Gives every cell a move, finds the cell of what is YOU, and makes that cell's move.

    Args:
        width: The channels of the convolutions.
        dilations: One for each 3x3 convolution.
        exchanges: The convolutions, counted from 0, before which names and objects exchange messages.
    """

    encoder: BoardReader

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        width: int = 32,
        dilations: tuple[int, ...] = (1, 2, 4, 1, 2, 1, 2, 4, 1, 1),
        exchanges: tuple[int, ...] = (1, 4),
    ) -> None:
        if not isinstance(observation_space, spaces.MultiBinary) or observation_space.shape[2:] != (N_KINDS,):
            raise InputError(f"RulePolicy reads the boards of BabaRules-v0 and BabaLevel-v0, not {observation_space}.")
        width, steps = check_count("width", width), tuple(check_count("Each of dilations", step) for step in dilations)
        depths = tuple(check_count("Each of exchanges", depth, 0, len(steps) - 1) for depth in exchanges)
        super().__init__(observation_space, action_space, lambda space: BoardReader(space, width, steps, depths))
        self.head = make_head(action_space)

    @override
    def forward(self, observation: Tensor, memory: Tensor | None, start: Tensor) -> tuple[Categorical, None]:
        return Categorical(self.encoder(observation)), None
