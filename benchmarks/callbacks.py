"""What a timed run of this library imports: the stopwatch's hold on it, and the user's network as an encoder."""

from typing import ClassVar

from pytorch_lightning import Callback, Trainer

from benchmarks.stopwatch import Stopwatch
from benchmarks.user_network import Residual
from lightning_rl.algorithms import Algorithm
from lightning_rl.data.averages import Averages
from lightning_rl.networks import Encoder


class ResidualEncoder(Residual, Encoder):
    pass


class Timed(Callback):
    watch: ClassVar[Stopwatch]

    def on_train_start(self, trainer: Trainer, model: Algorithm) -> None:
        self.episodes_by_row: dict[int, Averages] = {}

    def on_train_batch_end(self, trainer: Trainer, model: Algorithm, *_: object) -> None:
        steps, watch = model.clock.env_steps, self.watch
        watch.tick(steps)
        self.episodes_by_row[model.clock.n_rows] = model.collector.episodes
        if steps >= min(watch.last, model.clock.budget):
            watch.stop(steps)
            episodes = Averages.merged(each.state_dict() for each in self.episodes_by_row.values())
            updates = max(updater.n_steps for updater in model.optimization.updaters)
            watch.figures |= {"return": episodes.means().get("return", float("nan")), "updates": updates}
            trainer.should_stop = True
