"""A Twine story as a game. Twee has no rewards and no chance, so tags add them: `reward:5` and `chance`."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from lightning_rl.errors import InputError, check_number, suggestion
from lightning_rl.files import read_text
from lightning_rl.tasks.text_games.graph import GraphGame, Node
from lightning_rl.tasks.text_games.twee import Passage, Twee, parse_twee, same_name

SHIPPED_STORY = Path(__file__).with_name("night_ferry.twee")


class StoryEnv(GraphGame):
    """A passage with no links is an ending.

    Args:
        path: A Twee file. By default, the shipped story.
        rewards: Passage names, and what arriving there pays. They override the tags.
        paraphrase: Reword the choices by the `original => other words` lines of `<story>.paraphrases.txt`.
        max_steps: The time limit.
        shuffle: Offer the choices in a random order.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        rewards: Mapping[Any, float] | None = None,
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
        paraphrases = read_text(path.with_suffix(".paraphrases.txt")) if paraphrase else ""
        super().__init__(*_build(path, read_text(path), tuple(paid), paraphrases), max_steps, shuffle)


@lru_cache(maxsize=4)  # every copy of the environment, and every evaluation, reads the same story
def _build(path: Path, source: str, paid: tuple[tuple[str, float], ...], paraphrases: str) -> tuple[list[Node], int]:
    story = parse_twee(path, source)
    for name, _ in paid:
        if name not in story.passages:
            raise InputError(
                f"rewards names {name!r}, which is not in {path}.{suggestion(name, list(story.passages)[:2000])}"
            )
    rewards = {name: _tagged_reward(story, passage) for name, passage in story.passages.items()} | dict(paid)
    reworded = _read_paraphrases(story, paraphrases)
    places, nodes = {name: place for place, name in enumerate(story.passages)}, []
    for name, passage in story.passages.items():
        links = [(link.label, link.target) for link in passage.links]
        by_chance = "chance" in passage.tags
        if by_chance and not links:
            raise story.fault(passage, "it is tagged chance, but has no link to follow.")
        links = links if by_chance else list(dict.fromkeys(links))  # only chance gives a repeated link more weight
        labels, targets = tuple(reworded.get(label, label) for label, _ in links), tuple(places[to] for _, to in links)
        nodes.append(Node(passage.text, labels, targets, rewards[name], by_chance))
    _check_playable(story, nodes, places[story.start])
    return nodes, places[story.start]


def _tagged_reward(story: Twee, passage: Passage) -> float:
    total = 0.0
    for tag in passage.tags:
        if amount := re.fullmatch(r"reward[:=](.*)", tag, re.IGNORECASE):
            try:
                total += check_number(tag, float(amount[1]), -math.inf)
            except ValueError:
                raise story.fault(passage, f"the tag {tag} needs a number, as in reward:-2.5.") from None
    return total


def _read_paraphrases(story: Twee, source: str) -> dict[str, str]:
    labels, reworded = {link.label for passage in story.passages.values() for link in passage.links}, {}
    for number, line in enumerate(source.split("\n"), 1):
        original, _, other = map(same_name, line.partition("=>"))
        if original and (original not in labels or not other):
            place = f"{story.path.with_suffix('.paraphrases.txt')}, line {number}"
            raise InputError(f"{place}: write a choice of the story, then =>, then its other wording.")
        reworded[original] = other
    return reworded


def _check_playable(story: Twee, nodes: list[Node], start: int) -> None:
    passages = list(story.passages.values())
    try:
        TopologicalSorter({place: node.targets for place, node in enumerate(nodes) if node.by_chance}).prepare()
    except CycleError as error:
        raise story.fault(passages[error.args[1][0]], "chance leads back here with no choice on the way.") from None

    def reached(only_by_chance: bool) -> set[int]:
        """By one link or more."""
        found, frontier = set[int](), [start]
        while frontier:
            node = nodes[frontier.pop()]
            if node.by_chance or not only_by_chance:
                frontier += set(node.targets) - found
                found.update(node.targets)
        return found

    for place in sorted({start} | reached(only_by_chance=True)):
        if not nodes[place].targets:
            raise story.fault(passages[place], "the story can end here before the first choice.")
    if not any(nodes[place].reward for place in reached(only_by_chance=False)):
        problem = (
            "no reward can be reached from this start. Tag a passage reward:1, or give --model.env_kwargs.rewards."
        )
        raise story.fault(passages[start], problem)
