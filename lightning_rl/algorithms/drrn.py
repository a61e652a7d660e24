"""The deep reinforcement relevance network (He et al. 2016)."""

from collections.abc import Callable
from typing import override

from gymnasium import Space

from lightning_rl.algorithms.dqn import QOptions, q_learning_loss
from lightning_rl.algorithms.off_policy import OffPolicyAlgorithm
from lightning_rl.data.replay import NStepTarget
from lightning_rl.errors import check_number
from lightning_rl.networks import Batch, QNetwork
from lightning_rl.options import EnvLike, Unpack
from lightning_rl.training.losses import Loss
from lightning_rl.training.schedules import Schedule, as_schedule


class DRRN(OffPolicyAlgorithm[QNetwork]):
    """Q-learning from replay, with softmax exploration. In a choice game, `QNetwork` scores each sentence on offer.

    Args:
        temperature: Training samples from softmax(Q / temperature). A number or a schedule, in units of reward.
        test_temperature: The same for evaluation and `predict`, when they sample. Greedy play can loop for ever.
        epsilon: The chance of a uniform choice in training, which keeps trying choices that once looked bad.
        double: As in DQN: the trained network chooses the next action, and the target values it.
        huber: As in DQN: errors beyond 1 count linearly.
    """

    def __init__(
        self,
        env: EnvLike,
        *,
        policy: Callable[[Space, Space], QNetwork] | None = None,
        learning_rate: float | Schedule = Schedule(1e-3, 5e-5),  # noqa: B008 (never changed)
        temperature: float | Schedule = 1.0,
        test_temperature: float = 0.1,
        epsilon: float | Schedule = 0.1,
        n_steps: int = 1,
        double: bool = True,
        huber: bool = False,
        **kwargs: Unpack[QOptions],
    ) -> None:
        super().__init__(env, policy=policy or QNetwork, learning_rate=learning_rate, n_steps=n_steps, **kwargs)
        self.double_q, self.huber = double, huber
        self.schedules["temperature"] = as_schedule("temperature", temperature)
        self.schedules["epsilon"] = as_schedule("epsilon", epsilon, high=1)
        self.test_temperature = check_number("test_temperature", test_temperature)

    @override
    def prepare_to_act(self, testing: bool) -> None:
        for policy in self.policies.values():
            policy.temperature = self.test_temperature if testing else self.scheduled("temperature")
            policy.epsilon = 0.0 if testing else 1.0 if self.warming_up else self.scheduled("epsilon")

    @override
    def loss(self, group: str, batch: Batch, lookahead: NStepTarget) -> Loss:
        networks = self.policies[group], self.target_policies[group]
        loss, network_losses = q_learning_loss(*networks, batch, lookahead, self.double_q, self.huber)
        return loss.plus(self.weighted(network_losses))
