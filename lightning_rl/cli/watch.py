"""`watch`: an agent's episodes, as a GIF or a transcript."""

from contextlib import closing
from pathlib import Path

from lightning_rl.cli.stage import parse_stage, staged
from lightning_rl.commands import PlainParser, check_output
from lightning_rl.errors import InputError, check_count

WIDEST, MAX_FRAMES = 900, 2_000


def run(args: list[str]) -> int:
    parser = PlainParser("watch")
    parser.add_argument("--episodes", type=int, default=3, help="(default: 3)")
    parser.add_argument("--max_steps", type=int, default=500, help="Of each episode. (default: 500)")
    parser.add_argument(
        "--out", type=Path, help="A GIF goes by default to watch.gif in the run, and text to the screen."
    )
    options = parse_stage(parser, args)
    if options.ckpt_path is None:
        raise InputError("watch needs a checkpoint: --ckpt_path RUN/checkpoints/last.ckpt")
    first = options.seed or 0
    seeds = range(first, first + check_count("--episodes", options.episodes, high=1_000))
    max_steps = check_count("--max_steps", options.max_steps)

    from lightning_rl.agent import load  # after the arguments, which need no torch
    from lightning_rl.files import replacing, write_text
    from lightning_rl.reports import episodes
    from lightning_rl.runs.folder import RunFolder

    agent = load(options.ckpt_path, options.trust, seed=first)
    recipe = staged(options, agent.model.recipe)
    with closing(recipe.probe()) as env:
        agent.seat(env.groups)
    if episodes.draws_itself(recipe):
        home = RunFolder.around(options.ckpt_path)
        path = check_output(options.out or Path(home.path if home else "", "watch.gif"), ".gif")
        gif = episodes.animation(agent, recipe, seeds, max_steps, WIDEST, MAX_FRAMES)
        with replacing(path) as file:
            file.write(gif)
        print(f"Animation: {path}")
    elif options.out is None:
        print(episodes.transcript(agent, recipe, seeds, max_steps))
    else:
        write_text(check_output(options.out, ".txt"), episodes.transcript(agent, recipe, seeds, max_steps))
        print(f"Transcript: {options.out}")
    return 0
