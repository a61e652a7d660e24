"""What an `EntityEncoder` attends to, in a grid and in its instruction."""

from collections.abc import Iterator
from contextlib import closing
from typing import cast

import gymnasium
import numpy as np
import torch
from matplotlib.axes import Axes

from lightning_rl.agent import Agent
from lightning_rl.envs.single_agent import SOLE_GROUP
from lightning_rl.envs.spaces import space_tree, stack_observations
from lightning_rl.envs.trees import map_tree
from lightning_rl.networks import EntityEncoder
from lightning_rl.networks.entities import Focus
from lightning_rl.networks.policy import acting
from lightning_rl.reports.episodes import moments
from lightning_rl.reports.items import Picture
from lightning_rl.reports.plots import plot

N_EPISODES, MAX_STEPS = 3, 200
STEPS_BEFORE_END = 3
"""By then the agent can usually see what it is after."""
MAX_LABELLED_SIDE, MAX_WORDS = 10, 16
CAPTION = (
    "The grid, as it is indexed. Each entity shows its codes, and its colour is its share of the pooled features. "
    "Below it is the share of the entities' attention that goes to each word."
)


def attention_pictures(agent: Agent) -> Iterator[Picture]:
    policy = agent.model.policies.get(SOLE_GROUP)
    if policy is None or not isinstance(encoder := policy.encoder, EntityEncoder):
        return
    with closing(cast(gymnasium.Env, agent.make_env())) as env:
        layout = space_tree(env.observation_space)
        for seed in range(N_EPISODES):
            seen = [stack_observations(layout, [moment.observation]) for moment in moments(agent, env, seed, MAX_STEPS)]
            step = max(len(seen) - 1 - STEPS_BEFORE_END, 0)
            observation = map_tree(torch.from_numpy, seen[step])
            with acting([policy]):
                focus = encoder.focus(observation if policy.normalizer is None else policy.normalizer(observation))
            if focus is not None:
                title = f"What it attends to in episode {seed + 1}, at step {step}"
                yield plot(title, ("", ""), lambda axes, focus=focus: _draw(axes, focus), CAPTION, 4.8, long_ticks=True)  # type: ignore[misc]


def _draw(axes: Axes, focus: Focus) -> None:
    words = focus.words[:MAX_WORDS]
    places = axes.figure.add_gridspec(2, height_ratios=(3, 1))
    axes.set_subplotspec(places[0] if words else places[:])
    image = axes.imshow(np.ma.masked_invalid(focus.cells), cmap="Blues", vmin=0)
    axes.set_facecolor("#eeeeee")
    axes.figure.colorbar(image, ax=axes, label="share of the features", shrink=0.5)
    for (row, column), share in np.ndenumerate(focus.cells):
        if not np.isnan(share) and max(focus.cells.shape) <= MAX_LABELLED_SIDE:
            colour = "white" if share > 0.6 * np.nanmax(focus.cells) else "black"
            codes = ",".join(map(str, focus.codes[row, column]))
            axes.text(column, row, codes, color=colour, fontsize=6.5, ha="center", va="center")
    if words:
        bars = axes.figure.add_subplot(places[1])
        bars.bar(range(len(words)), [share for _, share in words], color="#0072B2")
        bars.set_xticks(range(len(words)), [word[:16] for word, _ in words], rotation=45, ha="right", fontsize=9)
        bars.set_ylabel("attention")
