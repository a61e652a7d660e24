"""The games of TextWorldExpress (Jansen and Côté 2023), with their valid commands as the choices."""

import os
import shutil
from typing import Any, override

import gymnasium
from gymnasium import spaces

from lightning_rl.envs.text import CHOICES, AnyText
from lightning_rl.envs.trees import Tree
from lightning_rl.errors import InputError, RunError, check_choice, check_count, missing_extra

MAX_CHOICES = 1024
TEXTS = {"task": "taskDescription", "text": "observation", "look": "look", "inventory": "inventory"}
FOLDS = ("train", "dev", "test")

_idle: list[Any] = []
"""Java processes to use again. Each copy needs its own, since games in one process share their objects."""
_seeds: dict[str, list[int]] = {}


class ExpressEnv(gymnasium.Env):
    """Each episode is a game drawn from a fold. The reward is the change in the score, which a loss makes negative.

    Args:
        game: Such as `twc`, `mapreader`, `arithmetic` or `sorting`.
        params: The game's own settings, such as `numLocations=1,includeDoors=0`.
        fold: `train`, `dev` or `test`. They have different games, and for some, different objects.
        max_steps: The time limit.
    """

    def __init__(self, game: str = "twc", params: str = "", fold: str = "train", max_steps: int = 50) -> None:
        self.fold, self.max_steps = check_choice("fold", fold, FOLDS), check_count("max_steps", max_steps)
        self.observation_space = spaces.Dict(dict.fromkeys(TEXTS, AnyText()) | {CHOICES: spaces.Sequence(AnyText())})
        self.action_space = spaces.Discrete(MAX_CHOICES)
        self._game = _idle.pop() if _idle else _start_java()
        try:
            self._game.reset(0, fold, check_choice("game", game, self._game.getGameNames()), params)
        except ValueError:
            self.close()
            raise
        self._seeds = _seeds_of(self._game, fold)
        self._game.envStepLimit = self.max_steps + 1  # so that its `done` means a win or a loss

    @override
    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Tree, dict]:
        super().reset(seed=seed)
        self._seed, self._played = int(self.np_random.choice(self._seeds)), list[str]()
        self._gold: list[str] | None = None
        return self._show(self._game.reset(self._seed, self.fold)[1]), {}

    @override
    def step(self, action: Tree) -> tuple[Tree, float, bool, bool, dict]:
        self._played.append(self._choices[action])
        _, reward, ended, state = self._game.step(self._played[-1])
        info = {"success": state["score"] >= 1, "score": max(state["score"], 0.0)}
        return self._show(state), reward, ended, not ended and len(self._played) >= self.max_steps, info

    def _show(self, state: dict[str, Any]) -> dict[str, Tree]:
        self._choices = tuple(sorted(state["validActions"]))  # the game shuffles them
        return {key: state[name] for key, name in TEXTS.items()} | {CHOICES: self._choices}

    def teacher_action(self) -> int:
        """The next command of the game's gold path, for `BC`. There is none once play has left that path."""
        if self._gold is None:  # making the path costs more than the game, so it waits until it is asked for
            self._game.reset(self._seed, self.fold, generateGoldPath=True)
            self._gold = self._game.getGoldActionSequence()
            for command in self._played:
                self._game.step(command)
        if self._played != self._gold[: len(self._played)]:
            raise RunError("A gold path can teach only those who follow it. Set guidance to 1.")
        return self._choices.index(self._gold[len(self._played)])

    @override
    def close(self) -> None:
        _idle.extend(filter(None, [self._game]))
        self._game = None


def _start_java() -> Any:
    try:
        from textworld_express import TextWorldExpressEnv
    except ImportError:
        raise missing_extra("textworld-express") from None
    if shutil.which("java") is None:
        raise InputError("TextWorldExpress needs Java. Install a runtime, such as Debian's default-jre-headless.")
    # Otherwise each process spends longer on optimising its code than on playing.
    os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
    return TextWorldExpressEnv()


def _seeds_of(game: Any, fold: str) -> list[int]:
    """They are the same for all games, and slow to fetch."""
    if fold not in _seeds:
        _seeds[fold] = getattr(game, f"getValidSeeds{fold.title()}")()
    return _seeds[fold]
