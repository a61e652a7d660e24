"""What a central critic sees of the other agents."""

from collections.abc import Mapping

import torch
from torch import Tensor

from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.networks.batch import as_rows
from lightning_rl.networks.policy import Policy


def seen_from(group: str, vectors: Mapping[str, Tensor]) -> Tensor:
    """For each agent of a group, all agents' [..., agent, n] vectors side by side.

    Its own comes first, and then those of its group in a cycle, so that one critic serves the whole group.
    """
    own = vectors[group]
    seats = torch.arange(own.shape[-2], device=own.device)
    team = own.index_select(-2, ((seats[:, None] + seats) % len(seats)).flatten()).reshape(*own.shape[:-1], -1)
    others = [vector.flatten(-2)[..., None, :] for name, vector in vectors.items() if name != group]
    return torch.cat([team, *(other.expand(*team.shape[:-1], -1) for other in others)], dim=-1) if others else team


def joint_observations(policies: Mapping[str, Policy], observations: Mapping[str, Tree]) -> dict[str, Tensor]:
    """All agents' [time, env, agent, ...] observations, each as its own policy encodes it, for each central critic."""
    encoded = {}
    for name, observation in observations.items():
        rows = map_tree(as_rows, observation)
        encoded[name] = policies[name].encode(rows).float().unflatten(0, next(leaves(observation)).shape[:3])
    return {name: seen_from(name, encoded) for name in encoded}
