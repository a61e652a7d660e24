"""The policy of the on-policy algorithms."""

from typing import Any, NamedTuple

from gymnasium import Space
from torch import Tensor, nn

from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.networks.batch import Batch
from lightning_rl.networks.distributions import Distribution
from lightning_rl.networks.layers import Activation, mlp
from lightning_rl.networks.memory import Memory, MemoryKind
from lightning_rl.networks.policy import Policy


class Prediction(NamedTuple):
    """What a policy makes of a batch, as [time, env, agent]."""

    distribution: Distribution
    value: Tensor
    losses: dict[str, Tensor]


class ActorCritic(Policy):
    """An encoder and an optional memory, shared by two perceptrons: the actor and the critic.

    Args:
        net_arch: The hidden widths of the actor, and of the critic.
        activation: The nonlinearity of both.
        memory: A recurrent layer after the encoder, trained through time.
        memory_size: Its width.
        log_std_init: The first log standard deviation of Box actions, in units of half their range.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        net_arch: tuple[int, ...] = (64, 64),
        activation: Activation = "tanh",
        memory: MemoryKind | None = None,
        memory_size: int = 64,
        log_std_init: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **kwargs)
        n_features = self.encoder.n_features
        if memory is not None:
            self.memory = Memory(memory, n_features, memory_size)
            n_features = self.memory.size
        n_outputs = self.build_head(action_space, net_arch, activation, log_std_init)
        self.actor: nn.Module = mlp(n_features, net_arch, n_outputs, activation, out_gain=0.01)
        self.critic: nn.Module = mlp(n_features, net_arch, 1, activation, out_gain=1.0)

    def forward(self, observation: Tree, memory: Tensor | None, start: Tensor) -> tuple[Distribution, Tensor | None]:
        features, memory = self.features(observation, memory, start)
        return self.head(*self.scores(self.actor(features).float(), observation)), memory

    def value(self, observation: Tree, memory: Tensor | None, start: Tensor) -> Tensor:
        """One step: the [row] values."""
        return self.critic(self.features(observation, memory, start)[0]).float().squeeze(-1)

    def evaluate(self, batch: Batch) -> Prediction:
        features, losses = self.batch_features(batch)
        leading = batch.start.shape
        scores = self.scores(self.actor(features).float(), batch.observation)
        distribution = self.head(*map_tree(lambda leaf: leaf.view(*leading, -1), scores))
        return Prediction(distribution, self.critic(features).float().view(leading), losses)
