"""Reading figures from run folders, and laying them out as a table."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np


class Runs:
    def __init__(self, root: Path) -> None:
        self.root = root

    def of(self, name: str) -> list[dict]:
        paths = sorted((self.root / name).glob("seed_*/results.json"))
        if not paths:
            raise FileNotFoundError(name)
        return [json.loads(path.read_bytes()) for path in paths]

    def values(self, name: str, figure: str) -> np.ndarray:
        return np.array([run["metrics"][f"test/{figure}"] for run in self.of(name)])

    def mean(self, name: str, figure: str, digits: int = 2) -> str:
        return f"{self.values(name, figure).mean():.{digits}f}"

    def with_worst(self, name: str, figure: str, digits: int = 2, percent: bool = False) -> str:
        values = self.values(name, figure) * (100 if percent else 1)
        return f"{values.mean():.{digits}f}{'%' * percent} ({values.min():.{digits}f})"

    def curves(self, name: str, curve: str) -> np.ndarray:
        return np.array([run["curves"][f"test/{curve}"] for run in self.of(name)])

    def seeds(self, name: str) -> str:
        return f"0-{last}" if (last := len(self.of(name)) - 1) else "0"

    def steps(self, name: str) -> str:
        return f"{self.of(name)[0]['env_steps']:,}"

    def seconds(self, name: str) -> str:
        return f"{np.median([run['train_seconds'] for run in self.of(name)]):.0f}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], n_left: int = 1) -> str:
    rule = ["---"] * n_left + ["--:"] * (len(header) - n_left)
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "|".join(rule) + "|", *lines[1:]])
