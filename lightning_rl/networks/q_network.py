"""The policy of the Q-learners."""

from typing import Any

from gymnasium import Space, spaces
from torch import Tensor

from lightning_rl.envs.trees import Tree
from lightning_rl.errors import InputError
from lightning_rl.networks.batch import Batch
from lightning_rl.networks.distributions import EpsilonGreedy
from lightning_rl.networks.heads import make_head
from lightning_rl.networks.layers import Activation, mlp
from lightning_rl.networks.policy import Policy


class QNetwork(Policy):
    """An encoder and a perceptron that gives each action a value. It acts epsilon-greedily.

    Args:
        net_arch: The hidden widths.
        activation: The nonlinearity.
        dueling: Learn Q as V + A - mean(A) (Wang et al. 2016).
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        net_arch: tuple[int, ...] = (64, 64),
        activation: Activation = "relu",
        dueling: bool = False,
        **kwargs: Any,
    ) -> None:
        if not isinstance(action_space, spaces.Discrete):
            raise InputError(f"DQN needs Discrete actions, not {type(action_space).__name__}. Use PPO or A2C.")
        super().__init__(observation_space, action_space, **kwargs)
        self.head = make_head(action_space)
        self.dueling = dueling
        self.epsilon = 0.0
        self.layers = mlp(self.encoder.n_features, net_arch, self.head.n_outputs + dueling, activation, out_gain=None)

    def forward(self, observation: Tree, memory: Tensor | None, start: Tensor) -> tuple[EpsilonGreedy, None]:
        q = self.q_values(observation)
        return EpsilonGreedy(q, self.legal_actions(observation, start.shape), self.epsilon), None

    def q_values(self, observation: Tree) -> Tensor:
        """[row, action] values, illegal actions included."""
        return self._q(self.encode(observation))

    def evaluate(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The [time, env, agent] values of the actions taken, and the encoder's own losses."""
        features, losses = self.batch_features(batch)
        return self._q(features).gather(1, batch.action.reshape(-1, 1)).view(batch.action.shape), losses

    def _q(self, features: Tensor) -> Tensor:
        outputs = self.layers(features).float()
        if not self.dueling:
            return outputs
        value, advantage = outputs[:, :1], outputs[:, 1:]
        return value + advantage - advantage.mean(1, keepdim=True)
