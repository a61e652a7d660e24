"""Time this library, beside its peers and alone, and print the tables of docs/benchmarks.md. Leave the machine idle."""

import argparse
import sys
from pathlib import Path

import torch

from benchmarks import commands, own, peers, saving, scale
from benchmarks.rows import ROWS
from reproduce.pages import put_table

PARTS = ("rows", "marl", "cartpole", "cheetah", "engines", "overhead", "commands", "scale", "saving")


def usual_rows() -> list[str]:
    """A processor without bf16 would imitate it, very slowly."""
    has_bf16 = any(value for name, value in torch.cpu.get_capabilities().items() if "bf16" in name)
    return [name for name, row in ROWS.items() if has_bf16 or row.precision == "32-true"]


def main() -> int:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=usual_rows(), help="Of the part `rows`.")
    parser.add_argument("--repeats", type=int, default=3, help="Seeds, whose median counts.")
    parser.add_argument("--peers", help="A Python that has the peers. By default they are installed under .venv.")
    parser.add_argument("--checkout", type=Path, help="A clone of github.com/jvking/text-games, for its two configs.")
    parser.add_argument("--write-docs", action="store_true", help="Put the tables into the docs.")
    options = parser.parse_args()

    def python() -> str:
        return options.peers or peers.install_peers()

    parts = {
        "rows": lambda: peers.side_by_side(python(), options.rows, options.repeats),
        "marl": lambda: peers.marl(python(), options.repeats),
        "cartpole": lambda: peers.whole_runs("cartpole", python(), options.repeats),
        "cheetah": lambda: peers.whole_runs("cheetah", python(), options.repeats),
        "overhead": lambda: own.overhead(options.checkout),
    } | {"engines": own.engines, "commands": commands.commands, "scale": scale.scale, "saving": saving.saving}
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
