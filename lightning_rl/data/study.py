"""The one hook by which a task adds numbers to a run's results, and figures to its report."""

from collections.abc import Iterator, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from lightning_rl.data.averages import Averages
from lightning_rl.envs.protocol import BatchedEnv, Figures

if TYPE_CHECKING:
    from lightning_rl.data.evaluation import Evaluator
    from lightning_rl.reports.items import Item
    from lightning_rl.reports.records import RecordedRun, Setting


class Study:
    """An environment names a subclass by its import path, in the attribute `study`."""

    def summarize(self, means: Figures) -> dict[str, float]:
        """More numbers, from the means over some episodes. It runs for every row of metrics, so keep it quick."""
        return {}

    def measure(self, evaluator: Evaluator) -> Figures:
        """More numbers and curves for the final test, from episodes that the `Evaluator` plays."""
        return {}

    def published(self, env: Any) -> dict[str, float]:
        """Returns that others have reported for this environment, by name. A report draws them as lines."""
        return {}

    def comparisons(self, settings: Sequence[Setting]) -> Iterator[Item]:
        """`Picture`s and `Table`s across a report's `Setting`s, each of which holds the runs of several seeds."""
        return iter(())

    def figures(self, run: RecordedRun) -> Iterator[Item]:
        """`Picture`s and `Table`s of one `RecordedRun`'s agent."""
        return iter(())

    def row(self, averages: Averages) -> dict[str, float]:
        return averages.means() | self.summarize(averages.means() | averages.curves())


def study_of(env: BatchedEnv) -> Study:
    return resolve_name(env.study)() if env.study else Study()
