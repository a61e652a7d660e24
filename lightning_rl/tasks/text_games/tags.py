"""The tags that give a story what Twine lacks: `reward:5` and `chance`. A near miss is refused, not ignored."""

import math
import re
from string import ascii_lowercase

from lightning_rl.errors import check_number
from lightning_rl.tasks.text_games.twine.passages import Passage


def _within_one_slip(word: str) -> set[str]:
    """With a letter dropped, added, changed, or swapped with the next."""
    cuts = [(word[:place], word[place:]) for place in range(len(word) + 1)]
    swapped = {head + tail[1::-1] + tail[2:] for head, tail in cuts}
    return swapped | {
        head + new + tail[dropped:] for head, tail in cuts for new in ("", *ascii_lowercase) for dropped in (0, 1)
    }


_LIKE_CHANCE, _LIKE_REWARD = _within_one_slip("chance") - {"change", "chancel"}, _within_one_slip("reward")


def is_chance(passage: Passage) -> bool:
    for tag in passage.tags:
        if tag.lower() != "chance" and not _LIKE_CHANCE.isdisjoint(_words(tag)):
            raise passage.fault(f"the tag {tag[:60]} is close to chance. Write exactly that, or rename the tag.")
    return "chance" in map(str.lower, passage.tags)


def tagged_reward(passage: Passage) -> float:
    total = 0.0
    for tag, following in zip(passage.tags, (*passage.tags[1:], ""), strict=False):
        if amount := re.fullmatch(r"reward[:=](.*)", tag, re.IGNORECASE):
            try:
                total = check_number(tag, total + float(amount[1]), -math.inf)
            except ValueError:
                raise passage.fault(f"the tag {tag[:60]} needs a number, as in reward:-2.5.") from None
        elif _means_reward(tag, following):
            raise passage.fault(f"the tag {tag[:60]} pays nothing. Write it like reward:-2.5, unspaced, or rename it.")
    return total


def _means_reward(tag: str, following: str) -> bool:
    """With no number at hand, `regard` is just a word."""
    numbered = re.search(r"\d", tag) or re.match(r"[\W_]*\d|[:=]", following)
    return not (_LIKE_REWARD if numbered else {"reward", "rewards"}).isdisjoint(_words(tag))


def _words(tag: str) -> set[str]:
    """Its letters, and those of each part if it is a list."""
    return {re.sub(r"[\W\d_]", "", part) for part in re.split(r"[,;/:=]", tag.lower())}
