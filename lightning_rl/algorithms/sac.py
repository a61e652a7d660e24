"""Soft actor-critic, with a learned temperature (Haarnoja et al. 2018, "Algorithms and Applications")."""

import math
from collections.abc import Callable
from typing import Literal, override

import torch
from gymnasium import Space
from torch import Tensor, nn

from lightning_rl.algorithms.off_policy import OffPolicyAlgorithm, ReplayMinibatch, ReplayOptions
from lightning_rl.data.replay import NStepTarget
from lightning_rl.errors import InputError, check_count, check_number
from lightning_rl.functional import masked_mean, td_loss
from lightning_rl.networks import Batch, SACPolicy
from lightning_rl.networks.noise import Noise
from lightning_rl.networks.policy import acting
from lightning_rl.options import EnvLike, Unpack
from lightning_rl.training import Loss, Schedule


class SAC(OffPolicyAlgorithm[SACPolicy]):
    """Maximises the return plus the policy's entropy times a temperature, for Box actions.

    Args:
        policy: Makes the actor and the two critics of a group of agents. By default `SACPolicy`.
        target_update_interval: Updates between steps of the target critics.
        ent_coef: The temperature: a number, `auto` to learn it, or `auto_0.1` to learn it from that value.
        target_entropy: What a learned temperature steers the entropy to. `auto` is minus the number of action entries.
    """

    fixed_on_resume = (*OffPolicyAlgorithm.fixed_on_resume, "ent_coef")

    def __init__(
        self,
        env: EnvLike,
        *,
        policy: Callable[[Space, Space], SACPolicy] | None = None,
        learning_rate: float | Schedule = 3e-4,
        n_envs: int = 1,
        buffer_size: int | float = 1_000_000,
        learning_starts: int | float = 100,
        batch_size: int = 256,
        train_freq: int = 1,
        gradient_steps: int = 1,
        n_steps: int = 1,
        tau: float = 0.005,
        target_update_interval: int = 1,
        ent_coef: float | str = "auto",
        target_entropy: float | Literal["auto"] = "auto",
        max_grad_norm: float | None = None,
        normalize_rewards: bool = False,
        **kwargs: Unpack[ReplayOptions],
    ) -> None:
        super().__init__(
            env,
            policy=policy or SACPolicy,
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
        self.updates_per_target = check_count("target_update_interval", target_update_interval)
        first, self.learns_temperature = _temperature(ent_coef)
        if target_entropy != "auto" and not self.learns_temperature:
            raise InputError("target_entropy steers a learned temperature, so it needs ent_coef auto.")
        self.target_entropy = {
            name: -policy.n_actions
            if target_entropy == "auto"
            else check_number("target_entropy", target_entropy, -1e9)
            for name, policy in self.policies.items()
        }
        self.place = {name: place for place, name in enumerate(self.groups)}
        log_temperature = torch.full((len(self.groups),), math.log(first) if first else -1e4)
        self.log_temperature = nn.Parameter(log_temperature, requires_grad=self.learns_temperature)
        self.critic_updater = self.add_updater("critic", self.critic_parameters)
        self.temperature_updater = self.add_updater("temperature", self.temperature_parameters)
        self.actor_updater, self.updater.name = self.updater, "actor"

    def critic_parameters(self) -> list[Tensor]:
        return [weight for policy in self.policies.values() for weight in policy.critics.parameters()]

    def temperature_parameters(self) -> list[Tensor]:
        return [self.log_temperature]

    @override
    def prepare_to_act(self, testing: bool) -> None:
        for policy in self.policies.values():
            policy.warming_up = self.warming_up and not testing

    def temperature(self, group: str) -> Tensor:
        return self.log_temperature[self.place[group]].detach().exp()

    @override
    def update(self, minibatch: ReplayMinibatch) -> bool:
        self.critic_updater.minimize(self.minibatch_losses, minibatch)
        report = self.actor_updater.minimize(self.actor_losses, minibatch)
        if report is not None and self.learns_temperature:
            self.temperature_updater.minimize(self.temperature_loss, report.of("excess_entropy"))
        if self.critic_updater.n_steps % self.updates_per_target == 0:
            self.update_targets()
        return report is not None

    @override
    def loss(self, group: str, batch: Batch, lookahead: NStepTarget) -> Loss:
        """Equations 3 and 5: each critic learns r + discount (min Q'(s', a') - temperature log pi(a'|s'))."""
        policy, target = self.policies[group], self.target_policies[group]
        with acting([policy, target]):
            choice = policy.choice(policy.next_outputs(lookahead.observation, batch.start.shape))
            action, log_prob = choice.sample_with_log_prob(Noise())
            soft_value = target.q_values(lookahead.observation, action).amin(0) - self.temperature(group) * log_prob
        q = policy.q_values(batch.observation, batch.action)
        first, second = (
            td_loss(each, lookahead.reward, lookahead.discount, soft_value, batch.valid, False) for each in q
        )
        return Loss(first + second, {"q": masked_mean(q[0], batch.valid)})

    def actor_losses(self, minibatch: ReplayMinibatch) -> list[Loss]:
        """Equation 9: temperature log pi(a|s) - min Q(s, a), with the gradient passing through the sampled action."""
        losses = []
        for group, (batch, _) in minibatch.items():
            policy, temperature = self.policies[group], self.temperature(group)
            outputs, network_losses = policy.actor_outputs(batch)
            action, log_prob = policy.choice(outputs).sample_with_log_prob(Noise())
            total = masked_mean(
                temperature * log_prob - policy.q_values(batch.observation, action).amin(0), batch.valid
            )
            logged = {
                "entropy": masked_mean(-log_prob, batch.valid),
                "excess_entropy": masked_mean(-log_prob - self.target_entropy[group], batch.valid),
                "ent_coef": temperature,
            }
            losses.append(Loss(total, logged).plus(self.weighted(network_losses)))
        return losses

    def temperature_loss(self, excess_entropy: Tensor) -> Tensor:
        """Equation 18, on the logarithm: the temperature falls while the entropy is above its target."""
        return (self.log_temperature * excess_entropy).sum()


def _temperature(ent_coef: float | str) -> tuple[float, bool]:
    """The first value, and whether it is learned."""
    if not isinstance(ent_coef, str):
        return check_number("ent_coef", ent_coef), False
    try:
        first = 1.0 if ent_coef == "auto" else float(ent_coef.partition("auto_")[2])
    except ValueError:
        raise InputError(f"ent_coef must be a number, auto, or such as auto_0.1, not {ent_coef!r}.") from None
    return check_number("The number in ent_coef", first, 1e-12), True
