"""Run the studies, and write their tables and pictures into the docs. Finished runs are kept, and others resume."""

import argparse
import shlex
import sys
from fnmatch import fnmatch
from pathlib import Path

from lightning_rl.cli.main import main as command
from reproduce.pages import ROOT, put_table
from reproduce.plan import NEED_CHECKOUT, PLAN, Retest, Sweep
from reproduce.results import Runs
from reproduce.tables import TABLES


def commands(name: str, entry: Sweep | Retest, root: Path, checkout: Path | None) -> list[list[str]]:
    options = shlex.split(entry.options)
    if isinstance(entry, Retest):
        seeds = [path.parent for path in sorted((root / entry.source).glob("seed_*/results.json"))]
        return [
            ["test", f"--ckpt_path={seed}/checkpoints/last.ckpt", f"--run_dir={root / name / seed.name}", *options]
            for seed in seeds
            if not (root / name / seed.name / "results.json").exists()
        ]
    if name.startswith(NEED_CHECKOUT):
        if checkout is None:
            print(f"Skipping {name}, which needs --checkout.")
            return []
        options.append(f"--model.env_kwargs.checkout={checkout.resolve()}")
    seeds_option = ["--seeds", *map(str, range(entry.n_seeds))]
    return [["sweep", f"--config={entry.config}", f"--run_dir={root / name}", *seeds_option, *options]]


def plan_levels(root: Path, keke: Path) -> list[list[str]]:
    return [
        [
            "solve",
            str(keke / f"{name}.json"),
            "--seconds=1",
            f"--method={method}",
            f"--out={root}/keke/{name}_{method}.json",
        ]
        for name in ("demo", "levels")
        for method in ("novelty", "breadth_first", "random")
    ]


def write_docs(root: Path) -> None:
    from reproduce.pictures import PICTURES, draw

    for name, make in TABLES.items():
        try:
            put_table(name, make(Runs(root)))
        except FileNotFoundError as error:
            print(f"The table {name} is left as it is: there are no results for {error.filename or error}.")
    for names, wanted in PICTURES.items():
        if all(any((root / name).glob("seed_*/results.json")) for name in names):
            draw([root / name for name in names], wanted, ROOT / "docs" / "pictures")


def main() -> int:
    parser = argparse.ArgumentParser("scripts/reproduce", description=__doc__, epilog=f"Names: keke, {', '.join(PLAN)}")
    parser.add_argument("names", nargs="*", default=["*"], help="What to run, with * for any letters. By default, all.")
    parser.add_argument("--root", type=Path, default=ROOT / "logs" / "studies", help="Where the run folders go.")
    parser.add_argument("--checkout", type=Path, help="A clone of github.com/jvking/text-games.")
    parser.add_argument("--keke", type=Path, help="A folder with demo.json and levels.json, in the Keke format.")
    parser.add_argument("--docs-only", action="store_true", help="Run nothing.")
    options = parser.parse_args()
    for pattern in options.names:
        if not any(fnmatch(name, pattern) for name in ("keke", *PLAN)):
            parser.error(f"nothing is called {pattern}")
    for name in () if options.docs_only else ("keke", *PLAN):
        if not any(fnmatch(name, pattern) for pattern in options.names):
            continue
        if name == "keke":
            to_run = plan_levels(options.root, options.keke) if options.keke else []
        else:
            to_run = commands(name, PLAN[name], options.root, options.checkout)
        for args in to_run:
            print(f"\nlightning-rl {shlex.join(args)}", flush=True)
            if code := command(args):
                return code
    write_docs(options.root)
    return 0


if __name__ == "__main__":
    sys.exit(main())
