"""`play`: a person plays in the terminal."""

from contextlib import closing, suppress
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from lightning_rl.cli.controls import Again, Controls, controls_for
from lightning_rl.cli.stage import parse_stage, recipe_in, staged
from lightning_rl.commands import PlainParser
from lightning_rl.envs.infos import as_number
from lightning_rl.envs.masks import as_flags, mask_beside
from lightning_rl.envs.protocol import AgentID
from lightning_rl.envs.spaces import ACTION_MASK
from lightning_rl.envs.trees import Tree
from lightning_rl.envs.turn_based import first_turn, take_turn
from lightning_rl.errors import InputError, check_choice
from lightning_rl.reports.scenes import board, options, scene

if TYPE_CHECKING:
    from lightning_rl.agent import Agent


def run(args: list[str]) -> int:
    parser = PlainParser("play")
    parser.add_argument("-c", "--config", help="A config file or a shipped config, whose environment is played.")
    parser.add_argument("--side", metavar="AGENT", help="Yours in a turn-based game. By default the first.")
    given = parse_stage(parser, args)
    recipe, agent = recipe_in(given.config) if given.config else None, None
    if given.ckpt_path is not None:
        from lightning_rl.agent import load  # only a hint needs torch

        agent = load(given.ckpt_path, given.trust)
        recipe = recipe or agent.model.recipe
    recipe = staged(given, recipe)
    if agent is not None:
        with closing(recipe.probe()) as batch:
            agent.seat(batch.groups)
    with closing(recipe.make_one()) as env:
        if turns := isinstance(env, AECEnv):
            sides = {str(name): name for name in env.possible_agents}
            side = sides[check_choice("--side", given.side or next(iter(sides)), sides)]
        elif given.side is not None:
            raise InputError("--side is for turn-based games.")
        actions = getattr(env, "action_space", None)
        if not isinstance(actions(side) if turns and callable(actions) else actions, spaces.Discrete):
            raise InputError(f"{recipe.name} cannot be played: that takes Discrete actions, and one agent or turns.")
        as_text = {"render_mode": "ansi"} if "ansi" in env.metadata.get("render_modes", ()) else {}
    with closing(recipe.make_one(**as_text)) as env, controls_for(env) as controls, suppress(EOFError):
        for episode in count():
            with suppress(Again):
                seed = None if given.seed is None else given.seed + episode
                _play_match(env, side, controls, agent, seed) if turns else _play_episode(env, controls, agent, seed)
    return 0


def _play_episode(env: Any, controls: Controls, agent: Agent | None, seed: int | None) -> None:
    (observation, info), state, total, news = env.reset(seed=seed), None, 0.0, "A new episode."
    for step in count(1):
        names, hint, mask = options(env, observation), "", mask_beside(env, info)
        if agent is not None:
            action, state = agent.predict(observation, state, True, mask)
            hint = f"The agent would choose: {names[action - env.action_space.start]}"
        controls.show(scene(env, observation), news)
        choice = _choose(controls, names, hint, _legal(env.action_space, observation, mask))
        observation, reward, terminated, truncated, info = env.step(env.action_space.start + choice)
        total += as_number(reward)
        news = f"Step {step}: reward {as_number(reward):g}, return {total:g}."
        if terminated or truncated:
            ending = "You win!" if info.get("success") else "Time is up." if truncated else "The end."
            controls.show(scene(env, observation), f"{news} {ending}")
            controls.pause()
            return


def _play_match(game: Any, side: AgentID, controls: Controls, agent: Agent | None, seed: int | None) -> None:
    """Against the agent, or without one against random moves."""
    (seen, infos), state, news = first_turn(game, seed), None, f"A new game. You are {side}."
    totals, rng = dict.fromkeys(game.possible_agents, 0.0), np.random.default_rng(seed)
    while game.agents:
        mover = game.agent_selection
        space, mask = game.action_space(mover), infos.get(mover, {}).get(ACTION_MASK)
        space.seed(int(rng.integers(2**31)))
        legal = _legal(space, seen[mover], mask)
        if mover == side:
            controls.show(board(game, seen[mover]), news)
            action = space.start + _choose(controls, [str(space.start + index) for index in range(space.n)], "", legal)
        elif agent is None:
            action = space.sample(None if legal is None else legal.astype(np.int8))
        else:
            actions, state = agent.predict({mover: seen[mover]}, state, True, {mover: mask})
            action = actions[mover]
        news = f"{'You play' if mover == side else f'{mover} plays'} move {action}."
        seen, rewards, _, _, infos = take_turn(game, action)
        totals = {name: total + rewards.get(name, 0) for name, total in totals.items()}
    lead = totals[side] - max(total for name, total in totals.items() if name != side)
    ending = "You win!" if lead > 0 else "You lose." if lead < 0 else "A draw."
    controls.show(board(game, seen[side]) if side in seen else "", f"{news} {ending}")
    controls.pause()


def _legal(space: spaces.Space, observation: Tree, mask: Tree) -> np.ndarray | None:
    mask = observation.get(ACTION_MASK) if mask is None and isinstance(observation, dict) else mask
    return None if mask is None else as_flags(mask, space)


def _choose(controls: Controls, names: list[str], hint: str, legal: np.ndarray | None) -> int:
    offered = range(len(names)) if legal is None else np.flatnonzero(legal).tolist()
    return offered[controls.choose([names[index] for index in offered], hint)]
