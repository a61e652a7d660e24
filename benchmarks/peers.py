"""This library beside its peers, each run in a process of its own, on one core."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from statistics import fmean, geometric_mean, median

from benchmarks.rows import CARTPOLE, ROWS
from reproduce.pages import ROOT
from reproduce.results import table

NAMES = {"ours": "Here", "sb3": "SB3", "sbx": "SBX"}
PACKAGES = ("stable-baselines3==2.9.2", "sb3-contrib==2.9.2", "sbx-rl==0.28.0", "torchrl>=0.10,<0.12", "tqdm")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"}

type Runs = list[dict[str, float]]
type Tables = Iterator[tuple[str, str]]


def install_peers() -> str:
    """In an environment of their own, since they bring JAX and TorchRL. Returns its Python."""
    folder = ROOT / ".venv" / "peers"
    pip = [str(folder / "bin" / "python"), "-m", "pip", "install", "--quiet"]
    if not (folder / "installed").exists():
        print(f"Installing the peers in {folder}. This happens once.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        own = ["--editable", f"{ROOT}[ale-py,minigrid,mujoco,popgym]"]
        subprocess.run([*pip, "--constraint", ROOT / "requirements.txt", *PACKAGES, *own], check=True)
        # Its other dependencies are for videos, and for a command line that is not used here.
        subprocess.run([*pip, "--no-deps", "benchmarl==1.5.2"], check=True)
        (folder / "installed").touch()
    return pip[0]


def on_one_core() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


def _run(python: str, module: str, args: Sequence[str], cache: str) -> dict[str, float]:
    command, started = [python, "-m", f"benchmarks.{module}", *args], time.time()
    variables = os.environ | ONE_THREAD | {"TORCHINDUCTOR_CACHE_DIR": cache}
    child = subprocess.run(command, capture_output=True, text=True, env=variables, preexec_fn=on_one_core, cwd=ROOT)
    if child.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{child.stderr}")
    figures = json.loads(child.stdout.splitlines()[-1])
    figures |= {"start_up": figures.pop("warm_at", math.nan) - started}
    print(*args, json.dumps(figures), file=sys.stderr, flush=True)
    return figures


def _in_turn(libraries: Sequence[str], peers: str, module: str, *args: str, repeats: int) -> dict[str, Runs]:
    """The first seed finds torch's cache of compiled code empty, and the others find it warm."""
    runs: dict[str, Runs] = {library: [] for library in libraries}
    with tempfile.TemporaryDirectory() as cache:
        for seed in range(repeats):
            for library in libraries:
                python = sys.executable if library == "ours" else peers
                runs[library].append(_run(python, module, [library, *args, str(seed)], cache))
    return runs


def _median(runs: Runs, figure: str = "steps_per_second") -> float:
    return median([run[figure] for run in runs] or [math.nan])


def _mean_return(runs: Runs) -> float:
    return fmean([run["return"] for run in runs] or [math.nan])


def _cell(value: float, form: str = ",.0f") -> str:
    return "" if math.isnan(value) else format(value, form)


def _agree(runs: dict[str, Runs]) -> str:
    """As many updates for each step as a peer, and returns that reach some seed of a peer's, or a tenth of it short."""
    ours, theirs = runs["ours"], [run for library in runs.keys() - {"ours"} for run in runs[library]]
    pace, their_pace = (median(run["updates"] / run["steps"] for run in each) for each in (ours, theirs))
    least = min(run["return"] for run in theirs)
    return "**NO**" if pace < 0.99 * their_pace or _mean_return(ours) < least - 0.1 * abs(least) else "yes"


def side_by_side(peers: str, names: Sequence[str], repeats: int) -> Tables:
    measured = {
        name: _in_turn(["ours", *ROWS[name].peers], peers, "contestants", name, repeats=repeats) for name in names
    }
    yield from tables_of(measured)


def tables_of(measured: dict[str, dict[str, Runs]]) -> Tables:
    speeds, ratios, details = {}, {}, []
    for name, runs in measured.items():
        own, sb3, sbx = rates = [_median(runs.get(library, [])) for library in NAMES]
        ratios[name] = own / sb3, own / (sbx if sbx > sb3 else sb3)
        speeds[name] = [ROWS[name].title, *map(_cell, rates), *(f"{ratio:.2f}" for ratio in ratios[name])]
        starts = (runs["ours"][:1], runs["ours"][1:], runs["sb3"], runs.get("sbx", []))
        returns = (_cell(_mean_return(runs.get(library, [])), ".3g") for library in NAMES)
        details.append([ROWS[name].title, *(_cell(_median(x, "start_up")) for x in starts), *returns, _agree(runs)])
    header = ["Steps a second", *NAMES.values(), "Over SB3", "Over the faster"]
    if small := [name for name in measured if name in CARTPOLE]:
        means = [f"{geometric_mean(column):.2f}" for column in zip(*map(ratios.get, small), strict=True)]
        yield "speeds", table(header, [*map(speeds.get, small), ["Geometric mean", "", "", "", *means]])
    if real := [speeds[name] for name in measured if name not in CARTPOLE]:
        yield "real_work", table(header, real)
    header = ["Row", "Start here, cold", "Warm", "SB3", "SBX", "Return here", "SB3", "SBX", "Agree"]
    yield "start_up", table(header, details)


def marl(peers: str, repeats: int) -> Tables:
    runs = _in_turn(("ours", "benchmarl"), peers, "marl", repeats=repeats)
    ours, theirs = map(_median, runs.values())
    returns = (f"{_mean_return(each):.3g}" for each in runs.values())
    header = ["Steps a second here", "BenchMARL", "Ratio", "Return here", "BenchMARL", "Agree"]
    yield "marl", table(header, [[_cell(ours), _cell(theirs), f"{ours / theirs:.2f}", *returns, _agree(runs)]], 0)


def whole_runs(task: str, peers: str, repeats: int) -> Tables:
    yield task, whole_run_table(_in_turn(("ours", "sb3"), peers, "whole_runs", task, repeats=repeats))


def whole_run_table(runs: dict[str, Runs]) -> str:
    seeds = [f"Seed {seed}" for seed in range(len(runs["ours"]))]
    rows = [
        [f"{title}, {NAMES[library].replace('Here', 'here')}", *map(_cell, (*values, fmean(values)))]
        for title, figure in (("Test return", "return"), ("Processor seconds", "processor_seconds"))
        for library in runs
        if (values := [run[figure] for run in runs[library]])
    ]
    return table(["", *seeds, "Mean"], rows)
