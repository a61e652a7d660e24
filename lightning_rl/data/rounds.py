"""The datasets that algorithms train on. A round is some collecting, and then the updates that follow it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, override

from torch.utils.data import IterableDataset

from lightning_rl.data.collector import Collector


class Pacing(NamedTuple):
    steps_per_round: int
    """Steps of each copy of the environment."""
    rounds_per_item: int
    items_per_epoch: int
    epoch_goes_on: Callable[[], bool]
    """Asked before each item and each round. The two counts above are only upper limits."""


class RoundDataset[Round](IterableDataset[Iterator[Round]]):
    """An item is a lazy run of rounds, long enough to be worth a Lightning step.

    A round is collected only when the training step asks for it, so never with stale weights. The dataset holds no
    position of its own, which is what lets a run stop and resume after any round.
    """

    def __init__(self, collector: Collector, pacing: Pacing) -> None:
        self.collector, self.pacing = collector, pacing

    def collect_round(self) -> Round:
        raise NotImplementedError

    def __len__(self) -> int:
        return self.pacing.items_per_epoch  # without a length, Lightning would fetch an item ahead

    @override
    def __iter__(self) -> Iterator[Iterator[Round]]:
        # There is always a first item, if only an empty one, since Lightning validates only after a training step.
        for index in range(self.pacing.items_per_epoch):
            if index and not self.pacing.epoch_goes_on():
                return
            yield self._rounds()

    def _rounds(self) -> Iterator[Round]:
        for _ in range(self.pacing.rounds_per_item):
            if not self.pacing.epoch_goes_on():
                return
            yield self.collect_round()
