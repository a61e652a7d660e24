"""The inside of a Twine passage: its links, and its prose without macros, comments and HTML."""

import html
import re
from typing import NamedTuple

from lightning_rl.tasks.text_games.choice_game import plain_spaces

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

_CLOSERS = {"<!--": "-->", "/*": "*/", "/%": "%/", "<style": "</style>"}
_HIDDEN = re.compile(r"<!--|/\*|/%|<style", re.IGNORECASE)
_HARLOWE = re.compile(r"\(([A-Za-z][\w-]*):(?!/)(\s*[\"'$?_\d(#)])?")
_SUGARCUBE = re.compile(r"<</?([A-Za-z][\w-]*|[=-])(?:(?!>>|<<).)*(>>)?", re.DOTALL)
_OTHER_CODE = re.compile(
    r"<script\b|<%|<tw-link\b|\]\[\s*[$_]\w|^\[(if|unless) .*\]$"
    r"|\{(embed passage|(reveal|back|restart|cycling) link|link to)\b",
    re.IGNORECASE | re.MULTILINE,
)
_PARENTHESES = re.compile(r"\"(?:[^\"\\\n]|\\.)*\"|'(?:[^'\\\n]|\\.)*'|[()]")
_ANCHOR = re.compile(r"<a\s[^<>]*data-passage=([\"'])([^<>]*?)\1[^<>]*>((?:(?!</?a\b).)*)</a>", re.IGNORECASE)
_IMAGE = re.compile(r"\[[<>]?img\[[^\[\]]*\]\]")
_LINE_BREAK = re.compile(r"</?(br|p|div|li|h\d|tr)\b[^<>]*>", re.IGNORECASE)
_LINK = re.compile(r"\[\[(?!\[)((?:(?!\]\]|\[\[).)+)\]\]")
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
_EMPHASIS = re.compile(r"\*+|''|(?<!:)//|~~|\^\^|__|@@|[\[\]{}\0]")
_LIST_MARK = re.compile(r"^\s*\w{1,2}[.)]\s")


class Link(NamedTuple):
    label: str
    target: str
    line: int
    """Counted from 0, within the passage."""


class BadMarkup(Exception):
    def __init__(self, problem: str, line: int) -> None:
        self.problem, self.line = problem, line


def _steers(code: str, text: str, place: int) -> BadMarkup:
    """Without its code, the story would be another game."""
    problem = f"{code} steers the story, and only links can. Write its outcomes as passages."
    return BadMarkup(problem, text.count("\n", 0, place))


def read_passage(text: str) -> tuple[str, list[Link]]:
    """A line of links alone is a menu, and leaves the prose. A link inside a sentence is hypertext, and stays."""
    text = _without_macros(html.unescape(_without_comments(text)))
    text = _IMAGE.sub("", _ANCHOR.sub(r"[[\3->\2]]", text))
    prose, links = [], []
    for number, whole_line in enumerate(text.split("\n")):
        for line in _LINE_BREAK.sub("\n", whole_line).split("\n"):
            if "[[" in _LINK.sub("\0", line):
                raise BadMarkup("a link is not closed by ]] on its line.", number)
            found = [Link(*_label_and_target(inside), number) for inside in _LINK.findall(line)]
            links += [link for link in found if "://" not in link.target]
            if not found or re.search(r"\w", _LIST_MARK.sub("", _TAG.sub("", _LINK.sub("", line)) + " ")):
                prose.append(_LINK.sub(lambda link: _label_and_target(link[1])[0], line))
    return _plain(" ".join(prose)), links


def _label_and_target(inside: str) -> tuple[str, str]:
    if "->" in inside:
        label, _, target = inside.rpartition("->")
    elif "<-" in inside:
        target, _, label = inside.partition("<-")
    elif "|" in inside:
        label, _, target = inside.rpartition("|")
    else:
        label = target = inside
    return _plain(label) or plain_spaces(label), plain_spaces(target)


def _plain(text: str) -> str:
    return plain_spaces(_EMPHASIS.sub("", _TAG.sub("", text)))


def _blank(text: str) -> str:
    """What is left of dropped text: its line breaks, so that messages name the right line."""
    return "\n" * text.count("\n")


def _without_comments(text: str) -> str:
    kept, place, unclosed = [], 0, set()
    for opener in _HIDDEN.finditer(text):
        closer = _CLOSERS[opener[0].lower()]
        if opener.start() < place or closer in unclosed:
            continue
        if (end := text.find(closer, opener.end())) < 0:
            unclosed.add(closer)
            continue
        kept += [text[place : opener.start()], _blank(text[opener.start() : end])]
        place = end + len(closer)
    return "".join(kept) + text[place:]


def _without_macros(text: str) -> str:
    for macro in _SUGARCUBE.finditer(text):
        if macro[2] and not STYLING.fullmatch(macro[1]):
            raise _steers(f"<<{macro[1]}>>", text, macro.start())
    if code := _OTHER_CODE.search(text):
        raise _steers(code[0], text, code.start())
    text = _SUGARCUBE.sub(lambda macro: _blank(macro[0]) if macro[2] else macro[0], text)

    kept, place = [], 0
    for macro in _HARLOWE.finditer(text):
        name = re.sub("[-_]", "", macro[1].lower())
        if macro.start() < place:
            continue
        if STYLING.fullmatch(name):
            end = _closing_parenthesis(text, macro.start())
            kept += [
                text[place : macro.start()],
                "\0",
                _blank(text[macro.start() : end]),
            ]  # or [(font:)[a]] would become a link
            place = end + (text[end : end + 2] == "+(")  # changers are added together
        elif STEERING.fullmatch(name) or macro[2]:
            raise _steers(f"({macro[1]}:)", text, macro.start())
    return "".join(kept) + text[place:]


def _closing_parenthesis(text: str, start: int) -> int:
    depth = 0
    for token in _PARENTHESES.finditer(text, start):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            return token.end()
    raise BadMarkup("a macro is never closed.", text.count("\n", 0, start))
