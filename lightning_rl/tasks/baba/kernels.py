"""Compiling the rules and the search with numba."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

type Kernel = Callable[..., Any]
"""Numba takes any whole number for an `int`, and so cannot keep the annotations."""


@cache
def _sources_digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(b"".join(source for source in sources if b"kernel" in source)).hexdigest()[:12]


def _cached(function: Callable[..., object], **options: bool) -> Kernel:
    # Numba names a cache file after the function, and checks only that function's own file, not those of the kernels
    # that it calls. With a digest of them all in the name, an edit anywhere compiles it anew.
    function.__qualname__ += f"_{_sources_digest()}"
    return njit(cache=True, **options)(function)


def kernel(function: Callable[..., object]) -> Kernel:
    """For functions that make no array. Counting references would take most of their time."""
    return _cached(function, _nrt=False)  # numba has no public name for that


def allocating_kernel(function: Callable[..., object]) -> Kernel:
    return _cached(function)
