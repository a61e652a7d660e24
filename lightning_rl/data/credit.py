"""Rewards that come after the step which earned them: on other players' turns, or once an agent has left."""

from abc import ABC, abstractmethod
from typing import override

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.streams import Steps, at_times
from lightning_rl.envs.protocol import State
from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.networks import Batch

OUTCOME = ("terminated", "truncated", "next_observation", "next_state", "next_action_mask")


class Credit(ABC):
    """Gives each step of one group all that its agent is paid until it acts again or the episode ends.

    A step that is still open when a rollout ends is held back, and joins the rollout in which it closes.
    """

    def __init__(self) -> None:
        self._held: Steps = None
        """One time step, which is valid where a step is held."""

    @abstractmethod
    def settle(self, batch: Steps, done: np.ndarray, active: np.ndarray) -> Steps:
        """`done` is [time, env], and `active` marks the agents that act next."""

    def forget(self) -> None:
        self._held = None

    def _follow(self, batch: Steps, closes: np.ndarray) -> tuple[Steps, tuple[np.ndarray, ...], np.ndarray]:
        """All steps, the held one first; the (began, closed, env, agent) of each that closes; their rewards."""
        first = self._held or map_tree(lambda leaf: leaf[:1], batch._replace(valid=np.zeros_like(batch.start)))
        steps = map_tree(_join, first, batch)
        began, total = np.where(first.valid[0], 0, -1), first.reward[0] * first.valid[0]
        found, rewards = [], []
        for time in range(1, len(steps.start)):
            began = np.where(steps.valid[time], time, began)
            total = np.where(steps.valid[time], 0, total) + steps.reward[time]
            env, agent = (closes[time - 1] & (began >= 0)).nonzero()
            found.append((began[env, agent], np.full(len(env), time), env, agent))
            rewards.append(total[env, agent])
            began[env, agent] = -1
        held = at_times(steps, began.clip(min=0)[None])
        self._held = held._replace(reward=total[None], valid=(began >= 0)[None])
        return steps, tuple(map(np.concatenate, zip(*found, strict=True))), np.concatenate(rewards)

    def state_dict(self) -> State | None:
        if self._held is None:
            return None
        return map_tree(lambda leaf: leaf.cpu() if isinstance(leaf, Tensor) else leaf, self._held._asdict())

    def load_state_dict(self, state: State | None, device: torch.device) -> None:
        self._held = state and Batch(
            **map_tree(lambda leaf: leaf.to(device) if isinstance(leaf, Tensor) else leaf, state)
        )


class TurnCredit(Credit):
    """A move leads to what its player sees on their next turn. Each player's moves are then packed to the front."""

    @override
    def settle(self, batch: Steps, done: np.ndarray, active: np.ndarray) -> Steps:
        batch = _with_valid(batch)
        moves_next = np.concatenate([batch.valid[1:], active[None]])
        closes = batch.terminated | batch.truncated | done[..., None] | moves_next
        steps, (began, closed, env, agent), rewards = self._follow(batch, np.asarray(closes))
        marks = np.zeros(batch.start.shape, bool)
        marks[closed - 1, env, agent] = True
        place = ((marks.cumsum(0) - 1)[closed - 1, env, agent], env, agent)
        first, last = np.ones((2, *marks.shape), np.int64)
        valid, reward = np.zeros_like(marks), np.zeros(marks.shape, np.float32)
        first[place], last[place], valid[place], reward[place] = began, closed, True, rewards
        fields = {name: at_times(field, last if name in OUTCOME else first) for name, field in steps._asdict().items()}
        packed = steps._replace(**fields | {"reward": reward, "valid": valid})
        # A player's last move here is followed by padding, so it must take its value from its own next observation.
        is_last = valid & ~np.concatenate([valid[1:], np.zeros_like(valid[:1])])
        terminated = packed.terminated | ~valid
        return packed._replace(terminated=terminated, truncated=(packed.truncated | is_last) & ~terminated)


class LateCredit(Credit):
    """For agents that act together. It does nothing until one is paid while absent, since holding steps back costs."""

    @override
    def settle(self, batch: Steps, done: np.ndarray, active: np.ndarray) -> Steps:
        if self._held is None and (batch.valid is None or not batch.reward[~batch.valid].any()):
            return batch
        batch = _with_valid(batch)
        closes = done[..., None] | np.concatenate([batch.valid[1:], active[None]])
        steps, (began, closed, env, agent), rewards = self._follow(batch, closes)
        # A step keeps its place, beside the other agents' steps. A held one takes the empty place where it closes.
        place = (np.where(began > 0, began, closed) - 1, env, agent)
        source = np.broadcast_to(np.arange(1, len(steps.start))[:, None, None], batch.start.shape).copy()
        valid, reward = np.zeros_like(batch.start), np.zeros(batch.start.shape, np.float32)
        source[place], valid[place], reward[place] = began, True, rewards
        settled = at_times(steps, source)._replace(reward=reward, valid=valid)
        withheld = np.concatenate([batch.valid[1:] & ~valid[1:], np.zeros_like(valid[:1])])
        return settled._replace(truncated=settled.truncated | (withheld & valid & ~settled.terminated))


def _with_valid(batch: Steps) -> Steps:
    return batch._replace(valid=np.ones_like(batch.start)) if batch.valid is None else batch


def _join(first: Tree, rest: Tree) -> Tree:
    return torch.cat([first, rest]) if isinstance(rest, Tensor) else np.concatenate([first, rest])
