"""The two losses that ground names and roles. Each needs only what the agent saw and was paid."""

import torch
from torch import Tensor

from lightning_rl.tasks.baba.network.things import Things


def outcome_loss(log_roles: Tensor, things: Things, before: Tensor, after: Tensor, reward: Tensor) -> Tensor:
    """A thing took part in a step if its cell changed. Its role must predict that, given the sign of the reward.

    Args:
        log_roles: [row, slot, sign] logarithms of the chance of taking part.
        things: What is on the grid `before`.
        before: [row, y, x, channel].
        after: The same, one step later.
        reward: [row].
    """
    row = torch.arange(len(log_roles), device=log_roles.device)
    cell = (row[:, None], things.y, things.x)
    took_part = (before[cell] != after[cell]).any(-1) & things.present
    sign = reward.sign().long() + 1
    log_chance = log_roles[row, :, sign]
    log_likelihood = log_chance.where(took_part, torch.log1p(-0.999999 * log_chance.exp()))
    # A blocked move shows nothing. The three signs count alike, since the rare ones teach what WIN and DEFEAT mean.
    shows = took_part.any(1).float()
    weight = shows / shows.new_zeros(3).index_add_(0, sign, shows).clamp(min=1)[sign]
    return -(log_likelihood * things.present * weight[:, None]).sum()


def company_loss(attention: Tensor, object_counts: Tensor, name_counts: Tensor) -> Tensor:
    """Attend to what is on the board more often with this kind than otherwise: cross-situational word learning.

    Outcomes alone fit "the others' names, with the meanings reversed" as well as "my own name", and a seed stalls when
    its kinds set out in different directions. This loss is convex in the attention weights, and breaks that tie.

    Args:
        attention: [object kind, name].
        object_counts: [row, object kind].
        name_counts: [row, name].
    """
    there = (name_counts > 0).float()
    lift = there / there.mean(0).clamp(min=1e-6)
    return -((lift @ attention.T + 1e-6).log() * (object_counts > 0)).sum(1).mean()
