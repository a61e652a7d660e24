"""This library alone: its engines, its overhead, and its commands."""

import contextlib
import io
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

import lightning_rl
from lightning_rl.algorithms import Algorithm
from lightning_rl.cli.configs import shipped_configs
from lightning_rl.cli.main import main
from lightning_rl.data.evaluation import Evaluator
from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.runs.folder import RunFolder
from reproduce.tables import table

COMMAND = [sys.executable, "-m", "lightning_rl"]
PARTICLES = "lightning_rl.tasks.particles.parallel_env"
PREFIX_SECONDS = 2.0


def seconds(action: Callable[[], Any], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return median(times)


def quietly(*args: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        if main(list(map(str, args))):
            raise RuntimeError(errors.getvalue())


def _steps_a_second(recipe: EnvRecipe, n_envs: int, n_steps: int) -> float:
    """With random actions, and with its observations, its checks and its resets."""
    env, rng = recipe.make(n_envs), np.random.default_rng(0)
    env.reset(np.arange(n_envs))
    ((name, (agents, _, space)),) = env.groups.items()
    actions = rng.integers(space.n, size=(n_steps, n_envs, len(agents)))

    def play() -> None:
        for action in actions:
            if len(rows := env.step({name: action}).done.nonzero()[0]):
                env.reset(rows)

    return n_envs * n_steps / seconds(play)


def engines() -> Iterator[tuple[str, str]]:
    mpe2 = _steps_a_second(EnvRecipe("mpe2.simple_reference_v3"), 16, 250)
    rows = [["mpe2 `simple_reference`, 2 agents", 16, f"{mpe2:,.0f}", ""]]
    for title, recipe in {
        "The particle world, 2 agents and 3 landmarks": EnvRecipe(PARTICLES, {"n_agents": 2, "n_landmarks": 3}),
        "The particle world, 3 agents": EnvRecipe(PARTICLES),
        "`BabaInternal-v0`, 10x10": EnvRecipe("lightning_rl/BabaInternal-v0"),
        "`BabaLevel-v0`, 10x9, with 32 channels": EnvRecipe("lightning_rl/BabaLevel-v0"),
    }.items():
        speed = _steps_a_second(recipe, 1_024, 250)
        rows.append([title, "1,024", f"{speed:,.0f}", f"{speed / mpe2:.0f}x" * (recipe.name == PARTICLES)])
    yield "engines", table(["Environment", "Copies", "Steps/s", "Over mpe2"], rows)


class Enough(Exception):
    pass


def first_seconds(*args: str) -> tuple[float, float]:
    """Steps/s, and the loop's other time as a share of training, over a run's first seconds after its first round."""
    first: list[float] = []
    outcome: list[float] = []
    validating = [0.0]
    step, validate = Algorithm.on_train_batch_start, Evaluator.validate

    def timed_validate(*given: Any) -> Any:
        started, scores = time.perf_counter(), validate(*given)
        validating[0] += time.perf_counter() - started
        return scores

    def before_step(model: Any, *given: Any) -> None:
        now = [time.perf_counter() - validating[0], model.clock.train_seconds, model.clock.env_steps]
        if model.clock.env_steps:
            first[:] = first or now
            wall, training, steps = np.subtract(now, first)
            outcome[:] = (steps / training, wall / training - 1) if training else ()
            if training > PREFIX_SECONDS:
                raise Enough
        step(model, *given)

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(Algorithm, "on_train_batch_start", before_step),
        patch.object(Evaluator, "validate", timed_validate),
        contextlib.suppress(Enough),
    ):
        quietly("fit", *args, f"--run_dir={folder}", "--trainer.accelerator=cpu", "--report=false")
    return outcome[0], outcome[1]


def overhead(checkout: Path | None) -> Iterator[tuple[str, str]]:
    rows = []
    for name in shipped_configs():
        needs_checkout = name.startswith(("saving_john", "machine_of_death"))
        if (needs_checkout and not checkout) or (name.startswith("textworld") and not find_spec("textworld")):
            continue
        options = [f"--model.env_kwargs.checkout={checkout}"] * needs_checkout
        speed, share = first_seconds(f"--config={name}", "--model.evaluation.validation_episodes=1", *options)
        rows.append([f"`{name}`", f"{speed:,.0f}", f"{share:.1%}"])
        print(*rows[-1], file=sys.stderr)
    half = -(-len(rows) // 2)
    pairs = [left + right for left, right in zip(rows[:half], [*rows[half:], [""] * 3], strict=False)]
    yield "overhead", table(["Config", "Steps/s", "Overhead"] * 2, pairs)


def _run(*args: object) -> None:
    subprocess.run([*COMMAND, *map(str, args)], check=True, capture_output=True, input=b"q")


def _to_99_percent(folder: Path, seed: int) -> float:
    """The clock stops when the results are written. Held-out levels play no part in when training ends."""
    started = time.time()
    _run(
        "fit",
        "--config=baba_internal",
        f"--seed_everything={seed}",
        f"--run_dir={folder}",
        "--trainer.devices=2",
        "--report=false",
    )
    run = RunFolder(folder)
    assert run.read_results()["metrics"]["test/held_out/success"] >= 0.99
    return run.results.stat().st_mtime - started


def commands() -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as scratch:
        root, rows = Path(scratch), []

        def timed(title: str, *args: object, repeats: int = 3) -> float:
            took = seconds(partial(_run, *args), repeats)
            rows.append([title, f"{took:.2f} s"])
            print(*rows[-1], file=sys.stderr)
            return took

        timed("`--help`", "--help")
        timed("`list`", "list")
        for config in ("baba_internal", "home_dqn", "story_drrn", "bandit_cups"):
            timed(f"`play --config {config}`, to quitting at once", "play", f"--config={config}")
        took = median(_to_99_percent(root / f"baba/seed_{seed}", seed) for seed in range(3))
        rows.append(
            ["`fit --config baba_internal --trainer.devices 2`, to results with 99% on held-out rules", f"{took:.1f} s"]
        )
        last = root / "baba/seed_0/checkpoints/last.ckpt"
        timed("`test` of that run: 8,000 episodes", "test", f"--ckpt_path={last}", repeats=1)
        timed("`report` of that run", "report", root / "baba/seed_0", repeats=1)
        for copy in range(3, 50):
            config = shutil.copytree(root / "baba/seed_0", root / f"baba/seed_{copy}") / "config.yaml"
            config.write_text(config.read_text().replace("seed_everything: 0", f"seed_everything: {copy}"))
        timed("`report` of 50 such runs", "report", root / "baba", repeats=1)
        sweep = ["sweep", "--config=cartpole_a2c", "--seeds", 0, 1, "--report=false"]
        one, two = (
            timed(
                f"`sweep --config cartpole_a2c --seeds 0 1 --jobs {n}`",
                *sweep,
                f"--jobs={n}",
                f"--run_dir={root}/{n}",
                repeats=1,
            )
            for n in (1, 2)
        )
        rows[-1][1] += f", or {one / two:.2f}x"
        torch.set_num_threads(1)
        for name, path in {"baba_internal": last, "cartpole_a2c": root / "1/seed_0/checkpoints/last.ckpt"}.items():
            rows.append([f"`load` of `{name}`, after the import", f"{seconds(partial(lightning_rl.load, path)):.2f} s"])
            agent = lightning_rl.load(path)
            observation, _ = agent.model.recipe.make_one().reset(seed=0)
            rows.append(
                [
                    "`predict` on one observation of it",
                    f"{seconds(partial(agent.predict, observation), 1_001) * 1e6:.0f} µs",
                ]
            )
    yield "commands", table(["Command", "Time"], rows)
