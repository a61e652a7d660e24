"""Episodes recorded for the study of their language, and experiments on the agents who played them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, override

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.evaluation import Evaluator
from lightning_rl.data.seeding import Purpose, seed_sequence
from lightning_rl.data.transfer import to_device
from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.networks.distributions import Categorical, Choice, MultiCategorical
from lightning_rl.networks.policy import acting
from lightning_rl.tasks.particles import measures, parallel_env
from lightning_rl.tasks.particles.physics import N_MOVES
from lightning_rl.tasks.particles.world import EPISODE_STEPS, ParticleWorld

SPEAKERS = 3_000
"""Agents' episodes in a corpus."""
LISTENERS = 400
"""Of those, how many each experiment on listening takes."""


class ShuffledWorld(ParticleWorld):
    """Agents hear what is said in another episode."""

    @override
    def heard(self) -> np.ndarray:
        return np.roll(self.symbols, 1, axis=0)


class ShuffledEnv(parallel_env):
    batch_class = ShuffledWorld


def shuffled_return(evaluator: Evaluator) -> float:
    recipe = replace(evaluator.recipe, name=f"{__name__}.{ShuffledEnv.__name__}", n_workers=0)
    return mean_return(evaluator, recipe)


def mean_return(evaluator: Evaluator, recipe: EnvRecipe) -> float:
    count, seed = max(evaluator.settings.episodes, 2), seed_sequence(evaluator.seed, Purpose.STUDY)
    with replace(evaluator, n_envs=max(evaluator.n_envs, 256)).episodes(recipe, count, EPISODE_STEPS, seed) as (
        averages,
        _,
    ):
        return averages.means()["return"]


class Corpus:
    """One batch of whole episodes.

    Attributes:
        said: [episode, agent, step] symbols.
        goals: [episode, agent] kinds of landmark that each agent must reach.
        topics: The same, of the agent that it helps.
        attributes: The [episode, agent] parts of what it could say: that goal's colour and size, and the addressee.
        opening: The first steps, which count as the message. There are as many as the corpus can tell apart.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self.policies, self.device = evaluator.policies, evaluator.device
        recipe = replace(evaluator.recipe, n_workers=0)
        self.groups = recipe.probe().groups
        n_agents = sum(len(group.agents) for group in self.groups.values())
        n_envs = min(max(SPEAKERS // n_agents, 2), int(evaluator.settings.episodes) * 2)
        with evaluator.collecting(recipe, n_envs, seed_sequence(evaluator.seed, Purpose.STUDY)) as collector:
            world: ParticleWorld = collector.env.unwrapped
            self.world, helped, collector.keeps_states = world, world.helped.copy(), False
            self.goals = np.take_along_axis(world.kinds, world.goals, axis=1)
            self.opening = min(max(int(math.log(128, max(world.vocabulary, 2))), 1), 6)
            self.steps = [collector.step(evaluator.settings.deterministic) for _ in range(self.opening + 1)]
            for _ in range(EPISODE_STEPS - len(self.steps)):
                collector.step(evaluator.settings.deterministic)
            self.said = world.said.transpose(1, 2, 0).astype(np.int64)
        self.topics = np.take_along_axis(self.goals, helped, axis=1)
        # Without names, the addressee is its place among the others in the speaker's observation.
        attributes = {
            "colour": world.kind_colour[self.topics],
            "size": world.kind_size_index[self.topics],
            "addressee": helped if world.addressed else helped - (helped > np.arange(n_agents)),
        }
        self.attributes = {name: values for name, values in attributes.items() if np.ptp(values)}

    def seats(self) -> Iterator[tuple[str, slice]]:
        """Each policy, and its agents. Policies need not share a language, so each is measured alone."""
        first = 0
        for name, group in self.groups.items():
            yield name, slice(first, first := first + len(group.agents))

    def messages(self, seats: slice) -> np.ndarray:
        return self.said[:, seats, : self.opening].reshape(-1, self.opening)

    def speaking(self) -> dict[str, float]:
        """Signalling and compositionality, each also with the messages dealt to the meanings at random."""
        figures: dict[str, list[float]] = {}
        for _, seats in self.seats():
            messages, topics = self.messages(seats), self.topics[:, seats].ravel()
            for prefix, dealt in (("", messages), ("shuffled/", np.random.default_rng(0).permutation(messages))):
                own = {"signalling_bits": measures.information(dealt, topics)}
                if len(self.attributes) > 1:
                    meanings = np.column_stack([values[:, seats].ravel() for values in self.attributes.values()])
                    own |= {name: measure(dealt, meanings) for name, measure in measures.COMPOSITIONALITY.items()}
                for name, value in own.items():
                    figures.setdefault(prefix + name, []).append(value)
        return {name: float(np.mean(values)) for name, values in figures.items()}

    def bits_at_step(self, attribute: str) -> list[float]:
        values = self.attributes[attribute]
        return [
            float(np.mean([measures.information(said[:, at].ravel(), values[:, at].ravel()) for _, at in self.seats()]))
            for said in self.said.transpose(2, 0, 1)[: self.opening + 2]
        ]

    def inputs(self, group: str, step: int) -> tuple[Tensor, Tensor | None, Tensor]:
        """What some agents' policy was given at a step. The observation is a copy."""
        batch: Any = self.steps[step][group]
        observation, start = batch.observation.reshape(batch.start.size, -1), batch.start.ravel()
        memory = None if batch.memory is None else batch.memory[:LISTENERS]
        return to_device((observation[:LISTENERS].copy(), memory, start[:LISTENERS]), self.device)

    def causal_influence(self) -> float:
        """Of one other agent's symbol on the next move, summed over the opening."""
        vocabulary, total = self.world.vocabulary, 0.0
        with acting(self.policies.values()):
            for group, _ in self.seats():
                for step in range(1, self.opening + 1):
                    observation, memory, start = self.inputs(group, step)
                    heard = self.world.sight.split(observation).others[:, 0, -vocabulary:]
                    shares, chances = heard.mean(0).cpu().numpy(), []
                    for symbol in torch.eye(vocabulary, device=self.device):
                        heard[:] = symbol
                        chances.append(_move_chances(self.policies[group](observation, memory, start)[0]))
                    total += measures.causal_influence(torch.stack(chances).cpu().numpy(), shares)
        return total / len(self.groups)


def _move_chances(choice: Choice) -> Tensor:
    if isinstance(choice, MultiCategorical):
        return choice.log_probs[:, 0].exp()
    if isinstance(choice, Categorical):
        return choice.log_probs.exp().unflatten(1, (-1, N_MOVES)).sum(1)
    return torch.nn.functional.one_hot(choice.mode() % N_MOVES, N_MOVES).float()
