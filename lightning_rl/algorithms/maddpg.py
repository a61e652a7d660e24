"""Multi-agent deep deterministic policy gradient (Lowe et al. 2017)."""

from collections.abc import Callable
from functools import partial
from typing import override

import torch
from gymnasium import Space
from torch import Tensor
from torch.func import functional_call

from lightning_rl.algorithms.off_policy import OffPolicyAlgorithm, ReplayMinibatch, SamplingOptions
from lightning_rl.data.central import central_sizes
from lightning_rl.data.replay import NStepTarget
from lightning_rl.envs import BatchedEnv
from lightning_rl.envs.trees import map_tree
from lightning_rl.errors import InputError
from lightning_rl.functional import masked_mean, td_loss
from lightning_rl.networks import ActorCritic, Batch
from lightning_rl.networks.batch import as_rows
from lightning_rl.networks.central import joint_observations, seen_from
from lightning_rl.networks.noise import Noise
from lightning_rl.networks.policy import acting
from lightning_rl.options import EnvLike, Unpack
from lightning_rl.training import Loss
from lightning_rl.training.schedules import Schedule, as_schedule

EXCESS_COEF = 0.1
"""The cost of a saturated softmax, or of a Box action past its bounds."""


class MADDPG(OffPolicyAlgorithm[ActorCritic]):
    """Each critic values the actions of all agents, and each actor follows its critic's gradient.

    Discrete actions pass that gradient by a hard Gumbel-softmax, and Box actions by a Gaussian's mean and deviation.

    Args:
        policy: Makes the actor and critic of a group of agents. By default `ActorCritic`. The critic sees all
            observations, or the environment's state if `central_critic` says so.
        ent_coef: The weight of the entropy bonus, which keeps the actors exploring. A number or a schedule.
        target_update_interval: Environment steps between updates of the target networks. With 1 it is each burst.
    """

    def __init__(
        self,
        env: EnvLike,
        *,
        policy: Callable[[Space, Space], ActorCritic] | None = None,
        learning_rate: float | Schedule = 1e-3,
        ent_coef: float | Schedule = 0.003,
        n_steps: int = 1,
        target_update_interval: int | float = 1,
        tau: float = 0.05,
        normalize_rewards: bool = True,
        **kwargs: Unpack[SamplingOptions],
    ) -> None:
        super().__init__(
            env,
            policy=policy or partial(ActorCritic, activation="relu"),
            learning_rate=learning_rate,
            n_steps=n_steps,
            target_update_interval=target_update_interval,
            tau=tau,
            normalize_rewards=normalize_rewards,
            **kwargs,
        )
        self.schedules["ent_coef"] = as_schedule("ent_coef", ent_coef)

    @override
    def build_critics(self, policies: dict[str, ActorCritic], env: BatchedEnv) -> None:
        if any(policy.memory or policy.chooses for policy in policies.values()):
            raise InputError("MADDPG has no memory, and does not choose among sentences. Use PPO.")
        if env.turn_based:
            raise InputError(
                "MADDPG's critics value actions that are taken together, and this game has turns. Use PPO."
            )
        n_actions = sum(len(env.groups[name].agents) * policy.head.n_outputs for name, policy in policies.items())
        for name, size in central_sizes(policies, env).items():
            policies[name].build_critic(size + n_actions)

    @override
    def minibatch_losses(self, minibatch: ReplayMinibatch) -> list[Loss]:
        """Puts the critics' inputs in the states: the agent's own action first, then the others', then the rest."""
        taken, following = {}, {}
        with acting([*self.policies.values(), *self.target_policies.values()]):
            for name, (batch, ahead) in minibatch.items():
                target, present = self.target_policies[name], 1 if batch.valid is None else batch.valid[..., None]
                choice, _ = target(map_tree(as_rows, ahead.observation), None, None)
                choice = target.restrict(choice, map_tree(as_rows, ahead.action_mask))
                action = target.head.as_vector(choice.sample(Noise())).unflatten(0, batch.start.shape)
                taken[name] = target.head.as_vector(batch.action) * present
                following[name] = action * present * (ahead.discount[..., None] > 0)
            now, later = (
                self._critic_inputs({name: pair[side] for name, pair in minibatch.items()}, actions)
                for side, actions in enumerate((taken, following))
            )
        return super().minibatch_losses(
            {
                name: (batch, ahead._replace(state=(now[name], later[name])))  # type: ignore[arg-type]
                for name, (batch, ahead) in minibatch.items()
            }
        )

    def _critic_inputs(self, steps: dict[str, Batch | NStepTarget], actions: dict[str, Tensor]) -> dict[str, Tensor]:
        seen = {
            name: policy.state_normalizer(steps[name].state)
            for name, policy in self.policies.items()
            if policy.central_critic == "state"
        }
        if len(seen) < len(steps):
            seen = joint_observations(self.policies, {name: step.observation for name, step in steps.items()}) | seen
        return {name: torch.cat([seen_from(name, actions), seen[name]], dim=-1) for name in steps}

    @override
    def loss(self, group: str, batch: Batch, lookahead: NStepTarget) -> Loss:
        policy, target, valid = self.policies[group], self.target_policies[group], batch.valid
        now, later = lookahead.state  # type: ignore[misc]
        q, next_q = policy.critic(now).float().squeeze(-1), target.critic(later).float().squeeze(-1)
        critic = td_loss(q, lookahead.reward, lookahead.discount, next_q, valid, huber=False)

        distribution, _, network_losses = policy.decide(batch)
        action, excess = policy.head.relax(distribution)
        # The actor must change to please the critic, and not the critic to flatter the actor.
        frozen = {name: weight.detach() for name, weight in policy.critic.named_parameters()}
        value = functional_call(policy.critic, frozen, torch.cat([action, now[..., action.shape[-1] :]], dim=-1))
        actor = masked_mean(EXCESS_COEF * excess - value.float().squeeze(-1), valid)
        entropy = masked_mean(distribution.entropy(), valid)

        total = critic + actor - self.scheduled("ent_coef") * entropy
        return Loss(total, {"td": critic, "policy": actor, "entropy": entropy}).plus(self.weighted(network_losses))
