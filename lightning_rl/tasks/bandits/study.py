"""What a report shows of a bandit agent."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, override

from lightning_rl.data.study import Study
from lightning_rl.tasks.bandits.kinds import Independent

if TYPE_CHECKING:
    from lightning_rl.reports.items import Item
    from lightning_rl.reports.records import Setting


class BanditStudy(Study):
    @override
    def published(self, env: Any) -> dict[str, float]:
        five_arms = isinstance(env, Independent) and (env.arms, env.pulls) == (5, 100)
        return {"RL2 (Duan et al.)": 78.7, "Gittins index": 78.3} if five_arms else {}

    @override
    def comparisons(self, settings: Sequence[Setting]) -> Iterator[Item]:
        from lightning_rl.reports.plots import curves  # training needs no matplotlib

        by_name = {setting.name: setting.curves("reward_at_step") for setting in settings}
        caption = "The weights are frozen, so any rise is learning in the agent's memory."
        yield curves("Reward at each step of a trial", ("step", "mean reward"), by_name, caption=caption)
