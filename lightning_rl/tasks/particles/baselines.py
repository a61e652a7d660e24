"""Scripted controllers, which bracket what language is worth. Each maps a world to [env, agent] moves."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lightning_rl.tasks.particles.physics import FORCE, KEPT_SPEED, N_MOVES, PUSHES, TIME_STEP

if TYPE_CHECKING:
    from lightning_rl.tasks.particles.world import ParticleWorld

Controller = Callable[[Any], np.ndarray]
FORESIGHT = 0.3
"""Seconds of its new speed that a controller adds to its place, which makes it brake in time."""


def steer(world: ParticleWorld, targets: np.ndarray) -> np.ndarray:
    speeds = KEPT_SPEED * world.speeds[..., None, :] + TIME_STEP * FORCE * PUSHES
    misses = (targets - world.places)[..., None, :] - FORESIGHT * speeds
    return np.einsum("...x,...x->...", misses, misses).argmin(-1)


def mute(world: ParticleWorld) -> np.ndarray:
    """To the landmarks' centroid."""
    return steer(world, world.landmarks.mean(1, keepdims=True))


def informed(world: ParticleWorld) -> np.ndarray:
    """Told its goal after one step, as soon as a symbol could arrive."""
    goals = np.take_along_axis(world.landmarks, world.goals[..., None], axis=1)
    return steer(world, np.where(world.ages[:, None, None] > 0, goals, world.landmarks.mean(1, keepdims=True)))


BASELINES: dict[str, Controller] = {
    "random": lambda world: world.rng.integers(N_MOVES, size=world.goals.shape),
    "still": lambda world: np.zeros_like(world.goals),
    "mute": mute,
    "informed": informed,
}
