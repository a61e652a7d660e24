"""The role-attention network: it replaces each object by its role, so the policy never learns about kinds."""

from typing import override

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_rl.envs.trees import Tree
from lightning_rl.errors import InputError, check_number
from lightning_rl.networks import Batch, Encoder
from lightning_rl.tasks.baba.network.geometry import RoleGeometry
from lightning_rl.tasks.baba.network.losses import company_loss, outcome_loss
from lightning_rl.tasks.baba.network.things import Things, list_things

PARTS = ("objects", "names", "roles")
ROLE_SIZE = 3
"""A role is three chances: that the thing takes part in a step that costs, that pays nothing, and that pays."""
KEY_SIZE = 16
REACH = 2
"""How many cells from a name its convolution reads."""
GATE_GAIN = 10.0
"""Lets the gates settle first, so that attention is not spent on telling objects from words."""


class RoleAttention(Encoder):
    """Each kind of object has a query, and each name a key. A name's value is what the words near it say.

    All weights start random or zero, and both losses come from the agent's own observations and rewards.

    Args:
        attention: False is the control, in which a perceptron gets an object's kind and the values of all names.
        outcome_coef: The weight of the loss that predicts, from its role, whether a thing takes part in a step.
        company_coef: The weight of the loss that draws a kind's attention to whatever tends to appear with it.
    """

    def __init__(
        self, observation_space: Space, attention: bool = True, outcome_coef: float = 1.0, company_coef: float = 1.0
    ) -> None:
        super().__init__()
        self.outcome_coef = check_number("outcome_coef", outcome_coef)
        self.company_coef = check_number("company_coef", company_coef)
        self.one_grid = isinstance(observation_space, spaces.MultiBinary) and len(observation_space.shape) == 3
        if not self.one_grid and set(getattr(observation_space, "spaces", ())) != set(PARTS):
            raise InputError(f"RoleAttention reads the observations of the Baba tasks, not {observation_space}.")
        parts = self._parts(observation_space)
        self.rules_on_board = len(parts["roles"].shape) == 3
        n_objects, n_names, n_words = (parts[key].shape[-1] for key in PARTS)

        n_offsets = (2 * REACH + 1) ** 2 if self.rules_on_board else 1
        self.kernel = nn.Parameter(0.01 * torch.randn(n_offsets * n_words, ROLE_SIZE))
        self.lookup = (
            NameAttention(n_objects, n_names, self.one_grid) if attention else NamePerceptron(n_objects, n_names)
        )
        self.bias = nn.Parameter(torch.zeros(ROLE_SIZE))
        # In one grid, the network must also learn which channels take roles at all.
        self.gates = nn.Parameter(torch.zeros(n_objects, 1)) if self.one_grid else None
        self.geometry = RoleGeometry(ROLE_SIZE)
        self.n_features = self.geometry.n_features

    @override
    def forward(self, observation: Tree) -> Tensor:
        return self._read(observation)[0]

    @override
    def forward_with_losses(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        features, objects, log_roles, name_counts = self._read(batch.observation)
        before, after = (self._parts(seen)["objects"] for seen in (batch.observation, batch.next_observation))
        losses = {}
        if self.outcome_coef:
            losses["outcome"] = self.outcome_coef * outcome_loss(log_roles, objects, before, after, batch.reward)
        if self.company_coef and isinstance(self.lookup, NameAttention):
            object_counts = objects.counts(before.shape[-1])
            losses["company"] = self.company_coef * company_loss(self.lookup.weights(), object_counts, name_counts)
        return features, losses

    def _parts(self, observation: Tree) -> Tree:
        return dict.fromkeys(PARTS, observation) if self.one_grid else observation

    def _read(self, observation: Tree) -> tuple[Tensor, Things, Tensor, Tensor]:
        """The features, and on the way the objects, the logarithms of their roles, and the count of each name."""
        parts = self._parts(observation)
        objects = list_things(parts["objects"])
        values, counts = self._name_values(parts, objects)
        log_roles = F.logsigmoid(self.lookup(values, counts).float() + self.bias)
        if self.gates is not None:
            log_roles = log_roles + F.logsigmoid(GATE_GAIN * self.gates)
        log_roles = log_roles.gather(1, objects.channel[..., None].expand(-1, -1, ROLE_SIZE))
        roles = log_roles.exp() * objects.present[..., None]
        return self.geometry(roles, objects, parts["objects"].shape[1:3]), objects, log_roles, counts

    def _name_values(self, parts: dict[str, Tensor], objects: Things) -> tuple[Tensor, Tensor]:
        """For each name, the [row, name, role] sum of its values and the [row, name] number of times it is there."""
        if not self.rules_on_board:
            table = parts["names"].float()
            return table.mT @ (parts["roles"].float() @ self.kernel), table.sum(1)
        names, words = (objects if self.one_grid else list_things(parts[key]) for key in ("names", "roles"))
        n_rows, n_names, n_words = len(names.x), parts["names"].shape[-1], parts["roles"].shape[-1]
        # A convolution, computed only where there is a name, and only over the cells that hold something.
        dx, dy = words.x[:, None] - names.x[..., None], words.y[:, None] - names.y[..., None]
        distance = torch.maximum(dx.abs(), dy.abs())
        near = (distance <= REACH) & (distance > 0) & names.present[..., None] & words.present[:, None]
        row, name, word = near.nonzero(as_tuple=True)
        offset = ((dy + REACH) * (2 * REACH + 1) + dx + REACH)[row, name, word]
        taps = self.kernel.index_select(0, offset * n_words + words.channel[row, word])
        place = row * n_names + names.channel[row, name]
        values = taps.new_zeros(n_rows * n_names, ROLE_SIZE).index_add(0, place, taps)
        return values.view(n_rows, n_names, ROLE_SIZE), names.counts(n_names)


class NameAttention(nn.Module):
    """A softmax over the names on the board. Scores depend on kinds alone, so it is computed once for each kind."""

    def __init__(self, n_objects: int, n_names: int, same_channels: bool) -> None:
        super().__init__()
        self.queries = nn.Parameter(0.1 * torch.randn(n_objects, KEY_SIZE))
        self.keys = nn.Parameter(0.1 * torch.randn(n_names, KEY_SIZE))
        self.same_channels = same_channels

    def weights(self) -> Tensor:
        """[object kind, name]: where each kind would look if every name were on the board."""
        scores = (self.queries @ self.keys.T).float()
        if self.same_channels:  # a thing always appears with itself, which says nothing
            scores = scores.masked_fill(torch.eye(len(scores), dtype=torch.bool, device=scores.device), -torch.inf)
        return scores.softmax(-1)

    @override
    def forward(self, values: Tensor, counts: Tensor) -> Tensor:
        weights = self.weights()
        return (values.mT @ weights.T).mT / (counts @ weights.T + 1e-6)[..., None]


class NamePerceptron(nn.Module):
    """Has all that attention has, but nothing makes it treat one kind as it treats another."""

    def __init__(self, n_objects: int, n_names: int, width: int = 64) -> None:
        super().__init__()
        self.kinds = nn.Parameter(0.1 * torch.randn(n_objects, width))
        self.rules = nn.Linear(n_names * (ROLE_SIZE + 1), width)
        self.out = nn.Linear(width, ROLE_SIZE)

    @override
    def forward(self, values: Tensor, counts: Tensor) -> Tensor:
        return self.out((self.kinds + self.rules(torch.cat([values.flatten(1), counts], dim=1))[:, None]).relu())
