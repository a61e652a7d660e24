"""Each command and each way to act, on one core, at a usual size and at ten times that."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gymnasium
import torch

import lightning_rl
from benchmarks.own import quietly, seconds
from benchmarks.peers import on_one_core
from reproduce.results import table

BABA = "--ckpt_path=baba/checkpoints/last.ckpt"
POLE = "--model=A2C --model.env=CartPole-v1 --report=false --model.evaluation.episodes=2"
ONCE = {
    "`--help`": "--help",
    "`list`": "list",
    "`play --config baba_internal`, to quitting at once": "play --config=baba_internal",
    "`play --config story_drrn`, to quitting at once": "play --config=story_drrn",
    "`fit --config baba_internal`, to its results": "fit --config=baba_internal --report=false --run_dir=baba",
}
SIZED = {
    "`fit` of A2C on CartPole: steps": (f"fit {POLE} --model.total_timesteps={{}}", 10_000),
    "`test` of `baba_internal`: episodes for each of four figures": (
        f"test {BABA} --model.evaluation.episodes={{}}",
        2_000,
    ),
    "`watch` of it: episodes": (f"watch {BABA} --episodes={{}}", 3),
    "`report` of it: runs": ("report runs_{}", 5),
    "`export` to ONNX: the width of two layers": (
        "export --ckpt_path=pole_{0}/checkpoints/last.ckpt --out={0}.onnx",
        64,
    ),
    "`tune`: trials of 1,000 steps": (
        f"tune {POLE} --model.total_timesteps=1000 --search=model.gamma=0.9:1 --jobs=1 --seeds=0 "
        "--trials={0} --run_dir=search_{0}",
        2,
    ),
}


def _timed(root: Path, line: str) -> str:
    command = [sys.executable, "-m", "lightning_rl", *line.split()]
    run = partial(subprocess.run, check=True, capture_output=True, input=b"q", cwd=root, preexec_fn=on_one_core)
    took = f"{seconds(partial(run, command), repeats=1):.1f} s"
    print(line, took, file=sys.stderr)
    return took


def _make_inputs(root: Path) -> None:
    for count in (5, 50):
        for seed in range(count):
            config = shutil.copytree(root / "baba", root / f"runs_{count}/seed_{seed}") / "config.yaml"
            config.write_text(config.read_text().replace("seed_everything: 0", f"seed_everything: {seed}"))
    for width in (64, 640):
        size = [f"--model.policy.net_arch=[{width},{width}]", "--model.total_timesteps=64"]
        quietly("fit", *POLE.split(), *size, f"--run_dir={root}/pole_{width}")


def _acting(root: Path) -> Iterator[list[str]]:
    def microseconds(act: partial[object]) -> str:
        return f"{seconds(act, 201) * 1e6:,.0f} µs"

    torch.set_num_threads(1)
    baba, *poles = (
        lightning_rl.load(root / f"{name}/checkpoints/last.ckpt") for name in ("baba", "pole_64", "pole_640")
    )
    calls = [partial(agent.predict, agent.make_env().reset(seed=0)[0]) for agent in poles]
    yield ["`predict` on CartPole: the width of two layers", "64", *map(microseconds, calls)]
    calls = [partial(baba.predict, baba.make_env(size=side).reset(seed=0)[0]) for side in (10, 32)]
    yield ["`predict` of `baba_internal`: cells", "100", *map(microseconds, calls)]
    batches = (gymnasium.vector.SyncVectorEnv([baba.make_env] * count).reset(seed=0)[0] for count in (32, 320))
    calls = [partial(baba.predict_batch, observations) for observations in batches]
    yield ["`predict_batch` of it: observations", "32", *map(microseconds, calls)]


def commands() -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        rows = [[title, "", _timed(root, line), ""] for title, line in ONCE.items()]
        _make_inputs(root)
        for title, (line, size) in SIZED.items():
            rows.append([title, f"{size:,}", *(_timed(root, line.format(each)) for each in (size, 10 * size))])
        rows += _acting(root)
    yield "commands", table(["Command", "Usual size", "Time", "At ten times the size"], rows)
