"""The one kind of environment that the rest of the library knows: many copies, many agents, arrays in and out."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple, override

import numpy as np
from gymnasium import Space

from lightning_rl.envs.trees import Tree

type State = dict[str, Any]
"""What a `state_dict` gives: arrays and plain values, nested in any way."""
type Figures = dict[str, Any]
"""Means over episodes by name: numbers, and lists of numbers for curves."""
type AgentID = Hashable


class Group(NamedTuple):
    """Agents with the same spaces, which share arrays and a policy."""

    agents: tuple[AgentID, ...]
    observation_space: Space
    action_space: Space


class View(NamedTuple):
    """What a group's agents see, and which of them are to act. Both are [env, agent, ...]."""

    observation: Tree
    active: np.ndarray
    action_mask: np.ndarray | None = None
    """[env, agent, flag], for a mask that is not part of the observation."""


class Outcome(NamedTuple):
    """What a step did to a group, as [env, agent, ...]. At an episode's end the view is the true last one."""

    view: View
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Step(NamedTuple):
    """One step of all copies.

    `done` is [env], and marks episodes that are over for every agent. Each of the `metrics` is [env] or [env, n], and
    is read only where `done`. A NaN there means that the episode has no such figure. A `return` takes the place of the
    sum of the rewards, and where that is NaN, the game goes on after the reset and nothing is counted yet.
    """

    outcomes: dict[str, Outcome]
    done: np.ndarray
    metrics: dict[str, np.ndarray]


class CannotRestore(Exception):
    """The environment could not be brought back to a saved state. It can still be reset."""


class BatchedEnv(ABC):
    """`n_envs` copies of an environment.

    Nothing resets by itself, so no transition can join two episodes: the caller resets the copies that are done.
    """

    n_envs: int
    groups: dict[str, Group]
    study: str | None = None
    """The import path of a `Study`, which adds the task's own figures to results and reports."""
    fresh_arrays = False
    """True promises never to write to an array that was returned or given, which spares a copy of each."""
    turn_based = False
    """Whether one agent acts at a time. Any of them may be paid on any step."""

    @abstractmethod
    def seed(self, seeds: np.ndarray) -> None:
        """Restart the random generators from `n_envs` integers."""

    @abstractmethod
    def reset(self, rows: np.ndarray) -> dict[str, View]:
        """Start new episodes in these copies, and return the views of these copies alone."""

    @abstractmethod
    def step(self, actions: dict[str, np.ndarray]) -> Step:
        """Apply each group's [env, agent, ...] actions. Those of inactive agents are ignored."""

    @abstractmethod
    def state_dict(self) -> State:
        """Everything that later steps depend on, as arrays and plain values."""

    @abstractmethod
    def load_state_dict(self, state: State) -> None:
        """Return to a saved state, or raise `CannotRestore`."""

    @property
    def unwrapped(self) -> Any:
        """The task itself, or one of the simulators in the batch."""
        return self

    def states(self) -> dict[str, np.ndarray] | None:
        """What a central critic may know now, as [env, agent, n] floats for each group. No actor ever sees it."""
        return None

    def teacher_actions(self) -> dict[str, Tree] | None:
        """What each group's agents should do now, as [env, agent, ...] actions, if the environment knows."""
        return None

    def statistics(self) -> list[dict[str, np.ndarray]]:
        """Those of wrappers such as `NormalizeObservation`, pooled over the copies."""
        return []

    def report(self, means: Figures) -> Figures:
        """The figures of a test, from the means over its episodes. A task may derive more, and add its baselines."""
        return means

    def close(self) -> None:  # noqa: B027 (most environments hold nothing to release)
        """Release simulators and processes."""


class BatchWrapper(BatchedEnv):
    """Passes everything on to another batch."""

    def __init__(self, env: BatchedEnv) -> None:
        self.env = env
        self.n_envs, self.groups, self.study = env.n_envs, env.groups, env.study
        self.fresh_arrays, self.turn_based = env.fresh_arrays, env.turn_based

    @property
    @override
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    @override
    def seed(self, seeds: np.ndarray) -> None:
        self.env.seed(seeds)

    @override
    def reset(self, rows: np.ndarray) -> dict[str, View]:
        return self.env.reset(rows)

    @override
    def step(self, actions: dict[str, np.ndarray]) -> Step:
        return self.env.step(actions)

    @override
    def state_dict(self) -> State:
        return self.env.state_dict()

    @override
    def load_state_dict(self, state: State) -> None:
        self.env.load_state_dict(state)

    @override
    def states(self) -> dict[str, np.ndarray] | None:
        return self.env.states()

    @override
    def teacher_actions(self) -> dict[str, Tree] | None:
        return self.env.teacher_actions()

    @override
    def statistics(self) -> list[dict[str, np.ndarray]]:
        return self.env.statistics()

    @override
    def report(self, means: Figures) -> Figures:
        return self.env.report(means)

    @override
    def close(self) -> None:
        self.env.close()
