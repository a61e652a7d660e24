"""`solve`: plan Baba levels."""

import json
import sys
from pathlib import Path

from lightning_rl.commands import PlainParser, check_output
from lightning_rl.errors import InputError, check_choice, check_number
from lightning_rl.files import as_file_name, replacing, write_text
from lightning_rl.reports.scenes import printable
from lightning_rl.tasks.baba.levels import MOVE_LETTERS, parse_level, read_levels


def run(args: list[str]) -> int:
    parser = PlainParser("solve")
    parser.add_argument("levels", type=Path, metavar="LEVELS.json", help="In the Keke competition's format.")
    parser.add_argument("--seconds", type=float, default=1.0, help="For each level. (default: 1)")
    parser.add_argument("--megabytes", type=float, default=1_000.0, help="For each level's search. (default: 1000)")
    parser.add_argument("--out", type=Path, help="Gets {level id: moves or null}. Moves are u, d, l, r, and s to wait.")
    parser.add_argument("--id", nargs="+", help="Only these levels.")
    parser.add_argument("--method", default="novelty", choices=("novelty", "breadth_first", "random"))
    parser.add_argument("--gif", type=Path, metavar="DIR", help="A folder that gets each plan as ID.gif.")
    options = parser.parse_args(args)
    seconds = check_number("--seconds", options.seconds, 0.01, 86_400)
    megabytes = check_number("--megabytes", options.megabytes, 10, 64_000)
    levels = read_levels(options.levels)
    levels = {check_choice("--id", name, levels): levels[name] for name in options.id or levels}
    if options.out and options.out.exists() and options.out.samefile(options.levels):
        raise InputError("--out is the file of levels. Choose another.")
    if options.gif and options.gif.is_file():
        raise InputError(f"{options.gif} is a file. Give --gif a folder.")
    out = options.out and check_output(options.out, ".json")

    from lightning_rl.tasks.baba.planning import planner  # after the arguments, which need no numba

    print("Loading the planner. The first time, it is compiled.", file=sys.stderr, flush=True)
    planner.warm_up()
    plans: dict[str, str | None] = {}
    try:
        for number, (name, text) in enumerate(levels.items(), 1):
            plans[name], outcome, took = planner.solve(parse_level(text), seconds, megabytes, options.method)
            print(
                f"[{number}/{len(levels)}] level {printable(name)}: {outcome}, {took:.2f} s  {plans[name] or ''}",
                flush=True,
            )
            if options.gif and (moves := plans[name]):
                _write_gif(text, moves, options.gif / f"{as_file_name(name)}.gif")
    finally:
        if out and plans:  # also after Ctrl-C
            write_text(out, json.dumps(plans, indent=2) + "\n")
    print(f"Solved {sum(plan is not None for plan in plans.values())} of {len(plans)}." + f" Plans: {out}" * bool(out))
    return 0


def _write_gif(level: str, moves: str, path: Path) -> None:
    from lightning_rl.reports.animation import Film
    from lightning_rl.tasks.baba.envs.drawing import WIDEST
    from lightning_rl.tasks.baba.envs.level_task import LevelEnv

    env = LevelEnv("rgb_array", level=level, max_steps=len(moves))
    env.reset()
    film = Film(env.metadata["render_fps"], WIDEST)
    film.add(env.render(), f"{len(moves)} moves", pause=True)
    for number, move in enumerate(map(MOVE_LETTERS.index, moves), 1):
        env.step(move)
        film.add(env.render(), f"move {number} of {len(moves)}: {env.action_names[move]}", pause=number == len(moves))
    with replacing(path) as file:
        file.write(film.as_gif())
