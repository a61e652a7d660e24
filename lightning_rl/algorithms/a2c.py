"""Advantage actor-critic: the synchronous form of Mnih et al. (2016)."""

from typing import override

from lightning_rl.algorithms.on_policy import OnPolicyAlgorithm, RolloutOptions, Targets
from lightning_rl.errors import check_number
from lightning_rl.functional import masked_mean, policy_gradient_loss, standardize, value_loss
from lightning_rl.networks import Batch, Prediction
from lightning_rl.options import EnvLike, Unpack
from lightning_rl.training import Loss
from lightning_rl.training.schedules import Schedule, as_schedule


class A2C(OnPolicyAlgorithm):
    """One update on each short rollout.

    Args:
        ent_coef: The weight of the entropy bonus. A number or a schedule.
        vf_coef: The weight of the critic's loss.
        normalize_advantage: Standardise the advantages of each rollout.
    """

    def __init__(
        self,
        env: EnvLike,
        *,
        n_steps: int = 8,
        ent_coef: float | Schedule = 0.0,
        vf_coef: float = 0.5,
        normalize_advantage: bool = False,
        **kwargs: Unpack[RolloutOptions],
    ) -> None:
        super().__init__(env, n_steps=n_steps, batch_size=None, n_epochs=1, **kwargs)
        self.schedules["ent_coef"] = as_schedule("ent_coef", ent_coef)
        self.vf_coef = check_number("vf_coef", vf_coef)
        self.normalize_advantage = normalize_advantage

    @override
    def loss(self, batch: Batch, prediction: Prediction, targets: Targets) -> Loss:
        valid = batch.valid
        advantage = standardize(targets.advantage, valid) if self.normalize_advantage else targets.advantage

        policy = policy_gradient_loss(prediction.distribution.log_prob(batch.action), advantage, valid)
        value = value_loss(prediction.value, targets.returns, valid)
        entropy = masked_mean(prediction.distribution.entropy(), valid)
        total = policy + self.vf_coef * value - self.scheduled("ent_coef") * entropy
        return Loss(total, {"policy": policy, "value": value, "entropy": entropy})
