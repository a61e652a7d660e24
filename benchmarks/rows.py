"""The settings that are timed, on CartPole-v1, in Stable-Baselines3's names. Every library gets the same."""

from typing import Any, NamedTuple

ON_POLICY = {"gamma": 0.99, "ent_coef": 0.0, "vf_coef": 0.5, "max_grad_norm": 0.5}
PPO = ON_POLICY | {"learning_rate": 1e-3, "gae_lambda": 0.95, "clip_range": 0.2, "normalize_advantage": True}
A2C = ON_POLICY | {"learning_rate": 1e-3, "gae_lambda": 1.0, "n_steps": 5}
DQN = {
    "gamma": 0.99,
    "buffer_size": 100_000,
    "learning_starts": 1_000,
    "exploration_fraction": 0.16,
    "exploration_final_eps": 0.04,
    "n_steps": 1,
}


class Row(NamedTuple):
    title: str
    algorithm: str
    n_envs: int
    steps: int
    options: dict[str, Any]
    warm_up: int
    """Steps before the clock starts. They take in each library's first updates, and so its compiling."""
    width: int = 64
    lstm: bool = False
    batched: bool = False
    """This library alone takes Gymnasium's batched CartPole. The peers' figures are those of the plain row."""


def _ppo(n_envs: int, n_steps: int, batch_size: int, n_epochs: int, steps: int, **more: bool) -> Row:
    title = f"PPO, {n_envs} x {n_steps}, minibatch {batch_size}, {n_epochs} epochs"
    title += ", LSTM 64" * more.get("lstm", False) + ", batched CartPole" * more.get("batched", False)
    options = PPO | {"n_steps": n_steps, "batch_size": batch_size, "n_epochs": n_epochs}
    return Row(title, "PPO", n_envs, steps, options, 2 * n_envs * n_steps, **more)


def _dqn(width: int, train_freq: int, gradient_steps: int, batch_size: int, rate: float, sync: int, steps: int) -> Row:
    options = DQN | {"train_freq": train_freq, "gradient_steps": gradient_steps, "batch_size": batch_size}
    title = f"DQN {width}x{width}, {gradient_steps} x {batch_size} every {train_freq} steps"
    return Row(title, "DQN", 1, steps, options | {"learning_rate": rate, "target_update_interval": sync}, 1_536, width)


ROWS = {
    "ppo_1": _ppo(1, 2048, 64, 10, 12_288),
    "ppo_4": _ppo(4, 128, 128, 4, 30_720),
    "ppo_8": _ppo(8, 32, 256, 20, 17_920),
    "ppo_64": _ppo(64, 128, 2048, 4, 204_800),
    "lstm": _ppo(8, 128, 256, 4, 10_240, lstm=True),
    "a2c": Row("A2C, 8 x 5", "A2C", 8, 40_000, A2C, 400),
    "dqn": _dqn(64, 4, 1, 32, 1e-3, 256, 10_240),
    "dqn_256": _dqn(256, 256, 128, 64, 2.3e-3, 256, 6_656),
    "ppo_64_batched": _ppo(64, 128, 2048, 4, 204_800, batched=True),
}
