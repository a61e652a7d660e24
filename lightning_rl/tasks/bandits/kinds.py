"""The cups, and the bandits of Wang et al. (2016) and Duan et al. (2016)."""

from functools import partial
from typing import Any, ClassVar, override

import numpy as np

from lightning_rl.envs import BatchOfOne
from lightning_rl.errors import InputError, check_choice, check_count, check_number
from lightning_rl.tasks.bandits.bandit import MAX_PULLS, Bandit
from lightning_rl.tasks.bandits.baselines import MAX_GITTINS_PULLS, Player, gittins
from lightning_rl.tasks.bandits.optima import dependent_optimum, independent_optimum
from lightning_rl.tasks.bandits.two_step import TwoStep


class Independent(Bandit):
    """Each arm's chance is uniform in [0, 1]."""

    def __init__(self, n_envs: int, arms: int = 5, pulls: int = 100) -> None:
        super().__init__(n_envs, arms, pulls)

    @override
    def draw_payoffs(self, n: int) -> np.ndarray:
        return self.rng.random((n, self.arms))

    @override
    def optimum(self) -> float | None:
        return independent_optimum(self.arms, self.pulls)

    @override
    def players(self) -> dict[str, Player]:
        return super().players() | (
            {"gittins": partial(gittins, self.pulls)} if self.pulls <= MAX_GITTINS_PULLS else {}
        )


class Dependent(Bandit):
    """Two arms whose chances sum to 1. One, drawn at random, has the chance `p`; with None it is uniform."""

    def __init__(self, n_envs: int, pulls: int = 100, p: float | None = None) -> None:
        super().__init__(n_envs, 2, pulls)
        self.p = None if p is None else check_number("p", p, 0, 1)

    @override
    def draw_payoffs(self, n: int) -> np.ndarray:
        first = self.rng.random(n)
        if self.p is not None:
            first = np.where(first < 0.5, self.p, 1 - self.p)
        return np.stack([first, 1 - first], axis=1)

    @override
    def optimum(self) -> float:
        return dependent_optimum(self.p, self.pulls)


class Cups(Dependent):
    """On each step one of two cups pays: the good one with chance `p`."""

    def __init__(self, n_envs: int, p: float = 1.0, trial_length: int = 20) -> None:
        super().__init__(n_envs, check_count("trial_length", trial_length, 1, MAX_PULLS), check_number("p", p, 0, 1))


class Informative(Bandit):
    """One of ten arms pays 5 and the others 1.1. An eleventh pays a tenth of the good arm's number, from 1 to 10."""

    top_reward, usual_reward, n_plain = 5.0, 1.1, 10

    def __init__(self, n_envs: int, pulls: int = 5) -> None:
        super().__init__(n_envs, self.n_plain + 1, pulls)

    @override
    def draw_payoffs(self, n: int) -> np.ndarray:
        good = self.rng.integers(self.n_plain, size=(n, 1))
        return np.hstack(
            [np.where(good == np.arange(self.n_plain), self.top_reward, self.usual_reward), (good + 1) / 10]
        )

    @override
    def pull(self, actions: np.ndarray, signs: np.ndarray) -> np.ndarray:
        return self.payoffs[np.arange(self.n_envs), actions]

    @override
    def optimum(self) -> float:
        """At each pull, the better of asking and of trying the lowest arm left, which makes asking pay more."""
        value = 0.0
        for tried in reversed(range(min(self.pulls, self.n_plain))):
            pulls_left, chance = self.pulls - tried, 1 / (self.n_plain - tried)
            ask = (tried + 1 + self.n_plain) / 20 + self.top_reward * (pulls_left - 1)
            value = max(ask, chance * self.top_reward * pulls_left + (1 - chance) * (self.usual_reward + value))
        return value


KINDS: dict[str, Any] = {
    "independent": Independent,
    "dependent": Dependent,
    "informative": Informative,
    "two_step": TwoStep,
}


def make_bandit(
    n_envs: int, kind: str = "independent", arms: int | None = None, pulls: int | None = None, p: float | None = None
) -> Bandit:
    """A batch of one kind. An argument left as None takes that kind's published value."""
    check_choice("kind", kind, KINDS)
    if p is not None and kind != "dependent":
        raise InputError(f"p is for the dependent bandit, not the {kind} one.")
    given = {"arms": arms if kind == "independent" else None, "pulls": pulls, "p": p}
    bandit = KINDS[kind](n_envs, **{name: value for name, value in given.items() if value is not None})
    if arms not in (None, bandit.arms):
        raise InputError(f"the {kind} bandit has {bandit.arms} arms, not {arms}.")
    return bandit


class BanditEnv(BatchOfOne):
    batch_class: ClassVar[Any] = staticmethod(make_bandit)
    batch: Bandit
    noun = "arm"

    @property
    def action_names(self) -> list[str]:
        return [f"{self.noun} {number + 1}" for number in range(self.batch.arms)]

    def describe(self, observation: np.ndarray) -> str:
        pulled, (reward, *signs) = np.split(observation, [self.batch.arms])
        if not pulled.any():
            return f"There are {self.batch.pulls} tries, and nothing is known yet."
        place = f" It led to state {np.argmax(signs) + 1}." if signs else ""
        return f"{self.action_names[pulled.argmax()].capitalize()} paid {reward:.3g}.{place}"


class CupsEnv(BanditEnv):
    batch_class = Cups
    noun = "cup"
