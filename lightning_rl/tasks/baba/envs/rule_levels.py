"""Levels that can be won only by changing a rule, after "Baba Is AI" (Cloos et al. 2024).

A rule along the border cannot be broken, since nothing can get behind it. Any kind of object may be the barrier.
"""

from collections.abc import Callable, Sequence

import numpy as np

from lightning_rl.tasks.baba import engine
from lightning_rl.tasks.baba.engine import FIRST_NAME, FIRST_PROPERTY, IS, OBJECTS, PROPERTIES

KINDS = [OBJECTS.index(name) for name in ("baba", "flag", "rock", "wall", "skull", "keke", "lava", "love")]
HELD_OUT = {
    role: [OBJECTS.index(name) for name in names]
    for role, names in {"you": ("wall", "flag"), "win": ("skull", "baba"), "stop": ("rock", "keke")}.items()
}
"""No training level or plan starts or ends with these pairs. A held-out level's player, goal and barrier are theirs."""
N_OTHER_THINGS = 26
"""At most, beside the barrier."""
WORD = {name: FIRST_PROPERTY + index for index, name in enumerate(PROPERTIES)}


type Cell = tuple[int, int]


class NoRoom(Exception):
    """The draft has no place for something, and is thrown away."""


class Draft:
    """A level being laid out. The player starts on the `near` side of a column that may hold a barrier.

    Attributes:
        marks: The cells of what a solution needs, by name, with the columns that each may stand in.
    """

    def __init__(self, rng: np.random.Generator, size: int, held_out: bool) -> None:
        self.size, self.held_out, self.marks = size, held_out, dict[str, tuple[Cell, range]]()
        self._chances = iter(rng.random(1_000).tolist())
        self.things: dict[Cell, int] = {}
        self.unused = list(KINDS)
        self.column = self.pick(range(4, size - 2))
        sides = [range(1, self.column), range(self.column + 1, size + 1)]
        self.near, self.far = sides if self.pick((True, False)) else sides[::-1]
        self.anywhere = range(1, size + 1)

    def pick[T](self, options: Sequence[T]) -> T:
        chance = next(self._chances, None)
        if chance is None or not options:
            raise NoRoom
        return options[int(chance * len(options))]

    def kind(self, role: str | None = None) -> int:
        """One that the level does not use yet, and that its split allows in the role."""
        kind = self.pick([kind for kind in self.unused if role is None or (kind in HELD_OUT[role]) == self.held_out])
        self.unused.remove(kind)
        return kind

    def put(self, kinds: Sequence[int], columns: range, where: str = "anywhere", mark: str = "") -> None:
        """Things in a line: on the `border`, `inside` it, or `anywhere`. `GONE` keeps a cell empty."""
        edge = (1, self.size)
        while True:
            x, y, down = self.pick(columns), self.pick(self.anywhere), self.pick((0, 1))
            if where == "border":
                x, y = (self.pick([x for x in edge if x in columns]), y) if down else (x, self.pick(edge))
            cells = [(x + step * (1 - down), y + step * down) for step in range(len(kinds))]
            free = all(x in columns and y in self.anywhere and (x, y) not in self.things for x, y in cells)
            if free and not (where == "inside" and any(x in edge or y in edge for x, y in cells)):
                self.things |= dict(zip(cells, kinds, strict=True))
                self.marks[mark] = cells[0], columns
                return

    def rule(self, kind: int | None, role: str, columns: range, where: str = "border", mark: str = "") -> None:
        self.put([engine.GONE if kind is None else FIRST_NAME + kind, IS, WORD[role]], columns, where, mark)

    def draw_together(self, spread: int) -> None:
        """Move what a solution needs to within some steps of each other."""
        for mark, anchors in (("name", ("rule",)), ("player", ("name", "stop", "rule")), ("goal", ("player",))):
            if mark in self.marks and (anchor := next((name for name in anchors if name in self.marks), None)):
                (cell, columns), (to_x, to_y) = self.marks[mark], self.marks[anchor][0]
                kind, edge = self.things.pop(cell), (1, self.size) if mark == "name" else ()
                free = [(x, y) for x in columns for y in self.anywhere if (x, y) not in self.things]
                steps = {(x, y): abs(x - to_x) + abs(y - to_y) for x, y in free if x not in edge and y not in edge}
                limit = min(steps.values(), default=0) + spread - 1
                cell = self.pick([cell for cell in steps if steps[cell] <= limit])
                self.things[cell], self.marks[mark] = kind, (cell, columns)

    def barrier(self, kind: int) -> None:
        self.things |= {(self.column, y): kind for y in self.anywhere}

    def distract(self) -> None:
        """Each with an even chance: an object that no word names, a name without an object, and an idle rule."""
        if self.pick((True, False)):
            self.put([self.kind()], self.anywhere)
        if self.pick((True, False)):
            self.put([FIRST_NAME + self.kind()], self.anywhere, "inside")
        if self.pick((True, False)):
            role = ("defeat", "push", "stop", "win")[self.pick(range(4))]
            kind = self.kind(role if role in HELD_OUT and not self.held_out else None)
            self.rule(kind, role, self.anywhere)
            if role != "win":
                self.put([kind], self.anywhere)

    def finish(self) -> np.ndarray:
        """[slot, field] things in reading order, with rows and columns swapped half the time."""
        swap = self.pick((True, False))
        cells = sorted((x, y, kind) if swap else (y, x, kind) for (x, y), kind in self.things.items() if kind >= 0)
        things = engine.new_things(N_OTHER_THINGS + self.size)
        things[: len(cells), :3] = [(kind, x, y) for y, x, kind in cells]
        return things


def _player(draft: Draft, where: str = "border") -> None:
    you = draft.kind("you")
    draft.rule(
        you, "you", draft.anywhere if where == "border" else draft.near, where, "" if where == "border" else "rule"
    )
    draft.put([you], draft.near, mark="player")


def _unfinished_win(draft: Draft, words: range, target: range) -> None:
    win = draft.kind("win")
    draft.rule(None, "win", words, ("border", "anywhere")[draft.pick((0, 1))], "rule")
    draft.put([FIRST_NAME + win], words, "inside", "name")
    draft.put([win], target, mark="goal")


def _far_win(draft: Draft) -> None:
    win = draft.kind("win")
    draft.rule(win, "win", draft.anywhere)
    draft.put([win], draft.far, mark="goal")


def _closed_barrier(draft: Draft, breakable: bool) -> None:
    draft.barrier(stop := draft.kind("stop"))
    draft.rule(stop, "stop", *((draft.near, "inside", "stop") if breakable else (draft.anywhere, "border")))


def make_win(draft: Draft) -> None:
    """Push a displaced name in front of IS WIN, and walk to its object. Half have a barrier whose rule is broken."""
    if draft.pick((True, False)):
        draft.barrier(stop := draft.kind("stop"))
        words, astray = [FIRST_NAME + stop, IS, WORD["stop"]], draft.pick(range(3))
        draft.put([engine.GONE if place == astray else word for place, word in enumerate(words)], draft.near, "inside")
        draft.put([words[astray]], draft.near)
    _player(draft)
    _unfinished_win(draft, draft.anywhere, draft.anywhere)


def break_stop(draft: Draft) -> None:
    """Break the barrier's rule, cross it, and reach what is WIN. Half have an idle IS WIN as well."""
    _closed_barrier(draft, breakable=True)
    _player(draft)
    _far_win(draft)
    if draft.pick((True, False)):
        draft.rule(None, "win", draft.anywhere, ("border", "anywhere")[draft.pick((0, 1))])


def make_you(draft: Draft) -> None:
    """Push another name into the place of one's own, and so become an object beyond the barrier."""
    _closed_barrier(draft, breakable=False)
    _player(draft, "inside")
    _far_win(draft)
    draft.put([FIRST_NAME + (other := draft.kind("you"))], draft.near, "inside", "name")
    draft.put([other], draft.far)


def break_stop_make_win(draft: Draft) -> None:
    """Nothing is WIN, and what could be is beyond the barrier. Its words are on either side."""
    _closed_barrier(draft, breakable=True)
    _player(draft)
    _unfinished_win(draft, draft.near if draft.pick((True, False)) else draft.far, draft.far)


TASKS: dict[str, Callable[[Draft], None]] = {
    task.__name__: task for task in (make_win, break_stop, make_you, break_stop_make_win)
}


def draft_level(
    rng: np.random.Generator, task: str, size: int, held_out: bool, spread: int | None = None
) -> np.ndarray:
    """The things of a level, which may yet turn out to have no solution."""
    while True:
        try:
            TASKS[task](draft := Draft(rng, size, held_out))
            if spread is not None:
                draft.draw_together(draft.pick(range((spread + 1) // 2, spread + 1)))
            draft.distract()
            return draft.finish()
        except NoRoom:
            continue


def shows_held_out_pair(rules: np.ndarray) -> bool:
    bits = rules[engine.BITS].tolist()
    return any(bits[kind] >> PROPERTIES.index(role) & 1 for role, kinds in HELD_OUT.items() for kind in kinds)
