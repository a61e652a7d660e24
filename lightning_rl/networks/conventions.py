"""How a network reads each observation space and scales each action space, and which pretrained model it stands on.

Weights mean nothing without these choices, so a checkpoint records them. The rules can then improve without changing
what an old agent does.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple, cast

import numpy as np
from gymnasium import Space, spaces

HUGE, HUGE_SYMMETRIC = 1e6, 1e4
N_CODES = 256


class Reading(NamedTuple):
    """Of one array of an observation."""

    encoder: Literal["vector", "one_hot", "image"]
    standardized: bool = False
    """Whether the observation normaliser takes it."""
    channels_last: bool = False
    offset: float = 0.0
    scale: float = 1.0
    """An image enters as (pixel - offset) / scale."""
    by_channel: bool = False
    """Whether the normaliser standardises each channel of an image, and not each entry."""
    codes: bool = False
    """Whether it is a grid of codes, for which the default encoder is `EntityEncoder`."""


class ActionScale(NamedTuple):
    """The environment gets centre + radius * output, for each entry of a flattened Box."""

    centre: list[float]
    radius: list[float]


class Rules(NamedTuple):
    reading: Callable[[Space], Reading]
    action_scale: Callable[[spaces.Box], ActionScale]


type Record = dict[str, dict[str, object]]
"""The fields of each choice, under its rule and a digest of its space."""


def default_reading(space: Space) -> Reading:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return Reading("one_hot")
    if not isinstance(space, spaces.Box):
        return Reading("vector")
    shape = space.shape
    # An image has two sides of at least 8, and either channels or bytes.
    if not 2 <= len(shape) <= 4 or sorted(shape)[-2] < 8 or (len(shape) == 2 and space.dtype != np.uint8):
        return Reading("vector", standardized=True, codes=_is_small_grid(space))
    # The channels are at the end that leaves a square, or else at the shorter.
    last = len(shape) > 2 and (shape[-3] == shape[-2] if shape[-2] in (shape[-3], shape[-1]) else shape[-1] < shape[-3])
    low, high = float(space.low.min()), float(space.high.max())
    if 0 < high - low < 2**16:
        # Bounds say little: a map of a few codes is often declared as bytes, and would enter as nearly black.
        return Reading("image", True, last, low, high - low, by_channel=True)
    return Reading("image", True, last)  # such bounds only say "any number"


def _is_small_grid(space: spaces.Box) -> bool:
    """Too small for a picture, with a few codes in each cell, as MiniGrid's view is. Planes of flags are not codes."""
    if len(space.shape) != 3 or space.dtype.kind not in "iu" or min(space.shape[:2]) < 3 or space.shape[2] > 4:
        return False
    return 1 < int(space.high.max()) - int(space.low.min()) < N_CODES


def default_action_scale(space: spaces.Box) -> ActionScale:
    """Each entry with real bounds spans [-1, 1], so that a policy explores a Box of any size or place.

    A huge bound of a range that reaches to about zero only says "any number". Such an entry is in its own units.
    """
    low, high = space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel()
    huge = np.where(low == -high, HUGE_SYMMETRIC, HUGE)
    no_low, no_high = (
        (bound >= 1e9) | ((bound >= huge) & (other < HUGE / 1000)) for bound, other in ((-low, -high), (high, low))
    )
    low, high = np.where(no_low, np.nan, low), np.where(no_high, np.nan, high)
    centre = np.where(no_low | no_high, np.fmin(np.fmax(0.0, low + 1), high - 1), (high + low) / 2)
    return ActionScale(centre.tolist(), np.where(no_low | no_high, 1.0, (high - low) / 2).tolist())


DEFAULT_RULES = Rules(default_reading, default_action_scale)


class Conventions:
    """The choices of all networks that are built while it is `in_force`, a user's own among them."""

    def __init__(self, record: Record | None = None, rules: Rules = DEFAULT_RULES) -> None:
        self.record, self._rules = dict(record or {}), rules
        self._asked: list[tuple[str, Space]] = []

    @contextmanager
    def in_force(self) -> Iterator[None]:
        with _in_force.set(self):
            yield

    def choose(self, rule: str, space: Space) -> dict[str, object]:
        bounds = b"".join(np.asarray(getattr(space, name, 0)).tobytes() for name in ("low", "high"))
        key = f"{rule}/{type(space).__name__}{space.shape}{space.dtype}/{hashlib.sha256(bounds).hexdigest()[:12]}"
        if key not in self.record:
            self.record[key] = getattr(self._rules, rule)(space)._asdict()
        self._asked.append((rule, space))
        return self.record[key]

    def agrees_with(self, other: Conventions) -> bool:
        """Whether the other would have built the same networks."""
        same_models = all(other.record.get(key, own) == own for key, own in self.record.items() if "revision" in own)
        return same_models and all(self.choose(*question) == other.choose(*question) for question in list(self._asked))


_in_force: ContextVar[Conventions | None] = ContextVar("conventions", default=None)


def reading_of(space: Space) -> Reading:
    return Reading(**cast(dict, (_in_force.get() or Conventions()).choose("reading", space)))


def action_scale_of(space: spaces.Box) -> ActionScale:
    return ActionScale(**cast(dict, (_in_force.get() or Conventions()).choose("action_scale", space)))


def revision_of(model: str, latest: Callable[[], str]) -> str:
    record, key = (_in_force.get() or Conventions()).record, f"pretrained/{model}"
    if key not in record:
        record[key] = {"revision": latest()}
    return str(record[key]["revision"])
