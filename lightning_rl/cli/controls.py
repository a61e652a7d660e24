"""How a person gives moves: by arrow keys, by typing commands, or by picking from a list. Quitting is `EOFError`."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, override

from gymnasium import Env

from lightning_rl.errors import suggestion
from lightning_rl.reports.scenes import printable

ARROWS = {"A": "up", "B": "down", "C": "right", "D": "left"}
LETTERS = {"u": "up", "d": "down", "l": "left", "r": "right", "s": "wait", " ": "wait"}
KEY = re.compile(r"\x1b[\[O][\d;]*.|.", re.DOTALL)
CLEAR = "\x1b[H\x1b[J"


class Again(Exception):
    """The player gives up the episode for a new one."""


class Controls:
    """Picking by number, or by an option's own words."""

    def __init__(self, drawn: bool = False) -> None:
        self.drawn = drawn

    def show(self, scene: str, news: str) -> None:
        width = shutil.get_terminal_size().columns
        lines = printable(scene, colours=self.drawn).splitlines()
        lines = lines if self.drawn else [textwrap.fill(line, width) for line in lines]
        print("", news, "", *lines, sep="\n")

    def offer(self, names: list[str]) -> None:
        print(*(f"  {number}. {printable(name)}" for number, name in enumerate(names, 1)), sep="\n")

    def choose(self, names: list[str], hint: str) -> int:
        if numbered := all(name.isdecimal() for name in names):  # numbering them again would only confuse
            print(f"Moves: {', '.join(names)}")
        else:
            self.offer(names)
        known = {} if numbered else {str(number + 1): number for number in range(len(names))}
        known = {" ".join(name.lower().split()): number for number, name in enumerate(names)} | known
        if hint:
            print(printable(hint))
        while (typed := self._line("> ")) not in known:
            print("Type one of those, or q to quit." if numbered else printable(self.correction(typed, names)))
        return known[typed]

    def correction(self, typed: str, names: list[str]) -> str:
        return f"Type a number from 1 to {len(names)}, or q to quit."

    def pause(self) -> None:
        self._line("Enter plays again, and q quits. ")

    def _line(self, prompt: str) -> str:
        try:
            typed = " ".join(input(prompt).lower().split())
        except EOFError, KeyboardInterrupt:
            print()
            raise
        if typed in ("q", "quit"):
            raise EOFError
        return typed


class Commands(Controls):
    @override
    def offer(self, names: list[str]) -> None:
        pass

    @override
    def correction(self, typed: str, names: list[str]) -> str:
        verbs, nouns = (", ".join(dict.fromkeys(name.partition(" ")[part] for name in names)) for part in (0, 2))
        return f"A command is one of {verbs}; and then one of {nouns}. q quits.{suggestion(typed, names)}"


class Keys(Controls):
    """Each key is a move. From a pipe, the letters of a plan do as well."""

    def __init__(self, keys: str) -> None:
        super().__init__(drawn=True)
        self._keys = keys
        self._waiting: list[str] = []

    @override
    def show(self, scene: str, news: str) -> None:
        print(CLEAR * sys.stdout.isatty() + printable(scene, colours=True), news, sep="\n", flush=True)

    @override
    def choose(self, names: list[str], hint: str) -> int:
        waiting = " Space waits." * ("wait" in names)
        print(f"{self._keys} move.{waiting} n starts anew, and q quits.", *[hint] * bool(hint), sep="\n", flush=True)
        while True:
            key = self._key()
            if (name := ARROWS.get(key[-1]) if len(key) > 1 else LETTERS.get(key.lower())) in names:
                return names.index(name)

    @override
    def pause(self) -> None:
        print("Enter plays again, and q quits.", flush=True)
        while self._key() not in "\r\n":
            pass

    def _key(self) -> str:
        if not self._waiting:
            self._waiting = KEY.findall(os.read(sys.stdin.fileno(), 4096).decode(errors="replace")) or ["q"]
        key = self._waiting.pop(0)
        if key in ("q", "Q", "\x04"):
            raise EOFError
        if key in ("n", "N"):
            raise Again
        return key


@contextmanager
def controls_for(env: Any) -> Iterator[Controls]:
    if not set(ARROWS.values()) <= set(getattr(env.unwrapped, "action_names", ())):
        drawn = env.render_mode == "ansi" or not isinstance(env, Env)
        controls = Commands() if hasattr(env.unwrapped, "commands") else Controls(drawn=drawn)
        if isinstance(controls, Commands):
            print(controls.correction("", list(env.unwrapped.commands)))
        yield controls
    elif sys.platform == "win32" or not sys.stdin.isatty():
        yield Keys("The letters u, d, l and r")
    else:
        import termios
        import tty

        before = termios.tcgetattr(sys.stdin)
        try:
            tty.setcbreak(sys.stdin)  # keys come at once and unechoed, and Ctrl-C still interrupts
            yield Keys("Arrow keys")
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
