"""A training aid that rewards speech only while it tells a listener something new."""

from typing import Any, cast, override

import torch

from lightning_rl.algorithms import PPO, Schedule
from lightning_rl.errors import InputError
from lightning_rl.networks import Batch
from lightning_rl.networks.policy import acting
from lightning_rl.tasks.particles.network import ParticlePolicy, goal_likelihood
from lightning_rl.training.schedules import as_schedule


class InformativePPO(PPO):
    """PPO, with a bonus for each step: how much surer of their true goals the other agents are after it.

    The bonus is a difference of potentials, so repeating oneself earns nothing, and a message may take several steps.
    Logged returns do not include it.

    Args:
        insight_coef: The bonus for each nat. A number or a schedule.
    """

    def __init__(self, env: str, *, insight_coef: float | Schedule = 1.0, **kwargs: Any) -> None:
        super().__init__(env, **kwargs)
        self.schedules["insight_coef"] = as_schedule("insight_coef", insight_coef)
        if not all(isinstance(policy, ParticlePolicy) and policy.goal_head for policy in self.policies.values()):
            raise InputError(f"{type(self).__name__} needs a ParticlePolicy with its goal_head.")

    @override
    def learn(self, experience: dict[str, Batch]) -> None:
        with acting(self.policies.values()):
            insights = {
                name: self._insight(cast(ParticlePolicy, self.policies[name]), batch)
                for name, batch in experience.items()
            }
        everyone = torch.cat(list(insights.values()), dim=2).sum(2, keepdim=True)
        bonuses = {name: self.scheduled("insight_coef") * (everyone - own) for name, own in insights.items()}
        super().learn({name: batch._replace(reward=batch.reward + bonuses[name]) for name, batch in experience.items()})

    def _insight(self, policy: ParticlePolicy, batch: Batch) -> torch.Tensor:
        """The [time, env, agent] rise, over each step, in the log-likelihood that an agent gives its goal."""
        seen = batch.observation.flatten(0, 2)
        # A memory's state starts with its output, so the rollout already holds the features.
        features = policy.encode(seen) if batch.next_memory is None else batch.next_memory.flatten(0, 2)
        likelihood = goal_likelihood(policy.beliefs(features, seen), batch)
        insight = (likelihood.roll(-1, dims=0) - likelihood).masked_fill(batch.truncated, 0.0)
        insight[-1] = 0.0
        return insight
