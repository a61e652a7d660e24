"""Imitation of the planner, on positions that the teacher and the pupil reach in turns (Ross et al. 2011)."""

from collections.abc import Callable
from typing import Any, override

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from lightning_rl.algorithms import Algorithm, Loss, Schedule
from lightning_rl.data.collector import AgentStates, Collector
from lightning_rl.data.rollouts import RolloutDataset
from lightning_rl.envs.single_agent import SOLE_GROUP
from lightning_rl.errors import InputError, check_count
from lightning_rl.functional import masked_mean
from lightning_rl.networks import Batch
from lightning_rl.networks.batch import as_rows
from lightning_rl.tasks.baba.engine import FIRST_NAME, MOVES
from lightning_rl.tasks.baba.imitation.policy import RulePolicy
from lightning_rl.tasks.baba.network.losses import company_loss
from lightning_rl.tasks.baba.planning.teacher import PLAYER_IS_HERE
from lightning_rl.training.schedules import as_schedule

WALKING_WEIGHT = 0.15
"""A step after which no word has moved has nearly the advice of the one before, so it is drawn less often."""


class GuidedCollector(Collector):
    """The teacher makes a share of the steps. An episode that it can no longer win is given up, as a failure."""

    guidance = 1.0

    @override
    def act(self, name: str, agents: AgentStates, deterministic: bool) -> tuple[np.ndarray, np.ndarray, Tensor | None]:
        if self.rng.random() >= self.guidance:
            return super().act(name, agents, deterministic)
        good = self.states()[name].max(-1).astype(np.int64)[..., None] >> np.arange(len(MOVES)) & 1
        move = (good + self.rng.random(good.shape)).argmax(-1)
        return move, move, None

    @override
    def step(self, deterministic: bool = False) -> dict[str, Batch]:
        self.keeps_states = True
        records = super().step(deterministic)
        if len(hopeless := np.flatnonzero(~self.states()[SOLE_GROUP].any((1, 2)))):
            for name in ("return", "success"):
                self.episodes.add(name, np.zeros(len(hopeless)))
            self.reset(hopeless)
        return records


class PlannerImitation(Algorithm[RulePolicy, dict[str, Batch], tuple[Tensor, Tensor]]):
    """Learns the planner's move for every cell of a board, and which cell is the player's.

    The advice is a label in training alone. Evaluation and `predict` run the network on the observation.

    Args:
        env: `BabaRules-v0`.
        policy: By default `RulePolicy`.
        learning_rate: A number, or a schedule: `{start: 1e-3, end: 1e-4}`.
        n_steps: Steps of each copy in a round.
        batch_size: Positions in a minibatch, over all devices.
        gradient_steps: Updates in a round.
        guidance: The share of steps that the teacher makes. A number or a schedule. Training returns include its help.
    """

    collector: GuidedCollector
    collector_class = GuidedCollector

    def __init__(
        self,
        env: str = "lightning_rl/BabaRules-v0",
        *,
        policy: Callable[[Space, Space], RulePolicy] | None = None,
        learning_rate: float | Schedule = 1e-3,
        n_steps: int = 16,
        batch_size: int = 32,
        gradient_steps: int = 32,
        guidance: float | Schedule = 0.8,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, policy=policy or RulePolicy, learning_rate=learning_rate, **kwargs)
        if not env.endswith("BabaRules-v0") or self.recipe.wrappers:
            raise InputError("PlannerImitation needs BabaRules-v0, with no env_wrappers: only that has a teacher.")
        self.steps_per_round, self.batch_size = check_count("n_steps", n_steps), check_count("batch_size", batch_size)
        self.gradient_steps = check_count("gradient_steps", gradient_steps)
        self.schedules["guidance"] = as_schedule("guidance", guidance, high=1)

    @override
    def prepare_to_act(self, testing: bool) -> None:
        if not testing:
            self.collector.guidance = self.scheduled("guidance")

    @override
    def train_dataloader(self) -> RolloutDataset:
        return RolloutDataset(self.collector, self.pacing())

    @override
    def learn(self, experience: dict[str, Batch]) -> None:
        batch: Any = experience[SOLE_GROUP]
        words = batch.observation[..., FIRST_NAME:]
        fresh = batch.start | (words != words.roll(1, dims=0)).flatten(3).any(-1)
        weights = torch.where(fresh, 1.0, WALKING_WEIGHT).flatten().repeat(2).cpu().numpy()
        boards, advice = _with_swapped(as_rows(batch.observation), as_rows(batch.state).long())
        # Without replacement, by weight (Efraimidis and Spirakis 2006). The order is gone through again if need be.
        rng, size = self.collector.rng, max(self.ranks.share_size(self.batch_size), 1)
        order = np.resize((rng.exponential(size=len(weights)) / weights).argsort(), self.gradient_steps * size)
        for rows in torch.from_numpy(rng.permutation(order)).to(self.device).split(size):
            self.update((boards[rows], advice[rows]))

    @override
    def minibatch_losses(self, minibatch: tuple[Tensor, Tensor]) -> list[Loss]:
        (boards, advice), reader = minibatch, self.policies[SOLE_GROUP].encoder
        moves, player, counts = reader.read(boards)
        good = (advice >> torch.arange(len(MOVES), device=advice.device)[:, None, None] & 1).bool()
        moves = moves.permute(2, 0, 1).contiguous()
        # Any of the good moves will do.
        surprise = moves.logsumexp(0) - moves.where(good, -1e4).logsumexp(0)
        here = advice >= PLAYER_IS_HERE
        terms = {"way": masked_mean(surprise, advice > 0), "move": masked_mean(surprise, here)}
        terms["player"] = -masked_mean(player, here)
        terms["company"] = company_loss(reader.lookup.weights(), *counts.split(FIRST_NAME, dim=1))
        return [Loss(moves.new_zeros(()), {}).plus(self.weighted(terms))]


def _with_swapped(boards: Tensor, advice: Tensor) -> tuple[Tensor, Tensor]:
    """Each position also with its rows and columns swapped, which doubles what a plan teaches."""
    swapped = advice.view(boards.shape[:3]).transpose(1, 2).flatten(1)
    swapped = swapped & PLAYER_IS_HERE | (swapped & 0b0011) << 2 | (swapped & 0b1100) >> 2
    return torch.cat([boards, boards.transpose(1, 2)]), torch.cat([advice, swapped])
