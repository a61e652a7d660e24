"""A training aid for agents that must learn to speak."""

from typing import Any

import torch
from gymnasium import Space, spaces
from torch import Tensor

from lightning_rl.errors import InputError, check_count
from lightning_rl.functional import mutual_information
from lightning_rl.networks.actor_critic import ActorCritic
from lightning_rl.networks.batch import Batch
from lightning_rl.networks.distributions import Distribution, MultiCategorical

MOST_TOPIC_ENTRIES = 62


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
        check_count("The length of topic", len(topic), high=MOST_TOPIC_ENTRIES)
        self.topic = [check_count("Each entry of topic", entry, 0, observation_space.shape[0] - 1) for entry in topic]

    def decide(self, batch: Batch) -> tuple[Distribution, Tensor, dict[str, Tensor]]:
        distribution, features, losses = super().decide(batch)
        assert isinstance(distribution, MultiCategorical)
        bits = batch.observation[..., self.topic] > 0.5
        topic = (bits << torch.arange(len(self.topic), device=bits.device)).sum(-1)
        information = mutual_information(distribution.logits[..., -1, :].softmax(-1), topic, batch.valid)
        return distribution, features, losses | {"signalling": -information}
