"""Machine of Death's passages are Python methods. This reads the few forms they use, and refuses all others.

Each piece of syntax becomes a closure over a `Turn`. No name from the file is ever looked up, and none of it is run.
"""

import ast
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: lambda left, right: (left + 0) * (right + 0),  # numbers only: a text times a number could fill the memory
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
FUNCTIONS: dict[str, Callable[[Any], Any]] = {"str": str, "int": int, "np.floor": math.floor}


@dataclass
class Turn:
    """What a passage reads and writes."""

    passages: Mapping[str, Code]
    params: defaultdict[str, Any]
    rng: np.random.Generator
    written: dict[str, Any] = field(default_factory=lambda: {"text": "", "actions": [], "current_links": []})


Code = Callable[[Turn], Any]


class Refused(ValueError):
    def __init__(self, node: ast.stmt | ast.expr) -> None:
        super().__init__(f"line {node.lineno} has code that no passage needs: {ast.unparse(node)[:60]!r}")


def block(statements: list[ast.stmt]) -> Code:
    """Its result says whether it met a `return`."""
    steps = [_statement(statement) for statement in statements]
    return lambda turn: any(step(turn) for step in steps)


def key_in(node: ast.AST, attribute: str) -> Any:
    """The key of `self.<attribute>["key"]`, or None for anything else."""
    match node:
        case ast.Subscript(ast.Attribute(ast.Name("self"), name), ast.Constant(str(key))) if name == attribute:
            return key
    return None


def _statement(node: ast.stmt) -> Code:
    match node:
        case ast.AugAssign(ast.Attribute(ast.Name("self"), "text" | "actions" | "current_links" as name), ast.Add()):
            added = _expression(node.value)
            return lambda turn: turn.written.update({name: turn.written[name] + added(turn)})
        case ast.Assign([target]) if key := key_in(target, "params"):
            value = _expression(node.value)
            return lambda turn: turn.params.update({key: value(turn)})
        case ast.If():
            test, then, otherwise = _expression(node.test), block(node.body), block(node.orelse)
            return lambda turn: then(turn) if test(turn) else otherwise(turn)
        case ast.Expr(ast.Call(function, [], [])) if key := key_in(function, "methodDict"):
            return lambda turn: turn.passages[key](turn) and None  # its `return` ends only that passage
        case ast.Return(None):
            return lambda turn: True
    raise Refused(node)


def _expression(node: ast.expr) -> Code:
    match node:
        case ast.Constant(str() | int() | float() as constant):
            return lambda turn: constant
        case ast.List(items):
            parts = [_expression(item) for item in items]
            return lambda turn: [part(turn) for part in parts]
        case ast.Subscript() if key := key_in(node, "params"):
            return lambda turn: turn.params[key]
        case ast.BinOp(left, symbol, right) | ast.Compare(left, [symbol], [right]) if type(symbol) in OPERATORS:
            apply, first, second = OPERATORS[type(symbol)], _expression(left), _expression(right)
            return lambda turn: apply(first(turn), second(turn))
        case ast.BoolOp(ast.And(), items):
            parts = [_expression(item) for item in items]
            return lambda turn: all(part(turn) for part in parts)
        case ast.Call(function, [], []) if ast.unparse(function) == "np.random.random":
            return lambda turn: turn.rng.random()
        case ast.Call(function, [argument], []) if ast.unparse(function) in FUNCTIONS:
            convert, inner = FUNCTIONS[ast.unparse(function)], _expression(argument)
            return lambda turn: convert(inner(turn))
    raise Refused(node)
