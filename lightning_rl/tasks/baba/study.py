"""What a report shows of a Baba agent."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, override

from lightning_rl.data.study import Study
from lightning_rl.tasks.baba.engine import FIRST_NAME, LABELS
from lightning_rl.tasks.baba.envs.role_task import IS_AND_ROLE_KINDS, NAME_KINDS, OBJECT_KINDS
from lightning_rl.tasks.baba.network import NameAttention

if TYPE_CHECKING:
    from lightning_rl.reports.items import Item
    from lightning_rl.reports.records import RecordedRun


class BabaStudy(Study):
    @override
    def figures(self, run: RecordedRun) -> Iterator[Item]:
        from lightning_rl.reports.plots import shares  # training needs no matplotlib

        for attention in run.agent().model.networks.modules():
            if isinstance(attention, NameAttention):
                weights = attention.weights().detach().cpu().numpy()
                objects, names = list(range(len(weights))), list(range(FIRST_NAME, FIRST_NAME + len(weights)))
                if attention.same_channels:
                    objects = names = [*OBJECT_KINDS, *NAME_KINDS, *IS_AND_ROLE_KINDS]
                columns, rows = ([LABELS[kind] for kind in kinds] for kinds in (names, objects))
                caption = (
                    "Where each kind would look if every name were on the board. No pairing is given to the network."
                )
                yield shares("Attention from objects to names", ("attends to", "kind"), weights, columns, rows, caption)
