"""The figures of an episode that an environment reports in its `info`."""

from collections.abc import Mapping, Sequence

import numpy as np

from lightning_rl.errors import RunError

SUCCESS_KEYS = ("success", "is_success")
OLD_GYM = (
    "it follows the old Gym API. Make step return (observation, reward, terminated, truncated, info), and make "
    "reset take seed and options and return (observation, info)"
)

type Info = Mapping[str, object]


def number_in(info: Info, key: str) -> float:
    """NaN if the info does not say."""
    try:
        return np.nan if info.get(key) is None else np.asarray(info[key], float).item()
    except TypeError, ValueError:
        raise RunError(f"its info[{key!r}] is not a number") from None


def as_number(reward: object) -> float:
    """An array of one entry will do."""
    try:
        return float(reward) if isinstance(reward, float | int) else np.asarray(reward, float).item()
    except TypeError, ValueError:
        raise RunError(f"its reward is {reward!r:.60}, but should be one number") from None


def check_step(result: Sequence[object]) -> None:
    if len(result) == 4:
        raise RunError(OLD_GYM)


def success_in(info: Info) -> float:
    return next((number_in(info, key) for key in SUCCESS_KEYS if info.get(key) is not None), np.nan)


class InfoNumbers:
    """For each key and copy, the latest number that the current episode has reported."""

    def __init__(self, keys: Sequence[str], n_envs: int) -> None:
        self.values = {key: np.full(n_envs, np.nan) for key in keys}

    def note(self, row: int, *infos: Info) -> None:
        """With several agents' infos, it is the mean of those that have the key."""
        for key, values in self.values.items():
            if numbers := [number_in(info, key) for info in infos if key in info]:
                values[row] = sum(numbers) / len(numbers)

    def forget(self, rows: int | np.ndarray) -> None:
        for values in self.values.values():
            values[rows] = np.nan

    def snapshot(self) -> dict[str, np.ndarray]:
        return {key: values.copy() for key, values in self.values.items()}
