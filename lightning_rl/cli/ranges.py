"""The ranges that `tune` searches."""

import math

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from lightning_rl.cli.campaign import listed
from lightning_rl.errors import InputError

FORMS = "LOW:HIGH, log:LOW:HIGH, int:LOW:HIGH, int:log:LOW:HIGH or A,B,C"


def parse_ranges(axes: list[str]) -> dict[str, BaseDistribution]:
    ranges = {}
    for axis in axes:
        key, _, text = axis.lstrip("-").partition("=")
        if key in ranges:
            raise InputError(f"--search names {key} twice.")
        try:
            ranges[key] = _parse(text)
        except ValueError as error:
            raise InputError(f"--search takes KEY= and then {FORMS}, not {axis}: {error}") from error
    return ranges


def _parse(text: str) -> BaseDistribution:
    if len(choices := list(dict.fromkeys(listed(text)))) > 1:
        return CategoricalDistribution(choices)
    *kinds, low, high = parts if len(parts := text.split(":")) > 1 else ["?", "0", "0"]
    if set(kinds) - {"int", "log"}:
        raise ValueError("it has none of those forms.")
    bounds, log = (float(low), float(high)), "log" in kinds
    if not (0 if log else -math.inf) < bounds[0] < bounds[1] < math.inf:
        raise ValueError(f"LOW must be below HIGH{', and above 0' * log}.")
    if "int" not in kinds:
        return FloatDistribution(*bounds, log=log)
    if not all(bound.is_integer() for bound in bounds):
        raise ValueError("its bounds are not whole numbers.")
    return IntDistribution(int(bounds[0]), int(bounds[1]), log=log)


def extremes(within: BaseDistribution) -> list[object]:
    if isinstance(within, CategoricalDistribution):
        return list(within.choices)
    assert isinstance(within, FloatDistribution | IntDistribution)
    return [within.low, within.high]
