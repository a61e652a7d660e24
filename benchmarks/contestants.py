"""One timed run of one library on one row, in this process: `python -m benchmarks.contestants LIBRARY ROW SEED`.

The last line of output is JSON. No library evaluates while the clock runs.
"""

import json
import resource
import sys
import tempfile
import time
from typing import Any

from benchmarks.rows import ROWS, Row


class Stopwatch:
    """Times the steps after a row's warm-up."""

    def __init__(self, warm_up: int) -> None:
        self.warm_up, self.first = warm_up, (0, 0.0)

    def tick(self, steps: int) -> None:
        if steps >= self.warm_up and not self.first[0]:
            self.first = (steps, time.time())

    def stop(self, steps: int) -> None:
        self.figures = {
            "steps_per_second": (steps - self.first[0]) / (time.time() - self.first[1]),
            "warm_at": self.first[1],
        }


def time_fit(args: list[str], watch: Stopwatch) -> dict[str, float]:
    """Through the command line, with its default logging, progress and checkpoints."""
    from benchmarks import callbacks
    from lightning_rl.cli.main import main
    from lightning_rl.runs.folder import RunFolder

    callbacks.Timed.watch = watch
    with tempfile.TemporaryDirectory() as run_dir:
        quick = ["--model.evaluation.validations=0", "--model.evaluation.episodes=1", "--report=false"]
        if main(["fit", *args, *quick, f"--run_dir={run_dir}", "--trainer.callbacks+=benchmarks.callbacks.Timed"]):
            sys.exit(1)
        returns = callbacks.Timed.returns
        assert RunFolder(run_dir).last.exists()
    return {"return": returns.means().get("return", 0.0), "updates": callbacks.Timed.updates}


def lightning_rl(row: Row, seed: int, watch: Stopwatch, compile: bool) -> dict[str, float]:
    policy = {"net_arch": [row.width] * 2, "normalize_observations": False} | ({"memory": "lstm"} if row.lstm else {})
    options = row.options | {"n_envs": row.n_envs, "total_timesteps": row.steps, "compile": compile}
    # SB3 keeps the critic's gradient out of a shared LSTM. Here it flows in, and unscaled it would drown the actor's.
    options |= {"env": "CartPole-v1", "normalize_rewards": row.lstm, "policy": {"init_args": policy}}
    options |= {"double": False, "huber": True} if row.algorithm == "DQN" else {"optimizer_kwargs": {"eps": 1e-5}}
    options |= {"vectorized": True} if row.batched else {}
    args = [f"--model.{name}={json.dumps(value)}" for name, value in options.items()]
    args = [arg.replace('"CartPole-v1"', "CartPole-v1") for arg in args]
    return time_fit(
        [f"--model={row.algorithm}", f"--seed_everything={seed}", "--trainer.accelerator=cpu", *args], watch
    )


def stable_baselines(row: Row, seed: int, watch: Stopwatch, jax: bool) -> dict[str, float]:
    import numpy as np
    import stable_baselines3
    import torch
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)
    options: dict[str, Any] = row.options | {"policy_kwargs": {"net_arch": [row.width] * 2}}
    algorithm, policy = getattr(__import__("sbx") if jax else stable_baselines3, row.algorithm), "MlpPolicy"
    if row.lstm:
        algorithm, policy = __import__("sb3_contrib").RecurrentPPO, "MlpLstmPolicy"
        options["policy_kwargs"] |= {"lstm_hidden_size": 64, "shared_lstm": True, "enable_critic_lstm": False}
    if row.algorithm == "A2C":
        options["use_rms_prop"] = False
    env = make_vec_env("CartPole-v1", row.n_envs, seed=seed)
    model = algorithm(policy, env, seed=seed, device="cpu", **options)

    class Timed(BaseCallback):
        def _on_step(self) -> bool:
            return True

        def _on_rollout_start(self) -> None:
            watch.tick(self.model.num_timesteps)

    model.learn(row.steps, callback=Timed())
    watch.stop(model.num_timesteps)
    returns = [reward for monitor in env.envs for reward in monitor.get_episode_rewards()]
    # For PPO these libraries count epochs.
    per_epoch = row.n_envs * row.options["n_steps"] // row.options["batch_size"] if row.algorithm == "PPO" else 1
    return {"return": float(np.mean(returns)), "updates": model._n_updates * per_epoch}


def report(figures: dict[str, float]) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print("\n" + json.dumps(figures | {"megabytes": peak}))


if __name__ == "__main__":
    library, row, seed = sys.argv[1], ROWS[sys.argv[2]], int(sys.argv[3])
    watch = Stopwatch(row.warm_up)
    if library in ("eager", "compiled"):
        outcome = lightning_rl(row, seed, watch, compile=library == "compiled")
    else:
        outcome = stable_baselines(row, seed, watch, jax=library == "sbx")
    report(outcome | watch.figures)
