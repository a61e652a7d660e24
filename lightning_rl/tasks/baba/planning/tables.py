"""The hashing, sets and priority queues of the search, on fixed arrays, so that its memory has a limit."""

import numpy as np

from lightning_rl.tasks.baba.kernels import kernel

NODE_BITS = 26
"""An entry of a queue is its priority, and in these low bits its node."""


@kernel
def mix(value: int) -> int:
    """Spreads the bits of an integer (the finaliser of SplitMix64)."""
    bits = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ bits >> np.uint64(31))  # type: ignore[return-value]


@kernel
def is_new(seen: np.ndarray, key: int) -> bool:
    """Add a hash to an open-addressed set, whose size is a power of two and which is never full."""
    place, mark = key & len(seen) - 1, np.int32(key >> 32 | 1)
    while seen[place] and seen[place] != mark:
        place = place + 1 & len(seen) - 1
    new, seen[place] = seen[place] == 0, mark
    return new


@kernel
def count(counts: np.ndarray, key: int) -> int:
    """How often a hash, or one that shares its place, has been counted before. The count stops at 255."""
    place = mix(key) & len(counts) - 1
    before = counts[place]
    counts[place] = min(before + 1, 255)
    return before


@kernel
def push(heap: np.ndarray, priority: int, node: int) -> None:
    """A binary heap whose first entry is its size."""
    heap[0] += 1
    place, entry = heap[0], priority << NODE_BITS | node
    while place > 1 and heap[place // 2] > entry:
        heap[place], place = heap[place // 2], place // 2
    heap[place] = entry


@kernel
def pop(heap: np.ndarray) -> int:
    """The node with the lowest priority, and the oldest among those."""
    least, last, place = heap[1], heap[heap[0]], 1
    heap[0] -= 1
    while 2 * place <= heap[0]:
        child = 2 * place
        child += child < heap[0] and heap[child + 1] < heap[child]
        if heap[child] >= last:
            break
        heap[place], place = heap[child], child
    heap[place] = last
    return least & (1 << NODE_BITS) - 1
