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
from lightning_rl.tasks.text_games.choice_game import ChoiceGame, Scene, check_flag, in_checkout, plain_spaces
from lightning_rl.tasks.text_games.paraphrases import check_rewords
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
            self.passages, self.endings, texts = _read_simulator(read_text(path))
        except (SyntaxError, ValueError, LookupError) as error:
            raise InputError(f"{path} is not the simulator of Machine of Death: {error}") from error
        self.paraphrases = _read_paraphrases(checkout, texts) if check_flag("paraphrase", paraphrase) else {}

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


def _read_paraphrases(checkout: str | Path | None, texts: set[str]) -> dict[str, str]:
    """Two files, paired by line."""
    first, second = (in_checkout(checkout, f"machineofdeath_{kind}Actions.txt") for kind in ("original", "paraphrased"))
    originals, others = (list(map(_plain, read_text(file).rstrip().splitlines())) for file in (first, second))
    if len(originals) != len(others):
        raise InputError(f"{second} has {len(others)} lines, and must reword the {len(originals)} of {first}.")
    for number, (original, other) in enumerate(zip(originals, others, strict=True), 1):
        if original and not other:
            raise InputError(f"{second}, line {number}: it is empty, and must reword {original!r}.")
    paraphrases = dict(zip(originals, others, strict=True))
    check_rewords(second, paraphrases, texts)
    return paraphrases


def _parse_python_2(source: str) -> ast.Module:
    """Its strings are UTF-8 bytes, whether typed or escaped. Latin-1 carries them through the parser one by one."""
    with warnings.catch_warnings(action="ignore"):  # about the escapes of Python 2
        module = ast.parse(source.replace(" <> ", " != ").encode().decode("latin-1"))
    for node in ast.walk(module):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = node.value.encode("latin-1").decode()
    return module


@lru_cache(maxsize=2)
def _read_simulator(source: str) -> tuple[dict[str, Code], list[tuple[str, float]], set[str]]:
    """The passages, the endings, and the texts in the passages' lists, which take in every choice."""
    definitions = _by_name(_parse_python_2(source).body)
    methods = _by_name(definitions["MachineOfDeathSimulator"].body)
    passages = {}
    for statement in methods["__init__"].body:
        match statement:
            case ast.Assign([target], ast.Attribute(ast.Name("self"), method)) if name := key_in(target, "methodDict"):
                passages[name] = block(methods[method].body)
    if "Start" not in passages:
        raise ValueError("it has no Start passage")
    lists = (node.elts for node in ast.walk(definitions["MachineOfDeathSimulator"]) if isinstance(node, ast.List))
    texts = {_plain(str(item.value)) for items in lists for item in items if isinstance(item, ast.Constant)}
    return passages, _endings(definitions["AssignReward"]), texts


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
