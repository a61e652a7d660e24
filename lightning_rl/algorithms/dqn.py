"""Deep Q-learning (Mnih et al. 2015)."""

from typing import Any

from lightning_rl.algorithms.deep_q import DeepQLearning
from lightning_rl.algorithms.schedules import Schedule
from lightning_rl.errors import check_number


class DQN(DeepQLearning):
    """Q-learning from replay, with epsilon-greedy exploration.

    Args:
        exploration_initial_eps: The first chance of a random action. During the warm-up it is 1.
        exploration_final_eps: The last.
        exploration_fraction: The part of the run over which it falls.
    """

    recordable = True

    def __init__(
        self,
        env: str,
        *,
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float = 0.05,
        exploration_fraction: float = 0.2,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, **kwargs)
        self.schedules["epsilon"] = Schedule(
            check_number("exploration_initial_eps", exploration_initial_eps, 0, 1),
            check_number("exploration_final_eps", exploration_final_eps, 0, 1),
            check_number("exploration_fraction", exploration_fraction, 0, 1),
        )

    def prepare_to_act(self, testing: bool) -> None:
        for policy in self.policies.values():
            policy.epsilon = 1.0 if self.warming_up and not testing else self.scheduled("epsilon")
