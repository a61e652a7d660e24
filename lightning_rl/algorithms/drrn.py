"""The deep reinforcement relevance network (He et al. 2016)."""

from typing import Any

from lightning_rl.algorithms.deep_q import DeepQLearning
from lightning_rl.algorithms.schedules import Schedule, as_schedule
from lightning_rl.errors import check_number


class DRRN(DeepQLearning):
    """Q-learning from replay, with softmax exploration. In a choice game, `QNetwork` scores each sentence on offer.

    Args:
        temperature: Training samples from softmax(Q / temperature). A number or a schedule, in units of reward.
        test_temperature: The same for evaluation and `predict`, when they sample. Greedy play can loop for ever.
        epsilon: The chance of a uniform choice in training, which keeps trying choices that once looked bad.
        n_steps: Rewards summed before the target network takes over.
    """

    def __init__(
        self,
        env: str,
        *,
        temperature: float | Schedule = 1.0,
        test_temperature: float = 0.1,
        epsilon: float | Schedule = 0.1,
        n_steps: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, n_steps=n_steps, **kwargs)
        self.schedules["temperature"] = as_schedule("temperature", temperature)
        self.schedules["epsilon"] = as_schedule("epsilon", epsilon, high=1)
        self.test_temperature = check_number("test_temperature", test_temperature)

    def prepare_to_act(self, testing: bool) -> None:
        for policy in self.policies.values():
            policy.temperature = self.test_temperature if testing else self.scheduled("temperature")
            policy.epsilon = 0.0 if testing else 1.0 if self.warming_up else self.scheduled("epsilon")
