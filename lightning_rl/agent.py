"""A trained agent, outside any Trainer."""

from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.algorithms import Algorithm
from lightning_rl.data.transfer import to_device
from lightning_rl.envs import Group, View
from lightning_rl.envs.checks import check_legal_action
from lightning_rl.envs.single_agent import SOLE_GROUP
from lightning_rl.envs.spaces import space_tree, stack_observations
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.errors import InputError, RunError
from lightning_rl.networks.distributions import ActionValues
from lightning_rl.networks.noise import Noise
from lightning_rl.runs.checkpoint_file import Checkpoint, get_state, load_fitting, read_checkpoint
from lightning_rl.runs.description import rebuild
from lightning_rl.runs.outputs import without_recorders
from lightning_rl.runs.trust import checked_config


class Agent:
    """Acts with a model's policies, one observation at a time.

    Args:
        model: A trained algorithm. It is put in evaluation mode.
        seed: For sampled actions. By default they differ each time.
    """

    def __init__(self, model: Algorithm, seed: int | None = None) -> None:
        self.model = model.eval()
        model.prepare_to_act(testing=True)
        self._generator = torch.Generator(model.device).manual_seed(int(np.random.default_rng(seed).integers(2**63)))
        self.seat(model.groups)
        self._layouts = {name: space_tree(group.observation_space) for name, group in model.groups.items()}

    def seat(self, groups: dict[str, Group]) -> None:
        """Act for the agents of these groups, of which there may be more or fewer than in training."""
        if groups.keys() != self.model.groups.keys():
            raise InputError("This environment's agents are not of the kinds that were trained.")
        for name, group in groups.items():
            own, given = self.model.groups[name].observation_space, group.observation_space
            if map_tree(lambda _: 0, space_tree(own)) != map_tree(lambda _: 0, space_tree(given)):  # sizes may differ
                raise InputError(f"The agent was trained to observe {own}, but this environment shows {given}.")
        self._group_of = {agent: name for name, group in groups.items() for agent in group.agents}

    def predict(self, observation: Tree, state: Tree = None, deterministic: bool = True) -> tuple[Tree, Tree]:
        """An action that `env.step` takes, and the state to pass with the episode's next observation.

        `state=None` starts an episode. For a PettingZoo environment all four are dicts keyed by agent.
        """
        if SOLE_GROUP in self._group_of:
            return self._act(SOLE_GROUP, observation, state, deterministic)
        if not isinstance(observation, dict) or not observation.keys() & self._group_of.keys():
            raise InputError(f"The observation must be a dict keyed by agent: {', '.join(map(str, self._group_of))}.")
        actions, states = {}, dict(state or {})
        for agent, seen in observation.items():
            if agent in self._group_of:
                actions[agent], states[agent] = self._act(self._group_of[agent], seen, states.get(agent), deterministic)
        return actions, states

    def preferences(self, observation: Tree, state: Tree = None) -> tuple[str, np.ndarray]:
        """Of a lone agent with Discrete actions: `"Q"` and each action's value, or `"chance"` and its probability."""
        choice, _ = self._choose(SOLE_GROUP, observation, state)
        if isinstance(choice, ActionValues):
            return "Q", choice.q[0].cpu().numpy()
        chances = choice.log_probs[0].exp().cpu().numpy()
        if chances.ndim == 2:  # with action_factors there is a row for each digit, the lowest first
            sizes = self.model.policies[SOLE_GROUP].head.space.nvec
            chances = reduce(np.kron, [row[:size] for row, size in zip(chances, sizes, strict=True)][::-1])
        return "chance", chances

    def _act(self, group: str, observation: Tree, memory: Tensor | None, deterministic: bool) -> tuple[Any, Any]:
        choice, memory = self._choose(group, observation, memory)
        action = choice.mode() if deterministic else choice.sample(Noise(self._generator))
        return self.model.policies[group].head.for_env(action.detach().cpu().numpy())[0], memory

    @torch.no_grad()
    def _choose(self, group: str, observation: Tree, memory: Tensor | None) -> tuple[Any, Any]:
        policy, (_, observation_space, action_space) = self.model.policies[group], self.model.groups[group]
        device = self._generator.device
        try:
            row = stack_observations(self._layouts[group], [observation])
            if not all(np.isfinite(leaf).all() for leaf in leaves(row)):
                raise RunError("it holds NaN or infinity")
            # With several agents, one that has left still observes.
            if (policy.masked or policy.chooses) and group == SOLE_GROUP:
                check_legal_action(action_space, View(row, np.ones((1, 1), bool)))
            # Shapes are left to the network to check, since some networks take any size of grid.
            inputs, start = to_device((row, np.array([memory is None])), device)
            choice, memory = policy(inputs, policy.blank_memory(1, device) if memory is None else memory, start)
        except (ValueError, TypeError, LookupError, RuntimeError) as error:
            raise InputError(f"predict takes one observation of {observation_space}, but: {error}") from error
        return choice, memory


def load_weights(model: Algorithm, checkpoint: Checkpoint) -> None:
    model.restore_run(checkpoint)
    model.on_load_checkpoint(checkpoint)
    load_fitting(model, checkpoint["state_dict"], "The checkpoint's weights")


def load(path: str | Path, trust: bool = False, device: str | torch.device = "cpu", seed: int | None = None) -> Agent:
    """The agent in a checkpoint.

    Args:
        path: The checkpoint file.
        trust: Let the checkpoint name classes and environments from outside this library, and so run their code.
        device: Where the networks run.
        seed: For sampled actions.
    """
    checkpoint = read_checkpoint(path)
    config = checked_config({"model": get_state(checkpoint, path)["config"]["model"]}, trust)
    with torch.random.fork_rng(devices=[]):  # the first weights are thrown away, and should not cost the caller's seed
        model = rebuild(without_recorders(config["model"]))
    load_weights(model, checkpoint)
    return Agent(model.to(device), seed)
