"""One timed run of one library on one row, in this process: `python -m benchmarks.contestants LIBRARY ROW SEED`.

No library evaluates while the clock runs.
"""

import json
import math
import sys
import tempfile
from importlib import import_module
from statistics import fmean

from benchmarks.rows import BABYAI, BUDGET, PONG, ROWS, Row
from benchmarks.stopwatch import Stopwatch, report

UNSTUCK = {"repeat_action_probability": 0.0}


def time_fit(args: list[str], watch: Stopwatch) -> None:
    """Through the command line, with its default logging, progress and checkpoints."""
    from lightning_rl.cli.main import import_lasting, main

    import_lasting("lightning_rl.cli.fit")
    import_module("benchmarks.callbacks").Timed.watch = watch
    quick = [f"--model.evaluation.{option}" for option in ("validations=0", "episodes=1", "episode_limit=10")]
    with tempfile.TemporaryDirectory() as run_dir:
        timed = [f"--run_dir={run_dir}", "--report=false", "--trainer.callbacks+=benchmarks.callbacks.Timed"]
        if main(["fit", *args, *quick, *timed]):
            sys.exit(1)


def lightning_rl(row: Row, seed: int, watch: Stopwatch) -> None:
    recurrent = row.network in ("lstm", "gru")
    policy = {"net_arch": row.net_arch, "normalize_observations": False} | {
        "cnn": {"encoder": {"class_path": "lightning_rl.networks.SpaceEncoder", "init_args": {"image_features": 512}}},
        "residual": {"encoder": {"class_path": "benchmarks.callbacks.ResidualEncoder"}},
    }.get(row.network, {"memory": row.network} if recurrent else {})
    options = row.options | {"n_envs": row.n_envs, "total_timesteps": BUDGET, "policy": {"init_args": policy}}
    # SB3 keeps the critic's gradient out of a shared LSTM. Here it flows in, and unscaled it would drown the actor's.
    options |= {"normalize_rewards": recurrent}
    options |= {
        "DQN": {"double": False, "huber": True},
        "PPO": {"optimizer_kwargs": {"eps": 1e-5}},
        "A2C": {"optimizer_kwargs": {"eps": 1e-5}},
        "TD3": {"action_noise": 0.0},
    }.get(row.algorithm, {})
    options |= {
        PONG: {"env_kwargs": UNSTUCK, "env_wrappers": ["lightning_rl.envs.atari.StandardAtari"]},
        BABYAI: {"env_wrappers": ["minigrid.wrappers.FlatObsWrapper"]},
    }.get(row.env, {})
    args = [f"--model={row.algorithm}", f"--model.env={row.env}", f"--seed_everything={seed}"]
    args += ["--trainer.accelerator=cpu", f"--trainer.precision={row.precision}"]
    time_fit([*args, *(f"--model.{name}={json.dumps(value)}" for name, value in options.items())], watch)


def stable_baselines(row: Row, seed: int, watch: Stopwatch, package: str) -> None:
    import torch
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack

    from benchmarks.user_network import Residual

    torch.set_num_threads(1)
    network: dict[str, object] = {"net_arch": list(row.net_arch)}
    algorithm, policy = getattr(import_module(package), row.algorithm), "MlpPolicy"
    if row.network in ("lstm", "gru"):  # it has no GRU
        algorithm, policy = import_module("sb3_contrib").RecurrentPPO, "MlpLstmPolicy"
        network |= {"lstm_hidden_size": 64, "shared_lstm": True, "enable_critic_lstm": False}
    network |= {"features_extractor_class": Residual} if row.network == "residual" else {}
    if row.env == PONG:
        env = VecFrameStack(make_atari_env(PONG, row.n_envs, seed, env_kwargs=UNSTUCK | {"frameskip": 1}), 4)
        policy, network = "CnnPolicy", {}
    else:
        wrapper = import_module("minigrid.wrappers").FlatObsWrapper if row.env == BABYAI else None
        env = make_vec_env(row.env, row.n_envs, seed, wrapper_class=wrapper)
    options = row.options | ({"use_rms_prop": False} if row.algorithm == "A2C" else {})
    model = algorithm(policy, env, seed=seed, device="cpu", policy_kwargs=network, **options)

    class Timed(BaseCallback):
        def _on_rollout_start(self) -> None:
            watch.tick(steps := self.model.num_timesteps)
            if steps >= watch.last:
                watch.stop(steps)

        def _on_step(self) -> bool:
            return not watch.figures

    model.learn(BUDGET, callback=Timed())
    returns = [reward for rewards in env.env_method("get_episode_rewards") for reward in rewards]
    # For PPO these libraries count epochs.
    per_epoch = row.n_envs * row.options["n_steps"] // row.options["batch_size"] if row.algorithm == "PPO" else 1
    watch.figures |= {"return": fmean(returns or [math.nan]), "updates": model._n_updates * per_epoch}


if __name__ == "__main__":
    library, row, seed = sys.argv[1], ROWS[sys.argv[2]], int(sys.argv[3])
    stopwatch = Stopwatch(row.warm_up, row.steps)
    if library == "ours":
        lightning_rl(row, seed, stopwatch)
    else:
        stable_baselines(row, seed, stopwatch, {"sb3": "stable_baselines3", "sbx": "sbx"}[library])
    report(stopwatch.figures)
