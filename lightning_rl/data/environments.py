"""The environment of a run: the one that it trains on now, and the one that it is scored on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.collector import Collector
from lightning_rl.data.seeding import isolate_rng
from lightning_rl.envs.checks import CheckedEnv
from lightning_rl.envs.curriculum import Curriculum
from lightning_rl.envs.input_files import Digests, digest_of, files_in
from lightning_rl.envs.protocol import CannotRestore
from lightning_rl.envs.recipe import EnvRecipe, recipe_for
from lightning_rl.envs.wrapper_statistics import Statistics
from lightning_rl.errors import RunError
from lightning_rl.files import noting_reads

MAX_SILENT_EPISODES = 200


class Environments:
    """Holds the recipe, the curriculum, the wrappers' statistics and the digests of the files.

    Args:
        env: A name, an environment, or a function that makes one.
        options: The other fields of an `EnvRecipe`.
    """

    def __init__(self, env: object, kwargs: Mapping[str, object], **options: Any) -> None:
        self.curriculum, self._given = Curriculum(kwargs), kwargs
        self._recipe = recipe_for(env, kwargs={**kwargs, **self.curriculum.final()}, **options)
        self.statistics: Statistics = []
        """Of the training environment's wrappers, after the latest training step."""
        self._read: set[Path] = set()
        self._has_statistics = False

    @property
    def final(self) -> EnvRecipe:
        """The last stage of any curriculum, with its wrappers' statistics frozen."""
        return replace(self._recipe, statistics=self.statistics, evaluating=True)

    def probe(self, recipe: EnvRecipe) -> CheckedEnv:
        with isolate_rng(), noting_reads(self._read):
            return recipe.probe()

    def note_files(self) -> None:
        """Those that its arguments name, and those that the probes have read."""
        self.files: Digests = {
            str(path): digest_of(path) for path in sorted({*files_in(dict(self._given)), *self._read})
        }

    def for_training(self, n_envs: int) -> CheckedEnv:
        env = replace(self._recipe.with_kwargs(self.curriculum.current()), statistics=self.statistics).make(n_envs)
        self._has_statistics = bool(env.statistics())
        return env

    def note_statistics(self, collector: Collector) -> None:
        if self._has_statistics:
            self.statistics = collector.env.statistics()

    def follow_curriculum(
        self, collector: Collector, env_steps: int, sum_over_ranks: Callable[[Tensor], Tensor]
    ) -> bool:
        """After each round. Says whether a new stage has begun, and with it new episodes."""
        if not self.curriculum.entries:
            return False
        n_episodes, n_successes = 0, 0.0
        if self.curriculum.needs_success:
            if collector.n_silent > MAX_SILENT_EPISODES:
                raise RunError('A curriculum by success needs info["success"] at the end of each episode.')
            counts = sum_over_ranks(torch.tensor(collector.successes, dtype=torch.float32, device=collector.device))
            (n_episodes, n_successes), collector.successes = counts.tolist(), np.zeros(2)
        if changed := self.curriculum.advance(env_steps, int(n_episodes), n_successes):
            self.note_statistics(collector)
            collector.env.close()
            self._reopen(collector)
            collector.restart()
        return changed

    @contextmanager
    def lending(self, collector: Collector, on_restart: Callable[[], None]) -> Iterator[None]:
        """Close the training environment for a while, for a simulator of which only so many copies can be open."""
        state = collector.state_dict()
        collector.env.close()
        try:
            yield
        finally:
            with isolate_rng(collector.device):
                self._reopen(collector)
                try:
                    collector.load_state_dict(state)
                except CannotRestore:
                    collector.restart()
                    on_restart()

    def _reopen(self, collector: Collector) -> None:
        old, collector.env = collector.env, self.for_training(collector.env.n_envs)
        collector.env.steps, collector.env.text_ids = old.steps, old.text_ids
