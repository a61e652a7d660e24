"""The built-in memories, by name."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from lightning_rl.errors import check_choice, check_count
from lightning_rl.networks.layers import MAX_WIDTH
from lightning_rl.networks.lru import LRUMemory
from lightning_rl.networks.memory import Memory, RecurrentMemory
from lightning_rl.networks.transformer import TransformerMemory

MemoryKind = Literal["gru", "lstm", "transformer", "lru"]
MEMORIES: dict[str, Callable[[int, int], Memory]] = {
    "gru": partial(RecurrentMemory, kind="gru"),
    "lstm": partial(RecurrentMemory, kind="lstm"),
    "transformer": TransformerMemory,
    "lru": LRUMemory,
}


def make_memory(given: MemoryKind | Callable[[int, int], Memory], n_inputs: int, size: int) -> Memory:
    make = MEMORIES[check_choice("memory", given, MEMORIES)] if isinstance(given, str) else given
    return make(n_inputs, check_count("memory_size", size, high=MAX_WIDTH))
