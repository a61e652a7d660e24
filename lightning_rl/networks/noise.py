"""The random numbers behind sampled actions."""

import math
from collections.abc import Callable, Iterator

from torch import Generator, Tensor

MAX_AHEAD = 2**16
"""Numbers drawn at once."""
_NOTHING: Iterator[Tensor] = iter(())


class Noise:
    """Draws from a generator, or from torch's global one.

    Args:
        ahead: How many times each kind and shape will be asked for. One draw for them all costs little more than one.
    """

    def __init__(self, generator: Generator | None = None, ahead: int = 1) -> None:
        self.generator, self.ahead = generator, ahead
        self._drawn: dict[tuple[object, ...], Iterator[Tensor]] = {}

    def draw(self, fill: Callable[[Tensor, Generator | None], Tensor], like: Tensor, shape: tuple[int, ...]) -> Tensor:
        if self.ahead == 1:
            return fill(like.new_empty(shape), self.generator)
        if (drawn := next(self._drawn.get((fill, shape), _NOTHING), None)) is None:
            count = max(min(self.ahead, MAX_AHEAD // math.prod(shape)), 1)
            self._drawn[fill, shape] = block = iter(fill(like.new_empty(count, *shape), self.generator).unbind())
            return next(block)
        return drawn


def uniform(empty: Tensor, generator: Generator | None) -> Tensor:
    return empty.uniform_(generator=generator)


def normal(empty: Tensor, generator: Generator | None) -> Tensor:
    return empty.normal_(generator=generator)


def negative_gumbel(empty: Tensor, generator: Generator | None) -> Tensor:
    """Taken from scores, it makes their argmax a sample of their softmax. The floor keeps it finite."""
    return empty.uniform_(1e-20, 1.0, generator=generator).log_().neg_().log_()
