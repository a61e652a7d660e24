"""`play`: a person plays in the terminal."""

from contextlib import closing, suppress
from itertools import count
from typing import TYPE_CHECKING, Any

import gymnasium
from gymnasium import spaces

from lightning_rl.cli.controls import Again, Controls, controls_for
from lightning_rl.cli.stage import parse_stage, recipe_in, staged
from lightning_rl.commands import PlainParser
from lightning_rl.errors import InputError
from lightning_rl.reports.scenes import options, scene

if TYPE_CHECKING:
    from lightning_rl.agent import Agent


def run(args: list[str]) -> int:
    parser = PlainParser("play")
    parser.add_argument("-c", "--config", help="A config file or a shipped config, whose environment is played.")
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
        if not isinstance(env, gymnasium.Env) or not isinstance(env.action_space, spaces.Discrete):
            raise InputError(f"{recipe.name} cannot be played: that takes one agent with Discrete actions.")
        as_text = {"render_mode": "ansi"} if "ansi" in env.metadata.get("render_modes", ()) else {}
    with closing(recipe.make_one(**as_text)) as env, controls_for(env) as controls, suppress(EOFError):
        for episode in count():
            with suppress(Again):
                _play_episode(env, controls, agent, None if given.seed is None else given.seed + episode)
    return 0


def _play_episode(env: Any, controls: Controls, agent: Agent | None, seed: int | None) -> None:
    (observation, _), state, total, news = env.reset(seed=seed), None, 0.0, "A new episode."
    for step in count(1):
        names, hint = options(env, observation), ""
        if agent is not None:
            action, state = agent.predict(observation, state, deterministic=True)
            hint = f"The agent would choose: {names[action - env.action_space.start]}"
        controls.show(scene(env, observation), news)
        choice = controls.choose(names, hint)
        observation, reward, terminated, truncated, info = env.step(env.action_space.start + choice)
        total += reward
        news = f"Step {step}: reward {reward:g}, return {total:g}."
        if terminated or truncated:
            ending = "You win!" if info.get("success") else "Time is up." if truncated else "The end."
            controls.show(scene(env, observation), f"{news} {ending}")
            controls.pause()
            return
