"""Summaries over seeds that a few odd runs cannot sway (Agarwal et al. 2021)."""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 2_000


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Along the last axis, without its lowest and highest quarters. Of up to three values, it is their mean."""
    cut = values.shape[-1] // 4
    return np.sort(values)[..., cut : values.shape[-1] - cut].mean(-1)


def bootstrap_interval(values: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval of the interquartile mean."""
    resampled = np.random.default_rng(0).choice(values, (RESAMPLES, len(values)))
    low, high = np.percentile(interquartile_mean(resampled), [2.5, 97.5])
    return float(low), float(high)


def band(curves: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """The places, the interquartile mean, and the lowest and highest of [point, (place, value)] curves.

    They are read at the longest one's places. One that has ended no longer counts.
    """
    places = max(curves, key=lambda curve: curve[-1, 0])[:, 0]
    values = np.stack([np.interp(places, curve[:, 0], curve[:, 1], right=np.nan) for curve in curves], axis=1)
    middle = np.array(
        [interquartile_mean(row[~np.isnan(row)]) if not np.isnan(row).all() else np.nan for row in values]
    )
    return places, middle, np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
