"""Games made by TextWorld, with their admissible commands as the choices."""

import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any, override

from filelock import FileLock

from lightning_rl.errors import InputError, missing_extra
from lightning_rl.tasks.text_games.choice_game import ChoiceGame, Scene, plain_spaces

MAX_CHOICES = 256
MAX_REMEMBERED = 20_000
SIMPLE_GAME = ("tw-simple", "--rewards", "dense", "--goal", "detailed", "--seed", "1")
_BANNER_AND_MOVES = re.compile(r"\A.*\$\$[^\n]*\n|/\d+\s*\Z", re.DOTALL)


class TextWorldEnv(ChoiceGame):
    """The reward is the change in the score.

    Args:
        path: A game made by `tw-make`, with its .json beside it. By default, `tw-simple` with dense rewards and the
            seed 1, which is made on first use.
        max_steps: The time limit.
    """

    def __init__(self, path: str | Path | None = None, max_steps: int = 50) -> None:
        super().__init__(MAX_CHOICES, max_steps, shuffle=False)
        try:
            import textworld
        except ImportError:
            raise missing_extra("textworld") from None
        self.path = _simple_game() if path is None else Path(str(path)).expanduser()
        for file in (self.path, self.path.with_suffix(".json")):
            if not file.is_file():
                raise InputError(f"env_kwargs.path: there is no {file}. tw-make writes a .z8 file and a .json file.")
        infos = textworld.EnvInfos(admissible_commands=True, score=True, max_score=True)
        self._start = lambda: textworld.start(str(self.path), request_infos=infos)
        self._interpreter: Any = None
        self._played: tuple[str, ...] | None = None
        """The commands that the interpreter has been given since its reset."""
        self._known = _scenes_of(self.path.resolve(), self.path.stat().st_mtime_ns)

    @override
    def begin(self) -> Scene:
        self._score = 0.0
        return self._after(())

    @override
    def choose(self, index: int) -> Scene:
        return self._after((*self._commands, self._scene.choices[index]))

    def _after(self, commands: tuple[str, ...]) -> Scene:
        """A game has no chance and a step takes milliseconds, so what each list of commands led to is remembered."""
        if (scored := self._known.get(commands)) is None:
            if len(self._known) >= MAX_REMEMBERED:
                self._known.clear()
            scored = self._known[commands] = self._play(commands)
        self._commands, gain, self._score = commands, scored.reward - self._score, scored.reward
        return scored._replace(reward=gain)

    def _play(self, commands: tuple[str, ...]) -> Scene:
        """The scene, with the score so far in place of the reward."""
        if self._interpreter is None:
            with warnings.catch_warnings():  # the interpreter cannot read the score, which TextWorld keeps itself
                warnings.filterwarnings("ignore", "Game .* is not fully supported")
                self._interpreter = self._start()
        done, n_played = False, len(commands) - 1
        if not commands or self._played != commands[:-1]:
            state, n_played = self._interpreter.reset(), 0
        for command in commands[n_played:]:
            state, _, done = self._interpreter.step(command)
        self._played = commands
        # The status line keeps its room and score. Its count of moves would make every text a new one.
        text = sys.intern(plain_spaces(_BANNER_AND_MOVES.sub("", state.feedback)))
        return Scene(text, () if done else tuple(map(sys.intern, sorted(state.admissible_commands))), state.score)

    @override
    def close(self) -> None:
        if self._interpreter:
            self._interpreter.close()
        self._interpreter, self._played = None, None


@lru_cache(maxsize=4)
def _scenes_of(game: Path, version: int) -> dict[tuple[str, ...], Scene]:
    """One memory for all copies of a game."""
    return {}


def _simple_game() -> Path:
    folder = Path.home() / ".cache" / "lightning_rl"
    game = folder / "tw-simple-dense-1" / "game.z8"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "textworld.lock"), tempfile.TemporaryDirectory(dir=folder) as scratch:
        if not game.exists():
            maker = shutil.which("tw-make", path=sysconfig.get_path("scripts")) or "tw-make"
            made = Path(scratch, "made", game.name)
            subprocess.run([maker, *SIMPLE_GAME, "--output", made], check=True, capture_output=True)
            made.parent.rename(game.parent)  # only now, so that half a game is never found
    return game
