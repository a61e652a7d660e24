"""The policy of the on-policy algorithms."""

from collections.abc import Callable
from typing import Literal, NamedTuple, get_args, override

import torch
from gymnasium import Space
from torch import Tensor, nn

from lightning_rl.envs.spaces import ACTION_MASK
from lightning_rl.envs.text import CHOICES
from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.errors import InputError, check_choice
from lightning_rl.networks.batch import Batch
from lightning_rl.networks.distributions import Distribution
from lightning_rl.networks.heads import Head, make_head
from lightning_rl.networks.layers import Activation, mlp
from lightning_rl.networks.memories import MemoryKind, make_memory
from lightning_rl.networks.memory import Memory
from lightning_rl.networks.policy import Policy, PolicyOptions
from lightning_rl.options import Unpack

CentralView = Literal["observations", "state"]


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
        memory: A layer after the encoder that is trained through time: `gru`, `lstm`, `transformer`, `lru`, or a
            subclass of `Memory`.
        memory_size: Its width.
        log_std_init: The first log standard deviation of Box actions, in units of half their range.
        central_critic: What the critic also sees, in training only: the `observations` of all agents, or the
            environment's `state`. That makes PPO MAPPO (Yu et al. 2022).
        action_factors: Choose a Discrete action as independent digits of these sizes, the lowest first. With
            `[5, 10]`, one of 50 actions is `move + 5 * symbol`.
        head: Turns the actor's outputs into a distribution over actions. By default it follows the action space.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        net_arch: tuple[int, ...] = (64, 64),
        activation: Activation = "tanh",
        memory: MemoryKind | Callable[[int, int], Memory] | None = None,
        memory_size: int = 64,
        log_std_init: float = 0.0,
        central_critic: CentralView | None = None,
        action_factors: tuple[int, ...] | None = None,
        head: Callable[[Space], Head] | None = None,
        **kwargs: Unpack[PolicyOptions],
    ) -> None:
        super().__init__(observation_space, action_space, **kwargs)
        self.net_arch, self.activation = net_arch, activation
        self.central_critic = central_critic and check_choice("central_critic", central_critic, get_args(CentralView))
        self.n_features = self.encoder.n_features
        if memory is not None:
            self.memory = make_memory(memory, self.n_features, memory_size)
            self.n_features = self.memory.size
        if head is not None and (log_std_init or action_factors):
            raise InputError("log_std_init and action_factors belong to the built-in heads. Leave them out with head.")
        if action_factors is not None and (self.masked or self.chooses):
            raise InputError(f"action_factors cannot be combined with {ACTION_MASK} or {CHOICES}.")
        made = head(action_space) if head else make_head(action_space, log_std_init, action_factors)
        n_outputs = self.use_head(made, action_space, net_arch, activation)
        self.actor: nn.Module = mlp(self.n_features, net_arch, n_outputs, activation, out_gain=0.01)
        self.build_critic(self.n_features)
        self.state_normalizer: nn.Module = nn.Identity()

    def build_critic(self, n_inputs: int) -> None:
        """The algorithm calls it again for a central critic, once it knows the other agents."""
        self.critic: nn.Module = mlp(n_inputs, self.net_arch, 1, self.activation, out_gain=1.0)

    @override
    def forward(self, observation: Tree, memory: Tensor | None, start: Tensor) -> tuple[Distribution, Tensor | None]:
        features, memory = self.features(observation, memory, start)
        return self.head(*self.scores(self.actor(features).float(), observation)), memory

    def value(self, observation: Tree, memory: Tensor | None, start: Tensor, state: Tensor | None = None) -> Tensor:
        """One step: the [row] values."""
        return self._value(self.features(observation, memory, start)[0], state).squeeze(-1)

    def decide(self, batch: Batch) -> tuple[Distribution, Tensor, dict[str, Tensor]]:
        """The actor's part of `evaluate`: the distribution, the [row, n] features, and the network's own losses."""
        features, losses = self.batch_features(batch)
        outputs = self.actor(features).float()
        scores, losses = self.scores(outputs, batch.observation), losses | self.choice_losses(outputs, batch)
        distribution = self.head(*map_tree(lambda leaf: leaf.view(*batch.start.shape, -1), scores))
        return self.restrict(distribution, batch.action_mask), features, losses

    def evaluate(self, batch: Batch) -> Prediction:
        distribution, features, losses = self.decide(batch)
        return Prediction(distribution, self._value(features, batch.state).view(batch.start.shape), losses)

    def _value(self, features: Tensor, state: Tensor | None) -> Tensor:
        if self.central_critic:
            features = torch.cat([features, self.state_normalizer(state).reshape(len(features), -1)], dim=1)
        return self.critic(features).float()
