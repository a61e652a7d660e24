"""PettingZoo's turn-based (AEC) environments as a batch. A step is one turn, and only its mover is active."""

from typing import override

import numpy as np
from pettingzoo import AECEnv

from lightning_rl.envs.pettingzoo_batch import PettingZooBatch
from lightning_rl.envs.protocol import AgentID
from lightning_rl.envs.simulators import Result
from lightning_rl.envs.spaces import check_declared
from lightning_rl.envs.trees import Tree


def first_turn(game: AECEnv, seed: int | None) -> tuple[dict, dict]:
    """Reset. Returns the first mover's observation and everyone's info, as a parallel reset would."""
    game.reset(seed=seed)
    return {game.agent_selection: game.observe(game.agent_selection)}, dict(game.infos)


def take_turn(game: AECEnv, action: Tree) -> tuple[dict, dict, dict, dict, dict]:
    """One move, with results as a parallel step gives them. The next mover observes, and so do those who are done."""
    game.step(action)
    observations: dict[AgentID, Tree] = {}
    rewards, infos, terminated, truncated = dict(game.rewards), dict(game.infos), {}, {}
    while game.agents:
        agent = game.agent_selection
        observations[agent] = game.observe(agent)
        if not (game.terminations[agent] or game.truncations[agent]):
            break
        terminated[agent], truncated[agent] = game.terminations[agent], game.truncations[agent]
        game.step(None)  # PettingZoo's way of taking an agent out
    return observations, rewards, terminated, truncated, infos


class TurnBasedBatch(PettingZooBatch):
    turn_based = True

    @override
    def _reset_copy(self, row: int, seed: int) -> Result:
        observations, infos = first_turn(game := self.simulators[row], seed)
        check_declared(game.observation_space(game.agent_selection), observations[game.agent_selection])
        return observations, {game.agent_selection}, infos

    @override
    def _step_copy(self, row: int, actions: dict[str, np.ndarray]) -> Result:
        game = self.simulators[row]
        observations, *feedback = take_turn(game, self._action_of(game.agent_selection, row, actions))
        return observations, {game.agent_selection} if game.agents else set(), *feedback
