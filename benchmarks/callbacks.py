"""The stopwatch's hold on a run of this library."""

from typing import Any, ClassVar

from pytorch_lightning import Callback

from lightning_rl.data.averages import Averages


class Timed(Callback):
    watch: ClassVar[Any]
    returns: ClassVar[Averages]
    updates: ClassVar[int]

    def on_train_start(self, trainer: Any, model: Any) -> None:
        self.episodes_by_row: list[Averages] = []

    def on_train_batch_end(self, trainer: Any, model: Any, *_: Any) -> None:
        self.watch.tick(model.clock.env_steps)
        if (
            not self.episodes_by_row or self.episodes_by_row[-1] is not model.collector.episodes
        ):  # each row of metrics has a new one
            self.episodes_by_row.append(model.collector.episodes)

    def on_train_end(self, trainer: Any, model: Any) -> None:
        self.watch.stop(model.clock.env_steps)
        Timed.returns, Timed.updates = (
            Averages.merged(each.state_dict() for each in self.episodes_by_row),
            trainer.global_step,
        )
