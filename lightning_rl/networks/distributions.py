"""Distributions over actions. Torch's own take several times as long to sample, and accept no generator."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import torch
from torch import Generator, Tensor

FORBIDDEN = -1e30
"""The score of an illegal action. Minus infinity would make the entropy NaN."""


class Choice(ABC):
    """A way to choose actions, with or without chance."""

    @abstractmethod
    def sample(self, generator: Generator | None) -> Tensor: ...

    @abstractmethod
    def mode(self) -> Tensor: ...


class Distribution(Choice):
    """A choice with a density. `log_prob` and `entropy` give one number for a whole action."""

    @abstractmethod
    def log_prob(self, action: Tensor) -> Tensor: ...

    @abstractmethod
    def entropy(self) -> Tensor: ...


class Categorical(Distribution):
    """[..., value] logits."""

    def __init__(self, logits: Tensor) -> None:
        self.logits = logits

    @cached_property
    def log_probs(self) -> Tensor:
        return self.logits.log_softmax(-1)

    def perturbed(self, generator: Generator | None) -> Tensor:
        return self.logits + _gumbel_like(self.logits, generator)

    def sample(self, generator: Generator | None) -> Tensor:
        return self.perturbed(generator).argmax(-1)

    def mode(self) -> Tensor:
        return self.logits.argmax(-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return self.log_probs.gather(-1, action.unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)


class MultiCategorical(Categorical):
    """[..., entry, value] logits of independent entries."""

    def log_prob(self, action: Tensor) -> Tensor:
        return super().log_prob(action).sum(-1)

    def entropy(self) -> Tensor:
        return super().entropy().sum(-1)


class Gaussian(Distribution):
    """[..., entry] means of independent entries."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    def sample(self, generator: Generator | None) -> Tensor:
        return self.mean + self.log_std.exp() * torch.empty_like(self.mean).normal_(generator=generator)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, action: Tensor) -> Tensor:
        deviation = (action - self.mean) / self.log_std.exp()
        return (-0.5 * deviation.square() - self.log_std - 0.5 * math.log(2 * math.pi)).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum().expand(self.mean.shape[:-1])


class ActionValues(Choice):
    """[..., action] values. A sample is uniform with chance epsilon, and else from softmax(Q / temperature)."""

    def __init__(self, q: Tensor, legal: Tensor | None, epsilon: float = 0.0, temperature: float = 0.0) -> None:
        self.q, self.legal, self.epsilon, self.temperature = q, legal, epsilon, temperature

    def sample(self, generator: Generator | None) -> Tensor:
        noise = torch.rand(*self.q.shape[:-1], 1 + self.q.shape[-1], generator=generator, device=self.q.device)
        scores = self.q + self.temperature * _gumbel_like(self.q, generator) if self.temperature else self.q
        return forbid(noise[..., 1:].where(noise[..., :1] < self.epsilon, scores), self.legal).argmax(-1)

    def mode(self) -> Tensor:
        return forbid(self.q, self.legal).argmax(-1)

    def of(self, action: Tensor) -> Tensor:
        """The value of one action a row. A state with no legal action has the value 0."""
        value = self.q.gather(-1, action.unsqueeze(-1)).squeeze(-1)
        return value if self.legal is None else value * self.legal.any(-1)


def _gumbel_like(scores: Tensor, generator: Generator | None) -> Tensor:
    """Added to scores, it makes their argmax a sample of their softmax. The floor keeps it finite."""
    return torch.empty_like(scores).uniform_(1e-20, 1.0, generator=generator).log_().neg_().log_().neg_()


def forbid(scores: Tensor, legal: Tensor | None) -> Tensor:
    return scores if legal is None else scores.where(legal, FORBIDDEN)
