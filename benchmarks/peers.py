"""This library beside its peers, each run in a process of its own, on one core."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from statistics import fmean, geometric_mean, median

from benchmarks.rows import ROWS
from reproduce.pages import ROOT
from reproduce.tables import table

NAMES = {"eager": "Plain", "compiled": "Compiled", "sb3": "SB3", "sbx": "SBX", "benchmarl": "BenchMARL"}
OURS = ("eager", "compiled")
PACKAGES = ("stable-baselines3==2.9.2", "sb3-contrib==2.9.2", "sbx-rl==0.28.0", "torchrl>=0.10,<0.12", "tqdm")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"}
Runs = list[dict[str, float]]


def install_peers() -> str:
    """In an environment of their own, since they bring JAX and TorchRL. Returns its Python."""
    folder = ROOT / ".venv" / "peers"
    pip = [str(folder / "bin" / "python"), "-m", "pip", "install", "--quiet"]
    if not (folder / "installed").exists():
        print(f"Installing the peers in {folder}. This happens once.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([*pip, "--constraint", ROOT / "requirements.txt", *PACKAGES, "--editable", ROOT], check=True)
        # Its other dependencies are for videos, and for a command line that is not used here.
        subprocess.run([*pip, "--no-deps", "benchmarl==1.5.2"], check=True)
        (folder / "installed").touch()
    return pip[0]


def _on_one_core() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


def _in_turn(libraries: Sequence[str], peers: str, module: str, *args: str, repeats: int) -> dict[str, Runs]:
    runs: dict[str, Runs] = {library: [] for library in libraries}
    for seed in range(repeats):
        for library in libraries:
            command = [sys.executable if library in OURS else peers, "-m", module, library, *args, str(seed)]
            started = time.time()
            child = subprocess.run(
                command, capture_output=True, text=True, env=os.environ | ONE_THREAD, preexec_fn=_on_one_core, cwd=ROOT
            )
            if child.returncode:
                sys.exit(f"{' '.join(command)} failed:\n{child.stderr}")
            figures = json.loads(child.stdout.splitlines()[-1])
            runs[library].append(figures | {"start_up": figures["warm_at"] - started})
            print(
                *args,
                library,
                seed,
                {name: round(value, 1) for name, value in runs[library][-1].items() if name != "warm_at"},
                file=sys.stderr,
            )
    return runs


def _median(runs: Runs, figure: str = "steps_per_second") -> float:
    return median(run[figure] for run in runs)


def _agree(runs: dict[str, Runs]) -> bool:
    """As many updates as a peer, and returns that reach some seed of a peer's, or a tenth of it short."""
    theirs = [run for library in runs.keys() - set(OURS) for run in runs[library]]
    least = min(run["return"] for run in theirs)
    return all(
        _median(runs[library], "updates") >= 0.99 * _median(theirs, "updates")
        and fmean(run["return"] for run in runs[library]) >= least - 0.1 * abs(least)
        for library in runs.keys() & set(OURS)
    )


def _returns(runs: dict[str, Runs], libraries: Sequence[str]) -> list[str]:
    means = [f"{fmean(run['return'] for run in runs[name]):.4g}" if name in runs else "" for name in libraries]
    return [f"{_median(runs['eager'], 'updates'):,.0f}", *means, "yes" if _agree(runs) else "**NO**"]


def cartpole(peers: str, names: Sequence[str], repeats: int) -> Iterator[tuple[str, str]]:
    libraries, measured = (*OURS, "sb3", "sbx"), dict[str, dict[str, Runs]]()
    for name in names:
        row, plain = ROWS[name], measured.get(name.removesuffix("_batched"), {})
        rivals = ["sb3"] + ["sbx"] * (row.algorithm != "A2C" and not row.lstm)
        known = {rival: plain[rival] for rival in rivals if rival in plain}
        wanted = [library for library in (*OURS, *rivals) if library not in known]
        measured[name] = _in_turn(wanted, peers, "benchmarks.contestants", name, repeats=repeats) | known
    speeds, ratios = [], []
    for name, runs in measured.items():
        fastest = max(_median(runs[library]) for library in runs.keys() - set(OURS))
        own = [_median(runs[library]) / rival for rival in (_median(runs["sb3"]), fastest) for library in OURS]
        ratios += [own] * (not ROWS[name].batched)
        cells = [f"{_median(runs[library]):,.0f}" if library in runs else "" for library in libraries]
        speeds.append(
            [ROWS[name].title, *cells, "{:.2f} / {:.2f}".format(*own[:2]), "{:.2f} / {:.2f}".format(*own[2:])]
        )
    if means := [geometric_mean(column) for column in zip(*ratios, strict=True)]:
        speeds.append(
            [
                "Geometric mean of the plain rows",
                *[""] * 4,
                "{:.2f} / {:.2f}".format(*means[:2]),
                "{:.2f} / {:.2f}".format(*means[2:]),
            ]
        )
    titles = [NAMES[library] for library in libraries]
    yield "speeds", table(["Steps/s", *titles, "Over SB3", "Over the faster peer"], speeds)
    rows = [[ROWS[name].title, *_returns(runs, libraries)] for name, runs in measured.items()]
    yield "returns", table(["Mean return in training", "Updates", *titles, "Agree"], rows)
    pooled = [[run for runs in measured.values() for run in runs.get(library, ())] for library in libraries]
    rows = [
        [title, *(f"{summary([run[figure] for run in runs]):.{digits}f}" if runs else "" for runs in pooled)]
        for title, figure, summary, digits in (
            ("Start-up, median, in s", "start_up", median, 1),
            ("Start-up, longest, in s", "start_up", max, 1),
            ("Peak memory, median, in MB", "megabytes", median, 0),
        )
    ]
    yield "start_up", table(["Over all rows", *titles], rows)


def marl(peers: str, repeats: int) -> Iterator[tuple[str, str]]:
    runs = _in_turn(libraries := ("eager", "benchmarl"), peers, "benchmarks.marl", repeats=repeats)
    ours, theirs = (_median(runs[library]) for library in libraries)
    header = ["Steps/s here", "BenchMARL", "Ratio", "Updates", "Return here", "BenchMARL", "Agree"]
    yield (
        "marl",
        table(header, [[f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}", *_returns(runs, libraries)]], 0),
    )
