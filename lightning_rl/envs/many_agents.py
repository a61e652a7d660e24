"""Write a task for several agents once, batched, and get its PettingZoo environment as a batch of one."""

from copy import deepcopy
from typing import Any, ClassVar, override

import numpy as np
from gymnasium import Space, spaces
from pettingzoo import ParallelEnv

from lightning_rl.envs.protocol import AgentID, BatchedEnv, BatchWrapper, Group, Step, View
from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.errors import InputError


class SeparateAgents(BatchWrapper):
    """Makes each agent a group, so that it gets a policy of its own."""

    def __init__(self, env: BatchedEnv) -> None:
        super().__init__(env)
        self.groups = {
            str(agent): Group((agent,), *its_spaces) for agents, *its_spaces in env.groups.values() for agent in agents
        }

    def _split(self, by_group: dict[str, Tree]) -> dict[str, Tree]:
        return {
            str(agent): map_tree(lambda leaf, seat=seat: leaf[:, seat : seat + 1], tree)
            for name, tree in by_group.items()
            for seat, agent in enumerate(self.env.groups[name].agents)
        }

    @override
    def reset(self, rows: np.ndarray) -> dict[str, View]:
        return self._split(self.env.reset(rows))

    @override
    def step(self, actions: dict[str, np.ndarray]) -> Step:
        joined = {
            name: map_tree(
                lambda *seats: np.concatenate(seats, axis=1), *(actions[str(agent)] for agent in group.agents)
            )
            for name, group in self.env.groups.items()
        }
        step = self.env.step(joined)
        return step._replace(outcomes=self._split(step.outcomes))

    @override
    def states(self) -> dict[str, np.ndarray] | None:
        states = self.env.states()
        return states and self._split(states)

    @override
    def teacher_actions(self) -> dict[str, Tree] | None:
        actions = self.env.teacher_actions()
        return actions and self._split(actions)


class ParallelBatchOfOne(ParallelEnv):
    """The PettingZoo face of a batch whose agents all stay for the whole episode.

    Give a subclass as the environment, and training uses its `batch_class` directly.
    """

    batch_class: ClassVar[Any]

    def __init__(self, render_mode: str | None = None, **kwargs: Any) -> None:
        self.render_mode = render_mode
        self.batch = self.batch_class(1, **kwargs)
        self.batch.seed(np.random.default_rng().integers(2**63, size=1))
        groups: dict[str, Group] = self.batch.groups
        self._seats = {agent: (name, seat) for name in groups for seat, agent in enumerate(groups[name].agents)}
        self.possible_agents, self.agents = list(self._seats), list[Any]()
        self.study = self.batch.study
        # A copy for each agent, since a space holds the generator of its samples.
        self._spaces = {agent: deepcopy(groups[name]) for agent, (name, _) in self._seats.items()}
        self.batch.reset(np.arange(1))
        if self.batch.states():
            self.state_space = spaces.Box(-np.inf, np.inf, self.state().shape, np.float32)

    def observation_space(self, agent: AgentID) -> Space:
        return self._spaces[agent].observation_space

    def action_space(self, agent: AgentID) -> Space:
        return self._spaces[agent].action_space

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        if seed is not None:
            self.batch.seed(np.array([seed]))
        self.agents = list(self.possible_agents)
        views = self._by_agent(self.batch.reset(np.arange(1)))
        return {agent: view.observation for agent, view in views.items()}, {agent: {} for agent in views}

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        if not self.agents:
            raise InputError("No episode is under way. Call reset.")
        for agent in self.agents:
            if agent not in actions or actions[agent] not in self.action_space(agent):
                raise InputError(f"{agent} needs an action of {self.action_space(agent)}, not {actions.get(agent)!r}.")
        groups = self.batch.groups
        step = self.batch.step({name: np.array([[actions[agent] for agent in groups[name].agents]]) for name in groups})
        outcomes = self._by_agent(step.outcomes).items()
        info = {name: value[0].tolist() for name, value in step.metrics.items()} if step.done[0] else {}
        self.agents = [] if step.done[0] else self.agents
        return (
            {agent: outcome.view.observation for agent, outcome in outcomes},
            {agent: float(outcome.reward) for agent, outcome in outcomes},
            {agent: bool(outcome.terminated) for agent, outcome in outcomes},
            {agent: bool(outcome.truncated) for agent, outcome in outcomes},
            {agent: dict(info) for agent, _ in outcomes},
        )

    def state(self) -> np.ndarray:
        return np.concatenate([state.ravel() for state in self.batch.states().values()])

    def _by_agent(self, by_group: dict[str, Tree]) -> dict[AgentID, Tree]:
        return {
            agent: map_tree(lambda leaf, seat=seat: leaf[0, seat], by_group[name])
            for agent, (name, seat) in self._seats.items()
        }
