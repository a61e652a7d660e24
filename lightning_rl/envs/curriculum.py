"""Entries of `env_kwargs` that step through stages in training. Everything else uses their last stage."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from lightning_rl.envs.protocol import State
from lightning_rl.errors import InputError, check_count, check_number

KEY = "curriculum"
USUAL_EPISODES = 100


@dataclass
class Stages:
    """One entry: `{curriculum: [6, 8, 10], steps: [2e4, 5e4]}`, or `{curriculum: [6, 8, 10], success: 0.8}`."""

    values: list[object]
    steps: list[int] | None
    """When each stage after the first begins."""
    success: float | None
    episodes: int
    stage: int = 0
    counted: int = 0
    succeeded: float = 0.0

    def advance(self, env_steps: int, n_episodes: int, n_successes: float) -> bool:
        """Take in what a round has added. Says whether the stage has changed."""
        before = self.stage
        if self.steps is not None:
            self.stage = sum(env_steps >= first for first in self.steps)
        elif self.success is not None:
            self.counted, self.succeeded = self.counted + n_episodes, self.succeeded + n_successes
            if self.counted >= self.episodes:
                passed = self.succeeded >= self.success * self.counted
                self.stage, self.counted, self.succeeded = min(self.stage + passed, len(self.values) - 1), 0, 0.0
        return self.stage != before


class Curriculum:
    def __init__(self, env_kwargs: Mapping[str, object]) -> None:
        given = {name: value for name, value in env_kwargs.items() if isinstance(value, Mapping) and KEY in value}
        self.entries = {name: _stages(f"env_kwargs.{name}", value) for name, value in given.items()}
        self.needs_success = any(entry.success is not None for entry in self.entries.values())

    def current(self) -> dict[str, object]:
        return {name: entry.values[entry.stage] for name, entry in self.entries.items()}

    def final(self) -> dict[str, object]:
        return {name: entry.values[-1] for name, entry in self.entries.items()}

    def earlier(self) -> dict[str, dict[str, object]]:
        """Each earlier stage's change to the final task, under a name for messages."""
        return {
            f"stage {stage} of env_kwargs.{name}": {name: value}
            for name, entry in self.entries.items()
            for stage, value in enumerate(entry.values[:-1])
        }

    def advance(self, env_steps: int, n_episodes: int, n_successes: float) -> bool:
        return any([entry.advance(env_steps, n_episodes, n_successes) for entry in self.entries.values()])  # noqa: C419

    def row(self) -> dict[str, float]:
        return {f"{KEY}/{name}": entry.stage for name, entry in self.entries.items()}

    def state_dict(self) -> State:
        return {name: (entry.stage, entry.counted, entry.succeeded) for name, entry in self.entries.items()}

    def load_state_dict(self, state: State) -> None:
        for name in self.entries.keys() & state.keys():
            self.entries[name].stage, self.entries[name].counted, self.entries[name].succeeded = state[name]


def _stages(name: str, given: Mapping) -> Stages:
    values, rest = given[KEY], given.keys() - {KEY}
    if not isinstance(values, list | tuple) or len(values) < 2:
        raise InputError(f"{name}.{KEY} must be a list of at least two values, not {values!r}.")
    if rest == {"steps"}:
        steps = given["steps"]
        if not isinstance(steps, list | tuple):
            steps = [stage * check_count(f"{name}.steps", steps) for stage in range(1, len(values))]
        steps = [check_count(f"Each of {name}.steps", first) for first in steps]
        if len(steps) != len(values) - 1 or any(first >= second for first, second in pairwise(steps)):
            raise InputError(f"{name}.steps must rise, and have a number for each stage after the first.")
        return Stages(list(values), steps, None, 0)
    if rest - {"episodes"} != {"success"}:
        raise InputError(f"{name} takes {KEY} with either steps, or success and optionally episodes.")
    episodes = check_count(f"{name}.episodes", given.get("episodes", USUAL_EPISODES))
    return Stages(list(values), None, check_number(f"{name}.success", given["success"], 0, 1), episodes)
