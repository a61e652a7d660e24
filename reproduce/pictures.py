"""The pictures of the docs. Each is an item of a report, chosen by its title."""

from collections.abc import Iterable
from pathlib import Path

from lightning_rl.reports import episodes, sections
from lightning_rl.reports.items import Item, Picture
from lightning_rl.reports.records import find_settings

PICTURES: dict[tuple[str, ...], dict[str, str]] = {
    ("baba_internal",): {"Attention from objects to names": "baba_attention.png"},
    ("baba_rules",): {"film": "baba_rules.gif"},
    ("bandit_independent",): {"Reward at each step of a trial": "bandit_steps.png"},
    ("particles_best",): {
        "film": "particles.gif",
        "The lexicon": "lexicon.png",
        "The same, by the listener's goal": "tsne.png",
    },
    ("particles_unaided",): {"Symbols in made-up observations": "tsne_made_up.png"},
    ("particles_two_symbols",): {"Morse-like patterns": "morse.png"},
    ("particles_vocabulary",): {"Vocabulary in training": "vocabulary.png"},
    ("particles_iterated",): {"Return on all kinds, by generation": "generations.png"},
}


def _items(folders: list[Path]) -> Iterable[Item]:
    settings = find_settings(folders)
    agent = settings[0].example.agent()
    yield from agent.model.study.comparisons(settings)
    yield from agent.model.study.figures(settings[0].example)
    if episodes.draws_itself(agent.model.recipe):
        yield Picture("film", episodes.animation(agent, agent.model.recipe, range(1, 5), 40, 360, max_frames=110))
    yield from sections.learning_curves(settings, {})


def draw(folders: list[Path], wanted: dict[str, str], target: Path) -> None:
    target.mkdir(exist_ok=True)
    missing = dict(wanted)
    for item in _items(folders):
        if isinstance(item, Picture) and item.title in missing:
            (target / missing.pop(item.title)).write_bytes(item.data)
            if not missing:
                return
    raise LookupError(f"No picture is called {', '.join(missing)}.")
