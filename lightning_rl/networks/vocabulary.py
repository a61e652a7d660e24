"""From sentences to word indices."""

from collections.abc import Callable
from functools import lru_cache
from typing import override

import numpy as np
import torch
from torch import Tensor, nn

from lightning_rl.envs.text import digest, is_known, text_id, texts_of
from lightning_rl.envs.trees import Tree
from lightning_rl.envs.words import words_of
from lightning_rl.networks.observers import Observer, Peers

type Split = Callable[[str], tuple[str, ...]]


class Vocabulary(Observer):
    """Gives each word that training has met an index, and drops all others.

    It is stored as digests in a buffer, so it travels with the weights. Once it is full, new words share indices.

    Args:
        capacity: The number of indices.
        pick: Takes the text ids that it learns from out of an observation.
        split: Cuts a sentence into words.
    """

    digests: Tensor

    def __init__(self, capacity: int, pick: Callable[[Tree], Tensor], split: Split = words_of) -> None:
        super().__init__()
        self.pick, self.split = pick, split
        self.register_buffer("digests", torch.full((capacity,), -1))
        self._read_buffer()
        self.register_load_state_dict_post_hook(Vocabulary._read_buffer)

    def _read_buffer(self, *_: object) -> None:
        self._index_of = {word: index for index, word in enumerate(self.digests.tolist()) if word >= 0}
        self._observed: set[int] = set()
        self._cached: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._index_of)

    def spelled(self) -> dict[str, int]:
        """The index of each word whose letters this process knows, from training or from a checkpoint."""
        return {texts_of([word])[0]: index for word, index in self._index_of.items() if is_known(word)}

    def indices(self, sentence: str) -> np.ndarray:
        if (indices := self._cached.get(sentence)) is None:
            words, capacity = map(_word_digest, self.split(sentence)), len(self.digests)
            if len(self) < capacity:
                found = [self._index_of[word] for word in words if word in self._index_of]
            else:
                found = [self._index_of.get(word, word % capacity) for word in words]
            indices = self._cached[sentence] = np.array(found, np.int64)
        return indices

    @override
    def observe(self, observation: Tree, valid: Tensor | None, ranks: Peers) -> None:
        ids = set(self.pick(observation).flatten().tolist()) - self._observed
        self._observed |= ids
        sentences = {part for text in texts_of(ids) for part in ([text] if isinstance(text, str) else text)}
        words = {word for sentence in sentences for word in self.split(sentence)}
        # Sorted, so that neither the order of the ranks nor that of a set decides an index.
        new = sorted(set(map(text_id, set().union(*ranks.gather(words)))) - self._index_of.keys())
        new = new[: len(self.digests) - len(self)]
        if new:
            self.digests[len(self) : len(self) + len(new)] = torch.tensor(new)
            self._index_of |= {word: index for index, word in enumerate(new, len(self))}
            self._cached.clear()


def words_in(*networks: nn.Module) -> list[str]:
    parts = (part for network in networks for part in network.modules())
    return sorted({word for part in parts if isinstance(part, Vocabulary) for word in part.spelled()})


_word_digest = lru_cache(maxsize=2**17)(digest)
