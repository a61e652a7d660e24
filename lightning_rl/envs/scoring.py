"""An environment's own returns, from beneath wrappers that rescale rewards or end an episode at a lost life."""

from typing import SupportsFloat, override

import gymnasium
from gymnasium import wrappers
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from lightning_rl.envs.infos import as_number, check_step
from lightning_rl.envs.trees import Tree

KEEP_REWARDS = (
    *(gymnasium.ObservationWrapper, gymnasium.ActionWrapper, wrappers.TimeLimit, wrappers.OrderEnforcing),
    *(wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics, wrappers.FrameStackObservation),
)
CHANGE_REWARDS = (gymnasium.RewardWrapper, wrappers.NormalizeReward)


class Scorekeeper(gymnasium.Wrapper):
    """Adds up the rewards that pass through it.

    Attributes:
        total: The return of the game so far. None until a step has come this way.
        over: Whether the game has ended.
        n_resets: How many games have begun.
    """

    total: float | None = None
    over, n_resets = False, 0

    @override
    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Tree, dict]:
        self.total, self.over, self.n_resets = None, False, self.n_resets + 1
        return self.env.reset(seed=seed, options=options)

    @override
    def step(self, action: Tree) -> tuple[Tree, SupportsFloat, bool, bool, dict]:
        result = self.env.step(action)
        check_step(result)
        self.total, self.over = (self.total or 0.0) + as_number(result[1]), bool(result[2] or result[3])
        return result


class ParallelScorekeeper(BaseParallelWrapper):
    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        result = super().reset(seed, options)
        self.totals = dict.fromkeys(self.env.agents, 0.0)
        return result

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        result = super().step(actions)
        for agent in (*self.totals, *actions.keys() - self.totals.keys()):
            self.totals[agent] = self.totals.get(agent, 0.0) + as_number(result[1].get(agent, 0))
        return result

    @property
    def total(self) -> float:
        return sum(self.totals.values()) / len(self.totals)


def layers_of(env: gymnasium.Env | ParallelEnv) -> list:
    """Its wrappers, the outermost first."""
    wrapped = isinstance(env, gymnasium.Wrapper | BaseParallelWrapper)
    return [env, *layers_of(env.env)] if wrapped else []  # type: ignore[union-attr]


def keep_score(env: gymnasium.Env, n_own: int) -> None:
    """Put a `Scorekeeper` under the innermost wrapper that may change rewards, if there is one.

    Args:
        n_own: How many of the innermost wrappers are part of the task, as those of a registered id are.
    """
    for depth, layer in enumerate(reversed(layers_of(env))):
        if isinstance(layer, Scorekeeper):
            return
        if isinstance(layer, CHANGE_REWARDS) or (depth >= n_own and not isinstance(layer, KEEP_REWARDS)):
            layer.env = Scorekeeper(layer.env)
            return


def scorekeeper_of(env: gymnasium.Env | ParallelEnv) -> Scorekeeper | ParallelScorekeeper | None:
    return next((layer for layer in layers_of(env) if isinstance(layer, Scorekeeper | ParallelScorekeeper)), None)
