"""The role-attention network: it replaces each object by its role, so the policy never learns about kinds."""

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_rl.envs.trees import Tree
from lightning_rl.errors import check_number
from lightning_rl.networks import Batch, Encoder
from lightning_rl.tasks.baba.geometry import RoleGeometry
from lightning_rl.tasks.baba.things import Things, list_things

ROLE_SIZE = 3
"""A role is three chances: that the thing takes part in a step that costs, that pays nothing, and that pays."""
KEY_SIZE = 16
REACH = 2
"""How many cells from a name its convolution reads."""


class RoleAttention(Encoder):
    """Each kind of object has a query, and each name a key. A name's value is what the words near it say.

    All weights start random or zero, and both losses come from the agent's own observations and rewards.

    Args:
        attention: False is the control: a perceptron gets each object's kind and all the names' values.
        outcome_coef: The weight of the loss that predicts, from its role, whether a thing takes part in a step.
        company_coef: The weight of the loss that draws a kind's attention to whatever tends to appear with it.
    """

    def __init__(
        self, observation_space: Space, attention: bool = True, outcome_coef: float = 1.0, company_coef: float = 1.0
    ) -> None:
        super().__init__()
        self.outcome_coef = check_number("outcome_coef", outcome_coef)
        self.company_coef = check_number("company_coef", company_coef)
        parts = _parts(observation_space)
        self.one_grid = isinstance(observation_space, spaces.MultiBinary)
        self.rules_on_board = len(parts["roles"].shape) == 3
        n_objects, n_names, n_words = (parts[key].shape[-1] for key in ("objects", "names", "roles"))

        n_offsets = (2 * REACH + 1) ** 2 if self.rules_on_board else 1
        self.kernel = nn.Parameter(0.01 * torch.randn(n_offsets * n_words, ROLE_SIZE))
        self.bias = nn.Parameter(torch.zeros(ROLE_SIZE))
        self.control = None
        if attention:
            self.queries = nn.Parameter(0.1 * torch.randn(n_objects, KEY_SIZE))
            self.keys = nn.Parameter(0.1 * torch.randn(n_names, KEY_SIZE))
        else:
            n_inputs = n_objects + n_names * (ROLE_SIZE + 1)
            self.control = nn.Sequential(nn.Linear(n_inputs, 64), nn.ReLU(), nn.Linear(64, ROLE_SIZE))
        # In one grid, the network must also learn which channels take roles at all.
        self.takes_role = nn.Parameter(torch.zeros(n_objects, 1)) if self.one_grid else None
        self.geometry = RoleGeometry(ROLE_SIZE)
        self.n_features = self.geometry.n_features

    def forward(self, observation: Tree) -> Tensor:
        return self._read(observation)[0]

    def forward_with_losses(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        features, objects, log_roles, name_counts = self._read(batch.observation)
        losses = {}
        if self.outcome_coef:
            losses["outcome"] = self.outcome_coef * self._outcome_loss(batch, objects, log_roles)
        if self.company_coef and self.control is None:
            losses["company"] = self.company_coef * self._company_loss(objects, name_counts)
        return features, losses

    def attention(self) -> Tensor:
        """[object kind, name]: where each kind would look if every name were on the board."""
        scores = self.queries @ self.keys.T
        if self.one_grid:  # nothing is its own name
            scores = scores.masked_fill(torch.eye(len(scores), dtype=torch.bool, device=scores.device), -torch.inf)
        return scores.float().softmax(-1)

    def _read(self, observation: Tree) -> tuple[Tensor, Things, Tensor, Tensor]:
        parts = _parts(observation)
        objects = list_things(parts["objects"])
        values, counts = self._name_values(parts, objects)
        logits = self._attend(values, counts) if self.control is None else self._guess(values, counts)
        log_roles = F.logsigmoid(logits.float() + self.bias)
        if self.takes_role is not None:
            log_roles = log_roles + F.logsigmoid(GATE_SPEED * self.takes_role)
        log_roles = log_roles.gather(1, objects.channel[..., None].expand(-1, -1, ROLE_SIZE))
        roles = log_roles.exp() * objects.present[..., None]
        return self.geometry(roles, objects, parts["objects"].shape[1:3]), objects, log_roles, counts

    def _name_values(self, parts: dict[str, Tensor], objects: Things) -> tuple[Tensor, Tensor]:
        """For each name, the [row, name, role] sum of its values and the [row, name] number of times it is there."""
        if not self.rules_on_board:
            names = parts["names"].float()
            return names.mT @ (parts["roles"].float() @ self.kernel), names.sum(1)
        names, words = (
            (objects, objects) if self.one_grid else (list_things(parts["names"]), list_things(parts["roles"]))
        )
        n_rows, n_names, n_words = len(names.x), parts["names"].shape[-1], parts["roles"].shape[-1]
        # A convolution, computed only where there is a name, and only over the cells that hold something.
        dx, dy = words.x[:, None] - names.x[..., None], words.y[:, None] - names.y[..., None]
        distance = torch.maximum(dx.abs(), dy.abs())
        near = (distance <= REACH) & (distance > 0) & names.present[..., None] & words.present[:, None]
        row, name, word = near.nonzero(as_tuple=True)
        offset = ((dy + REACH) * (2 * REACH + 1) + dx + REACH)[row, name, word]
        taps = self.kernel.index_select(0, offset * n_words + words.channel[row, word])
        values = taps.new_zeros(n_rows * n_names, ROLE_SIZE).index_add(
            0, row * n_names + names.channel[row, name], taps
        )
        return values.view(n_rows, n_names, ROLE_SIZE), _count(names, n_names)

    def _attend(self, values: Tensor, counts: Tensor) -> Tensor:
        """A softmax over the names on the board. Scores depend on kinds alone, so it is computed once a kind."""
        weights = self.attention()
        return (values.mT @ weights.T).mT / (counts @ weights.T + 1e-6)[..., None]

    def _guess(self, values: Tensor, counts: Tensor) -> Tensor:
        assert self.control is not None
        rules = torch.cat([values.flatten(1), counts], dim=1)
        kinds = torch.eye(self.control[0].in_features - rules.shape[1], device=rules.device)
        return self.control(
            torch.cat([kinds.expand(len(rules), -1, -1), rules[:, None].expand(-1, len(kinds), -1)], -1)
        )

    def _outcome_loss(self, batch: Batch, objects: Things, log_roles: Tensor) -> Tensor:
        """A thing took part in a step if its cell changed. Its role must predict that, given the sign of the reward."""
        row = torch.arange(len(log_roles), device=log_roles.device)
        before, after = (
            _parts(seen)["objects"][row[:, None], objects.y, objects.x]
            for seen in (batch.observation, batch.next_observation)
        )
        took_part = (before != after).any(-1) & objects.present
        sign = batch.reward.sign().long() + 1
        log_chance = log_roles[row, :, sign]
        log_likelihood = log_chance.where(took_part, torch.log1p(-0.999999 * log_chance.exp()))
        # A blocked move shows nothing. The three signs count alike, since the rare ones teach what WIN and DEFEAT mean.
        shows = took_part.any(1).float()
        weight = shows / torch.bincount(sign, shows, minlength=3).clamp(min=1)[sign]
        return -(log_likelihood * objects.present * weight[:, None]).sum()

    def _company_loss(self, objects: Things, name_counts: Tensor) -> Tensor:
        """Attend to what is on the board more often when this kind is than otherwise: cross-situational learning.

        Rewards alone fit "the others' names, with the meanings reversed" as well as "my own name", and a seed stalls
        when some kinds start towards each. This loss is convex in the attention, and breaks that tie.
        """
        there = (name_counts > 0).float()
        lift = there / there.mean(0).clamp(min=1e-6)
        weights = self.attention()
        return -((lift @ weights.T + 1e-6).log() * (_count(objects, len(weights)) > 0)).sum(1).mean()


GATE_SPEED = 10.0


def _count(things: Things, n_channels: int) -> Tensor:
    counts = torch.zeros(len(things.channel), n_channels, device=things.channel.device)
    return counts.scatter_add_(1, things.channel, things.present.float())


def _parts(observation: Tree) -> Tree:
    """The objects, names and roles of an observation or its space. One grid stands for all three."""
    if isinstance(observation, dict | spaces.Dict):
        return observation
    return dict.fromkeys(("objects", "names", "roles"), observation)
