"""Knowing a choice again when it comes in other words."""

from typing import override

import numpy as np
import torch
from torch import Tensor

from lightning_rl.envs.text import CHOICES, digest, texts_of
from lightning_rl.envs.trees import Tree
from lightning_rl.networks.observers import Observer, Peers
from lightning_rl.networks.pretrained import FrozenEncoder


class Repertoire(Observer):
    """The choices that training has offered, and which of them were offered together. Once full, it takes no more."""

    digests: Tensor
    vectors: Tensor
    together: Tensor

    def __init__(self, capacity: int, frozen: FrozenEncoder) -> None:
        super().__init__()
        self.frozen = frozen
        self.register_buffer("digests", torch.full((capacity,), -1))
        self.register_buffer("vectors", torch.zeros(capacity, frozen.size))
        self.register_buffer("together", torch.zeros(capacity, capacity, dtype=torch.bool))
        self._observed: set[int] = set()
        self._read_buffers()
        self.register_load_state_dict_post_hook(Repertoire._read_buffers)

    def _read_buffers(self, *_: object) -> None:
        self._index_of = {known: index for index, known in enumerate(self.digests.tolist()) if known >= 0}
        count, self._meant = len(self._index_of), dict[tuple[str, ...], list[str | int]]()
        self._vectors, self._together = self.vectors[:count].cpu().numpy(), self.together[:count, :count].cpu().numpy()

    def meant(self, choices: tuple[str, ...]) -> list[str | int]:
        """Each known sentence as it is, and for each other the index of a known one.

        A candidate scores its own likeness, plus how well those that it was offered with match the rest of the list.
        """
        if choices not in self._meant:
            meant: list[str | int] = list(choices)
            unknown = [place for place, choice in enumerate(choices) if digest(choice) not in self._index_of]
            if unknown and self._index_of:
                likeness = np.array([self.frozen.vector(choice) for choice in choices]) @ self._vectors.T
                company = np.array([np.where(self._together, row, 0).max(1) for row in likeness])
                for place in unknown:
                    meant[place] = int((likeness[place] + company.sum(0) - company[place]).argmax())
            self._meant[choices] = meant
        return self._meant[choices]

    def vector(self, meant: str | int) -> np.ndarray:
        return self.frozen.vector(meant) if isinstance(meant, str) else self._vectors[meant]

    @override
    def observe(self, observation: Tree, valid: Tensor | None, ranks: Peers) -> None:
        ids = set(observation[CHOICES].flatten().tolist()) - self._observed
        self._observed |= ids
        lists = set().union(*ranks.gather({frozenset(choices) for choices in texts_of(ids)}))
        # Sorted, so that neither the order of the ranks nor that of a set decides an index.
        new = sorted(choice for choice in set().union(*lists) if digest(choice) not in self._index_of)
        for index, choice in zip(range(len(self._index_of), len(self.digests)), new, strict=False):
            self._index_of[digest(choice)] = index
            self.digests[index], self.vectors[index] = digest(choice), torch.from_numpy(self.frozen.vector(choice))
        for choices in lists:
            known = torch.tensor([self._index_of[key] for key in map(digest, choices) if key in self._index_of]).long()
            self.together[known[:, None], known] = True
        if lists:
            self.together.fill_diagonal_(False)
            self._read_buffers()
