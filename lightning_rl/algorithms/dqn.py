"""Deep Q-learning (Mnih et al. 2015)."""

from collections.abc import Callable
from typing import Any

from gymnasium import Space

from lightning_rl.algorithms.base import Loss
from lightning_rl.algorithms.off_policy import OffPolicyAlgorithm
from lightning_rl.algorithms.schedules import Schedule
from lightning_rl.data.replay import Lookahead
from lightning_rl.envs.trees import map_tree
from lightning_rl.errors import check_number
from lightning_rl.functional import masked_mean, td_loss
from lightning_rl.networks import Batch, QNetwork
from lightning_rl.networks.distributions import forbid
from lightning_rl.networks.policy import acting


class DQN(OffPolicyAlgorithm):
    """Q-learning from replay, with epsilon-greedy exploration.

    Args:
        policy: Makes the Q-network of a group of agents. By default `QNetwork`, which has the `dueling` option.
        learning_rate: A number, or a schedule: `{start: 1e-3, end: 1e-4}`.
        double: Choose the next action with the trained network, and value it with the target (van Hasselt et al. 2016).
        huber: Count errors beyond 1 linearly. That suits clipped rewards. Otherwise it discounts rare large errors,
            such as those of terminations, and the values can grow without bound.
        exploration_initial_eps: The first chance of a random action. During the warm-up it is 1.
        exploration_final_eps: The last.
        exploration_fraction: The part of the run over which it falls.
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
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float = 0.05,
        exploration_fraction: float = 0.2,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, policy=policy or QNetwork, learning_rate=learning_rate, **kwargs)
        self.double_q, self.huber = double, huber
        self.schedules["epsilon"] = Schedule(
            check_number("exploration_initial_eps", exploration_initial_eps, 0, 1),
            check_number("exploration_final_eps", exploration_final_eps, 0, 1),
            check_number("exploration_fraction", exploration_fraction, 0, 1),
        )

    def prepare_to_act(self) -> None:
        for policy in self.policies.values():
            policy.epsilon = 1.0 if self.is_fitting and self.warming_up else self.scheduled("epsilon")

    def loss(self, group: str, batch: Batch, lookahead: Lookahead) -> Loss:
        policy, target = self.policies[group], self.target_policies[group]
        q, network_losses = policy.evaluate(batch)
        with acting([policy, target]):
            observation = map_tree(lambda leaf: leaf.flatten(0, 2), lookahead.observation)
            next_q = target.q_values(observation)
            ranking = policy.q_values(observation) if self.double_q else next_q
            legal = policy.legal_actions(observation, (len(next_q),))
            next_value = next_q.gather(1, forbid(ranking, legal).argmax(1, keepdim=True))
            if legal is not None:  # a time limit may fall on a state with no action left, which has no value
                next_value *= legal.any(1, keepdim=True)
        td = td_loss(q, lookahead.reward, lookahead.discount, next_value.view_as(q), batch.valid, self.huber)
        return Loss(td, {"td": td, "q": masked_mean(q.detach(), batch.valid)}).plus(network_losses)
