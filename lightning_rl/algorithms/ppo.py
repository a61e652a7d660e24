"""Proximal policy optimisation (Schulman et al. 2017)."""

from typing import Any

import torch

from lightning_rl.algorithms.base import Loss
from lightning_rl.algorithms.on_policy import OnPolicyAlgorithm, Targets
from lightning_rl.algorithms.schedules import Schedule, as_schedule
from lightning_rl.errors import check_number
from lightning_rl.functional import clipped_surrogate_loss, masked_mean, standardize, value_loss
from lightning_rl.networks import Batch, Prediction


class PPO(OnPolicyAlgorithm):
    """Several epochs of minibatches on each rollout, with the change of the policy clipped.

    Args:
        batch_size: Steps in a minibatch, over all devices. Null takes the whole rollout.
        n_epochs: Passes over each rollout.
        clip_range: How far the probability ratio may leave 1 and still pay. A number or a schedule.
        ent_coef: The weight of the entropy bonus. A number or a schedule.
        vf_coef: The weight of the critic's loss.
        normalize_advantage: Standardise the advantages of each minibatch.
        target_kl: Stop a rollout's updates once the policy has moved by 1.5 times this divergence.
    """

    recordable = True

    def __init__(
        self,
        env: str,
        *,
        batch_size: int | None = 128,
        n_epochs: int = 10,
        clip_range: float | Schedule = 0.2,
        ent_coef: float | Schedule = 0.0,
        vf_coef: float = 0.5,
        normalize_advantage: bool = True,
        target_kl: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, batch_size=batch_size, n_epochs=n_epochs, **kwargs)
        self.schedules["clip_range"] = as_schedule("clip_range", clip_range)
        self.schedules["ent_coef"] = as_schedule("ent_coef", ent_coef)
        self.vf_coef = check_number("vf_coef", vf_coef)
        self.normalize_advantage = normalize_advantage
        self.target_kl = None if target_kl is None else check_number("target_kl", target_kl)

    def loss(self, batch: Batch, prediction: Prediction, targets: Targets) -> Loss:
        valid, clip_range = batch.valid, self.scheduled("clip_range")
        advantage = standardize(targets.advantage, valid) if self.normalize_advantage else targets.advantage
        log_ratio = prediction.distribution.log_prob(batch.action) - targets.log_prob
        ratio = log_ratio.exp()

        policy = clipped_surrogate_loss(ratio, advantage, clip_range, valid)
        value = value_loss(prediction.value, targets.returns, valid)
        entropy = masked_mean(prediction.distribution.entropy(), valid)
        total = policy + self.vf_coef * value - self.scheduled("ent_coef") * entropy

        with torch.no_grad():
            approx_kl = masked_mean(ratio - 1 - log_ratio, valid)
        return Loss(total, {"policy": policy, "value": value, "entropy": entropy, "approx_kl": approx_kl})

    def has_moved_enough(self, losses: list[Loss]) -> bool:
        if self.target_kl is None:
            return False
        divergence = self.ranks.sum(torch.stack([loss.logged["approx_kl"] for loss in losses])) / self.ranks.size
        return bool(divergence.max() > 1.5 * self.target_kl)
