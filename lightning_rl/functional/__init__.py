"""The mathematics: tensors in, tensors out."""

from lightning_rl.functional.losses import clipped_surrogate_loss, policy_gradient_loss, td_loss, value_loss
from lightning_rl.functional.returns import generalized_advantages
from lightning_rl.functional.statistics import masked_mean, mutual_information, standardize

__all__ = [
    "clipped_surrogate_loss",
    "generalized_advantages",
    "masked_mean",
    "mutual_information",
    "policy_gradient_loss",
    "standardize",
    "td_loss",
    "value_loss",
]
