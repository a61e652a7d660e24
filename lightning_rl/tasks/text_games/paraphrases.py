"""Lists of other words for a game's choices. One that rewords nothing would pass a plain score off as reworded."""

from collections.abc import Collection, Mapping
from pathlib import Path

from lightning_rl.errors import InputError
from lightning_rl.tasks.text_games.twine.passages import same_name


def parse_paraphrases(path: Path, source: str, labels: Collection[str]) -> dict[str, str]:
    reworded = {}
    for number, line in enumerate(source.split("\n"), 1):
        original, _, other = map(same_name, line.partition("=>"))
        if original in labels and other:
            reworded[original] = other
        elif line.strip():
            raise InputError(f"{path}, line {number}: write a choice of the story, then =>, then its other wording.")
    return reworded


def check_rewords(path: Path, reworded: Mapping[str, str], choices: Collection[str]) -> None:
    if all(reworded.get(choice, choice) == choice for choice in choices):
        raise InputError(f"{path} rewords none of the game's choices. Add other wordings, or set paraphrase to false.")
