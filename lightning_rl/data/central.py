"""Fitting policies out with central critics."""

from collections.abc import Mapping

import numpy as np

from lightning_rl.data.seeding import isolate_rng
from lightning_rl.envs import BatchedEnv
from lightning_rl.errors import InputError
from lightning_rl.networks import ActorCritic
from lightning_rl.networks.normalizers import StateNormalizer


def central_sizes(policies: Mapping[str, ActorCritic], env: BatchedEnv) -> dict[str, int]:
    """How many numbers each group's central critic sees. A policy that reads the state gets a normaliser for it."""
    joint = sum(len(env.groups[name].agents) * policy.encoder.n_features for name, policy in policies.items())
    sizes = dict.fromkeys(policies, joint)
    if readers := [name for name, policy in policies.items() if policy.central_critic == "state"]:
        with isolate_rng():
            env.reset(np.arange(env.n_envs))
            states = env.states()
        if states is None:
            raise InputError("This environment has no global state. Set policy.central_critic to observations.")
        for name in readers:
            sizes[name] = states[name].shape[-1]
            policies[name].state_normalizer = StateNormalizer(sizes[name])
    return sizes
