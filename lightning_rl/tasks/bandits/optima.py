"""The exact returns of Bayes-optimal players."""

import math

import numpy as np

MAX_STATES = 5_000_000


def independent_optimum(arms: int, pulls: int) -> float | None:
    """Backward induction over each arm's wins and losses, under uniform priors. None if there are too many states."""
    base = pulls + 1
    if base ** (2 * arms) >= 2**63 or math.comb(pulls + 2 * arms, pulls) > MAX_STATES:
        return None
    digits = base ** np.arange(2 * arms)  # a state is a number with a digit for each count
    layers = [np.zeros(1, np.int64)]
    for _ in range(pulls):
        following = np.sort(layers[-1] + digits[:, None], axis=None, kind="stable")
        layers.append(following[np.diff(following, prepend=-1) > 0])
    following = layers.pop()
    values = np.zeros(len(following))
    for states in reversed(layers):
        counts = states // digits[:, None] % base
        after = values[np.searchsorted(following, states + digits[:, None])]
        chance = (counts[:arms] + 1) / (counts[:arms] + counts[arms:] + 2)
        values, following = (chance * (1 + after[:arms]) + (1 - chance) * after[arms:]).max(0), states
    return float(values[0])


def dependent_optimum(p: float | None, pulls: int) -> float:
    """Two arms with chances q and 1 - q, where q is p or 1 - p, or uniform if p is None.

    Either arm tells as much about q, so the best player takes the one with the better posterior mean.
    """
    total, chance_of_count = 0.0, np.ones(1)
    for time in range(pulls):
        votes = np.arange(time + 1)  # outcomes so far that speak for the first arm
        mean: np.ndarray
        if p is None:
            mean = (votes + 1) / (time + 2)
        else:
            evidence = math.atanh(min(max(2 * p - 1, -1 + 1e-15), 1 - 1e-15))
            mean = 0.5 + (p - 0.5) * np.tanh(evidence * (2 * votes - time))
        total += float(chance_of_count @ np.maximum(mean, 1 - mean))
        chance_of_count = np.append(chance_of_count * (1 - mean), 0) + np.append(0, chance_of_count * mean)
    return total
