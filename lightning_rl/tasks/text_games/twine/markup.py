"""The inside of a Twine passage, as a reader sees it: its links and its prose."""

import html
import re
from typing import NamedTuple

from lightning_rl.tasks.text_games.choice_game import plain_spaces
from lightning_rl.tasks.text_games.twine.chapbook import UNMISTAKABLE, without_chapbook_code
from lightning_rl.tasks.text_games.twine.elements import LINE_BREAK, TAG, caption
from lightning_rl.tasks.text_games.twine.hidden import without_comments, without_hidden_elements, without_hidden_hooks
from lightning_rl.tasks.text_games.twine.links import with_anchors_and_pictures_rewritten, with_link_macros_rewritten
from lightning_rl.tasks.text_games.twine.macros import without_macros
from lightning_rl.tasks.text_games.twine.source import GAP, BadMarkup, literal, restored, split_link

_VERBATIM = {
    "harlowe": re.compile(r"(?<!`)`++([^`]*+)`++"),
    "sugarcube": re.compile(
        r'"""((?:(?!""").)*+)"""|\{\{\{((?:(?!\{\{\{|\}\}\}).)*+)\}\}\}|<nowiki>((?:(?!</?nowiki>).)*+)</nowiki>',
        re.DOTALL,
    ),
}
_MARKDOWN_PICTURE = re.compile(r"!\[[^\[\]\n]*+\]\([^()\n]*+\)")
_LINK = re.compile(r"\[\[(?!\[)((?:(?!\]\]|\[\[).)++)\]\]")
_EMPHASIS = re.compile(rf"\*+|''|(?<!:)//|~~|\^\^|__|@@|[\[\]{{}}{GAP}]")
_LIST_MARK = re.compile(r"^\s*\w{1,2}[.)]\s")


class Link(NamedTuple):
    label: str
    target: str
    line: int
    """Counted from 0, within the passage."""


def read_passage(text: str, story_format: str = "") -> tuple[str, list[Link]]:
    """A line of links alone is a menu, and leaves the prose. A link inside a sentence is hypertext, and stays."""
    prose, links = [], []
    for number, whole_line in enumerate(_as_shown(text, story_format.strip().lower()).split("\n")):
        for line in LINE_BREAK.sub("\n", whole_line).split("\n"):
            if "[[" in _LINK.sub(GAP, line):
                raise BadMarkup("a link is not closed by ]] on its line.", number)
            pairs = map(_label_and_target, _LINK.findall(line))
            found = [Link(restored(label), restored(target), number) for label, target in pairs]
            links += [link for link in found if "://" not in link.target]
            if not found or re.search(r"\w", _LIST_MARK.sub("", TAG.sub("", _LINK.sub("", line)) + " ")):
                prose.append(_LINK.sub(lambda link: _label_and_target(link[1])[0], line))
    return restored(_plain(" ".join(prose))), links


def _as_shown(text: str, story_format: str) -> str:
    """With no code and nothing hidden, and every link in double brackets."""
    text = html.unescape(without_comments(text))
    for name, verbatim in _VERBATIM.items():
        if story_format.startswith(name):
            text = verbatim.sub(lambda span: literal("".join(span.groups(""))) if "[[" in span[0] else span[0], text)
    text = with_link_macros_rewritten(text)
    if story_format.startswith("chapbook") or (not story_format and UNMISTAKABLE.search(text)):
        text = without_chapbook_code(text)
    if story_format.startswith(("chapbook", "snowman")):
        text = _MARKDOWN_PICTURE.sub("", text)
    if story_format.startswith("harlowe") or not story_format:
        text = without_hidden_hooks(text)
    # Code in hidden HTML still runs, unlike that in a hidden hook, so it is looked for first.
    return with_anchors_and_pictures_rewritten(without_hidden_elements(without_macros(text)))


def _label_and_target(inside: str) -> tuple[str, str]:
    label, target = split_link(inside)
    label = label if target != inside else target
    if not (words := _plain(label)):
        words = (_plain(caption(label)) or target) if TAG.search(label) else label
    return plain_spaces(words), plain_spaces(target)


def _plain(text: str) -> str:
    return plain_spaces(_EMPHASIS.sub("", TAG.sub("", text)))
