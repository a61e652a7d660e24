"""The policies of the Q-learners."""

from collections.abc import Callable
from typing import override

from gymnasium import Space, spaces
from torch import Tensor, nn

from lightning_rl.envs.trees import Tree
from lightning_rl.errors import InputError
from lightning_rl.networks.batch import Batch
from lightning_rl.networks.distributions import ActionValues
from lightning_rl.networks.encoders import Encoder
from lightning_rl.networks.heads import make_head
from lightning_rl.networks.layers import Activation, mlp
from lightning_rl.networks.policy import Policy, PolicyOptions
from lightning_rl.options import Unpack


class QNetwork(Policy):
    """An encoder and a perceptron that give each action a value. In a choice game, the perceptron is the state's tower.

    Args:
        net_arch: The hidden widths.
        activation: The nonlinearity.
        dueling: Learn Q as V + A - mean(A) (Wang et al. 2016).
    """

    epsilon, temperature = 0.0, 0.0
    """How it samples. The algorithm sets them."""

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        net_arch: tuple[int, ...] = (64, 64),
        activation: Activation = "relu",
        dueling: bool = False,
        **kwargs: Unpack[PolicyOptions],
    ) -> None:
        if not isinstance(action_space, spaces.Discrete):
            raise InputError(
                f"DQN needs Discrete actions, not {type(action_space).__name__}, as all Q-learners do. Use PPO or A2C."
            )
        super().__init__(observation_space, action_space, **kwargs)
        self.dueling = dueling
        n_outputs = self.use_head(make_head(action_space), action_space, net_arch, activation) + dueling
        self.layers: nn.Module = mlp(self.encoder.n_features, net_arch, n_outputs, activation, out_gain=None)

    @override
    def forward(self, observation: Tree, memory: Tensor | None, start: Tensor) -> tuple[ActionValues, None]:
        values = self.action_values(observation)
        values.epsilon, values.temperature = self.epsilon, self.temperature
        return values, None

    def action_values(self, observation: Tree, action_mask: Tensor | None = None) -> ActionValues:
        """For [row, ...] observations, with no exploration."""
        return self.restrict(
            ActionValues(*self._q(self.layers(self.encode(observation)).float(), observation)), action_mask
        )

    def evaluate(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The [time, env, agent] values of the actions taken, and the network's own losses."""
        features, losses = self.batch_features(batch)
        outputs = self.layers(features).float()
        q, _ = self._q(outputs, batch.observation)
        losses = losses | self.choice_losses(outputs[:, 1:] if self.dueling else outputs, batch)
        return q.gather(1, batch.action.reshape(-1, 1)).view(batch.action.shape), losses

    def _q(self, outputs: Tensor, observation: Tree) -> tuple[Tensor, Tensor | None]:
        if not self.dueling:
            return self.scores(outputs, observation)
        advantage, legal = self.scores(outputs[:, 1:], observation)
        mean = advantage.mean(1) if legal is None else (advantage * legal).sum(1) / legal.sum(1).clamp(min=1)
        return outputs[:, :1] + advantage - mean[:, None], legal


class LinearQNetwork(QNetwork):
    """A row of weights for each action, starting at zero. On a Discrete observation, that is a table.

    Args:
        encoder: Gives the features. They are not normalised, since centring them would take away the constant term.
    """

    def __init__(
        self, observation_space: Space, action_space: Space, encoder: Callable[[Space], Encoder] | None = None
    ) -> None:
        super().__init__(
            observation_space, action_space, (), "relu", dueling=False, encoder=encoder, normalize_observations=False
        )
        self.layers = nn.Linear(self.encoder.n_features, self.layers[0].out_features, bias=False)  # type: ignore[index]
        nn.init.zeros_(self.layers.weight)
