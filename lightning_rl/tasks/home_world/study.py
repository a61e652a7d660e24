"""What a report shows of a Home World agent."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, override

from lightning_rl.data.study import Study
from lightning_rl.reports.items import Table
from lightning_rl.tasks.home_world.rules import COMMANDS, DESCRIPTIONS, QUESTS

if TYPE_CHECKING:
    from lightning_rl.reports.items import Item
    from lightning_rl.reports.records import RecordedRun, Setting

PUBLISHED = {"published, table": 0.5058, "published, DQN": 0.48, "published, linear": 0.3862}


class HomeWorldStudy(Study):
    @override
    def comparisons(self, settings: Sequence[Setting]) -> Iterator[Item]:
        from lightning_rl.reports.plots import curves  # training needs no matplotlib

        by_name = {setting.name: setting.curves("exact_score_at_epoch") for setting in settings}
        if any(by_name.values()):
            best = settings[0].example.scores["metrics"].get("test/baseline/optimum_at_test_epsilon/score")
            lines = PUBLISHED | ({"optimum at the test's epsilon": best} if best else {})
            yield curves("Score at each epoch", ("epoch", "discounted return, exact"), by_name, lines)

    @override
    def figures(self, run: RecordedRun) -> Iterator[Item]:
        def commands(room: str, quest: str) -> str:
            seen = ({"description": text, "quest": quest} for text in DESCRIPTIONS[room])
            return " / ".join(dict.fromkeys(COMMANDS[run.agent().predict(observation)[0]] for observation in seen))

        rows = [[quest, *(commands(room, quest) for room in DESCRIPTIONS)] for quest in QUESTS]
        caption = "The greedy command. Where a room's four descriptions lead to several, all are shown."
        yield Table("The policy", ["quest", *DESCRIPTIONS], rows, caption)
