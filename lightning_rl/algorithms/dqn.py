"""Deep Q-learning (Mnih et al. 2015)."""

from collections.abc import Callable
from typing import override

from gymnasium import Space
from torch import Tensor

from lightning_rl.algorithms.off_policy import OffPolicyAlgorithm, SamplingOptions
from lightning_rl.data.replay import NStepTarget
from lightning_rl.envs.trees import map_tree
from lightning_rl.errors import check_number
from lightning_rl.functional import masked_mean, td_loss
from lightning_rl.networks import Batch, QNetwork
from lightning_rl.networks.batch import as_rows
from lightning_rl.networks.policy import acting
from lightning_rl.options import EnvLike, Unpack
from lightning_rl.training import Loss, Schedule


class QOptions(SamplingOptions, total=False):
    """The arguments of `OffPolicyAlgorithm` whose defaults suit the Q-learners."""

    target_update_interval: int | float | None
    tau: float
    normalize_rewards: bool
    sequence_length: int | None
    burn_in: int | None


class DQN(OffPolicyAlgorithm[QNetwork]):
    """Q-learning from replay, towards a target network, with epsilon-greedy exploration.

    Args:
        policy: Makes the Q-network of a group of agents. By default `QNetwork`, which has the `dueling` option.
        double: Choose the next action with the trained network, and value it with the target (van Hasselt et al. 2016).
        huber: Count errors beyond 1 linearly. That suits clipped rewards. Otherwise it discounts rare large errors,
            such as those of terminations, and the values can grow without bound.
        exploration_initial_eps: The first chance of a random action. During the warm-up it is 1.
        exploration_final_eps: The last.
        exploration_fraction: The part of the run over which it falls.
    """

    def __init__(
        self,
        env: EnvLike,
        *,
        policy: Callable[[Space, Space], QNetwork] | None = None,
        learning_rate: float | Schedule = Schedule(1e-3, 5e-5),  # noqa: B008 (never changed)
        n_steps: int = 3,
        double: bool = True,
        huber: bool = False,
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float = 0.05,
        exploration_fraction: float = 0.2,
        **kwargs: Unpack[QOptions],
    ) -> None:
        super().__init__(env, policy=policy or QNetwork, learning_rate=learning_rate, n_steps=n_steps, **kwargs)
        self.double_q, self.huber = double, huber
        self.schedules["epsilon"] = Schedule(
            check_number("exploration_initial_eps", exploration_initial_eps, 0, 1),
            check_number("exploration_final_eps", exploration_final_eps, 0, 1),
            check_number("exploration_fraction", exploration_fraction, 0, 1),
        )

    @override
    def prepare_to_act(self, testing: bool) -> None:
        for policy in self.policies.values():
            policy.epsilon = 1.0 if self.warming_up and not testing else self.scheduled("epsilon")

    @override
    def loss(self, group: str, batch: Batch, lookahead: NStepTarget) -> Loss:
        networks = self.policies[group], self.target_policies[group]
        loss, network_losses = q_learning_loss(*networks, batch, lookahead, self.double_q, self.huber)
        return loss.plus(self.weighted(network_losses))


def q_learning_loss(
    policy: QNetwork, target: QNetwork, batch: Batch, lookahead: NStepTarget, double: bool, huber: bool
) -> tuple[Loss, dict[str, Tensor]]:
    """The error of Q(s, a) against r + discount Q'(s', a'), and the network's own losses."""
    if lookahead.position is None:
        q, network_losses = policy.evaluate(batch)
        with acting([policy, target]):
            seen = map_tree(as_rows, (lookahead.observation, lookahead.action_mask))
            following = target.action_values(*seen)
            best = (policy.action_values(*seen) if double else following).mode()
            next_value = following.of(best).view_as(q)
    else:  # a sequence holds what its own steps lead to
        values, network_losses = policy.batch_values(batch)
        q = values.taken(batch.action)
        with acting([target]):
            following, _ = target.batch_values(batch)
            next_value = following.of((values if double else following).mode()).view_as(q).gather(0, lookahead.position)
    td = td_loss(q, lookahead.reward, lookahead.discount, next_value, batch.valid, huber)
    return Loss(td, {"td": td, "q": masked_mean(q.detach(), batch.valid)}), network_losses
