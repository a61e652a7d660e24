"""A trained agent, outside any Trainer."""

from collections.abc import Callable
from functools import partial, reduce
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import Env
from numpy.typing import ArrayLike
from pettingzoo import AECEnv, ParallelEnv
from torch import Tensor

from lightning_rl.algorithms import Algorithm
from lightning_rl.data.transfer import to_device
from lightning_rl.envs import Group, View
from lightning_rl.envs.checks import check_legal_action
from lightning_rl.envs.masks import as_flags
from lightning_rl.envs.single_agent import SOLE_GROUP
from lightning_rl.envs.spaces import leaf_shape, space_tree, stack_leaf, stack_observations
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.errors import InputError, RunError
from lightning_rl.networks.distributions import ActionValues
from lightning_rl.networks.noise import Noise
from lightning_rl.networks.policy import acting
from lightning_rl.options import EnvLike
from lightning_rl.runs.loading import load_model


class Agent:
    """Acts with a model's policies, on one observation or on a batch.

    Args:
        model: A trained algorithm. It is left as it is, so it may be in the middle of training.
        seed: For sampled actions. By default they differ each time.
    """

    def __init__(self, model: Algorithm, seed: int | None = None) -> None:
        self.model = model
        self._generator = torch.Generator(model.device).manual_seed(int(np.random.default_rng(seed).integers(2**63)))
        self.seat(model.groups)

    def seat(self, groups: dict[str, Group]) -> None:
        """Act for the agents of these groups, of which there may be more or fewer than in training."""
        if groups.keys() != self.model.groups.keys():
            raise InputError("This environment's agents are not of the kinds that were trained.")
        for name, group in groups.items():
            own, given = self.model.groups[name].observation_space, group.observation_space
            if map_tree(lambda _: 0, space_tree(own)) != map_tree(lambda _: 0, space_tree(given)):  # sizes may differ
                raise InputError(f"The agent was trained to observe {own}, but this environment shows {given}.")
        self._layouts = {name: space_tree(group.observation_space) for name, group in groups.items()}
        self._group_of = {agent: name for name, group in groups.items() for agent in group.agents}

    def make_env(self, **changes: object) -> Env | ParallelEnv | AECEnv:
        """The run's environment under its wrappers, with their statistics frozen. `changes` go to the environment."""
        return self.model.recipe.make_one(**changes)

    def predict(
        self, observation: Tree, state: Tree = None, deterministic: bool = True, action_masks: Tree = None
    ) -> tuple[Tree, Tree]:
        """An action that `env.step` takes, and the state to pass with the episode's next observation.

        `state=None` starts an episode. `action_masks` is for a mask that is not in the observation. For a PettingZoo
        environment all of these are dicts keyed by agent, and in a turn-based game they hold the mover alone.
        """
        return self._for_each_agent(partial(self._act, deterministic), observation, state, action_masks)

    def predict_batch(
        self,
        observations: Tree,
        state: Tree = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
        action_masks: Tree = None,
    ) -> tuple[Tree, Tree]:
        """As `predict`, for observations and actions that are batched as a `VectorEnv`'s.

        `episode_start` flags each episode's first observation. An agent with memory needs it with `state`.
        """
        if episode_start is None and state is not None and self.model.has_memory:
            raise InputError("This agent has memory. Give predict_batch episode_start, a flag for each observation.")
        act = partial(self._act, deterministic, batched=True, start=episode_start)
        return self._for_each_agent(act, observations, state, action_masks)

    def _for_each_agent(
        self, act: Callable[..., tuple[Tree, Tree]], observation: Tree, state: Tree, masks: Tree
    ) -> tuple[Tree, Tree]:
        if SOLE_GROUP in self._group_of:
            return act(SOLE_GROUP, observation, state, masks)
        if not isinstance(observation, dict) or not observation.keys() & self._group_of.keys():
            raise InputError(f"The observation must be a dict keyed by agent: {', '.join(map(str, self._group_of))}.")
        if not isinstance(masks, dict | None):
            raise InputError("action_masks must be a dict keyed by agent, as the observation is.")
        actions, states = {}, dict(state or {})
        for agent, seen in observation.items():
            if agent in self._group_of:
                group, mask = self._group_of[agent], (masks or {}).get(agent)
                actions[agent], states[agent] = act(group, seen, states.get(agent), mask)
        return actions, states

    def preferences(self, observation: Tree, state: Tree = None, action_masks: Tree = None) -> tuple[str, np.ndarray]:
        """Of a lone agent with Discrete actions: `"Q"` and each action's value, or `"chance"` and its probability."""
        choice, _ = self._choose(SOLE_GROUP, observation, state, action_masks)
        if isinstance(choice, ActionValues):
            return "Q", choice.q[0].cpu().numpy()
        chances = choice.log_probs[0].exp().cpu().numpy()
        if chances.ndim == 2:  # with action_factors there is a row for each digit, the lowest first
            sizes = self.model.policies[SOLE_GROUP].head.space.nvec
            chances = reduce(np.kron, [row[:size] for row, size in zip(chances, sizes, strict=True)][::-1])
        return "chance", chances

    def _act(
        self,
        deterministic: bool,
        group: str,
        observation: Tree,
        memory: Tensor | None,
        mask: Tree,
        batched: bool = False,
        start: ArrayLike | None = None,
    ) -> tuple[Tree, Tree]:
        if mask is None and self.model.side_masked:
            self.model.notify("This environment masks its actions. Give predict its action_masks.", once=True)
        if not deterministic:
            self.model.prepare_to_act(testing=True)
        choice, memory = self._choose(group, observation, memory, mask, batched, start)
        sample = choice.mode() if deterministic else choice.sample(Noise(self._generator))
        if not deterministic and self.model.optimization.context is not None:
            self.model.prepare_to_act(testing=False)
        actions = self.model.policies[group].head.for_env(sample.detach().cpu().numpy())
        return actions if batched else map_tree(itemgetter(0), actions), memory

    def _choose(
        self,
        group: str,
        observation: Tree,
        memory: Tensor | None,
        mask: Tree,
        batched: bool = False,
        start: ArrayLike | None = None,
    ) -> tuple[Any, Tensor | None]:
        policy, device = self.model.policies[group], self._generator.device
        try:
            rows, flags = (self._read_batch if batched else self._read_one)(group, observation, mask)
            if not all(leaf.dtype.kind != "f" or np.isfinite(leaf).all() for leaf in leaves(rows)):
                raise RunError("it holds NaN or infinity")
            n_rows = len(next(leaves(rows)))
            starts = np.full(n_rows, memory is None) if start is None else np.array(start, bool)
            for name, given in (("episode_start", starts), ("state", memory), ("action_masks", flags)):
                if given is not None and given.shape[:1] != (n_rows,):
                    raise RunError(f"{name} has the shape {tuple(given.shape)}, for {n_rows} observation(s)")
            inputs, first, legal = to_device((rows, starts, flags), device)
            with acting([policy]):
                choice, memory = policy(
                    inputs, policy.blank_memory(n_rows, device) if memory is None else memory, first
                )
                choice = policy.restrict(choice, legal)
        except (ValueError, TypeError, LookupError, RuntimeError) as error:
            what = "predict_batch takes a batch" if batched else "predict takes one observation"
            raise InputError(f"{what} of {self.model.groups[group].observation_space}, but: {error}") from error
        return choice, memory

    def _read_one(self, group: str, observation: Tree, mask: Tree) -> tuple[Tree, np.ndarray | None]:
        """Shapes are left to the network to check, since some networks take any size of grid."""
        policy, action_space = self.model.policies[group], self.model.groups[group].action_space
        row = stack_observations(self._layouts[group], [observation])
        flags = None if mask is None else as_flags(mask, action_space)[None]
        # With several agents, one that has left still observes.
        if (policy.masked or policy.chooses or flags is not None) and group == SOLE_GROUP:
            check_legal_action(action_space, View(row, np.ones((1, 1), bool), None if flags is None else flags[None]))
        return row, flags

    def _read_batch(self, group: str, observations: Tree, masks: Tree) -> tuple[Tree, np.ndarray | None]:
        """A row may have no legal action, since a `VectorEnv` asks for one after an episode's end too."""
        layout, action_space = self._layouts[group], self.model.groups[group].action_space
        rows = map_tree(stack_leaf, layout, observations)
        if any(leaves(map_tree(lambda space, leaf: leaf.ndim <= len(leaf_shape(space)), layout, rows))):
            raise RunError("it has no axis for the batch. For one observation, call predict")
        return rows, None if masks is None else np.array([as_flags(mask, action_space) for mask in masks])


def load(
    path: str | Path,
    trust: bool = False,
    device: str | torch.device = "cpu",
    seed: int | None = None,
    env: EnvLike | None = None,
) -> Agent:
    """The agent in a checkpoint.

    Args:
        path: The checkpoint file.
        trust: Let the checkpoint name classes and environments from outside this library, and so run their code.
        device: Where the networks run.
        seed: For sampled actions.
        env: In place of the run's environment. A run that was given an object or a lambda needs it.
    """
    return Agent(load_model(path, trust, env).eval().to(device), seed)
