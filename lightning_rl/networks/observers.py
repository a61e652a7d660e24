"""Parts of a policy that learn from what they see, not from a gradient."""

from typing import Protocol

from torch import Tensor, nn

from lightning_rl.envs.trees import Tree


class Peers(Protocol):
    """The ranks of a run."""

    def sum(self, tensor: Tensor) -> Tensor: ...

    def gather[T](self, value: T) -> list[T]: ...


class Observer(nn.Module):
    """The algorithm shows it each round of training, and nothing else, so evaluation cannot change it.

    It must end up the same on all ranks. A target network shares the observers of its source.
    """

    field = "observation"
    """The field of `Batch` that it is shown."""

    def observe(self, observation: Tree, valid: Tensor | None, ranks: Peers) -> None:
        """Take in [time, env, agent, ...] observations."""
        raise NotImplementedError
