"""The particle world as a PettingZoo parallel environment."""

from typing import Any

import numpy as np

from lightning_rl.envs import ParallelBatchOfOne
from lightning_rl.tasks.particles.world import ParticleWorld


class parallel_env(ParallelBatchOfOne):  # PettingZoo's own name for what makes an environment
    """Takes `render_mode` and the arguments of `ParticleWorld`."""

    metadata: dict[str, Any] = {"name": "particles", "render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    batch_class = ParticleWorld

    def render(self) -> np.ndarray | None:
        from lightning_rl.tasks.particles.drawing import draw_world  # training never needs the fonts

        return np.asarray(draw_world(self.batch)) if self.render_mode == "rgb_array" else None
