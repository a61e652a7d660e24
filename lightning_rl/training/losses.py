"""What an update minimises, and what it reports."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Loss(NamedTuple):
    total: Tensor
    """What is minimised."""
    logged: dict[str, Tensor]
    """Numbers whose means go to the metrics, under `loss/`."""

    def plus(self, terms: dict[str, Tensor]) -> Loss:
        return Loss(sum(terms.values(), self.total), self.logged | terms)


type Losses = Tensor | Loss | Sequence[Loss]
"""With several groups of agents there is one for each, and their sum is minimised."""
type LossFunction[Inputs] = Callable[[Inputs], Losses]


class Report(NamedTuple):
    """The logged numbers of one update, in one tensor. A name comes once for each group of agents."""

    names: tuple[str, ...]
    values: Tensor

    def of(self, name: str) -> Tensor:
        """The [group] values."""
        return torch.stack([self.values[index] for index, own in enumerate(self.names) if own == name])


def total_and_report(losses: Losses, total_name: str) -> tuple[Tensor, Report]:
    each = [Loss(losses, {})] if isinstance(losses, Tensor) else [losses] if isinstance(losses, Loss) else losses
    numbers = [pair for total, logged in each for pair in (logged | {total_name: total}).items()]
    values = torch.stack([value.detach() for _, value in numbers]).float()
    return sum((loss.total for loss in each[1:]), each[0].total), Report(tuple(name for name, _ in numbers), values)
