"""Imitation of the planner, on positions that the teacher and the pupil reach in turns (Ross et al. 2011)."""

from collections.abc import Callable
from typing import cast, override

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from lightning_rl.algorithms import BC, Loss, Schedule
from lightning_rl.algorithms.on_policy import BaseOptions
from lightning_rl.data.collector import Collector
from lightning_rl.data.rollouts import in_chunks
from lightning_rl.data.teachers import GuidedCollector, Teacher
from lightning_rl.envs.single_agent import SOLE_GROUP
from lightning_rl.envs.trees import map_tree
from lightning_rl.errors import InputError
from lightning_rl.functional import masked_mean
from lightning_rl.networks import Batch
from lightning_rl.networks.batch import as_rows
from lightning_rl.options import Unpack
from lightning_rl.tasks.baba.engine import FIRST_NAME, MOVES
from lightning_rl.tasks.baba.imitation.policy import RulePolicy
from lightning_rl.tasks.baba.network.losses import company_loss
from lightning_rl.tasks.baba.planning.teacher import PLAYER_IS_HERE

WALKING_WEIGHT = 0.15
"""A step after which no word has moved has nearly the advice of the one before, so it is drawn less often."""


class Planner(Teacher):
    """The environment's states hold its advice, for every cell of the board."""

    reads_states = True

    @override
    def advise(self, collector: GuidedCollector, group: str) -> np.ndarray:
        good = collector.states()[group].max(-1).astype(np.int64)[..., None] >> np.arange(len(MOVES)) & 1
        # The loss takes any good move, so only a move that is made needs chance to choose among them.
        return (good + (collector.rng.random(good.shape) if collector.teacher_leads else 0)).argmax(-1)

    @override
    def hopeless(self, collector: Collector) -> np.ndarray:
        return np.flatnonzero(~collector.states()[SOLE_GROUP].any((1, 2)))


class PlannerImitation(BC):
    """Clones the planner's move for every cell of a board, and learns which cell is the player's.

    The advice is a label in training alone. Evaluation and `predict` run the network on the observation.

    Args:
        env: `BabaRules-v0`.
        policy: By default `RulePolicy`.
    """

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
        **kwargs: Unpack[BaseOptions],
    ) -> None:
        super().__init__(
            env,
            teacher=Planner,
            guidance=guidance,
            policy=policy or RulePolicy,  # type: ignore[arg-type]  # only BC's own loss needs an ActorCritic
            learning_rate=learning_rate,
            n_steps=n_steps,
            batch_size=batch_size,
            gradient_steps=gradient_steps,
            **kwargs,
        )
        if not env.endswith("BabaRules-v0") or self.recipe.wrappers:
            raise InputError("PlannerImitation needs BabaRules-v0, with no env_wrappers: only that has a teacher.")

    @override
    def examples(self, experience: dict[str, Batch]) -> tuple[dict[str, Batch], np.ndarray]:
        rollout = experience[SOLE_GROUP]
        words = rollout.observation[..., FIRST_NAME:]
        fresh = rollout.start | (words != words.roll(1, dims=0)).flatten(3).any(-1)
        weights = torch.where(fresh, 1.0, WALKING_WEIGHT).flatten().repeat(2).cpu().numpy()
        steps = in_chunks(rollout._replace(next_observation=None, next_state=None), 1)
        boards, advice = _swapped(as_rows(steps.observation), as_rows(steps.state).long())
        swapped = steps._replace(observation=boards[None, :, None], state=advice[None, :, None])
        return {SOLE_GROUP: map_tree(lambda *both: torch.cat(both, 1), steps, swapped)}, weights

    @override
    def loss(self, group: str, batch: Batch) -> Loss:
        assert batch.state is not None
        boards, advice = as_rows(batch.observation), as_rows(batch.state).long()
        reader = cast(RulePolicy, self.policies[group]).encoder
        moves, player, counts = reader.read(boards)
        good = (advice >> torch.arange(len(MOVES), device=advice.device)[:, None, None] & 1).bool()
        moves = moves.permute(2, 0, 1).contiguous()
        # Any of the good moves will do.
        surprise = moves.logsumexp(0) - moves.where(good, -1e4).logsumexp(0)
        here = advice >= PLAYER_IS_HERE
        terms = {"way": masked_mean(surprise, advice > 0), "move": masked_mean(surprise, here)}
        terms["player"] = -masked_mean(player, here)
        terms["company"] = company_loss(reader.lookup.weights(), *counts.split(FIRST_NAME, dim=1))
        return Loss(moves.new_zeros(()), {}).plus(self.weighted(terms))


def _swapped(boards: Tensor, advice: Tensor) -> tuple[Tensor, Tensor]:
    """Each position with its rows and columns swapped, which doubles what a plan teaches."""
    swapped = advice.view(boards.shape[:3]).transpose(1, 2).flatten(1)
    swapped = swapped & PLAYER_IS_HERE | (swapped & 0b0011) << 2 | (swapped & 0b1100) >> 2
    return boards.transpose(1, 2), swapped
