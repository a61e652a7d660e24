"""Distributions over actions. Torch's own take several times as long to sample, and accept no generator."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import override

import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_rl.networks.noise import Noise, negative_gumbel, normal, uniform

FORBIDDEN = -1e30
"""The score of an illegal action. Minus infinity would make the entropy NaN."""


class Choice(ABC):
    """A way to choose actions, with or without chance."""

    @abstractmethod
    def sample(self, noise: Noise) -> Tensor: ...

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
        self._log_probs: Tensor | None = None

    @property
    def log_probs(self) -> Tensor:
        if self._log_probs is None:  # `cached_property` takes a lock, which `torch.compile` cannot follow
            self._log_probs = self._log_softmax()
        return self._log_probs

    def _log_softmax(self) -> Tensor:
        return self.logits.log_softmax(-1)

    def perturbed(self, noise: Noise) -> Tensor:
        return self.logits - noise.draw(negative_gumbel, self.logits, self.logits.shape)

    @override
    def sample(self, noise: Noise) -> Tensor:
        return self.perturbed(noise).argmax(-1)

    @override
    def mode(self) -> Tensor:
        return self.logits.argmax(-1)

    @override
    def log_prob(self, action: Tensor) -> Tensor:
        return self.log_probs.gather(-1, action.unsqueeze(-1)).squeeze(-1)

    @override
    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)


class MultiCategorical(Categorical):
    """[..., entry, value] logits of independent entries."""

    @override
    def _log_softmax(self) -> Tensor:
        # Torch's CPU softmax is vectorised along a short axis only if that axis is not the last.
        return self.logits.movedim(-1, 0).log_softmax(0).movedim(0, -1)

    @override
    def log_prob(self, action: Tensor) -> Tensor:
        return super().log_prob(action).sum(-1)

    @override
    def entropy(self) -> Tensor:
        return super().entropy().sum(-1)


class Gaussian(Distribution):
    """[..., entry] means of independent entries. The deviations are [entry], or of the means' shape."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    @override
    def sample(self, noise: Noise) -> Tensor:
        return self.mean + self.log_std.exp() * noise.draw(normal, self.mean, self.mean.shape)

    @override
    def mode(self) -> Tensor:
        return self.mean

    @override
    def log_prob(self, action: Tensor) -> Tensor:
        deviation = (action - self.mean) / self.log_std.exp()
        return (-0.5 * deviation.square() - self.log_std - 0.5 * math.log(2 * math.pi)).sum(-1)

    @override
    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum(-1).expand(self.mean.shape[:-1])


class Joint(Distribution):
    """Independent parts of a Tuple or Dict action. A sample holds their entries side by side, as floats."""

    def __init__(self, parts: Sequence[Distribution], sizes: Sequence[int]) -> None:
        self.parts, self.sizes = parts, sizes

    def _joined(self, actions: Iterable[Tensor]) -> Tensor:
        pairs = zip(self.parts, actions, strict=True)
        return torch.cat([(each[..., None] if type(part) is Categorical else each).float() for part, each in pairs], -1)

    @override
    def sample(self, noise: Noise) -> Tensor:
        return self._joined(part.sample(noise) for part in self.parts)

    @override
    def mode(self) -> Tensor:
        return self._joined(part.mode() for part in self.parts)

    @override
    def log_prob(self, action: Tensor) -> Tensor:
        log_probs = []
        for part, own in zip(self.parts, action.split(list(self.sizes), -1), strict=True):
            own = own.long() if isinstance(part, Categorical) else own
            log_probs.append(part.log_prob(own[..., 0] if type(part) is Categorical else own))
        return torch.stack(log_probs).sum(0)

    @override
    def entropy(self) -> Tensor:
        return torch.stack([part.entropy() for part in self.parts]).sum(0)


class SquashedGaussian(Choice):
    """tanh of a Gaussian sample (Haarnoja et al. 2018, appendix C)."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.gaussian = Gaussian(mean, log_std)

    @override
    def sample(self, noise: Noise) -> Tensor:
        return self.gaussian.sample(noise).tanh()

    @override
    def mode(self) -> Tensor:
        return self.gaussian.mean.tanh()

    def sample_with_log_prob(self, noise: Noise) -> tuple[Tensor, Tensor]:
        """Both carry a gradient. The density comes from before the tanh, which cannot be undone near a bound."""
        raw = self.gaussian.sample(noise)
        log_slope = 2 * (math.log(2) - raw - F.softplus(-2 * raw))  # log(1 - tanh^2), without the cancellation
        return raw.tanh(), self.gaussian.log_prob(raw) - log_slope.sum(-1)


class TanhWithNoise(Choice):
    """One action in [-1, 1]. A sample adds Gaussian noise that is cut at `clip`, and stays within the bounds."""

    def __init__(self, outputs: Tensor, deviation: float, clip: float = math.inf) -> None:
        self.action, self.deviation, self.clip = outputs.tanh(), deviation, clip

    @override
    def sample(self, noise: Noise) -> Tensor:
        added = self.deviation * noise.draw(normal, self.action, self.action.shape)
        return (self.action + added.clamp(-self.clip, self.clip)).clamp(-1, 1)

    @override
    def mode(self) -> Tensor:
        return self.action


class Uniform(Choice):
    """Any action in [-1, 1], of the shape of `like`."""

    def __init__(self, like: Tensor) -> None:
        self.like = like

    @override
    def sample(self, noise: Noise) -> Tensor:
        return 2 * noise.draw(uniform, self.like, self.like.shape) - 1

    @override
    def mode(self) -> Tensor:
        return self.like.new_zeros(self.like.shape)


class ActionValues(Choice):
    """[..., action] values. A sample is uniform with chance epsilon, and else from softmax(Q / temperature)."""

    def __init__(self, q: Tensor, legal: Tensor | None, epsilon: float = 0.0, temperature: float = 0.0) -> None:
        self.q, self.legal, self.epsilon, self.temperature = q, legal, epsilon, temperature

    @override
    def sample(self, noise: Noise) -> Tensor:
        scores, (*rows, n_actions) = self.q, self.q.shape
        explores, at_random = noise.draw(uniform, scores, (*rows, 1 + n_actions)).split_with_sizes((1, n_actions), -1)
        if self.temperature:
            scores = scores - self.temperature * noise.draw(negative_gumbel, scores, scores.shape)
        return forbid(at_random.where(explores < self.epsilon, scores), self.legal).argmax(-1)

    @override
    def mode(self) -> Tensor:
        return forbid(self.q, self.legal).argmax(-1)

    def taken(self, action: Tensor) -> Tensor:
        """From [row, action] values, those of one action a row, in the actions' own shape."""
        return self.q.gather(1, action.reshape(-1, 1)).view(action.shape)

    def of(self, action: Tensor) -> Tensor:
        """The value of one action a row. A state with no legal action has the value 0."""
        value = self.q.gather(-1, action.unsqueeze(-1)).squeeze(-1)
        return value if self.legal is None else value * self.legal.any(-1)


def forbid(scores: Tensor, legal: Tensor | None) -> Tensor:
    return scores if legal is None else scores.where(legal, FORBIDDEN)
