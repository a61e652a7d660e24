"""Proximal policy optimisation (Schulman et al. 2017)."""

from typing import override

import torch

from lightning_rl.algorithms.on_policy import OnPolicyAlgorithm, RolloutMinibatch, RolloutOptions, Targets
from lightning_rl.errors import check_number
from lightning_rl.functional import clipped_surrogate_loss, masked_mean, standardize, value_loss
from lightning_rl.networks import Batch, Prediction
from lightning_rl.options import EnvLike, Unpack
from lightning_rl.training.losses import Loss, Report
from lightning_rl.training.schedules import Schedule, as_schedule


class PPO(OnPolicyAlgorithm):
    """Several epochs of minibatches on each rollout, with the change of the policy clipped.

    Args:
        clip_range: How far the probability ratio may leave 1 and still pay. A number or a schedule.
        ent_coef: The weight of the entropy bonus. A number or a schedule.
        vf_coef: The weight of the critic's loss.
        normalize_advantage: Standardise the advantages of each minibatch.
        target_kl: Stop a rollout's updates once the policy has moved by 1.5 times this divergence.
    """

    def __init__(
        self,
        env: EnvLike,
        *,
        n_steps: int = 128,
        batch_size: int | None = 128,
        n_epochs: int = 10,
        clip_range: float | Schedule = 0.2,
        ent_coef: float | Schedule = 0.0,
        vf_coef: float = 0.5,
        normalize_advantage: bool = True,
        target_kl: float | None = None,
        **kwargs: Unpack[RolloutOptions],
    ) -> None:
        super().__init__(env, n_steps=n_steps, batch_size=batch_size, n_epochs=n_epochs, **kwargs)
        self.schedules["clip_range"] = as_schedule("clip_range", clip_range)
        self.schedules["ent_coef"] = as_schedule("ent_coef", ent_coef)
        self.vf_coef = check_number("vf_coef", vf_coef)
        self.normalize_advantage = normalize_advantage
        self.target_kl = None if target_kl is None else check_number("target_kl", target_kl)

    @override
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

    @override
    def update(self, minibatch: RolloutMinibatch) -> bool:
        stop_if = None if self.target_kl is None else self.exceeds_target_kl
        return self.updater.minimize(self.minibatch_losses, minibatch, stop_if) is not None

    def exceeds_target_kl(self, report: Report) -> bool:
        """All ranks give the same answer."""
        divergence = self.ranks.sum(report.of("approx_kl")) / self.ranks.size
        return self.target_kl is not None and bool(divergence.max() > 1.5 * self.target_kl)
