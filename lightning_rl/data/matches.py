"""Scoring a turn-based game against an opponent. In self-play the mean return of a zero-sum game is always 0."""

from collections.abc import Mapping
from typing import override

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from lightning_rl.data.collector import AgentStates, Collector
from lightning_rl.envs import Step
from lightning_rl.envs.checks import CheckedEnv, legal_flags
from lightning_rl.envs.protocol import View
from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.networks import Policy


class Match(Collector):
    """In each episode the policies take one seat, each seat in turn, and the opponent takes the others.

    Args:
        opponents: A policy for each group, which samples its moves. None plays legal moves at random.
    """

    def __init__(
        self,
        env: CheckedEnv,
        policies: Mapping[str, Policy],
        seed: np.random.SeedSequence,
        device: torch.device,
        opponents: Mapping[str, Policy] | None,
    ) -> None:
        super().__init__(env, policies, seed, device)
        self.opponents = opponents
        self._agents = [(name, agent) for name, group in env.groups.items() for agent in group.agents]
        self._seats = {name: np.flatnonzero([own == name for own, _ in self._agents]) for name in env.groups}
        self._seat = np.arange(env.n_envs) % len(self._agents)
        self._their_memory = {
            name: policy.blank_memory(self.groups[name].active.size, device)
            for name, policy in (opponents or {}).items()
        }
        for group in env.groups.values():
            group.action_space.seed(int(self.rng.integers(2**31)))

    @override
    def act(self, name: str, agents: AgentStates, deterministic: bool) -> tuple[np.ndarray, Tree, Tensor | None]:
        sample, action, memory = super().act(name, agents, deterministic)
        if self.opponents is None:
            theirs = self._random_moves(name, agents)
        else:
            their_sample, self._their_memory[name] = self.choose(
                self.opponents[name], agents, self._their_memory[name], False
            )
            theirs = self.opponents[name].head.for_env(their_sample)
        others = self._seat[:, None] != self._seats[name]
        return sample, map_tree(lambda own, other: _with_places(own, other, others), action, theirs), memory

    def _random_moves(self, name: str, agents: AgentStates) -> Tree:
        space, shape = self.env.groups[name].action_space, agents.active.shape
        flags = legal_flags(View(agents.observation, agents.active, agents.action_mask))
        if flags is not None and isinstance(space, spaces.Discrete):
            return (flags + self.rng.random(flags.shape)).argmax(-1) + space.start
        if flags is not None:
            head = self.policies[name].head
            blank = head(
                torch.zeros(*shape, head.n_outputs, device=self.device), torch.from_numpy(flags).to(self.device)
            )
            return head.for_env(blank.sample(self.noise).cpu().numpy())
        samples = [space.sample() for _ in range(agents.active.size)]
        return map_tree(lambda *each: np.array(each).reshape(shape + np.shape(each[0])), *samples)

    @override
    def returns_of(self, rows: np.ndarray, step: Step) -> np.ndarray:
        every = np.concatenate([agents.returns[rows] for agents in self.groups.values()], axis=1)
        is_own = np.arange(every.shape[1]) == self._seat[rows, None]
        own, best_other = every[is_own], np.where(is_own, -np.inf, every).max(1)
        for name, outcome in {"win": own > best_other, "draw": own == best_other, "loss": own < best_other}.items():
            self.episodes.add(name, outcome)
        for seat, (_, agent) in enumerate(self._agents):
            self.episodes.add(f"as_{agent}/win", (own > best_other)[is_own[:, seat]])
            self.episodes.add(f"as_{agent}/loss", (own < best_other)[is_own[:, seat]])
        self._seat[rows] = (self._seat[rows] + 1) % len(self._agents)
        return own


def _with_places(own: np.ndarray, other: np.ndarray, places: np.ndarray) -> np.ndarray:
    merged = own.copy()
    merged[places] = other[places]
    return merged
