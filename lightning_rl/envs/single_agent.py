"""Write a one-agent task once, batched, and get its Gymnasium environment as a batch of one."""

from abc import abstractmethod
from copy import deepcopy
from operator import itemgetter
from typing import Any, ClassVar, override

import gymnasium
import numpy as np
from gymnasium import Space, spaces

from lightning_rl.envs.protocol import BatchedEnv, Group, Outcome, State, Step, View
from lightning_rl.envs.spaces import space_tree
from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.errors import InputError

SOLE_GROUP = "sole agent"


def sole_group(observation_space: Space, action_space: Space) -> dict[str, Group]:
    return {SOLE_GROUP: Group((SOLE_GROUP,), observation_space, action_space)}


def with_agent_axis(observation: Tree) -> Tree:
    return map_tree(itemgetter((slice(None), None)), observation)


def without_agent_axis(actions: Tree) -> Tree:
    return map_tree(itemgetter((slice(None), 0)), actions)


def sole_view(observation: Tree, n_envs: int) -> View:
    return View(with_agent_axis(observation), np.ones((n_envs, 1), bool))


def sole_step(
    observation: Tree, reward: np.ndarray, terminated: np.ndarray, truncated: np.ndarray, metrics: dict[str, np.ndarray]
) -> Step:
    """A step of one agent, from arrays without an agent axis."""
    outcome = Outcome(sole_view(observation, len(reward)), reward[:, None], terminated[:, None], truncated[:, None])
    return Step({SOLE_GROUP: outcome}, terminated | truncated, metrics)


class SingleAgentBatch(BatchedEnv):
    """A batched task for one agent, whose arrays have no agent axis.

    Draw all chance from `self.rng`, and name the attributes that change in `state_names`. Runs then resume exactly.
    """

    state_names: ClassVar[tuple[str, ...]]

    def __init__(self, n_envs: int, observation_space: Space, action_space: Space) -> None:
        self.n_envs = n_envs
        self.groups = sole_group(observation_space, action_space)
        self.rng = np.random.default_rng(0)

    @abstractmethod
    def begin(self, rows: np.ndarray) -> Tree:
        """Start new episodes in these copies, and return their [row, ...] observations."""

    @abstractmethod
    def advance(self, actions: np.ndarray) -> tuple[Tree, np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """Return the [env, ...] observation, reward, terminated and truncated, and the metrics of `Step`."""

    @override
    def seed(self, seeds: np.ndarray) -> None:
        self.rng = np.random.default_rng(seeds)

    @override
    def reset(self, rows: np.ndarray) -> dict[str, View]:
        return {SOLE_GROUP: sole_view(self.begin(rows), len(rows))}

    @override
    def step(self, actions: dict[str, np.ndarray]) -> Step:
        return sole_step(*self.advance(without_agent_axis(actions[SOLE_GROUP])))

    @override
    def state_dict(self) -> State:
        return {"rng": self.rng.bit_generator.state} | {name: deepcopy(vars(self)[name]) for name in self.state_names}

    @override
    def load_state_dict(self, state: State) -> None:
        self.rng.bit_generator.state = state["rng"]
        vars(self).update({name: deepcopy(state[name]) for name in self.state_names})


class BatchOfOne(gymnasium.Env):
    """The Gymnasium face of a `SingleAgentBatch`. Register a subclass, and training uses its `batch_class` directly."""

    batch_class: ClassVar[Any]

    def __init__(self, render_mode: str | None = None, **kwargs: Any) -> None:
        self.render_mode = render_mode
        self.batch: SingleAgentBatch = self.batch_class(1, **kwargs)
        self.study = self.batch.study
        _, self.observation_space, self.action_space = self.batch.groups[SOLE_GROUP]

    @override
    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Tree, dict]:
        super().reset(seed=seed)
        self.batch.rng = self.np_random
        return _only(self.batch.begin(np.arange(1))), {}

    @override
    def step(self, action: Tree) -> tuple[Tree, float, bool, bool, dict]:
        if isinstance(self.action_space, spaces.Discrete) and action not in self.action_space:
            raise InputError(f"{action!r} is not an action of {self.action_space}.")
        observation, reward, terminated, truncated, metrics = self.batch.advance(
            map_tree(lambda _, part: np.array([part]), space_tree(self.action_space), action)
        )
        info = {name: value[0].tolist() for name, value in metrics.items()} if terminated[0] or truncated[0] else {}
        return _only(observation), float(reward[0]), bool(terminated[0]), bool(truncated[0]), info


def _only(observation: Tree) -> Tree:
    return map_tree(lambda leaf: leaf[0], observation)
