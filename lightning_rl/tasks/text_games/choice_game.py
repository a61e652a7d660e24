"""What all the games share."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, override

import gymnasium
from gymnasium import spaces

from lightning_rl.envs.text import CHOICES, choice_game_space
from lightning_rl.envs.trees import Tree
from lightning_rl.errors import InputError, check_count


class Scene(NamedTuple):
    """What is read after a choice. With no choices, it is an ending."""

    text: str
    choices: Sequence[str]
    reward: float


class ChoiceGame(gymnasium.Env):
    """Observes `{"text": str, "choices": tuple[str, ...]}`, and takes the index of a choice.

    The action space covers the longest list. An index past the current one wastes a step and changes nothing.
    """

    study = "lightning_rl.tasks.text_games.study.ChoiceStudy"

    def __init__(self, max_choices: int, max_steps: int, shuffle: bool) -> None:
        self.observation_space, self.action_space = choice_game_space(), spaces.Discrete(max_choices)
        self.max_steps, self.shuffle = check_count("max_steps", max_steps), check_flag("shuffle", shuffle)

    def begin(self) -> Scene:
        raise NotImplementedError

    def choose(self, index: int) -> Scene:
        raise NotImplementedError

    @override
    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Tree, dict]:
        super().reset(seed=seed)
        self._show(self.begin())
        self._age, self._unpaid = 0, self._scene.reward  # a reset cannot pay, so the first step does
        return self._observation(), {}

    @override
    def step(self, action: Tree) -> tuple[Tree, float, bool, bool, dict]:
        if action < 0:
            raise InputError(f"{action!r} is not the index of a choice.")
        reward, self._unpaid = self._unpaid, 0.0
        if action < len(self._order):
            self._show(self.choose(self._order[action]))
            reward += self._scene.reward
        self._age += 1
        ended = not self._order
        return self._observation(), float(reward), ended, not ended and self._age >= self.max_steps, {}

    def _show(self, scene: Scene) -> None:
        self._scene, self._order = scene, list(range(len(scene.choices)))
        if self.shuffle:
            self.np_random.shuffle(self._order)

    def _observation(self) -> dict[str, str | tuple[str, ...]]:
        return {"text": self._scene.text, CHOICES: tuple(self._scene.choices[index] for index in self._order)}


def check_flag(name: str, value: object) -> bool:
    """A config may hold the text "false", which Python takes for true."""
    if (word := str(value).strip().lower()) not in ("true", "false", "1", "0") and value is not None:
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return word in ("true", "1")


def in_checkout(checkout: str | Path | None, name: str) -> Path:
    """A file of the DRRN paper's simulators."""
    path = Path(str(checkout), "simulators", name).expanduser()
    if checkout is None or not path.is_file():
        missing = "" if checkout is None else f"There is no {path}. "
        raise InputError(f"{missing}Clone github.com/jvking/text-games, and give --model.env_kwargs.checkout DIR.")
    return path


def plain_spaces(text: str) -> str:
    return " ".join(text.split())
