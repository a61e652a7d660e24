"""Adding an agent's last action and reward to what it observes, which a memory cannot otherwise know."""

from typing import SupportsFloat, override

import gymnasium
import numpy as np
from gymnasium import Space, spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from lightning_rl.envs.infos import as_number, check_step
from lightning_rl.envs.protocol import AgentID
from lightning_rl.envs.text import CHOICES, AnyText, has_choices
from lightning_rl.envs.trees import Tree
from lightning_rl.errors import InputError

OBSERVATION, LAST_ACTION, LAST_REWARD = "observation", "last_action", "last_reward"


class LastStep:
    """One agent's. A Dict observation gains two keys, and any other goes under `observation` beside them.

    The action is flattened, so a Discrete one is one-hot. In a choice game it is the sentence that was chosen.
    """

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.action_space, self.chooses = action_space, has_choices(observation_space)
        self.is_dict = isinstance(observation_space, spaces.Dict)
        parts = dict(getattr(observation_space, "spaces", {})) if self.is_dict else {OBSERVATION: observation_space}
        if taken := parts.keys() & {LAST_ACTION, LAST_REWARD}:
            raise InputError(f"last_action_and_reward adds the key {min(taken)}, which the observation already has.")
        self.size = spaces.flatdim(action_space)
        action = AnyText() if self.chooses else spaces.Box(-np.inf, np.inf, (self.size,))
        self.space = spaces.Dict([*parts.items(), (LAST_ACTION, action), (LAST_REWARD, spaces.Box(-np.inf, np.inf))])
        self.forget()

    def forget(self) -> None:
        self.action: str | np.ndarray = "" if self.chooses else np.zeros(self.size, np.float32)
        self.reward, self._choices = 0.0, tuple[str, ...]()

    def act(self, action: Tree) -> None:
        self.reward = 0.0
        if self.chooses:
            self.action = self._choices[action] if action < len(self._choices) else ""
        elif isinstance(self.action_space, spaces.Discrete):  # `flatten` takes longer than many a step
            self.action = np.zeros(self.size, np.float32)
            self.action[action - self.action_space.start] = 1
        else:
            self.action = np.array(spaces.flatten(self.action_space, action), np.float32)

    def added_to(self, observation: Tree) -> dict[str, Tree]:
        self._choices = observation[CHOICES] if self.chooses else ()
        parts = observation if self.is_dict else {OBSERVATION: observation}
        return {**parts, LAST_ACTION: self.action, LAST_REWARD: np.array([self.reward], np.float32)}


class LastStepWrapper(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.last = LastStep(env.observation_space, env.action_space)
        self.observation_space = self.last.space

    @override
    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Tree, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.last.forget()
        return self.last.added_to(observation), info

    @override
    def step(self, action: Tree) -> tuple[Tree, SupportsFloat, bool, bool, dict]:
        self.last.act(action)
        check_step(result := self.env.step(action))
        self.last.reward = as_number(result[1])
        return self.last.added_to(result[0]), *result[1:]


class _LastSteps(dict[AgentID, LastStep]):
    def __init__(self, env: ParallelEnv | AECEnv) -> None:
        super().__init__({x: LastStep(env.observation_space(x), env.action_space(x)) for x in env.possible_agents})

    def forget(self) -> None:
        for last in self.values():
            last.forget()

    def pay(self, rewards: dict[AgentID, SupportsFloat]) -> None:
        for agent in rewards.keys() & self.keys():
            self[agent].reward += as_number(rewards[agent])

    def added_to(self, observations: dict[AgentID, Tree]) -> dict[AgentID, Tree]:
        return {agent: self[agent].added_to(seen) for agent, seen in observations.items() if agent in self}


class ParallelLastStep(BaseParallelWrapper):
    def __init__(self, env: ParallelEnv) -> None:
        super().__init__(env)
        self.last_steps = _LastSteps(env)

    def observation_space(self, agent: AgentID) -> Space:
        return self.last_steps[agent].space

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        observations, infos = super().reset(seed, options)
        self.last_steps.forget()
        return self.last_steps.added_to(observations), infos

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        for agent, action in actions.items():
            self.last_steps[agent].act(action)
        observations, rewards, terminated, truncated, infos = super().step(actions)
        self.last_steps.pay(rewards)
        return self.last_steps.added_to(observations), rewards, terminated, truncated, infos


class TurnLastStep(BaseWrapper):
    """The reward is all that a player has been paid since their last move."""

    def __init__(self, env: AECEnv) -> None:
        super().__init__(env)
        self.last_steps = _LastSteps(env)

    def observation_space(self, agent: AgentID) -> Space:
        return self.last_steps[agent].space

    def observe(self, agent: AgentID) -> Tree:
        return self.last_steps[agent].added_to(super().observe(agent))

    def reset(self, seed: int | None = None, options: dict | None = None) -> None:
        super().reset(seed, options)
        self.last_steps.forget()

    def step(self, action: Tree) -> None:
        if action is not None:  # which only takes a finished player out
            self.last_steps[self.agent_selection].act(action)
        super().step(action)
        self.last_steps.pay({} if action is None else self.rewards)


def with_last_step(env: gymnasium.Env | ParallelEnv | AECEnv) -> gymnasium.Env | ParallelEnv | AECEnv:
    if isinstance(env, gymnasium.Env):
        return LastStepWrapper(env)
    return TurnLastStep(env) if isinstance(env, AECEnv) else ParallelLastStep(env)


def own_observation(env: gymnasium.Env, observation: Tree) -> Tree:
    """As the environment gave it, for showing to a person."""
    if not isinstance(env, LastStepWrapper):
        return observation
    own = {key: part for key, part in observation.items() if key not in (LAST_ACTION, LAST_REWARD)}
    return own if env.last.is_dict else own[OBSERVATION]
