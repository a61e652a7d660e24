"""Home World as a Gymnasium environment."""

from typing import override

import gymnasium
from gymnasium import spaces

from lightning_rl.envs.text import AnyText
from lightning_rl.envs.trees import Tree
from lightning_rl.errors import InputError
from lightning_rl.tasks.home_world.rules import COMMANDS, SITUATIONS, STEP_LIMIT, play


class HomeWorld(gymnasium.Env):
    """Observes a room's `description` and the `quest`. An action is an index into `commands`."""

    commands = COMMANDS
    study = "lightning_rl.tasks.home_world.study.HomeWorldStudy"

    def __init__(self) -> None:
        self.observation_space = spaces.Dict({"description": AnyText(), "quest": AnyText()})
        self.action_space = spaces.Discrete(len(COMMANDS))

    @override
    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Tree, dict]:
        super().reset(seed=seed)
        self.situation, self.age = self.np_random.integers(len(SITUATIONS), size=1), 0
        return self._observe(), {}

    @override
    def step(self, action: Tree) -> tuple[Tree, float, bool, bool, dict]:
        if not 0 <= action < len(COMMANDS):
            raise InputError(f"{action!r} is not an action of {self.action_space}.")
        self.situation, reward, ended = play(self.situation, action, self.np_random)
        self.age += 1
        success = bool(ended[0])
        return self._observe(), float(reward[0]), success, not success and self.age >= STEP_LIMIT, {"success": success}

    def _observe(self) -> dict[str, str]:
        quest, _, description = SITUATIONS[self.situation[0]]
        return {"description": description, "quest": quest}
