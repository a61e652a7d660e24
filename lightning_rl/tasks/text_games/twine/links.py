"""The other ways to write a plain link, each rewritten as `[[label->target]]`."""

import re

from lightning_rl.tasks.text_games.choice_game import plain_spaces
from lightning_rl.tasks.text_games.twine.elements import LINE_BREAK, caption, elements
from lightning_rl.tasks.text_games.twine.macros import harlowe_name
from lightning_rl.tasks.text_games.twine.source import (
    GAP,
    STRING,
    bad_at,
    blank,
    literal,
    replaced,
    split_link,
    steers,
    unquoted,
)

_PICTURE = re.compile(r"\[[<>]?img\[([^\[\]]*+)\](?:\[([^\[\]\n]*+)\])?(\[[^\[\]]*+\])?\]", re.IGNORECASE)
_HARLOWE = re.compile(
    rf"\((?P<name>l[\w-]*+):\s*+(?P<label>{STRING})(?:\s*+,\s*+(?P<target>{STRING}))?[\s,]*+\)"
    rf"(?:\s*+\[[\s{{]*+(?:\((?P<inner>[\w-]++):\s*+(?P<goto>{STRING})[\s,]*+\))?[\s}}]*+\]|(?=(?P<hook>\s*+\[(?!\[)))|)",
    re.IGNORECASE,
)
_HARLOWE_CLICKS = {"link", "linkreplace", "linkreveal", "linkappend", "linkrepeat", "linkrerun"}
_WORD = rf"(?:{STRING}|[^\W_][\w-]*+)"
_BRACKETS = r"\[\[[^\[\]\n]++\]\]"
_SUGARCUBE = re.compile(
    rf"<<(?P<name>link|button|click)\s*+(?:(?P<link>{_BRACKETS}|\[img\[[^\[\]\n]*+\]\[[^\[\]\n]++\]\])"
    rf"|(?P<label>{_WORD}|\[img\[[^\[\]\n]*+\]\])(?:\s++(?P<target>{_WORD}))?)\s*+>>[\s\\]*+"
    rf"(?:<<goto\s*+(?P<goto>{_WORD}|{_BRACKETS})\s*+>>[\s\\]*+)?<<(?:/|end)(?P=name)>>"
)
_CHAPBOOK = re.compile(
    rf"\{{\s*+link\s++to\s*+:\s*+({STRING})(?:\s*+,\s*+label\s*+:\s*+({STRING}))?[\s,]*+\}}", re.IGNORECASE
)
_MEDIA = {"img", "audio", "video", "source"}
"""On these, `data-passage` names the passage that holds the file."""


def with_link_macros_rewritten(text: str) -> str:
    """A macro that does more than lead to one named passage stays, and is refused with the rest of the code."""
    for pattern, rewrite in ((_HARLOWE, _harlowe), (_SUGARCUBE, _sugarcube), (_CHAPBOOK, _chapbook)):
        links = ((macro, rewrite(macro)) for macro in pattern.finditer(text))
        text = replaced(text, ((*macro.span(), link) for macro, link in links if link))
    return text


def with_anchors_and_pictures_rewritten(text: str) -> str:
    spans, place = [], 0
    for name, attributes, opener, closer in elements(text, "data-passage"):
        for code in ("data-setter", "@data-passage", "sc-eval:data-passage"):
            if code in attributes:
                raise steers(code, text, opener.start())
        if "data-passage" in attributes and name not in _MEDIA and opener.start() >= place:
            if not closer:
                raise bad_at(f"a link is not closed by </{name}>.", text, opener.start())
            label = text[opener.end() : closer.start()] or attributes.get("value") or caption(opener[0])
            place = closer.end()
            spans.append((opener.start(), place, _link(label, attributes["data-passage"])))
    return _PICTURE.sub(_picture, replaced(text, spans))


def _link(label: str, target: str) -> str:
    label = _PICTURE.sub(lambda picture: split_link(picture[1])[0], LINE_BREAK.sub(" ", label))
    label, target = plain_spaces(re.sub(r"[\[\]]", GAP, label)), literal(plain_spaces(target))
    return f"[[{label or target}->{target}]]"


def _picture(picture: re.Match[str]) -> str:
    source, target, setter = picture.groups()
    if setter:
        raise steers(setter, picture.string, picture.start())
    return (_link(split_link(source)[0], target) if target and "://" not in target else "") + blank(picture[0])


def _harlowe(macro: re.Match[str]) -> str | None:
    name, label = harlowe_name(macro["name"]), unquoted(macro["label"])
    if macro["inner"]:
        only_goes = name in _HARLOWE_CLICKS and harlowe_name(macro["inner"]) == "goto" and not macro["target"]
        return _link(label, unquoted(macro["goto"])) if only_goes else None
    if name == "linkgoto" or (name == "linkrevealgoto" and not macro["hook"]):
        return _link(label, unquoted(macro["target"] or macro["label"]))
    return None


def _sugarcube(macro: re.Match[str]) -> str | None:
    if sum(bool(macro[way]) for way in ("link", "target", "goto")) != 1:
        return None
    if macro["link"]:
        return macro["link"]
    target = macro["target"] or macro["goto"]
    return _link(unquoted(macro["label"]), split_link(target[2:-2])[1] if target[0] == "[" else unquoted(target))


def _chapbook(insert: re.Match[str]) -> str:
    return _link(unquoted(insert[2] or insert[1]), unquoted(insert[1]))
