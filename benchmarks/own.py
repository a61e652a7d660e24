"""This library alone: its engines, and the speed and overhead of each config."""

import contextlib
import io
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np

from lightning_rl.algorithms import Algorithm
from lightning_rl.cli.configs import find_config, shipped_configs
from lightning_rl.cli.main import main
from lightning_rl.envs.recipe import EnvRecipe
from reproduce.results import table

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
    """Steps/s, and the loop's other time as a share of training, over a run's first seconds after its first update."""
    first: list[float] = []
    outcome: list[float] = []
    step = Algorithm.on_train_batch_start

    def before_step(model: Any, *given: Any) -> None:
        now = [time.perf_counter(), model.clock.train_seconds, model.clock.env_steps]
        if model.global_step:
            first[:] = first or now
            wall, training, steps = np.subtract(now, first)
            outcome[:] = (steps / training, wall / training - 1) if training else ()
            if training > PREFIX_SECONDS:
                raise Enough
        step(model, *given)

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(Algorithm, "on_train_batch_start", before_step),
        contextlib.suppress(Enough),
    ):
        quietly("fit", *args, f"--run_dir={folder}", "--trainer.accelerator=cpu", "--report=false")
    return outcome[0], outcome[1]


def overhead(checkout: Path | None) -> Iterator[tuple[str, str]]:
    rows = []
    for name in shipped_configs():
        needs_checkout = name.startswith(("saving_john", "machine_of_death"))
        extra = {"textworld": "textworld", "twx": "textworld_express"}.get(name.partition("_")[0])
        if (needs_checkout and not checkout) or (extra and not find_spec(extra)):
            continue
        options = [f"--model.env_kwargs.checkout={checkout}"] * needs_checkout
        options += ["--model.learning_starts=500"] * ("learning_starts" in find_config(name).read_text())
        options += ["--model.evaluation.validations=0", "--model.compile=false"]
        speed, share = first_seconds(f"--config={name}", *options)
        rows.append([f"`{name}`", f"{speed:,.0f}", f"{share:.1%}"])
        print(*rows[-1], file=sys.stderr)
    half = -(-len(rows) // 2)
    pairs = [left + right for left, right in zip(rows[:half], [*rows[half:], [""] * 3], strict=False)]
    yield "overhead", table(["Config", "Steps/s", "Overhead"] * 2, pairs)
