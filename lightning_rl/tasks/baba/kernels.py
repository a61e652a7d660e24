"""Compiling the rules and the search with numba."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from numba import njit


@cache
def _sources_digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(b"".join(source for source in sources if b"kernel" in source)).hexdigest()[:12]


def _cached[Function: Callable](function: Function, **options: bool) -> Function:
    # Numba names a cache file after the function, and checks only that function's own file, not those of the kernels
    # that it calls. With a digest of them all in the name, an edit anywhere compiles it anew.
    function.__qualname__ += f"_{_sources_digest()}"
    return njit(cache=True, **options)(function)


def kernel[Function: Callable](function: Function) -> Function:
    """For functions that make no array. Counting references would take most of their time."""
    return _cached(function, _nrt=False)  # numba has no public name for that


def allocating_kernel[Function: Callable](function: Function) -> Function:
    return _cached(function)
