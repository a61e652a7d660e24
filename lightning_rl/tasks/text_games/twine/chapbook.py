"""Chapbook's own syntax: variables above a `--` line, `[modifiers]` on lines of their own, and `{inserts}`."""

import re

from lightning_rl.tasks.text_games.twine.source import STRING, blank, replaced, steers

UNMISTAKABLE = re.compile(r"^\[(continued?|cont'd|note)\][ \t]*$|\A\s*+config\.[\w.]++:", re.MULTILINE | re.IGNORECASE)
"""Marks a passage as Chapbook's, in a story that does not name its format."""

_END_OF_VARIABLES = re.compile(r"^--[ \t]*$", re.MULTILINE)
_STEERING_VARIABLE = re.compile(r"^[ \t]*+(trail\b|config\.(header|footer)\.\w++(?=.*\[\[))", re.MULTILINE)
_MODIFIERS = re.compile(r"^\[([^\[\n].*)(?<!\])\][ \t]*+$", re.MULTILINE)
_HIDING = re.compile(r"note( to (my)?self)?|n\.?b\.?|todo|fixme|css")
_STYLING = re.compile(r"after .*|align (left|right|center)|append|continued?|cont('d)?")
_STEERING = re.compile(r"(if|unless) .*|ifalways|ifnever|else|javascript")
_DECORATION = re.compile(
    r"\{\s*+(embed (image|flickr|unsplash|youtube)|(no )?ambient sound|sound effect|theme switcher)"
    rf"({STRING}|[^{{}}'\"\\])*+\}}",
    re.IGNORECASE,
)
_STATE = re.compile(r"\{\s*+((text input|dropdown menu)\b|(?!\d)[\w$.]++(\[\w++\])?\s*+\})", re.IGNORECASE)


def without_chapbook_code(text: str) -> str:
    text = _without_modifiers(_without_variables(text))
    text = _DECORATION.sub(lambda insert: blank(insert[0]), text)
    if insert := _STATE.search(text):
        raise steers(insert[0], text, insert.start())
    return text


def _without_variables(text: str) -> str:
    """Setting one changes nothing, because whatever reads one is refused."""
    if not (end := _END_OF_VARIABLES.search(text)):
        return text
    if variable := _STEERING_VARIABLE.search(text, 0, end.start()):
        raise steers(variable[1], text, variable.start())
    return replaced(text, [(0, end.end(), "")])


def _without_modifiers(text: str) -> str:
    """Modifiers act on the next text, up to the next line of modifiers."""
    lines, spans, hiding = list(_MODIFIERS.finditer(text)), [], False
    ends = [*(line.start() for line in lines), len(text)][1:]
    for line, end in zip(lines, ends, strict=True):
        names = [" ".join(name.lower().split()) for name in line[1].split(";")]
        if any(map(_STEERING.fullmatch, names)):
            raise steers(line[0].strip(), text, line.start())
        hiding = hiding or any(map(_HIDING.fullmatch, names))
        if hiding or all(map(_STYLING.fullmatch, names)):
            spans.append((line.start(), end if hiding else line.end(), ""))
        hiding = hiding and not text[line.end() : end].strip()
    return replaced(text, spans)
