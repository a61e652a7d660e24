"""A Twine story as a game."""

from collections.abc import Mapping
from functools import lru_cache
from graphlib import CycleError
from pathlib import Path

from lightning_rl.errors import InputError, check_number
from lightning_rl.files import read_text
from lightning_rl.tasks.text_games.choice_game import check_flag
from lightning_rl.tasks.text_games.graph import GraphGame, Node, chance_order
from lightning_rl.tasks.text_games.paraphrases import check_rewords, parse_paraphrases
from lightning_rl.tasks.text_games.tags import is_chance, tagged_reward
from lightning_rl.tasks.text_games.twine.passages import Story, same_name, similar_name
from lightning_rl.tasks.text_games.twine.published import parse_published
from lightning_rl.tasks.text_games.twine.twee import parse_twee

SHIPPED_STORY = Path(__file__).with_name("night_ferry.twee")
PARAPHRASES = ".paraphrases.txt"


class StoryEnv(GraphGame):
    """A passage with no links is an ending.

    Args:
        path: A Twee file, or the .html of a story published by Twine 2. By default, the shipped story.
        rewards: Passage names, and what arriving there pays. They override the tags.
        paraphrase: Reword the choices by the `original => other words` lines of `<story>.paraphrases.txt`.
        max_steps: The time limit.
        shuffle: Offer the choices in a random order.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        rewards: Mapping[str, float] | Mapping[int, float] | None = None,
        paraphrase: bool = False,
        max_steps: int = 200,
        shuffle: bool = False,
    ) -> None:
        path = SHIPPED_STORY if path is None else Path(str(path)).expanduser()
        if not isinstance(rewards, Mapping | None):
            raise InputError(f"rewards maps passage names to numbers, and cannot be {rewards!r}.")
        paid = [
            (same_name(str(name)), check_number(f"rewards.{name}", x, -1e9, 1e9)) for name, x in (rewards or {}).items()
        ]
        source, paraphrases = _read("path", path), None
        if check_flag("paraphrase", paraphrase):
            paraphrases = _read("paraphrase", path.with_suffix(PARAPHRASES))
        super().__init__(*_build(path, source, tuple(paid), paraphrases), max_steps, shuffle)


def _read(option: str, path: Path) -> str:
    try:
        return read_text(path)
    except InputError as error:
        raise InputError(f"env_kwargs.{option}: {error}") from error


@lru_cache(maxsize=4)  # every copy of the environment, and every evaluation, reads the same story
def _build(
    path: Path, source: str, paid: tuple[tuple[str, float], ...], paraphrases: str | None
) -> tuple[list[Node], int]:
    story = (parse_published if path.suffix.lower() in (".html", ".htm") else parse_twee)(path, source)
    rewards = dict(paid)
    for name in rewards:
        if name not in story.passages:
            raise InputError(f"rewards names {name!r}, which is not in {path}.{similar_name(name, story.passages)}")
    places, nodes = {name: place for place, name in enumerate(story.passages)}, []
    for name, passage in story.passages.items():
        links = [(link.label, link.target) for link in passage.links]
        by_chance, reward = is_chance(passage), rewards[name] if name in rewards else tagged_reward(passage)
        if by_chance and not links:
            raise passage.fault("it is tagged chance, but has no link to follow.")
        links = links if by_chance else list(dict.fromkeys(links))  # only chance gives a repeated link more weight
        labels, targets = tuple(label for label, _ in links), tuple(places[to] for _, to in links)
        nodes.append(Node(passage.text, labels, targets, reward, by_chance))
    start = places[story.start]
    _check_playable(story, nodes, start)
    return nodes if paraphrases is None else _reworded(nodes, start, path.with_suffix(PARAPHRASES), paraphrases), start


def _reworded(nodes: list[Node], start: int, path: Path, source: str) -> list[Node]:
    reworded = parse_paraphrases(path, source, {label for node in nodes for label in node.labels})
    met = (nodes[place] for place in {start} | _reached(nodes, start, only_by_chance=False))
    check_rewords(path, reworded, {label for node in met if not node.by_chance for label in node.labels})
    return [node._replace(labels=tuple(reworded.get(label, label) for label in node.labels)) for node in nodes]


def _check_playable(story: Story, nodes: list[Node], start: int) -> None:
    passages = list(story.passages.values())
    try:
        chance_order(nodes)
    except CycleError as error:
        raise passages[error.args[1][0]].fault("chance leads back here with no choice on the way.") from None
    for place in sorted({start} | _reached(nodes, start, only_by_chance=True)):
        if not nodes[place].targets:
            raise passages[place].fault("the story can end here before the first choice.")
    if not any(nodes[place].reward for place in _reached(nodes, start, only_by_chance=False)):
        raise passages[start].fault(
            "no reward can be reached from this start. Tag a passage reward:1, or give --model.env_kwargs.rewards."
        )


def _reached(nodes: list[Node], start: int, only_by_chance: bool) -> set[int]:
    """By one link or more."""
    found, frontier = set[int](), [start]
    while frontier:
        node = nodes[frontier.pop()]
        if node.by_chance or not only_by_chance:
            frontier += set(node.targets) - found
            found.update(node.targets)
    return found
