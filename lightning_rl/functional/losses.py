"""Losses. The arguments of each share one shape, and the result is the mean over the valid entries."""

import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_rl.functional.statistics import check_same_shape, masked_mean


def policy_gradient_loss(log_prob: Tensor, advantage: Tensor, valid: Tensor | None) -> Tensor:
    """-A log pi(a|s) (Williams 1992)."""
    check_same_shape(log_prob, advantage)
    return -masked_mean(log_prob * advantage, valid)


def clipped_surrogate_loss(ratio: Tensor, advantage: Tensor, clip_range: float, valid: Tensor | None) -> Tensor:
    """-min(r A, clip(r, 1 - eps, 1 + eps) A), with r = pi(a|s) / pi_old(a|s) (Schulman et al. 2017)."""
    check_same_shape(ratio, advantage)
    clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
    return -masked_mean(torch.minimum(ratio * advantage, clipped * advantage), valid)


def value_loss(value: Tensor, target: Tensor, valid: Tensor | None) -> Tensor:
    """(V(s) - G)^2."""
    check_same_shape(value, target)
    return masked_mean(F.mse_loss(value, target, reduction="none"), valid)


def td_loss(q: Tensor, reward: Tensor, discount: Tensor, next_q: Tensor, valid: Tensor | None, huber: bool) -> Tensor:
    """(Q(s, a) - (r + discount Q'(s', a')))^2 / 2 (Mnih et al. 2015). The discount is 0 after a termination.

    With `huber`, errors beyond 1 count linearly.
    """
    check_same_shape(q, reward, discount, next_q)
    return masked_mean(F.huber_loss(q, reward + discount * next_q, "none", 1.0 if huber else 1e30), valid)
