"""An agent's episodes, as frames or as a transcript."""

import os
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import pettingzoo

from lightning_rl.agent import Agent
from lightning_rl.data.seeding import torch_threads
from lightning_rl.envs.checks import explain
from lightning_rl.envs.infos import as_number
from lightning_rl.envs.last_step import own_observation
from lightning_rl.envs.masks import mask_beside
from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.envs.scoring import scorekeeper_of
from lightning_rl.envs.spaces import ACTION_MASK
from lightning_rl.envs.trees import Tree, leaves
from lightning_rl.envs.turn_based import first_turn, take_turn
from lightning_rl.errors import InputError, RunError
from lightning_rl.reports.animation import Film
from lightning_rl.reports.scenes import options, printable, scene

MAX_OPTIONS = 8
"""A transcript shows the best so many of a longer list."""


class Moment(NamedTuple):
    """`action` is None at an episode's end."""

    observation: Tree
    state: Tree
    action: Tree
    step: int
    total: float
    """The return so far, as the mean over the agents. In a turn-based game it is the first player's."""
    mask: Tree = None
    reward: float = 0.0
    """Of the step that led here."""
    terminated: bool = False


def moments(agent: Agent, env: Any, seed: int, max_steps: int) -> Iterator[Moment]:
    """One episode, with actions chosen as in the run's test. Each moment comes while the environment is in it."""
    turns, several = isinstance(env, pettingzoo.AECEnv), not isinstance(env, gymnasium.Env)
    observation, info = first_turn(env, seed) if turns else env.reset(seed=seed)
    state, total, step, over, keeper = None, 0.0, 0, False, scorekeeper_of(env)
    reward, terminated = 0.0, False
    while not over and step < max_steps:
        if several:
            observation = {name: observation[name] for name in ([env.agent_selection] if turns else env.agents)}
        mask = (
            {name: (info or {}).get(name, {}).get(ACTION_MASK) for name in observation}
            if several
            else mask_beside(env, info)
        )
        with torch_threads(agent.model.n_threads):
            action, next_state = agent.predict(observation, state, agent.model.evaluation.deterministic, mask)
        yield Moment(observation, state, action, step, total, mask, as_number(reward))
        if turns:
            observation, rewards, _, _, info = take_turn(env, action[env.agent_selection])
            reward, over = rewards.get(env.possible_agents[0], 0), not env.agents
        elif several:
            observation, rewards, _, _, info = env.step(action)
            reward, over = sum(map(as_number, rewards.values())) / len(env.possible_agents), not env.agents
        else:
            observation, reward, terminated, truncated, info = env.step(action)
            over = terminated or truncated
        total = total + as_number(reward) if keeper is None or keeper.total is None else keeper.total
        state, step = next_state, step + 1
    yield Moment(observation, state, None, step, total, None, as_number(reward), bool(terminated))


def draws_itself(recipe: EnvRecipe) -> bool:
    with closing(recipe.make_one()) as env:
        return "rgb_array" in getattr(env, "metadata", {}).get("render_modes", ())


def animation(agent: Agent, recipe: EnvRecipe, seeds: range, max_steps: int, width: int, max_frames: int) -> bytes:
    """A GIF. It ends early if it reaches `max_frames`."""
    for variable in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
        os.environ.setdefault(variable, "dummy")  # pygame then needs no display
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    with closing(recipe.make_one(render_mode="rgb_array")) as env:
        film = Film(env.metadata.get("render_fps", 10), width)
        for number, seed in enumerate(seeds, 1):
            for moment in moments(agent, env, seed, max_steps):
                if moment.step % film.stride == 0 or moment.action is None:
                    note = f"episode {number}    step {moment.step}    return {moment.total:.4g}"
                    film.add(_frame(env), note, moment.action is None, _instruction(env, moment.observation))
                if len(film) >= max_frames:
                    return film.as_gif()
    return film.as_gif()


def _instruction(env: object, observation: Tree) -> str:
    """The sentences that a lone agent observes, such as MiniGrid's mission."""
    if not isinstance(env, gymnasium.Env):
        return ""
    return " ".join(part for part in leaves(own_observation(env, observation)) if isinstance(part, str))


def _frame(env: Any) -> np.ndarray:
    try:
        frame = np.asarray(env.render())
    except Exception as error:  # a missing library, or no graphics driver
        raise RunError(f"The environment cannot be drawn: {explain(error)}") from error
    if frame.ndim not in (2, 3):
        raise RunError("The environment cannot be drawn: its render gives no picture.")
    return frame


def transcript(agent: Agent, recipe: EnvRecipe, seeds: range, max_steps: int) -> str:
    lines = []
    with closing(recipe.make_one()) as env:
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"{recipe.name} cannot be watched: it has no rgb_array render mode.")
        for number, seed in enumerate(seeds, 1):
            lines.append(f"=== Episode {number} ===")
            for moment in moments(agent, env, seed, max_steps):
                lines += ["", scene(env, moment.observation)]
                lines += _decision(agent, env, moment) if moment.action is not None else []
            lines += ["", f"Return {moment.total:.4g} after {moment.step} steps.", ""]
    return printable("\n".join(lines))


def _decision(agent: Agent, env: Any, moment: Moment) -> list[str]:
    if not (names := options(env, moment.observation)):
        return [f"> {moment.action}"]
    kind, values = agent.preferences(moment.observation, moment.state, moment.mask)
    taken = int(moment.action - env.action_space.start)
    shown = sorted({*np.argsort(-values[: len(names)])[:MAX_OPTIONS].tolist(), taken})
    return [f"{'>' if index == taken else ' '} {kind} {values[index]:7.3f}  {names[index]}" for index in shown]
