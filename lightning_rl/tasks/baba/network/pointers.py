"""A policy that is small enough to learn the rule tasks from reward: it points at a few cells, and steers by them."""

from functools import partial
from typing import NamedTuple, cast, override

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_rl.errors import InputError, check_count
from lightning_rl.functional import masked_mean
from lightning_rl.networks import ActorCritic, Batch, Encoder
from lightning_rl.networks.layers import mlp
from lightning_rl.tasks.baba.engine import FIRST_NAME, IS, MOVES, N_KINDS
from lightning_rl.tasks.baba.network.losses import company_loss
from lightning_rl.tasks.baba.network.role_attention import NameAttention

NEVER = -20.0
SIGHT = 2
"""The cells around the player, in each direction, that are seen one by one."""
SHARPNESS = 3.0


class Maps(NamedTuple):
    player: Tensor
    """[row, cell] logits of where the player is."""
    roles: Tensor
    """[row, cell, pointer] logits."""
    counts: Tensor
    """[row, object kinds and then names]."""


class RoleMaps(nn.Module):
    """Scores each cell by the words in line with it, and by the words in line with the name of what it holds."""

    def __init__(self, width: int, n_pointers: int) -> None:
        super().__init__()
        self.lookup = NameAttention(FIRST_NAME, FIRST_NAME, same_channels=False)
        self.line = nn.Conv2d(2 + N_KINDS - IS, width, (1, 5), padding=(0, 2))
        self.kinds = mlp(width + 2, [2 * width], 2 * width, "relu", out_gain=1.0)
        self.out = nn.Linear(width, 1 + n_pointers)
        nn.init.normal_(self.line.weight, std=0.4)  # boards are nearly empty, which the usual scale does not expect
        nn.init.zeros_(cast(Tensor, self.line.bias))

    @override
    def forward(self, grid: Tensor) -> Maps:
        grid = grid.float()
        things = grid[..., :IS].flatten(1, 2)
        planes = torch.cat([grid[..., :IS].unflatten(-1, (2, FIRST_NAME)).sum(-1), grid[..., IS:]], -1).movedim(-1, 1)
        down = F.conv2d(planes, self.line.weight.transpose(2, 3), self.line.bias, padding=(2, 0))
        cells = (self.line(planes).relu() + down.relu()).movedim(1, -1).flatten(1, 2)
        counts, binding = things.sum(1), self.lookup.weights().detach()
        objects, names = counts.clamp(max=1).split(FIRST_NAME, 1)
        said = torch.cat([things[..., FIRST_NAME:].mT @ cells, torch.stack([objects @ binding, names], -1)], -1)
        for_objects, for_names = self.kinds(said).chunk(2, -1)
        cells = cells + things @ torch.cat([binding @ for_objects, for_names], 1)
        outputs = SHARPNESS * self.out(cells.relu()).float()
        return Maps(outputs[..., 0], outputs[..., 1:], counts)


class PointerEncoder(Encoder):
    """Describes the board once for each move, turned so that the move is upwards. All four then share their weights."""

    turns: Tensor
    patches: Tensor
    levels: Tensor
    pairs: Tensor

    def __init__(self, observation_space: Space, width: int, n_pointers: int) -> None:
        super().__init__()
        self.maps = RoleMaps(width, n_pointers)
        turns = torch.tensor([[(-dy, dx), (dx, dy)] for dx, dy in MOVES])
        steps = torch.arange(-SIGHT, SIGHT + 1)
        self.register_buffer("turns", turns.float(), persistent=False)
        self.register_buffer("patches", torch.cartesian_prod(steps, steps) @ turns, persistent=False)
        self.register_buffer("levels", torch.tensor([-2.0, -1.0, 0.0, 1.0]), persistent=False)
        self.register_buffer("pairs", torch.triu_indices(n_pointers + 1, n_pointers + 1, 1), persistent=False)
        n_offsets = 2 * self.pairs.shape[1] * (len(self.levels) + 1)
        self.n_features = len(MOVES) * (len(steps) ** 2 * (n_pointers + 1) + n_offsets + n_pointers)

    @override
    def forward(self, observation: Tensor) -> Tensor:
        return self._describe(self.maps(observation), *observation.shape[1:3])

    def _describe(self, maps: Maps, height: int, width: int) -> Tensor:
        cell = torch.arange(height * width, device=maps.roles.device)
        places = torch.stack([cell % width, cell // width], -1)
        player = places[maps.player.argmax(1)]

        x, y = (player[:, None] + self.patches.flatten(0, 1)).unbind(-1)
        inside = ((x >= 0) & (x < width) & (y >= 0) & (y < height))[..., None]
        index = (y * width + x).clamp(0, len(cell) - 1)[..., None].expand(-1, -1, maps.roles.shape[-1])
        around = torch.cat([(maps.roles.gather(1, index) - 2).sigmoid() * inside, ~inside], -1)

        log_weights = maps.roles.mT.log_softmax(-1)
        points = torch.cat([player[:, None], (log_weights.exp() @ places.float()).float()], 1)
        offsets = ((points[:, self.pairs[1]] - points[:, self.pairs[0]])[:, None] @ self.turns.mT).flatten(2)
        near = (offsets[..., None] - self.levels).clamp(0, 1).flatten(2) - 0.5
        found = (log_weights.amax(-1).exp() * 2 - 1)[:, None].expand(-1, len(MOVES), -1)
        return torch.cat([around.view(player.shape[0], len(MOVES), -1), near, offsets / 4, found], -1).flatten(1)

    @override
    def forward_with_losses(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """`player`: the player is among the objects that the step has moved. `company`: as in the role task."""
        before, after, maps = batch.observation, batch.next_observation, self.maps(batch.observation)
        left = (before[..., :FIRST_NAME] > after[..., :FIRST_NAME]).any(-1).flatten(1)
        surprise = maps.player.logsumexp(1) - maps.player.where(left, -1e4).logsumexp(1)
        losses = {
            "player": masked_mean(surprise, left.any(1)),
            "company": company_loss(self.maps.lookup.weights(), *maps.counts.split(FIRST_NAME, dim=1)),
        }
        return self._describe(maps, *before.shape[1:3]), losses


class PerMove(nn.Module):
    """One perceptron reads the description for each move. It gives the four logits, or pooled, the value."""

    def __init__(self, n_features: int, net_arch: tuple[int, ...], pooled: bool) -> None:
        super().__init__()
        self.pooled, self.layers = pooled, mlp(n_features // len(MOVES), net_arch, 1, "relu", 1.0 if pooled else 0.01)

    @override
    def forward(self, features: Tensor) -> Tensor:
        scores = self.layers(features.view(features.shape[0] * len(MOVES), -1)).view(features.shape[0], -1)
        return scores.mean(1, keepdim=True) if self.pooled else F.pad(scores, (0, 1), value=NEVER)


class PointerPolicy(ActorCritic):
    """It is told which channels are objects and which are names, and nothing of what a rule is. It never waits.

    Args:
        width: The features of a cell.
        n_pointers: How many cells it can point at, beside the player's.
        net_arch: The hidden widths of the actor, and of the critic.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        width: int = 16,
        n_pointers: int = 5,
        net_arch: tuple[int, ...] = (96, 64),
    ) -> None:
        if not isinstance(observation_space, spaces.MultiBinary) or observation_space.shape[2:] != (N_KINDS,):
            raise InputError(f"PointerPolicy reads the boards of BabaRules-v0, not {observation_space}.")
        width, n_pointers = check_count("width", width), check_count("n_pointers", n_pointers, high=32)
        encoder = partial(PointerEncoder, width=width, n_pointers=n_pointers)
        super().__init__(observation_space, action_space, (), encoder=encoder)
        self.actor, self.critic = (PerMove(self.n_features, net_arch, pooled) for pooled in (False, True))
