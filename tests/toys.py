"""Tiny environments whose answers are known."""

import os
import random

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from lightning_rl.tasks.text_games.choice_game import ChoiceGame, Scene

UNIT = spaces.Box(0, 1, (1,))
ONE = np.ones(1, np.float32)


class Forever(gymnasium.Env):
    """Pays 1 a step and never terminates."""

    observation_space, action_space = UNIT, spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return ONE, {}

    def step(self, action):
        return ONE, 1.0, False, False, {}


class Counter(gymnasium.Env):
    """Observes its step number, and pays it. Episodes last 1 to `longest` steps, and half of them are truncated."""

    action_space = spaces.Discrete(2)

    def __init__(self, longest=6):
        self.longest, self.observation_space = longest, spaces.Box(0, longest, (1,))
        self.observation = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.length, self.truncates = self.np_random.integers(1, self.longest + 1), self.np_random.random() < 0.5
        self.observation[:] = 0  # one array throughout, as some simulators do
        return self.observation, {}

    def step(self, action):
        self.observation += 1
        ended = self.observation[0] == self.length
        return self.observation, float(self.observation[0]), ended and not self.truncates, ended and self.truncates, {}


class Odometer(Counter):
    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"distance": self.observation[0]} | ({"fuel": 9} if self.observation[0] == 1 else {})


class Chain(gymnasium.Env):
    """Three states in a row. Action 1 moves on, and pays 1 from the last. Action 0 ends the episode and pays 0.1."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return self.state, {}

    def step(self, action):
        if action == 0 or self.state == 2:
            return self.state, 1.0 if action else 0.1, True, False, {"is_success": bool(action)}
        self.state += 1
        return self.state, 0.0, False, False, {}


class Cue(gymnasium.Env):
    """Shows a bit, then nothing for two steps, and pays 1 for naming it on the last."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit, self.age = int(self.np_random.integers(2)), 0
        return self.bit, {}

    def teacher_action(self):
        return self.bit

    def step(self, action):
        self.age += 1
        return 2, float(self.age == 3 and action == self.bit), self.age == 3, False, {}


def _picture(shape, bit):
    picture = np.zeros(shape, np.uint8)
    picture.flat[bit::2] = 255
    return picture


OBSERVATIONS = {
    "vector": (spaces.Box(-1, 1, (2, 2), np.float64), lambda bit: np.full((2, 2), 2.0 * bit - 1)),
    "far_vector": (spaces.Box(1e3, 2e3, (1,)), lambda bit: np.array([1500 + bit], np.float32)),
    "scalar": (spaces.Box(0, 1, ()), lambda bit: np.array(bit, np.float32)),
    "discrete": (spaces.Discrete(2, start=-5), lambda bit: bit - 5),
    "multi_discrete": (spaces.MultiDiscrete([[3, 2]], start=[[4, -1]]), lambda bit: np.array([[6, bit - 1]])),
    "multi_binary": (spaces.MultiBinary([1, 2]), lambda bit: np.array([[bit, 1 - bit]], np.int8)),
    "channels_last": (spaces.Box(0, 255, (8, 8, 2), np.uint8), lambda bit: _picture((8, 8, 2), bit)),
    "channels_first": (spaces.Box(0, 255, (1, 8, 8), np.uint8), lambda bit: _picture((1, 8, 8), bit)),
    "nested": (
        spaces.Dict({"b": spaces.Tuple([UNIT, spaces.Discrete(2)]), "a": spaces.MultiBinary(1)}),
        lambda bit: {"b": (ONE, bit), "a": np.zeros(1, np.int8)},
    ),
}
ACTIONS = {
    "discrete": (spaces.Discrete(3, start=-1), [-1, 1]),
    "multi_discrete": (spaces.MultiDiscrete([[2], [3]], start=[[5], [-2]], dtype=np.int32), [[[5], [0]], [[6], [-2]]]),
    "multi_binary": (spaces.MultiBinary([1, 2]), [[[0, 1]], [[1, 0]]]),
    "far_box": (spaces.Box(1000, 1010, (1, 1), np.float64), [[[1002]], [[1008]]]),
    "whole_box": (spaces.Box(0, 6, (1,), np.int64), [[1], [5]]),
    "half_open_box": (spaces.Box(50, np.inf, (1,)), [[50], [53]]),
}


class Match(gymnasium.Env):
    """One step. The observation holds a bit, and the action is charged its distance from that bit's answer."""

    def __init__(self, observation="discrete", action="discrete"):
        (self.observation_space, self.show), (self.action_space, self.answers) = (
            OBSERVATIONS[observation],
            ACTIONS[action],
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = int(self.np_random.integers(2))
        return self.show(self.bit), {}

    def step(self, action):
        assert action in self.action_space
        assert action.dtype == self.action_space.dtype
        distance = float(np.abs(action - np.array(self.answers[self.bit])).sum())
        return self.show(0), -distance, True, False, {"success": distance < 0.5}


class Masked(gymnasium.Env):
    """Two steps, each with a few legal actions. All rewards are negative, and the last state has no legal action."""

    def __init__(self, n=992, legal=3):
        self.n, self.n_legal = n, legal
        self.observation_space = spaces.Dict({"time": spaces.Discrete(3), "action_mask": spaces.MultiBinary(n)})
        self.action_space = spaces.Discrete(n)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._observe(), {}

    def _observe(self):
        self.mask = np.zeros(self.n, np.int8)
        self.mask[self.time * self.n_legal : (self.time + 1) * self.n_legal] = self.time < 2
        return {"time": self.time, "action_mask": self.mask}

    def step(self, action):
        assert self.mask[action], "an illegal action"
        self.time += 1
        return self._observe(), -1.0 - action % self.n_legal, self.time == 2, False, {}


class Faulty(gymnasium.Env):
    """Goes wrong in a chosen way on its own 40th step, if it is one of the training copies."""

    observation_space, action_space = UNIT, spaces.Discrete(2)

    def __init__(self, fault="exception", rank=None):
        self.fault, self.steps = fault if rank in (None, int(os.environ.get("LOCAL_RANK", 0))) else None, 0

    def reset(self, *, seed=None, options=None):
        return ONE, {}

    def step(self, action):
        self.steps += 1
        fault = self.fault if self.steps >= 40 else None
        if fault == "exception":
            raise OSError("the simulator crashed")
        if fault == "death":
            os._exit(9)
        ended = np.ones(1, bool) if fault == "flag" else self.steps % 4 == 0
        observation = {"nan": ONE * np.nan, "shape": np.ones(2)}.get(fault, ONE)
        return observation, np.inf if fault == "reward" else 0.0, ended, False, {"success": None}


class Unseeded(Forever):
    """Ignores its seed, so it cannot be restored."""

    def step(self, action):
        return np.random.default_rng().random(1, np.float32), 1.0, False, False, {}


class Tolerant(Counter):
    def __init__(self, **_):
        super().__init__()


class Secretive(Forever):
    """Hides a draw from the global generator."""

    def reset(self, *, seed=None, options=None):
        self.secret = random.random()
        return super().reset(seed=seed)


class Doors(gymnasium.Env):
    """A user's choice game, in which everything costs. The red door costs 1 and leads to keys; the blue one costs 3."""

    observation_space = spaces.Dict({"text": spaces.Text(20), "choices": spaces.Sequence(spaces.Text(20))})
    action_space = spaces.Discrete(3)

    def __init__(self, extra=0, stuck=False):
        self.keys = [] if stuck else ["red key", "blue key", *["no key"] * (1 + extra)]

    def _show(self, text, choices):
        self.choices = tuple(choices[index] for index in self.np_random.permutation(len(choices)))
        return {"text": text, "choices": self.choices}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show("Зал", ["red door", "blue door"]), {}

    def step(self, action):
        choice = self.choices[action]
        if choice == "red door":
            return self._show("門 red", self.keys), -1.0, False, False, {}
        return self._show("", []), {"red key": -1.0, "blue door": -3.0}.get(choice, -2.0), True, False, {}


class Graffiti(ChoiceGame):
    """Its text would do harm as HTML, as a formula, or in a terminal."""

    text = "<script>document.title='taken'</script> $^$ \x1b[2J <img src=x>"

    def __init__(self):
        super().__init__(max_choices=1, max_steps=5, shuffle=False)

    def begin(self):
        return Scene(self.text, ["Go on"], 0)

    def choose(self, index):
        return Scene("Done.", [], 1) if self._age else Scene("So.", [self.text], 0)


class Relay(ParallelEnv):
    """Unlike agents, with masks, Dict observations and a need for memory.

    Each runner is shown a bit on its first step, and is paid 1 for repeating it on its last. `runner_0` leaves after
    two steps and `runner_1` after three. `late` joins for the last step, and is paid 1 for a positive Box action.
    """

    possible_agents = ("runner_0", "runner_1", "late")

    def observation_space(self, agent):
        return (
            UNIT if agent == "late" else spaces.Dict({"cue": spaces.Discrete(3), "action_mask": spaces.MultiBinary(3)})
        )

    def action_space(self, agent):
        return spaces.Box(-1, 1, (1,)) if agent == "late" else spaces.Discrete(3)

    def _observe(self, agents):
        mask = np.array([1, 1, 0], np.int8)
        return {
            agent: ONE if agent == "late" else {"cue": 2 if self.time else self.bits[agent], "action_mask": mask}
            for agent in agents
        }

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, ["runner_0", "runner_1"]
        self.bits = dict(zip(self.agents, np.random.default_rng(seed).integers(2, size=2), strict=True))
        return self._observe(self.agents), {}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(action in self.action_space(agent) and action != 2 for agent, action in actions.items())
        self.time += 1
        leaving = {agent: self.time == (2 if agent == "runner_0" else 3) for agent in self.agents}
        rewards = {
            agent: float(action[0] > 0 if agent == "late" else leaving[agent] and action == self.bits[agent])
            for agent, action in actions.items()
        }
        self.agents = [agent for agent in self.agents if not leaving[agent]] + ["late"] * (self.time == 2)
        return self._observe({*actions, *self.agents}), rewards, leaving, dict.fromkeys(leaving, False), {}


SHOWN = {
    "codes": (spaces.Box(0, 255, (9, 9, 1), np.uint8), 5),
    "grid": (spaces.Box(0, 10, (7, 7, 3), np.uint8), 10),
    "frames": (spaces.Box(0, 255, (2, 36, 36), np.uint8), 255),
    "unbounded_image": (spaces.Box(-1e9, 1e9, (8, 8, 2)), 3),
    "huge_box": (spaces.Box(-1e6, 1e6, (3,)), 3),
}


class Static(gymnasium.Env):
    """Observes noise, whose whole values may fill only a small part of the space, and pays for a large action."""

    def __init__(self, observation, bound=1.0):
        self.observation_space, self.largest = SHOWN[observation]
        self.action_space = spaces.Box(-bound, bound, (2,))

    def _observe(self):
        space = self.observation_space
        return self.np_random.integers(self.largest + 1, size=space.shape).astype(space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        return self._observe(), float(np.tanh(action[0])), self.np_random.random() < 0.2, False, {}


gymnasium.register("Forever-v0", Forever, max_episode_steps=8)
gymnasium.register("Unseeded-v0", Unseeded, max_episode_steps=7)
for _toy in (Counter, Chain, Match, Masked, Faulty):
    gymnasium.register(f"{_toy.__name__}-v0", _toy)
