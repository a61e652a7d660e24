"""A training aid for agents that must learn to speak."""

from typing import Any, override

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from lightning_rl.envs.spaces import choice_sizes
from lightning_rl.errors import InputError, check_count
from lightning_rl.functional import mutual_information
from lightning_rl.networks.actor_critic import ActorCritic
from lightning_rl.networks.batch import Batch
from lightning_rl.networks.distributions import Distribution, MultiCategorical

MAX_TOPIC_ENTRIES = 62
DISUSE_COEF = 0.1
"""Keeps every symbol in use. Otherwise two topics can settle on one symbol, with no gradient left to part them."""


class Signaller(ActorCritic):
    """Adds the loss `signalling`: minus the mutual information of a symbol and a topic (after Eccles et al. 2019).

    A listener gains nothing from a speaker who babbles, and a speaker nothing from a deaf listener. This loss ends that
    standstill. It says what to speak of, but not which symbol means what.

    Args:
        topic: The entries of a vector observation that hold the topic, each read as above or below one half. The symbol
            is the last of the `action_factors`.
    """

    def __init__(self, observation_space: Space, action_space: Space, topic: tuple[int, ...], **kwargs: Any) -> None:
        super().__init__(observation_space, action_space, **kwargs)
        if not isinstance(observation_space, spaces.Box) or len(observation_space.shape) != 1:
            raise InputError(f"Signaller needs a vector observation, not {observation_space}.")
        if not isinstance(self.head(torch.zeros(self.head.n_outputs), None), MultiCategorical):
            raise InputError("Signaller needs action_factors, or MultiDiscrete actions. The last is the symbol.")
        check_count("The length of topic", len(topic), high=MAX_TOPIC_ENTRIES)
        self.topic = [check_count("Each entry of topic", entry, 0, observation_space.shape[0] - 1) for entry in topic]
        self.start_with_a_bias()

    def start_with_a_bias(self) -> None:
        """Mutual information has no gradient where all symbols are equally likely, so they start at random odds."""
        n_symbols = int(choice_sizes(self.head.space)[-1])  # type: ignore[arg-type]
        nn.init.orthogonal_(self.actor[-1].weight[-n_symbols:])  # type: ignore[index]

    @override
    def decide(self, batch: Batch) -> tuple[Distribution, Tensor, dict[str, Tensor]]:
        distribution, features, losses = super().decide(batch)
        assert isinstance(distribution, MultiCategorical)
        bits = batch.observation[..., self.topic] > 0.5
        topic = (bits << torch.arange(len(self.topic), device=bits.device)).sum(-1)
        chances = distribution.log_probs[..., -1, :].exp()
        disuse = -(chances.flatten(0, 2).mean(0) + 1e-12).log().mean()
        loss = DISUSE_COEF * disuse - mutual_information(chances, topic, batch.valid)
        return distribution, features, losses | {"signalling": loss}
