"""Measures of a language, on [sample, position] messages and [sample, attribute] meanings, both of small integers.

Silence counts as a symbol, since when it falls can carry meaning. A language that never varies scores 0.
"""

import numpy as np

MAX_PAIRED = 400
"""Messages whose pairs enter the topographic similarity."""


def _labels(values: np.ndarray) -> np.ndarray:
    return np.unique(values.reshape(len(values), -1), axis=0, return_inverse=True)[1].ravel()


def entropy(values: np.ndarray) -> float:
    """In bits, of [sample, ...] values."""
    shares = np.bincount(_labels(values)) / len(values)
    return float(-(shares * np.log2(shares)).sum()) + 0.0


def information(first: np.ndarray, second: np.ndarray) -> float:
    """The mutual information, in bits."""
    return max(entropy(first) + entropy(second) - entropy(np.column_stack([first, second])), 0.0)


def edit_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Levenshtein's, between the matching rows."""
    above = np.arange(second.shape[1] + 1)[:, None].repeat(len(first), axis=1)
    for symbol in first.T:
        row = above + 1
        for column, other in enumerate(second.T):
            row[column + 1] = np.minimum(
                np.minimum(row[column], above[column + 1]) + 1, above[column] + (symbol != other)
            )
        above = row
    return above[-1]


def _ranks(values: np.ndarray) -> np.ndarray:
    counts = np.bincount(values)
    return (counts.cumsum() - counts / 2)[values]


def topographic_similarity(messages: np.ndarray, meanings: np.ndarray) -> float:
    """Spearman's correlation, over pairs, of the edit distance with the number of attributes that differ."""
    first, second = np.triu_indices(min(len(messages), MAX_PAIRED), 1)
    distances = edit_distances(messages[first], messages[second]), (meanings[first] != meanings[second]).sum(1)
    if any(np.ptp(distance) == 0 for distance in distances):
        return 0.0
    return float(np.corrcoef(_ranks(distances[0]), _ranks(distances[1]))[0, 1])


def positional_disentanglement(messages: np.ndarray, meanings: np.ndarray) -> float:
    """How far each position speaks of one attribute alone (Chaabouni et al. 2020).

    It is the gap between a position's two highest mutual informations, over its entropy. Constant ones are left out.
    """
    gaps = []
    for column in messages.T:
        if spread := entropy(column):
            *_, second, best = sorted(information(column, attribute) for attribute in meanings.T)
            gaps.append((best - second) / spread)
    return float(np.mean(gaps)) if gaps else 0.0


def bag_disentanglement(messages: np.ndarray, meanings: np.ndarray) -> float:
    """The same, of how often each symbol other than silence is said."""
    return positional_disentanglement((messages[..., None] == np.arange(1, messages.max() + 1)).sum(1), meanings)


def causal_influence(chances: np.ndarray, shares: np.ndarray) -> float:
    """How far hearing another symbol would change an action, in bits (Lowe et al. 2019).

    Args:
        chances: [symbol, sample, action], had the listener heard each symbol.
        shares: [symbol], how often each is said.
    """
    # As a sum of differences, the mixture is exactly each of its parts for a deaf listener.
    mixture = chances[0] + np.tensordot(shares, chances - chances[0], 1)
    surprise = np.log2(chances.clip(min=1e-12)) - np.log2(mixture.clip(min=1e-12))
    return max(float(shares @ (chances * surprise).sum(-1).mean(-1)), 0.0)


COMPOSITIONALITY = {
    "topographic_similarity": topographic_similarity,
    "positional_disentanglement": positional_disentanglement,
    "bag_disentanglement": bag_disentanglement,
}
