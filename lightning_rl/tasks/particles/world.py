"""The rules of the particle world (Bramhecha, after Mordatch and Abbeel 2018), for a batch."""

from collections.abc import Sequence
from copy import copy
from typing import override

import numpy as np
from gymnasium import spaces

from lightning_rl.envs import BatchedEnv, Group, Outcome, Step, View
from lightning_rl.envs.protocol import Figures, State
from lightning_rl.errors import InputError, check_choice, check_count, check_number
from lightning_rl.tasks.particles import physics
from lightning_rl.tasks.particles.baselines import BASELINES, Controller
from lightning_rl.tasks.particles.physics import N_MOVES
from lightning_rl.tasks.particles.sight import Sight

GROUP = "agent_0"
EPISODE_STEPS = 25
MAX_AGENTS, MAX_LANDMARKS, MAX_SYMBOLS, MAX_OBSTACLES, MAX_SIZES = 64, 48, 256, 64, 8
BASELINE_WORK = 36_000
"""Episodes x agents squared, which is what observations cost. Three agents get 4,000 episodes."""


class ParticleWorld(BatchedEnv):
    """Each agent has a goal that all the others see, and it does not. An action is `move + 5 * symbol`.

    Args:
        n_agents: Each helps another, in a cycle that is drawn for each episode.
        n_landmarks: Shown in an episode, each of another kind.
        vocabulary: The number of symbols, of which 0 is silence.
        symbol_cost: Of any other symbol.
        landmark_sizes: The radii. A kind of landmark is a colour and a size.
        n_colours: By default `n_landmarks`.
        split: With several sizes, `train` leaves out one kind of each size, and `held_out` makes those the goals.
        n_obstacles: Fixed discs that push back.
        obstacle_size: Their radius.
        credit: Whose distance is an agent's own reward: that of the agent `helped`, or as a training aid, that of the
            `mover` itself. The mean reward over the agents is the same at every step.
        held_out: The kinds that `split` leaves out, in place of one of each size. Kinds count through colours first.
        addressed: Agents bear names and no colours, and each is told the name of the one that it helps. Among four or
            more, a listener then cannot tell who helps it, and a message must say whom it is for.
    """

    study = "lightning_rl.tasks.particles.study.LanguageStudy"

    def __init__(
        self,
        n_envs: int,
        n_agents: int = 3,
        n_landmarks: int = 4,
        vocabulary: int = 10,
        symbol_cost: float = 0.02,
        landmark_sizes: Sequence[float] = (0.1,),
        n_colours: int | None = None,
        split: str = "all",
        n_obstacles: int = 0,
        obstacle_size: float = 0.2,
        credit: str = "helped",
        held_out: Sequence[int] | None = None,
        addressed: bool = False,
    ) -> None:
        self.n_agents = check_count("n_agents", n_agents, 2, MAX_AGENTS)
        self.n_landmarks = check_count("n_landmarks", n_landmarks, 1, MAX_LANDMARKS)
        self.vocabulary = check_count("vocabulary", vocabulary, 1, MAX_SYMBOLS)
        self.symbol_cost = check_number("symbol_cost", symbol_cost)
        self.n_obstacles = check_count("n_obstacles", n_obstacles, 0, MAX_OBSTACLES)
        self.obstacle_size = check_number("obstacle_size", obstacle_size, 0, 1)
        self.credit = check_choice("credit", credit, ("helped", "mover"))
        self.split = check_choice("split", split, ("all", "train", "held_out"))
        self._lay_out_kinds(n_landmarks if n_colours is None else n_colours, landmark_sizes, held_out)
        if not isinstance(addressed, bool):
            raise InputError(f"addressed must be true or false, not {addressed!r}.")
        self.addressed = addressed
        kind_size = int(self.kind_columns.max()) + 1 + addressed * self.n_agents
        self.sight = Sight(self.n_agents, self.n_landmarks, kind_size, self.vocabulary, self.n_obstacles)
        agents = tuple(f"agent_{seat}" for seat in range(self.n_agents))
        self.groups = {GROUP: Group(agents, self.sight, spaces.Discrete(N_MOVES * self.vocabulary))}
        self._allocate(n_envs)

    def _lay_out_kinds(self, n_colours: int, sizes: Sequence[float], held_out: Sequence[int] | None) -> None:
        if not isinstance(sizes, list | tuple) or not 0 < len(sizes) <= MAX_SIZES:
            raise InputError(f"landmark_sizes must be a list of 1 to {MAX_SIZES} radii, not {sizes!r}.")
        self.n_colours, n_sizes = check_count("n_colours", n_colours, 1, MAX_LANDMARKS), len(sizes)
        self.kind_size_index, self.kind_colour = np.divmod(np.arange(self.n_colours * n_sizes), self.n_colours)
        self.radii = np.array([check_number("Each of landmark_sizes", size, 0, 1) for size in sizes])[
            self.kind_size_index
        ]
        size_column = self.n_colours + self.kind_size_index if n_sizes > 1 else self.kind_colour
        self.kind_columns = np.stack([self.kind_colour, size_column], axis=1)
        self.held_out = self.kind_colour == self.kind_size_index
        if held_out is not None:
            if self.split == "all" or not isinstance(held_out, list | tuple) or not held_out:
                raise InputError("held_out must be a list of kinds, and needs a split.")
            kinds = [check_count("Each of held_out", kind, 0, len(self.radii) - 1) for kind in held_out]
            self.held_out = np.isin(np.arange(len(self.radii)), kinds)
        elif self.split != "all" and not 1 < n_sizes <= self.n_colours:
            raise InputError("split needs at least two landmark_sizes, and as many colours.")
        if (n_kinds := len(self.radii) - (self.split == "train") * self.held_out.sum()) < self.n_landmarks:
            raise InputError(f"There are {n_kinds} kinds of landmark, which is fewer than n_landmarks.")

    def _allocate(self, n_envs: int) -> None:
        self.n_envs, self.rng = n_envs, np.random.default_rng(0)
        agents = (n_envs, self.n_agents)
        self.places, self.speeds = np.zeros((*agents, 2)), np.zeros((*agents, 2))
        self.symbols, self.helped, self.goals = (np.zeros(agents, np.int64) for _ in range(3))
        self.landmarks, self.obstacles = (
            np.zeros((n_envs, self.n_landmarks, 2)),
            np.zeros((n_envs, self.n_obstacles, 2)),
        )
        self.kinds, self.ages = np.zeros((n_envs, self.n_landmarks), np.int64), np.zeros(n_envs, np.int64)
        self.said = np.zeros((EPISODE_STEPS, *agents), np.uint8)

    @override
    def seed(self, seeds: np.ndarray) -> None:
        self.rng = np.random.default_rng(seeds)

    @override
    def reset(self, rows: np.ndarray) -> dict[str, View]:
        n_rows, rng = len(rows), self.rng
        for places in (self.places, self.landmarks, self.obstacles):
            places[rows] = rng.uniform(-1, 1, (n_rows, *places.shape[1:]))
        self.speeds[rows], self.symbols[rows], self.ages[rows] = 0, 0, 0
        cycle = rng.random((n_rows, self.n_agents)).argsort(1)
        self.helped[rows[:, None], cycle] = np.roll(cycle, -1, axis=1)
        lots = (
            rng.random((n_rows, len(self.radii))) + {"all": 0, "train": 1, "held_out": -1}[self.split] * self.held_out
        )
        self.kinds[rows] = kinds = np.sort(lots.argsort(1)[:, : self.n_landmarks])
        lots = rng.random((n_rows, self.n_agents, self.n_landmarks))
        self.goals[rows] = (lots + self.held_out[kinds][:, None] if self.split == "held_out" else lots).argmax(-1)
        return {GROUP: self._view(rows)}

    @override
    def step(self, actions: dict[str, np.ndarray]) -> Step:
        self.symbols, moves = np.divmod(actions[GROUP].astype(np.int64), N_MOVES)
        physics.integrate(self.places, self.speeds, moves, self.obstacles, self.obstacle_size)
        rows = np.arange(self.n_envs)
        self.said[self.ages % EPISODE_STEPS, rows] = self.symbols
        self.ages += 1
        distances = physics.goal_distances(self.places, self.landmarks, self.goals, self.kinds, self.radii)
        credited = self.helped if self.credit == "helped" else np.tile(np.arange(self.n_agents), (self.n_envs, 1))
        reward = physics.rewards(distances, credited, self.symbols, self.symbol_cost)
        done = self.ages >= EPISODE_STEPS
        truncated = done[:, None].repeat(self.n_agents, axis=1)
        outcome = Outcome(self._view(rows), reward, np.zeros_like(truncated), truncated)
        return Step({GROUP: outcome}, done, self._episode_metrics(reward) if done.any() else {})

    def _episode_metrics(self, reward: np.ndarray) -> dict[str, np.ndarray]:
        used = np.zeros((self.n_envs * self.n_agents, self.vocabulary))
        used[np.arange(len(used)), self.said.reshape(EPISODE_STEPS, -1)] = 1
        return {
            "end_reward": reward.mean(1),
            "symbols": (self.said > 0).sum(0).mean(1),
            "symbol_use": used.reshape(self.n_envs, self.n_agents, -1).mean(1),
        }

    def heard(self) -> np.ndarray:
        return self.symbols

    def _view(self, rows: np.ndarray) -> View:
        observation = np.zeros((len(rows), self.n_agents, *self.sight.shape), np.float32)
        agents = (self.places, self.speeds, self.heard(), self.helped, self.goals)
        scenery = (self.landmarks, self.kinds, self.obstacles, self.obstacle_size)
        physics.observe(rows, *agents, *scenery, self.kind_columns, self.sight.kind_size, self.vocabulary, observation)
        if self.addressed:
            self._show_names(observation, self.helped[rows])
        return View(observation, np.ones(observation.shape[:2], bool))

    def _show_names(self, observation: np.ndarray, helped: np.ndarray) -> None:
        """They take the last places of a kind."""
        seen, size = self.sight.split(observation), self.sight.kind_size
        names, (_, others) = np.eye(size)[-self.n_agents :], (~np.eye(self.n_agents, dtype=bool)).nonzero()
        seen.helped[:] += names[helped]
        seen.others[..., 2 : 2 + size] = names[others.reshape(self.n_agents, -1)]

    @override
    def states(self) -> dict[str, np.ndarray]:
        return {GROUP: physics.summarize(self.places, self.speeds, self.helped, self.goals, self.landmarks)}

    @override
    def state_dict(self) -> State:
        changing = ("places", "speeds", "symbols", "helped", "goals", "landmarks", "obstacles", "kinds", "ages", "said")
        return {"rng": self.rng.bit_generator.state, "arrays": {name: vars(self)[name].copy() for name in changing}}

    @override
    def load_state_dict(self, state: State) -> None:
        self.rng.bit_generator.state = state["rng"]
        vars(self).update({name: array.copy() for name, array in state["arrays"].items()})

    @override
    def report(self, means: Figures) -> Figures:
        return means | {f"baseline/{name}/return": self.score(controller) for name, controller in BASELINES.items()}

    def score(self, controller: Controller, n_episodes: int | None = None) -> float:
        """The mean return of a scripted controller, from a fixed seed. It says nothing, so it pays no symbol cost."""
        world = copy(self)
        world._allocate(n_episodes or max(BASELINE_WORK // self.n_agents**2, 100))
        world.reset(np.arange(world.n_envs))
        steps = (world.step({GROUP: controller(world)}) for _ in range(EPISODE_STEPS))
        return float(sum(step.outcomes[GROUP].reward.mean() for step in steps))
