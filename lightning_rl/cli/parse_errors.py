"""One sentence from a parser's error, which lists every type it tried at every level of the config."""

import inspect
import re
from collections.abc import Iterator

from jsonargparse import ArgumentParser

from lightning_rl.algorithms import Algorithm, Schedule
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.errors import suggestion
from lightning_rl.networks import Encoder, Policy, TextOptions
from lightning_rl.zoo import advice_on_option, advice_on_value

SEE_HELP = " See --help, and --model.help PPO for an algorithm's options."
TYPE_NAMES = {"int": "a whole number", "float": "a number", "bool": "true or false", "str": "text"}


def short_message(error: Exception, parser: ArgumentParser) -> str:
    text = str(error)
    keys = re.findall(r'Parser key "([^"]+)"', text)
    place = ".".join(keys)

    if unknown := re.search(r"unrecognized arguments: (\S+)", text):
        given = unknown[1].partition("=")[0]
        known = [option for action in parser._actions for option in action.option_strings]
        known += [f"--model.{name}" for name in _arguments(Algorithm)]
        if not given.startswith("--trainer.") and (advice := advice_on_option(given.rpartition(".")[2].lstrip("-"))):
            return advice
        exact = [option for option in known if option.endswith("." + given.lstrip("-"))]
        return f"There is no option {given}." + (f" Did you mean {exact[0]}?" if exact else _hint(given, known))
    if unknown := re.search(
        r"[Oo]ption '-*([^']+)' (?:is not accepted|was expanded)|ambiguous option: --([^=\s]+)", text
    ):
        given = unknown[1] or unknown[2]
        name = given.rpartition(".")[2]
        known = [action.dest.rpartition(".")[2] for action in parser._actions if not keys]
        known += _arguments(Algorithm, Policy, Encoder, Evaluation, Schedule, TextOptions)
        if keys[-1:] != ["trainer"] and (advice := advice_on_option(name)) and len(keys) < 2:
            return advice
        if name in known:
            return f"The class that is given for {place or 'this place'} has no option {name}.{SEE_HELP}"
        return f"There is no option {'.'.join([*keys, given])}.{_hint(name, known)}"
    if (foreign := re.search(r"\b(lin_[-+\d.eE]*\d|(Mlp|Cnn|MultiInput)(Lstm)?Policy)", text)) and keys:
        return advice_on_value(place, foreign[1]) or text
    if re.search("arguments are required: model|Not a valid subclass of Algorithm|Algorithm.* abstract", text):
        return "No algorithm is given. Use --config NAME or --model PPO. A file's model takes class_path and init_args."
    if missing := re.search(r"arguments are required: (\w+)", text):
        return f"The option {'.'.join([*keys, missing[1]])} is needed."
    if valueless := re.search(r"argument (--[\w.]+).*: expected one argument", text):
        return f"An option that starts with {valueless[1]} has no value."
    if text.startswith("Unexpected config"):
        return "A config file must hold options, as `key: value` lines."
    if unimportable := re.search(r"No module named '[^']+'|module '[^']+' has no attribute '[^']+'", text):
        return f"{place} names a class that cannot be imported: {unimportable[0]}."

    inner = text.rpartition(f'Parser key "{keys[-1]}":')[2] if keys else ""
    if value := re.search(r"(?:Got|Given) value: (.*?)(?:\. Got value|$)|import path string: ([^.\s]+)", inner, re.M):
        given = value[1] or value[2]
        expected = [TYPE_NAMES[name] for name in re.findall(r"Expected a <class '(\w+)'>", inner) if name in TYPE_NAMES]
        expected = ["a number"] if "a number" in expected else expected
        expected += [
            word for words in re.findall(r"Expected a typing.Literal\[(.*)\]", inner) for word in words.split(", ")
        ]
        if expected:
            return f"{place} must be {' or '.join(dict.fromkeys(expected))}, not {given!r}."
        if value[2]:
            algorithms = [cls.__name__ for cls in _subclasses(Algorithm) if not inspect.isabstract(cls)]
            hint = suggestion(given, algorithms) if keys == ["model"] else ""
            return f"{place} names no known class: {given}.{hint or ' Give its full import path.'}"
        return f"{place} cannot be {given!r}. A list is written [a,b], and a mapping '{{key: value}}'."[:220]
    return " ".join((f"{place}: {inner}" if keys else text).split()).partition(" - Expected a <class 'NoneType'>")[0][
        :400
    ]


def _hint(word: str, known: list[str]) -> str:
    return suggestion(word, known) or SEE_HELP


def _subclasses(cls: type) -> Iterator[type]:
    subclass: type
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _arguments(*roots: type) -> list[str]:
    classes = [related for root in roots for related in (*root.__mro__, *_subclasses(root))]
    return [
        name
        for cls in classes
        if cls.__module__.startswith("lightning_rl")
        for name in inspect.signature(cls).parameters
        if name != "kwargs"
    ]
