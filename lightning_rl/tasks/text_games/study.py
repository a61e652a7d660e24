"""What a report shows of an agent that chooses among sentences."""

import textwrap
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any, cast, override

import numpy as np
import torch

from lightning_rl.data.study import Study
from lightning_rl.envs.text import CHOICES, text_id
from lightning_rl.networks import QNetwork
from lightning_rl.networks.choices import ChoiceScorer
from lightning_rl.reports.items import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from lightning_rl.reports.items import Item
    from lightning_rl.reports.records import RecordedRun

MAX_STATES, MAX_CHOICES = 12, 6
PUBLISHED = {"SavingJohnEnv": 18.7, "MachineOfDeathEnv": 11.2}


class ChoiceStudy(Study):
    @override
    def published(self, env: Any) -> dict[str, float]:
        name = type(env).__name__
        return {"DRRN (He et al.)": PUBLISHED[name]} if name in PUBLISHED else {}

    @override
    def figures(self, run: RecordedRun) -> Iterator[Item]:
        from lightning_rl.reports.episodes import moments  # training needs no Pillow

        agent, rows = run.agent(), []
        states: list[dict[str, Any]] = []
        choices: list[tuple[str, bool]] = []
        with closing(agent.model.recipe.make_one()) as env:
            met = [moment for moment in moments(agent, env, 0, MAX_STATES) if moment.action is not None]
        kind = "Q"
        for number, moment in enumerate(met, 1):
            kind, values = agent.preferences(moment.observation, moment.state)
            states.append(moment.observation)
            text = f"{number}. {textwrap.shorten(moment.observation['text'], 160, placeholder=' ...')}"
            offered = moment.observation[CHOICES]
            for place, index in enumerate(np.argsort(-values[: len(offered)])[:MAX_CHOICES]):
                choices.append((offered[index], bool(index == moment.action)))
                rows.append([text * (place == 0), offered[index], f"{values[index]:.3f}" + " (taken)" * choices[-1][1]])
        yield Table(f"{kind} for each choice", ["state", "choice", kind], rows, "The start of one episode.")
        (policy,) = agent.model.policies.values()
        if isinstance(policy, QNetwork) and len(states) > 1 and policy.memory is None:
            plain = all(isinstance(part, str | tuple) for part in states[0].values())
            if plain and isinstance(policy.scorer, ChoiceScorer):
                yield _embeddings(policy, states, choices)


@torch.no_grad()
def _embeddings(policy: QNetwork, states: list[dict[str, Any]], choices: list[tuple[str, bool]]) -> Any:
    from lightning_rl.reports.plots import COLOURS, plot  # training needs no matplotlib

    seen = {key: torch.tensor([text_id(state[key]) for state in states]) for key in states[0]}
    of_states = policy.layers(policy.encode(seen))[:, policy.dueling :]
    scorer = cast(ChoiceScorer, policy.scorer)
    of_choices = scorer.tower(scorer.encoder([sentence for sentence, _ in choices]))
    vectors = torch.nn.functional.normalize(torch.cat([of_states, of_choices])).numpy()
    centred = vectors - vectors.mean(0)
    points = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    taken = np.array([was_taken for _, was_taken in choices])

    def draw(axes: Axes) -> None:
        at_states, at_choices = np.split(points, [len(states)])
        for state, choice in zip(at_states, at_choices[taken], strict=False):
            axes.plot(*np.stack([state, choice]).T, color="#cccccc", linewidth=0.8, zorder=0)
        axes.scatter(*at_states.T, color=COLOURS[0], marker="s", label="state")
        axes.scatter(*at_choices[taken].T, color=COLOURS[2], label="choice taken")
        axes.scatter(*at_choices[~taken].T, color=COLOURS[1], marker="x", label="other choice")

    caption = "The directions of the towers' vectors, for the table above. A line joins a state to the choice taken."
    return plot("Embeddings of states and choices", ("first principal component", "second"), draw, caption)
