"""From cloning to reinforcement learning, without losing what was cloned."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from lightning_rl.networks import ActorCritic

MIN_ROUNDS, SHARE = 5, 0.05
"""The critic's head start is the longer of so many rounds and this share of the budget, but at most half of it."""
RAMP = 4
"""The rate then rises from zero over so many times as long."""


class HandOver(NamedTuple):
    """A cloned policy comes with an untrained critic, whose advantages are noise. So the critic first learns alone.

    Attributes:
        head_start: In environment steps. It is 0 in a run that did not begin with a cloned policy.
    """

    head_start: int = 0

    @classmethod
    def for_run(cls, budget: int, round_steps: int) -> Self:
        return cls(int(min(max(MIN_ROUNDS * round_steps, SHARE * budget), budget / 2)))

    def rate_factor(self, env_steps: int) -> float:
        """Adam's first steps move every weight by the whole rate, which a policy that is already sharp cannot bear."""
        if env_steps < self.head_start or not self.head_start:
            return 1.0
        return min((env_steps / self.head_start - 1) / RAMP + 0.02, 1.0)

    @contextmanager
    def holding(self, policies: Iterable[ActorCritic], env_steps: int) -> Iterator[None]:
        """During the head start, freeze all that acts."""
        held = []
        for policy in policies if env_steps < self.head_start else ():
            critic = set(policy.critic.parameters())
            held += [weight for weight in policy.parameters() if weight.requires_grad and weight not in critic]
        for weight in held:
            weight.requires_grad_(False)
        try:
            yield
        finally:
            for weight in held:
                weight.requires_grad_(True)
