"""The parts of a passage that no reader sees: comments, hidden hooks and hidden HTML."""

import re

from lightning_rl.tasks.text_games.twine.elements import elements
from lightning_rl.tasks.text_games.twine.source import GAP, bad_at, replaced

INVISIBLE_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)

_CLOSERS = {"<!--": "-->", "/*": "*/", "/%": "%/", "<style": "</style>"}
_COMMENT = re.compile(r"<!--|/\*|/%|<style", re.IGNORECASE | re.ASCII)
_BRACKET = re.compile(
    r"(?:(?P<hiding>\|[\w-]++\)|\(hidden:\s*+\)\s*+)|(?P<naming>\|[\w-]++>))?(?P<opener>\[(?P<endless>(?<!\[\[)=+)?)"
    r"|\](?:(?P<hiding_after>\([\w-]++\|)|(?P<naming_after><[\w-]++\|))?",
    re.IGNORECASE,
)


def without_comments(text: str) -> str:
    spans, place, unclosed = [], 0, set()
    for opener in _COMMENT.finditer(text):
        closer = _CLOSERS[opener[0].lower()]
        if opener.start() < place or closer in unclosed:
            continue
        if (end := text.find(closer, opener.end())) < 0:
            unclosed.add(closer)
            continue
        place = end + len(closer)
        spans.append((opener.start(), place, ""))
    return replaced(text, spans)


def without_hidden_hooks(text: str) -> str:
    """Harlowe's `|name)[...]` and `[...](name|`, and the names of other hooks. What could show one is refused later."""
    spans, opened = [], list[re.Match[str]]()

    def close_endless(end: int) -> None:
        """`[==` runs to the end of whatever holds it."""
        while opened and opened[-1]["endless"]:
            if (opener := opened.pop())["hiding"]:
                spans.append((opener.start(), end, GAP))

    for bracket in _BRACKET.finditer(text):
        if bracket["opener"]:
            opened.append(bracket)
            if bracket["naming"]:
                spans.append((*bracket.span("naming"), GAP))
            if bracket["endless"] and (bracket["naming"] or text.endswith(")", 0, bracket.start())):
                spans.append((*bracket.span("endless"), GAP))
            continue
        if len(opened) > 1 or not (opened and opened[0]["hiding"] and opened[0]["endless"]):
            close_endless(bracket.start())
            if opened and ((opener := opened.pop())["hiding"] or bracket["hiding_after"]):
                spans.append((opener.start(), bracket.end(), GAP))
            elif bracket["naming_after"]:
                spans.append((*bracket.span("naming_after"), GAP))
    for opener in opened:
        if opener["hiding"] and not opener["endless"]:
            raise bad_at("a hidden hook is never closed.", text, opener.start())
        if opener["hiding"]:
            spans.append((opener.start(), len(text), GAP))
    return replaced(text, spans)


def without_hidden_elements(text: str) -> str:
    spans = []
    for name, attributes, opener, closer in elements(text, "hidden|none|template"):
        # With no closing tag it may be prose, as in "<a hidden door>".
        if closer and (
            name == "template" or "hidden" in attributes or INVISIBLE_STYLE.search(attributes.get("style", ""))
        ):
            spans.append((opener.start(), closer.end(), GAP))
    return replaced(text, spans)
