"""PettingZoo parallel environments as a batch."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, override

import numpy as np
from gymnasium import Space
from pettingzoo import ParallelEnv

from lightning_rl.envs.infos import as_number, success_in
from lightning_rl.envs.masks import SideMasks
from lightning_rl.envs.protocol import AgentID, Group, Outcome, Step, View
from lightning_rl.envs.simulators import Result, SimulatorBatch
from lightning_rl.envs.spaces import ACTION_MASK, blank_value, check_declared, space_tree, stack_observations
from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.errors import InputError


def _group_agents(env: ParallelEnv, share_weights: bool) -> dict[str, Group]:
    """Agents share a group if their spaces and their names, less a final number, agree.

    The names keep apart opponents, such as `adversary_0` and `agent_0`, that happen to have the same spaces.
    """
    if not getattr(env, "possible_agents", None):
        raise InputError("a PettingZoo environment must list its possible_agents.")
    kinds: list[tuple[object, Space, Space]] = []
    members: dict[int, list[Any]] = {}
    for agent in env.possible_agents:
        team = str(agent).rstrip("0123456789") if share_weights else agent
        kinds.append((team, env.observation_space(agent), env.action_space(agent)))
        members.setdefault(kinds.index(kinds[-1]), []).append(agent)
    return {str(agents[0]): Group(tuple(agents), *kinds[first][1:]) for first, agents in members.items()}


class PettingZooBatch(SimulatorBatch):
    """Agents may leave early and join late. One that is absent is inactive, and observes zeros."""

    def __init__(
        self, simulators: Sequence[ParallelEnv], share_weights: bool, info_keywords: Sequence[str] = ()
    ) -> None:
        super().__init__(simulators, info_keywords)
        self.groups = _group_agents(simulators[0], share_weights)
        self._layouts = {name: space_tree(group.observation_space) for name, group in self.groups.items()}
        self._blanks = map_tree(blank_value, self._layouts)
        self._masks = {name: SideMasks(group.action_space) for name, group in self.groups.items()}
        self._seats = {
            agent: (name, index) for name, group in self.groups.items() for index, agent in enumerate(group.agents)
        }

    @override
    def states(self) -> dict[str, np.ndarray] | None:
        if not hasattr(self.simulators[0], "state_space"):
            return None
        state = np.array([np.ravel(simulator.state()) for simulator in self.simulators], np.float32)[:, None]
        states = {}
        for name, group in self.groups.items():  # with the agent's seat, or a shared critic could not tell whose it is
            seats = np.tile(np.eye(len(group.agents), dtype=np.float32), (self.n_envs, 1, 1))
            states[name] = np.concatenate([state.repeat(len(group.agents), axis=1), seats], axis=-1)
        return states

    @override
    def _reset_copy(self, row: int, seed: int) -> Result:
        observations, infos = (simulator := self.simulators[row]).reset(seed=seed)
        for agent in simulator.agents:
            check_declared(simulator.observation_space(agent), observations.get(agent))
        return observations, set(simulator.agents), infos or {}

    @override
    def _step_copies(self, rows: slice, actions: dict[str, np.ndarray]) -> list[Result]:
        results = [self._step_copy(row, actions) for row in range(self.n_envs)[rows]]
        for row, result in enumerate(results if self._infos.values else (), rows.start or 0):
            self._infos.note(row, *(info for agent, info in result[-1].items() if agent in self._seats))
        return results

    def _action_of(self, agent: AgentID, row: int, actions: dict[str, np.ndarray]) -> Tree:
        group, seat = self._seats[agent]
        return map_tree(itemgetter((row, seat)), actions[group])

    @override
    def _total_reward(self, result: Result) -> float:
        return sum(as_number(reward) for agent, reward in result[2].items() if agent in self._seats)

    def _step_copy(self, row: int, actions: dict[str, np.ndarray]) -> Result:
        simulator = self.simulators[row]
        moves = {agent: self._action_of(agent, row, actions) for agent in simulator.agents}
        observations, rewards, terminated, truncated, infos = simulator.step(moves)
        # An agent that drops out with neither flag has no future either.
        terminated = {
            agent: terminated.get(agent) or (agent not in simulator.agents and not truncated.get(agent))
            for agent in moves
        }
        active = {agent for agent in simulator.agents if not (terminated.get(agent) or truncated.get(agent))}
        return observations, active, rewards, terminated, truncated, infos

    @override
    def _views(self, results: Sequence[Result]) -> dict[str, View]:
        views = {}
        for name, group in self.groups.items():
            observations = [
                seen[agent] if agent in active else seen.get(agent, self._blanks[name])
                for seen, active, *_ in results
                for agent in group.agents
            ]
            stacked = stack_observations(self._layouts[name], observations)
            views[name] = View(
                map_tree(lambda leaf: leaf.reshape(len(results), len(leaf) // len(results), *leaf.shape[1:]), stacked),
                np.array([[agent in result[1] for agent in group.agents] for result in results]),
                self._mask_of(name, results),
            )
        return views

    def _mask_of(self, name: str, results: Sequence[Result]) -> np.ndarray | None:
        agents = self.groups[name].agents
        if self._masks[name].in_use is None:  # some of this group may not be there yet, so any agent's info decides
            infos = (info for result in results for agent, info in result[-1].items() if agent in self._seats)
            self._masks[name].in_use = any(ACTION_MASK in info for info in infos)
        masks = [result[-1].get(agent, {}).get(ACTION_MASK) for result in results for agent in agents]
        return self._masks[name].stack(masks, (len(results), len(agents)))

    @override
    def _step(self, results: Sequence[Result]) -> Step:
        _, active, rewards, terminated, truncated, infos = zip(*results, strict=True)
        outcomes = {}
        for name, view in self._views(results).items():
            agents = self.groups[name].agents
            reward, *flags = (
                np.array([[convert(by_agent.get(agent, 0)) for agent in agents] for by_agent in field])
                for field, convert in ((rewards, as_number), (terminated, bool), (truncated, bool))
            )
            outcomes[name] = Outcome(view, reward, *flags)
        done = np.array([not agents for agents in active])
        metrics = {"success": np.array([self._mean_success(info) for info in infos])} if done.any() else {}
        return Step(outcomes, done, metrics)

    def _mean_success(self, infos: dict[Any, Any]) -> float:
        successes = [success_in(info) for agent, info in infos.items() if agent in self._seats]
        return float(np.mean(successes)) if successes else np.nan
