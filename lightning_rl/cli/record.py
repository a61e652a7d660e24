"""`record`: an agent's episodes, as a Minari dataset."""

from contextlib import closing
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING

import gymnasium
from gymnasium.envs.registration import EnvSpec

from lightning_rl.cli.stage import parse_stage, staged
from lightning_rl.commands import PlainParser
from lightning_rl.envs.datasets import Episode, write_dataset
from lightning_rl.envs.masks import as_flags
from lightning_rl.envs.single_agent import SOLE_GROUP
from lightning_rl.errors import InputError, check_count

if TYPE_CHECKING:
    from lightning_rl.agent import Agent

MAX_EPISODES = 10_000_000


def run(args: list[str]) -> int:
    parser = PlainParser("record")
    parser.add_argument("--episodes", type=int, default=100, help="(default: 100)")
    parser.add_argument("--out", type=Path, required=True, help="A new folder.")
    options = parse_stage(parser, args)
    if options.ckpt_path is None:
        raise InputError("record needs a checkpoint: --ckpt_path RUN/checkpoints/last.ckpt")
    first, out = options.seed or 0, options.out.expanduser().absolute()
    seeds = range(first, first + check_count("--episodes", options.episodes, high=MAX_EPISODES))
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{options.out} is not a new or an empty folder.")

    from lightning_rl.agent import load  # after the arguments, which need no torch

    agent = load(options.ckpt_path, options.trust, seed=first)
    recipe = staged(options, agent.model.recipe)
    with closing(recipe.probe()) as batch:
        agent.seat(batch.groups)
    with closing(recipe.make_one()) as env:
        if not isinstance(env, gymnasium.Env):
            raise InputError("Minari stores the episodes of one agent, and this environment has several.")
        arguments = {
            "env": recipe.name,
            "env_kwargs": recipe.kwargs,
            "env_wrappers": list(recipe.wrappers),
            "last_action_and_reward": recipe.last_action_and_reward or None,
        }
        spec = None if recipe.wrappers or recipe.last_action_and_reward else _plain_spec(env)
        episodes = (_play(agent, env, seed) for seed in seeds)
        n_steps = write_dataset(out, episodes, batch.groups[SOLE_GROUP], spec, arguments)
    print(f"Dataset: {options.out}, with {len(seeds):,} episodes and {n_steps:,} steps.")
    return 0


def _plain_spec(env: gymnasium.Env) -> EnvSpec | None:
    """Minari's way to name an environment. It cannot hold a class or a function."""
    try:
        return env.spec and EnvSpec.from_json(env.spec.to_json())
    except ValueError, TypeError:
        return None


def _play(agent: Agent, env: gymnasium.Env, seed: int) -> Episode:
    from lightning_rl.reports.episodes import moments

    # Copies, since an environment may write each observation into the same array.
    each = [
        deepcopy(x._replace(state=None)) for x in moments(agent, env, seed, int(agent.model.evaluation.episode_limit))
    ]
    return Episode(
        seed,
        [moment.observation for moment in each],
        [moment.action for moment in each[:-1]],
        [moment.reward for moment in each[1:]],
        each[-1].terminated,
        [] if each[0].mask is None else [as_flags(moment.mask, env.action_space) for moment in each],
    )
