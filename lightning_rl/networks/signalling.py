"""A loss that gets agents to start speaking."""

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

TOPIC_BITS = 62
DISUSE_COEF = 0.1
"""Keeps every symbol in use. Otherwise two topics can settle on one symbol, with no gradient left to part them."""


class Signaller(ActorCritic):
    """Adds the loss `signalling`: minus the mutual information of a symbol and a topic (after Eccles et al. 2019).

    A listener gains nothing from a speaker who babbles, and a speaker nothing from a deaf listener. This loss ends that
    standstill. It says what to speak of, but not which symbol means what.

    Args:
        topic: The entries of a vector observation that hold the topic, each read as above or below one half. Null takes
            those that no step of a minibatch changes, so that nobody need say what matters. The symbol is the last of
            the `action_factors`.
    """

    in_topic: Tensor | None

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        topic: tuple[int, ...] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **kwargs)
        if not isinstance(observation_space, spaces.Box) or len(observation_space.shape) != 1:
            raise InputError(f"Signaller needs a vector observation, not {observation_space}.")
        if not isinstance(self.head(torch.zeros(self.head.n_outputs), None), MultiCategorical):
            raise InputError("Signaller needs action_factors, or MultiDiscrete actions. The last is the symbol.")
        given = None
        if topic is not None:
            check_count("The length of topic", len(topic), high=TOPIC_BITS)
            given = torch.zeros(observation_space.shape, dtype=torch.bool)
            given[[check_count("Each entry of topic", entry, 0, len(given) - 1) for entry in topic]] = True
        self.register_buffer("in_topic", given, persistent=False)
        self.start_with_a_bias()

    def start_with_a_bias(self) -> None:
        """Mutual information has no gradient where all symbols are equally likely, so they start at random odds."""
        n_symbols = int(choice_sizes(self.head.space)[-1])  # type: ignore[arg-type]
        nn.init.orthogonal_(self.actor[-1].weight[-n_symbols:])  # type: ignore[index]

    @override
    def decide(self, batch: Batch) -> tuple[Distribution, Tensor, dict[str, Tensor]]:
        distribution, features, losses = super().decide(batch)
        assert isinstance(distribution, MultiCategorical)
        chances = distribution.log_probs[..., -1, :].exp()
        disuse = -(chances.flatten(0, 2).mean(0) + 1e-12).log().mean()
        loss = DISUSE_COEF * disuse - mutual_information(chances, self._topics(batch), batch.valid)
        return distribution, features, losses | {"signalling": loss}

    def _topics(self, batch: Batch) -> Tensor:
        """A [time, env, agent] number for each topic."""
        entries = self.in_topic
        if entries is None:
            changed = batch.observation != batch.next_observation
            entries = ~(changed if batch.valid is None else changed & batch.valid[..., None]).flatten(0, 2).any(0)
        return (((batch.observation > 0.5) & entries) << (entries.cumsum(0) - 1) % TOPIC_BITS).sum(-1)
