"""The particle world's policy. The rows of the published table are its options."""

import math
from functools import partial
from typing import override

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor, nn

from lightning_rl.errors import InputError, check_count
from lightning_rl.networks import Batch, Encoder, Signaller
from lightning_rl.networks.layers import Linear, mlp
from lightning_rl.networks.memory import RecurrentKind
from lightning_rl.tasks.particles.physics import N_MOVES, N_SUMMARIES
from lightning_rl.tasks.particles.sight import Sight

NEAR = 0.25
"""Offsets are also given in this unit and clipped, since parking on a landmark needs a finer view than reaching it."""


class SightEncoder(Encoder):
    """Two layers over the observation. With attention, the other agents enter as a learned weighted mean."""

    def __init__(self, sight: Sight, width: int, attention: bool) -> None:
        super().__init__()
        self.sight, self.n_features, n_inputs = sight, width, sight.shape[0]
        self.each_other = None
        if attention:
            self.each_other = mlp(sight.other_size + sight.kind_size, [width // 2], width // 2 + 1, "relu", 1.0)
            n_inputs += width // 2 - (sight.n_agents - 1) * sight.other_size
        self.layers = mlp(n_inputs, [width], width, "relu", math.sqrt(2)).append(nn.ReLU())

    @override
    def forward(self, observation: Tensor) -> Tensor:
        if self.each_other is None:
            return self.layers(observation)
        velocity, helped, landmarks, others, obstacles = self.sight.split(observation)
        read = self.each_other(torch.cat([others, helped[:, None].expand(-1, others.shape[1], -1)], dim=-1))
        heard = (read[..., 0].T.softmax(0).T[..., None] * read[..., 1:]).sum(1)
        return self.layers(torch.cat([velocity, helped, landmarks.flatten(1), obstacles, heard], dim=1))


class ParticlePolicy(Signaller):
    """An actor with separate heads for the move and the symbol, and a critic that sees the world's state.

    Its own losses are `signalling`, `goal` and `future`, which the algorithm's `loss_weights` can scale.

    Args:
        width: Of the encoder and the memory.
        memory: A recurrent layer after the encoder.
        future: Predict the next observation, and give the actor that prediction.
        attention: Read the other agents by attention, so that one set of weights serves any number of them.
        goal_head: A training aid: `pointer`, with the agent's true goal as a label. The label is never an input.
        pointer: Attend to the landmarks, and give the actor the offset that is expected under that attention.
        told_topic: A training aid: tell the signalling loss to speak of the helped agent's goal. Otherwise it speaks of
            whatever stays constant in the agent's observations.
        net_arch: The hidden widths of the actor, and of the critic.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        width: int = 64,
        memory: RecurrentKind | None = None,
        future: bool = False,
        attention: bool = False,
        goal_head: bool = True,
        net_arch: tuple[int, ...] = (64, 64),
        pointer: bool | None = None,
        told_topic: bool | None = None,
    ) -> None:
        if not isinstance(sight := observation_space, Sight):
            raise InputError(f"ParticlePolicy reads the observations of the particle world, not {observation_space}.")
        width = check_count("width", width, low=2)
        super().__init__(
            sight,
            action_space,
            topic=tuple(sight.split(np.arange(sight.shape[0])).helped.tolist()) if told_topic is not False else None,
            net_arch=net_arch,
            activation="relu",
            memory=memory,
            memory_size=width,
            central_critic="state",
            action_factors=(N_MOVES, sight.vocabulary),
            encoder=partial(SightEncoder, width=width, attention=attention),
        )
        self.sight, self.attention, self.goal_head = sight, attention, goal_head
        self.guess = Linear(width, sight.kind_size) if goal_head or pointer else None
        self.forecast = Linear(width, self._foreseen(torch.zeros(1, *sight.shape)).shape[1]) if future else None
        self.n_features = self._extend(torch.zeros(1, width), torch.zeros(1, *sight.shape))[0].shape[1]
        self.actor = mlp(self.n_features, net_arch, self.head.n_outputs, "relu", out_gain=0.01)
        self.start_with_a_bias()

    def _foreseen(self, observation: Tensor) -> Tensor:
        if not self.attention:
            return observation
        velocity, _, landmarks, others, _ = self.sight.split(observation)
        return torch.cat([velocity, landmarks[..., :2].flatten(1), others.mean(1)], dim=1)

    def beliefs(self, features: Tensor, observation: Tensor) -> Tensor:
        """The [row, landmark] logarithms of the chance that each is the agent's own goal."""
        assert self.guess is not None
        liking = self.guess(features[:, : self.guess.in_features]).float()
        scores = (self.sight.split(observation).landmarks[..., 2:] * liking[:, None]).sum(-1)
        return scores.T.log_softmax(0).T  # along the last axis, so short a softmax is several times slower

    def _extend(self, features: Tensor, observation: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """What the actor reads, and on the way the beliefs and the forecast."""
        parts, beliefs, forecast = [features.float()], None, None
        if self.guess is not None:
            beliefs, seen = self.beliefs(features, observation), self.sight.split(observation)
            weights = (beliefs.detach() if self.goal_head else beliefs).exp()
            offset = (weights[..., None] * seen.landmarks[..., :2]).sum(1)
            parts += [offset, (offset / NEAR).clamp(-2, 2), seen.velocity, seen.helped]
        if self.forecast is not None:
            forecast = self.forecast(features).float()
            parts.append(forecast)
        return torch.cat(parts, dim=1), beliefs, forecast

    @override
    def features(self, observation: Tensor, memory: Tensor | None, start: Tensor) -> tuple[Tensor, Tensor | None]:
        features, memory = super().features(observation, memory, start)
        return self._extend(features, observation)[0], memory

    @override
    def batch_features(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        features, losses = super().batch_features(batch)
        features, beliefs, forecast = self._extend(features, batch.observation.flatten(0, 2))
        if beliefs is not None and self.goal_head:
            losses["goal"] = -goal_likelihood(beliefs, batch).mean()
        if forecast is not None:
            losses["future"] = (forecast - self._foreseen(batch.next_observation.flatten(0, 2))).square().mean()
        return features, losses


def goal_likelihood(beliefs: Tensor, batch: Batch) -> Tensor:
    """The [time, env, agent] logarithm of the chance that each agent gave its true goal."""
    if batch.state is None or batch.state.shape[-1] != N_SUMMARIES + beliefs.shape[-1]:
        raise InputError("The goal head needs the batched particle world, which takes no env_wrappers.")
    return (beliefs.view(*batch.start.shape, -1) * batch.state[..., N_SUMMARIES:]).sum(-1)
