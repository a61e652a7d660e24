"""The language analysis, as it appears in results and reports."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, override

import numpy as np

from lightning_rl.data.evaluation import Evaluator
from lightning_rl.data.study import Study
from lightning_rl.envs.protocol import Figures
from lightning_rl.tasks.particles.corpus import Corpus, shuffled_return

if TYPE_CHECKING:
    from lightning_rl.reports.items import Item
    from lightning_rl.reports.records import RecordedRun, Setting

MIN_USE = 0.01
"""A symbol is in the vocabulary if agents say it in this share of their episodes. Sampling says each now and then."""

PUBLISHED = {
    "MADDPG": (-9.1, -10.6, -12.1),
    "PPO": (-15.3, -15.7, -15.4),
    "GRU": (-8.4, -9.6, -13.8),
    "future state": (-7.1, -8.2, -11.9),
    "attention": (-9.2, -9.1, -9.1),
}
"""Bramhecha's returns with 2, 3 and 4 agents, four landmarks and ten symbols."""


class LanguageStudy(Study):
    @override
    def summarize(self, means: Figures) -> dict[str, float]:
        return {"vocabulary": sum(use >= MIN_USE for use in means["symbol_use"])} if "symbol_use" in means else {}

    @override
    def measure(self, evaluator: Evaluator) -> Figures:
        if evaluator.recipe.wrappers:
            return {}
        corpus = Corpus(evaluator)
        figures: Figures = corpus.speaking() | {
            "causal_influence_bits": corpus.causal_influence(),
            "shuffled/return": shuffled_return(evaluator),
            "speaking_at_step": (corpus.said > 0).mean((0, 1)).tolist(),
        }
        figures |= {f"bits_of_{name}_at_step": corpus.bits_at_step(name) for name in corpus.attributes}
        for kind in np.unique(corpus.topics):
            counts = np.bincount(corpus.said[corpus.topics == kind, 0], minlength=corpus.world.vocabulary)
            figures[f"first_symbol_for_kind_{kind}"] = (counts / counts.sum()).tolist()
        return {f"language/{name}": figure for name, figure in figures.items()}

    @override
    def published(self, env: Any) -> dict[str, float]:
        rules = [getattr(env, name, None) for name in ("n_landmarks", "vocabulary", "addressed")]
        if rules != [4, 10, False] or env.n_agents > 4:
            return {}
        return {"best published": max(returns[env.n_agents - 2] for returns in PUBLISHED.values())}

    @override
    def comparisons(self, settings: Sequence[Setting]) -> Iterator[Item]:
        from lightning_rl.tasks.particles.figures import generations  # training needs no matplotlib

        return generations(settings)

    @override
    def figures(self, run: RecordedRun) -> Iterator[Item]:
        from lightning_rl.tasks.particles.figures import language_figures  # training needs no matplotlib

        return language_figures(run)
