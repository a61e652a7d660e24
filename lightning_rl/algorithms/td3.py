"""Twin delayed deep deterministic policy gradient (Fujimoto et al. 2018, algorithm 1)."""

from collections.abc import Callable
from typing import override

from gymnasium import Space
from torch import Tensor

from lightning_rl.algorithms.off_policy import OffPolicyAlgorithm, ReplayMinibatch, ReplayOptions
from lightning_rl.data.replay import NStepTarget
from lightning_rl.errors import check_count, check_number
from lightning_rl.functional import masked_mean, td_loss
from lightning_rl.networks import Batch, TD3Policy
from lightning_rl.networks.distributions import TanhWithNoise
from lightning_rl.networks.noise import Noise
from lightning_rl.networks.policy import acting
from lightning_rl.options import EnvLike, Unpack
from lightning_rl.training.losses import Loss
from lightning_rl.training.schedules import Schedule, as_schedule


class TD3(OffPolicyAlgorithm[TD3Policy]):
    """A deterministic actor follows the gradient of a critic that two safeguards keep from overestimating.

    Noise is in units of half the range of an action.

    Args:
        policy: Makes the actor and the two critics of a group of agents. By default `TD3Policy`.
        action_noise: The deviation of the Gaussian noise that explores. A number or a schedule.
        policy_delay: Updates of the critics for each update of the actor and the target networks.
        target_policy_noise: The deviation of the noise that smooths the target's value over nearby actions.
        target_noise_clip: The largest such noise.
    """

    def __init__(
        self,
        env: EnvLike,
        *,
        policy: Callable[[Space, Space], TD3Policy] | None = None,
        learning_rate: float | Schedule = 1e-3,
        n_envs: int = 1,
        buffer_size: int | float = 1_000_000,
        learning_starts: int | float = 100,
        batch_size: int = 256,
        train_freq: int = 1,
        gradient_steps: int = 1,
        n_steps: int = 1,
        tau: float = 0.005,
        action_noise: float | Schedule = 0.1,
        policy_delay: int = 2,
        target_policy_noise: float = 0.2,
        target_noise_clip: float = 0.5,
        max_grad_norm: float | None = None,
        normalize_rewards: bool = False,
        **kwargs: Unpack[ReplayOptions],
    ) -> None:
        super().__init__(
            env,
            policy=policy or TD3Policy,
            learning_rate=learning_rate,
            n_envs=n_envs,
            buffer_size=buffer_size,
            learning_starts=learning_starts,
            batch_size=batch_size,
            train_freq=train_freq,
            gradient_steps=gradient_steps,
            n_steps=n_steps,
            tau=tau,
            target_update_interval=None,
            max_grad_norm=max_grad_norm,
            normalize_rewards=normalize_rewards,
            **kwargs,
        )
        self.schedules["action_noise"] = as_schedule("action_noise", action_noise)
        self.policy_delay = check_count("policy_delay", policy_delay)
        self.target_policy_noise = check_number("target_policy_noise", target_policy_noise)
        self.target_noise_clip = check_number("target_noise_clip", target_noise_clip)
        self.critic_updater = self.add_updater("critic", self.critic_parameters)
        self.actor_updater, self.updater.name = self.updater, "actor"

    def critic_parameters(self) -> list[Tensor]:
        return [weight for policy in self.policies.values() for weight in policy.critics.parameters()]

    @override
    def prepare_to_act(self, testing: bool) -> None:
        for policy in self.policies.values():
            policy.warming_up, policy.action_noise = self.warming_up and not testing, self.scheduled("action_noise")

    @override
    def update(self, minibatch: ReplayMinibatch) -> bool:
        if self.critic_updater.minimize(self.minibatch_losses, minibatch) is None:
            return False
        if self.critic_updater.n_steps % self.policy_delay == 0:
            self.actor_updater.minimize(self.actor_losses, minibatch)
            self.update_targets()
        return True

    @override
    def loss(self, group: str, batch: Batch, lookahead: NStepTarget) -> Loss:
        """Each critic learns r + discount min Q'(s', a'), where a' is the target actor's action plus noise."""
        policy, target = self.policies[group], self.target_policies[group]
        with acting([target]):
            outputs = target.next_outputs(lookahead.observation, batch.start.shape)
            action = TanhWithNoise(outputs, self.target_policy_noise, self.target_noise_clip).sample(Noise())
            value = target.q_values(lookahead.observation, action).amin(0)
        q = policy.q_values(batch.observation, batch.action)
        first, second = (td_loss(each, lookahead.reward, lookahead.discount, value, batch.valid, False) for each in q)
        return Loss(first + second, {"q": masked_mean(q[0], batch.valid)})

    def actor_losses(self, minibatch: ReplayMinibatch) -> list[Loss]:
        """Minus the first critic's value of the actor's action."""
        losses = []
        for group, (batch, _) in minibatch.items():
            policy = self.policies[group]
            outputs, network_losses = policy.actor_outputs(batch)
            (q,) = policy.q_values(batch.observation, outputs.tanh(), both=False)
            losses.append(Loss(-masked_mean(q, batch.valid), {}).plus(self.weighted(network_losses)))
        return losses
