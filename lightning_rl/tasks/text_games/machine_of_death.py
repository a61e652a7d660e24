"""Machine of Death, from a checkout of the DRRN paper's simulators. Its source is parsed, and never run."""

import ast
import html
import re
import warnings
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any, override

from lightning_rl.errors import InputError
from lightning_rl.files import read_text
from lightning_rl.tasks.text_games.choice_game import ChoiceGame, Scene, in_checkout, plain_spaces
from lightning_rl.tasks.text_games.passage_code import Code, Turn, block, key_in

STEP_REWARD = -0.1
MAX_CHOICES = 9


class MachineOfDeathEnv(ChoiceGame):
    """Three stories with chance, hidden variables and loops.

    Args:
        checkout: A clone of github.com/jvking/text-games.
        paraphrase: Reword the choices by the checkout's list.
        shuffle: Offer the choices in a random order, as the paper does.
    """

    def __init__(self, checkout: str | Path | None = None, paraphrase: bool = False, shuffle: bool = True) -> None:
        super().__init__(MAX_CHOICES, max_steps=500, shuffle=shuffle)
        path = in_checkout(checkout, "MySimulator.py")
        try:
            self.passages, self.endings = _read_simulator(read_text(path))
        except (SyntaxError, ValueError, LookupError) as error:
            raise InputError(f"{path} is not the simulator of Machine of Death: {error}") from error
        self.paraphrases: dict[str, str] = {}
        if paraphrase:
            files = (in_checkout(checkout, f"machineofdeath_{kind}Actions.txt") for kind in ("original", "paraphrased"))
            originals, others = (list(map(_plain, read_text(file).splitlines())) for file in files)
            self.paraphrases = dict(zip(originals, others, strict=False))

    @override
    def begin(self) -> Scene:
        self._params: defaultdict[str, Any] = defaultdict(int)
        return self._enter("Start")._replace(reward=0.0)

    @override
    def choose(self, index: int) -> Scene:
        return self._enter(self._links[index])

    def _enter(self, passage: str) -> Scene:
        turn = Turn(self.passages, self._params, self.np_random)
        self.passages[passage](turn)
        text, self._links = _plain(turn.written["text"]), turn.written["current_links"]
        if "THE END" in text:
            return Scene(text, (), next((reward for phrase, reward in self.endings if phrase in text), 0.0))
        choices = map(_plain, turn.written["actions"])
        return Scene(text, [self.paraphrases.get(choice, choice) for choice in choices], STEP_REWARD)


@lru_cache(maxsize=2**14)
def _plain(text: str) -> str:
    return plain_spaces(re.sub(r"</?[A-Za-z][^<>]*>", " ", html.unescape(text)))


@lru_cache(maxsize=2)
def _read_simulator(source: str) -> tuple[dict[str, Code], list[tuple[str, float]]]:
    with warnings.catch_warnings(action="ignore"):  # about the escapes of Python 2
        definitions = _by_name(ast.parse(source.replace(" <> ", " != ")).body)
    methods = _by_name(definitions["MachineOfDeathSimulator"].body)
    passages = {}
    for statement in methods["__init__"].body:
        match statement:
            case ast.Assign([target], ast.Attribute(ast.Name("self"), method)) if name := key_in(target, "methodDict"):
                passages[name] = block(methods[method].body)
    if "Start" not in passages:
        raise ValueError("it has no Start passage")
    return passages, _endings(definitions["AssignReward"])


def _by_name(statements: list[ast.stmt]) -> dict[str, Any]:
    return {node.name: node for node in statements if isinstance(node, ast.ClassDef | ast.FunctionDef)}


def _endings(assign_reward: ast.FunctionDef) -> list[tuple[str, float]]:
    """The phrases that mark each ending, with their rewards. One holds an undecoded quote, and never matches."""
    endings = []
    for section in assign_reward.body:
        if isinstance(section, ast.If) and "'machineofdeath'" in ast.unparse(section.test):
            for rule in section.body:
                match rule:
                    case ast.If(ast.Compare(ast.Constant(str(phrase)), [ast.In()]), [ast.Return(ast.expr() as reward)]):
                        endings.append((plain_spaces(phrase), float(ast.literal_eval(reward))))
    return endings
