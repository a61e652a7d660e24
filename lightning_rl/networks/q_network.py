"""The policies of the Q-learners."""

from collections.abc import Callable
from typing import override

from gymnasium import Space, spaces
from torch import Tensor, nn

from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.errors import InputError
from lightning_rl.networks.batch import Batch, as_rows
from lightning_rl.networks.distributions import ActionValues
from lightning_rl.networks.encoders import Encoder
from lightning_rl.networks.heads import make_head
from lightning_rl.networks.layers import Activation, mlp
from lightning_rl.networks.memories import MemoryKind, make_memory
from lightning_rl.networks.memory import Memory
from lightning_rl.networks.policy import Policy, PolicyOptions
from lightning_rl.options import Unpack


class QNetwork(Policy):
    """An encoder and a perceptron that give each action a value. In a choice game, the perceptron is the state's tower.

    Args:
        net_arch: The hidden widths.
        activation: The nonlinearity.
        dueling: Learn Q as V + A - mean(A) (Wang et al. 2016).
        memory: A layer after the encoder that is trained through time, as in `ActorCritic`.
        memory_size: Its width. By default 64.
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
        memory: MemoryKind | Callable[[int, int], Memory] | None = None,
        memory_size: int | None = None,
        **kwargs: Unpack[PolicyOptions],
    ) -> None:
        if not isinstance(action_space, spaces.Discrete):
            raise InputError(
                f"DQN needs Discrete actions, not {type(action_space).__name__}, as all Q-learners do. Use PPO or A2C."
            )
        super().__init__(observation_space, action_space, **kwargs)
        self.dueling, n_features = dueling, self.encoder.n_features
        if memory is not None:
            self.memory = make_memory(memory, n_features, 64 if memory_size is None else memory_size)
            n_features = self.memory.size
        elif memory_size is not None:
            raise InputError("memory_size needs a memory.")
        n_outputs = self.use_head(make_head(action_space), action_space, net_arch, activation) + dueling
        self.layers: nn.Module = mlp(n_features, net_arch, n_outputs, activation, out_gain=None)

    @override
    def forward(self, observation: Tree, memory: Tensor | None, start: Tensor) -> tuple[ActionValues, Tensor | None]:
        if memory is None:
            values = self.action_values(observation)
        else:
            features, memory = self.features(observation, memory, start)
            values = ActionValues(*self._q(self.layers(features).float(), observation))
        values.epsilon, values.temperature = self.epsilon, self.temperature
        return values, memory

    def action_values(self, observation: Tree, action_mask: Tensor | None = None) -> ActionValues:
        """For [row, ...] observations, with no exploration."""
        if self.memory is not None:
            raise InputError("A Q-network with memory learns from sequences, as DQN and DRRN replay them.")
        values = ActionValues(*self._q(self.layers(self.encode(observation)).float(), observation))
        return self.restrict(values, action_mask)

    def batch_values(self, batch: Batch) -> tuple[ActionValues, dict[str, Tensor]]:
        """The [time * env * agent, action] values, computed through time, and the network's own losses."""
        features, losses = self.batch_features(batch)
        outputs = self.layers(features).float()
        values = self.restrict(ActionValues(*self._q(outputs, batch.observation)), map_tree(as_rows, batch.action_mask))
        return values, losses | self.choice_losses(outputs[:, 1:] if self.dueling else outputs, batch)

    def evaluate(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The [time, env, agent] values of the actions taken, and the network's own losses."""
        values, losses = self.batch_values(batch)
        return values.taken(batch.action), losses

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
