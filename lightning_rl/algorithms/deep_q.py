"""What DQN and DRRN share. They differ only in how they explore."""

from collections.abc import Callable
from typing import Any

from gymnasium import Space

from lightning_rl.algorithms.base import Loss
from lightning_rl.algorithms.off_policy import OffPolicyAlgorithm
from lightning_rl.algorithms.schedules import Schedule
from lightning_rl.data.replay import Lookahead
from lightning_rl.envs.trees import map_tree
from lightning_rl.functional import masked_mean, td_loss
from lightning_rl.networks import Batch, QNetwork
from lightning_rl.networks.batch import as_rows
from lightning_rl.networks.policy import acting


class DeepQLearning(OffPolicyAlgorithm):
    """Q-learning from replay, towards a target network.

    Args:
        policy: Makes the Q-network of a group of agents. By default `QNetwork`, which has the `dueling` option.
        learning_rate: A number, or a schedule: `{start: 1e-3, end: 1e-4}`.
        double: Choose the next action with the trained network, and value it with the target (van Hasselt et al. 2016).
        huber: Count errors beyond 1 linearly. That suits clipped rewards. Otherwise it discounts rare large errors,
            such as those of terminations, and the values can grow without bound.
    """

    policies: dict[str, QNetwork]

    def __init__(
        self,
        env: str,
        *,
        policy: Callable[[Space, Space], QNetwork] | None = None,
        learning_rate: float | Schedule = Schedule(1e-3, 5e-5),  # noqa: B008 (never changed)
        double: bool = True,
        huber: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, policy=policy or QNetwork, learning_rate=learning_rate, **kwargs)
        self.double_q, self.huber = double, huber

    def loss(self, group: str, batch: Batch, lookahead: Lookahead) -> Loss:
        policy, target = self.policies[group], self.target_policies[group]
        q, network_losses = policy.evaluate(batch)
        with acting([policy, target]):
            observation = map_tree(as_rows, lookahead.observation)
            following = target.action_values(observation)
            best = (policy.action_values(observation) if self.double_q else following).mode()
            next_value = following.of(best).view_as(q)
        td = td_loss(q, lookahead.reward, lookahead.discount, next_value, batch.valid, self.huber)
        return Loss(td, {"td": td, "q": masked_mean(q.detach(), batch.valid)}).plus(self.weighted(network_losses))
