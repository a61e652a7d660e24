"""What makes a run repeatable: independent streams from one seed, the global generators, and the thread count."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np
import torch

from lightning_rl.envs.protocol import State

CPU = torch.device("cpu")


class Purpose(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    TEST = 2
    STUDY = 3


def seed_sequence(seed: int, purpose: Purpose, *more: int) -> np.random.SeedSequence:
    """A stream for one purpose and rank. Adding the rank to the seed would make neighbouring seeds share episodes."""
    return np.random.SeedSequence(seed, spawn_key=(purpose, *more))


def seed_global_generators(seed: np.random.SeedSequence) -> None:
    """Nothing here draws from them, but dropout and some foreign environments do."""
    for_python, for_numpy, for_torch = seed.spawn(1)[0].generate_state(3).tolist()
    random.seed(for_python)
    np.random.seed(for_numpy)  # noqa: NPY002
    torch.manual_seed(for_torch)


def global_generator_states(device: torch.device) -> State:
    states = {"python": random.getstate(), "numpy": np.random.get_state(), "torch": torch.get_rng_state()}  # noqa: NPY002
    return states | ({"cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {})


def restore_global_generators(states: State, device: torch.device) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])  # noqa: NPY002
    torch.set_rng_state(states["torch"])
    if "cuda" in states and device.type == "cuda":
        torch.cuda.set_rng_state(states["cuda"], device)


@contextmanager
def isolate_rng(device: torch.device = CPU) -> Iterator[None]:
    """Put the global generators back afterwards. Lightning's own does not after an exception."""
    states = global_generator_states(device)
    try:
        yield
    finally:
        restore_global_generators(states, device)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Sums are rounded differently on more threads, so results would otherwise depend on the machine's cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
