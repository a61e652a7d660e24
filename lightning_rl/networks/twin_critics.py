"""The policies of SAC and TD3: an actor of bounded actions, and two critics that value an action."""

import math
from copy import deepcopy
from typing import override

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.errors import InputError
from lightning_rl.networks.batch import Batch, as_rows
from lightning_rl.networks.distributions import Choice, SquashedGaussian, TanhWithNoise, Uniform
from lightning_rl.networks.encoders import Encoder
from lightning_rl.networks.heads import BoxHead
from lightning_rl.networks.layers import Activation, mlp
from lightning_rl.networks.policy import Policy, PolicyOptions
from lightning_rl.options import Unpack


class TwinCritics(nn.Module):
    """They share an encoder with each other, and none with the actor, whose loss would distort it."""

    def __init__(self, encoder: Encoder, n_actions: int, net_arch: tuple[int, ...], activation: Activation) -> None:
        super().__init__()
        self.encoder = encoder
        self.first, self.second = (mlp(encoder.n_features + n_actions, net_arch, 1, activation, None) for _ in range(2))


class TwinCriticPolicy(Policy):
    """Actions are in [-1, 1] until they reach the environment.

    Args:
        net_arch: The hidden widths of the actor, and of each critic.
        activation: The nonlinearity of all three.
    """

    outputs_per_action: int
    warming_up = False
    """Whether it samples uniformly. The algorithm sets it."""

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        net_arch: tuple[int, ...] = (256, 256),
        activation: Activation = "relu",
        **kwargs: Unpack[PolicyOptions],
    ) -> None:
        if not isinstance(action_space, spaces.Box):
            raise InputError(f"SAC and TD3 need Box actions, not {type(action_space).__name__}. Use PPO.")
        super().__init__(observation_space, action_space, **kwargs)
        self.head = BoxHead(action_space)
        if (self.head.limits.abs() > 1.001).any():
            raise InputError(f"SAC and TD3 need actions with real bounds, not {action_space}. Use PPO.")
        self.n_actions = math.prod(action_space.shape)
        self.actor = mlp(self.encoder.n_features, net_arch, self.outputs_per_action * self.n_actions, activation, None)
        self.critics = TwinCritics(deepcopy(self.encoder), self.n_actions, net_arch, activation)

    def choice(self, outputs: Tensor) -> Choice:
        raise NotImplementedError

    @override
    def forward(self, observation: Tree, memory: Tensor | None, start: Tensor) -> tuple[Choice, None]:
        outputs = self.actor(self.encode(observation)).float()
        return Uniform(outputs[:, : self.n_actions]) if self.warming_up else self.choice(outputs), None

    def actor_outputs(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The [time, env, agent, n] outputs for `choice`, and the network's own losses."""
        features, losses = self.batch_features(batch)
        return self.actor(features).float().unflatten(0, batch.start.shape), losses

    def next_outputs(self, observation: Tree, shape: torch.Size) -> Tensor:
        """The same for observations alone, whose leading axes have this shape."""
        return self.actor(self.encode(map_tree(as_rows, observation))).float().unflatten(0, shape)

    def q_values(self, observation: Tree, action: Tensor, both: bool = True) -> Tensor:
        """[critic, time, env, agent], from [time, env, agent, ...] observations and actions."""
        rows = map_tree(as_rows, observation)
        features = self.critics.encoder(rows if self.normalizer is None else self.normalizer(rows))
        inputs = torch.cat([features, as_rows(action)], dim=1)
        critics = (self.critics.first, self.critics.second) if both else (self.critics.first,)
        return torch.stack([critic(inputs).float().view(action.shape[:3]) for critic in critics])


class SACPolicy(TwinCriticPolicy):
    """The actor gives a mean and a log standard deviation for each entry of the action."""

    outputs_per_action = 2

    @override
    def choice(self, outputs: Tensor) -> SquashedGaussian:
        mean, log_std = outputs.chunk(2, dim=-1)
        return SquashedGaussian(mean, log_std.clamp(-20, 2))


class TD3Policy(TwinCriticPolicy):
    """The actor gives one action."""

    outputs_per_action = 1
    action_noise = 0.0
    """The deviation of its samples. The algorithm sets it."""

    @override
    def choice(self, outputs: Tensor) -> TanhWithNoise:
        return TanhWithNoise(outputs, self.action_noise)
