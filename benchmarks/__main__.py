"""Time this library, beside its peers and alone, and print the tables of docs/benchmarks.md. Leave the machine idle."""

import argparse
import sys
from pathlib import Path

from benchmarks import own, peers, pixels_and_robots, scale
from benchmarks.rows import ROWS
from reproduce.pages import put_table

PARTS = ("cartpole", "marl", "pong", "cheetah", "engines", "overhead", "commands", "scale")


def main() -> int:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="Of the cartpole part.")
    parser.add_argument("--repeats", type=int, default=3, help="Seeds, whose median counts.")
    parser.add_argument("--peers", help="A Python that has the peers. By default they are installed under .venv.")
    parser.add_argument("--checkout", type=Path, help="A clone of github.com/jvking/text-games, for its two configs.")
    parser.add_argument("--write-docs", action="store_true", help="Put the tables into the docs.")
    options = parser.parse_args()
    parts = {
        "cartpole": lambda: peers.cartpole(options.peers or peers.install_peers(), options.rows, options.repeats),
        "marl": lambda: peers.marl(options.peers or peers.install_peers(), options.repeats),
        "pong": lambda: pixels_and_robots.pong_table(options.repeats),
        "cheetah": lambda: pixels_and_robots.cheetah_table(options.repeats),
        "overhead": lambda: own.overhead(options.checkout),
    } | {"engines": own.engines, "commands": own.commands, "scale": scale.scale}
    disagree = False
    for part in options.parts:
        for name, table in parts[part]():
            print(f"\n{table}", flush=True)
            disagree |= "**NO**" in table
            if options.write_docs:
                put_table(name, table)
    return int(disagree)


if __name__ == "__main__":
    sys.exit(main())
