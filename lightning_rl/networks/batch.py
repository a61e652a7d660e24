"""The experience that networks are trained on."""

from typing import Any, NamedTuple

from torch import Tensor

from lightning_rl.envs.trees import Tree


class Batch(NamedTuple):
    """Consecutive steps of one group of agents. Every leaf is [time, env, agent, ...]."""

    observation: Tree
    action: Tensor
    """As the policy sampled it: before any offset, scaling or clipping for the environment."""
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    next_observation: Tree
    """What the action led to, also where the episode ended."""
    start: Tensor
    """Marks the first step of an agent's episode."""
    valid: Tensor | None
    """Marks the agents that were present. None if all were, which spares the losses the masking."""
    memory: Tensor | None = None
    """The policy's memory before the step, if it has one. A minibatch holds only that of its first step."""
    next_memory: Tensor | None = None
    state: Tensor | None = None
    """What a central critic knows before the step, as a vector for each agent. No actor may read it."""
    next_state: Tensor | None = None
    action_mask: Tensor | None = None
    """The legal actions, if the environment gives them beside the observation."""
    next_action_mask: Tensor | None = None
    host_start: Tensor | None = None
    """With memory on a device, a copy of `start` on the CPU, which can be read without waiting for the device."""


def as_rows(leaf: Tensor) -> Tensor:
    """From [time, env, agent, ...] to the [row, ...] that networks take."""
    return leaf.flatten(0, 2)


def merge_agents(leaf: Any) -> Any:
    """From one step's [env, agent, ...] array or tensor to [row, ...]."""
    return leaf.reshape((-1, *leaf.shape[2:]))
