"""`trials.json`: all that a search needs to go on, and that a report shows of it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from lightning_rl.errors import InputError
from lightning_rl.files import read_text, write_text

FILE_NAME = "trials.json"


@dataclass
class Trial:
    number: int
    setting: dict[str, float | str]
    state: Literal["running", "finished", "pruned", "failed"] = "running"
    returns: list[float] = field(default_factory=list)
    """Of its validations."""

    def __post_init__(self) -> None:
        self.number, self.returns = int(self.number), [float(value) for value in self.returns]

    @property
    def score(self) -> float | None:
        """The mean of the last quarter of the validations, since a single one is noisy."""
        last = self.returns[-max(len(self.returns) // 4, 1) :]
        return sum(last) / len(last) if last else None


@dataclass
class Trials:
    ranges: list[str]
    """As `--search` gave them."""
    config: dict[str, object]
    """What all trials share."""
    trials: list[Trial] = field(default_factory=list)

    @property
    def best(self) -> Trial | None:
        """Of equals, the one that learned soonest."""
        finished = [trial for trial in self.trials if trial.state == "finished"]
        return max(finished, key=lambda one: (one.score, sum(one.returns) / len(one.returns)), default=None)

    def write(self, folder: Path) -> None:
        write_text(folder / FILE_NAME, json.dumps(asdict(self), indent=2) + "\n")


def read_trials(folder: Path) -> Trials | None:
    if not (path := folder / FILE_NAME).exists():
        return None
    text = read_text(path)
    try:
        saved = json.loads(text)
        return Trials(saved["ranges"], saved["config"], [Trial(**trial) for trial in saved["trials"]])
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from error
