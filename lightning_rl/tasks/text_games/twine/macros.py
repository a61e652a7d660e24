"""A passage's code. What only styles the text is dropped, and what steers the story is refused."""

import re

from lightning_rl.tasks.text_games.twine.hidden import INVISIBLE_STYLE
from lightning_rl.tasks.text_games.twine.source import GAP, STRING, bad_at, blank, replaced, steers

STYLING = re.compile(
    # Harlowe, which ignores case, hyphens and underscores in a name
    r"(text)?(colou?r|style|size|indent|rotate[xyz]?)|font|align|css|opacity|background|bg|(float)?box|b(orde|4)r.*"
    r"|cornerradius|(t8n|transition).*|(hover|line|char|link)style|enchant(in)?|change|animate|collapse|verbatim|track"
    # SugarCube
    r"|(end)?nobr|type|(add|remove|toggle)class|(cache|master|waitfor)?audio|(create)?playlist|createaudiogroup"
)
"""Macros that change only how a passage looks or sounds."""
STEERING = re.compile(
    r"set|put|move|unpack|if|else(if)?|unless|cond|for|loop|goto|redirect|undo|restart|reload|display|print|either"
    r"|random|link.*|click.*|mouse.*|cyclinglink|seqlink|dropdown|checkbox|input.*|live|event|after|more|show|hide"
    r"|hidden|replace|append|prepend|rerun|storylet|loadgame|dialog|prompt|confirm|macro"
)
"""Names that are Harlowe macros even where the words around them could be prose in brackets."""

_HARLOWE = re.compile(r"\(([A-Za-z][\w-]*):(?!/)(\s*[\"'$?_\d(#)])?")
_SUGARCUBE = re.compile(r"<</?([A-Za-z][\w-]*|[=-])(?:(?!>>|<<).)*(>>)?", re.DOTALL)
_OTHER_CODE = re.compile(
    r"<script\b|<%|<tw-link\b|\]\[\s*[$_]\w|^\[(if|unless) .*\]$"
    r"|\{(embed passage|(reveal|back|restart|cycling) link|link to)\b"
    r"|\b(Engine\.play|story\.show|state\.display)\(",
    re.IGNORECASE | re.MULTILINE,
)
_PARENTHESES = re.compile(rf"(?<!\\){STRING}|[()]")


def harlowe_name(name: str) -> str:
    return re.sub("[-_]", "", name.lower())


def without_macros(text: str) -> str:
    for macro in _SUGARCUBE.finditer(text):
        if macro[2] and not STYLING.fullmatch(macro[1]):
            raise steers(f"<<{macro[1]}>>", text, macro.start())
    if code := _OTHER_CODE.search(text):
        raise steers(code[0], text, code.start())
    text = _SUGARCUBE.sub(lambda macro: blank(macro[0]) if macro[2] else macro[0], text)

    spans, place = [], 0
    for macro in _HARLOWE.finditer(text):
        name = harlowe_name(macro[1])
        if macro.start() < place:
            continue
        if STYLING.fullmatch(name):
            end = _closing_parenthesis(text, macro.start())
            if name == "css" and INVISIBLE_STYLE.search(text, macro.start(), end):
                raise steers(text[macro.start() : end], text, macro.start())
            place = end + text.startswith(("+(", "+[["), end)  # changers are added together
            spans.append((macro.start(), place, GAP))
        elif STEERING.fullmatch(name) or macro[2]:
            raise steers(f"({macro[1]}:)", text, macro.start())
    return replaced(text, spans)


def _closing_parenthesis(text: str, start: int) -> int:
    depth = 0
    for token in _PARENTHESES.finditer(text, start):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            return token.end()
    raise bad_at("a macro is never closed.", text, start)
