"""The settings that are timed, in Stable-Baselines3's names. Every library gets the same."""

from typing import Literal, NamedTuple

BUDGET = 1_000_000
"""A row times the beginning of a run of this many steps."""

type Options = dict[str, float]

ON_POLICY: Options = {"gamma": 0.99, "ent_coef": 0.0, "vf_coef": 0.5, "max_grad_norm": 0.5, "learning_rate": 1e-3}
PPO = ON_POLICY | {"gae_lambda": 0.95, "clip_range": 0.2, "normalize_advantage": True}
A2C = ON_POLICY | {"gae_lambda": 1.0, "n_steps": 5}
OFF_POLICY: Options = {"gamma": 0.99, "buffer_size": 100_000, "learning_starts": 768, "n_steps": 1}
DQN = OFF_POLICY | {"exploration_fraction": 0.002, "exploration_final_eps": 0.04, "target_update_interval": 256}
SAC = OFF_POLICY | {"learning_rate": 3e-4, "batch_size": 256}
CHEETAH, PONG, BABYAI = "HalfCheetah-v5", "ale_py:ALE/Pong-v5", "minigrid:BabyAI-GoToLocal-v0"


class Row(NamedTuple):
    title: str
    algorithm: str
    n_envs: int
    steps: int
    options: Options
    warm_up: int = 1_024
    """Steps before the clock starts. They take in each library's first updates, and so its compiling."""
    env: str = "CartPole-v1"
    net_arch: tuple[int, ...] = (64, 64)
    network: Literal["mlp", "cnn", "lstm", "gru", "residual"] = "mlp"
    precision: str = "32-true"
    """This library's. The peers have no such option."""

    @property
    def peers(self) -> list[str]:
        """SBX has no A2C, no memory and no torch networks. On images its PPO has two CNNs, not a shared one."""
        return ["sb3", "sbx"] if self.algorithm != "A2C" and self.network == "mlp" else ["sb3"]


def _ppo(n_envs: int, n_steps: int, batch_size: int, n_epochs: int, steps: int, **more: float) -> Row:
    title = f"PPO, {n_envs} x {n_steps}, minibatch {batch_size}, {n_epochs} epochs"
    options = PPO | {"n_steps": n_steps, "batch_size": batch_size, "n_epochs": n_epochs} | more
    return Row(title, "PPO", n_envs, steps, options, max(n_envs * n_steps, 1_024))


def _dqn(width: int, train_freq: int, gradient_steps: int, batch_size: int, rate: float, steps: int) -> Row:
    options = DQN | {"train_freq": train_freq, "gradient_steps": gradient_steps, "batch_size": batch_size}
    title = f"DQN {width}x{width}, {gradient_steps} x {batch_size} every {train_freq} steps"
    return Row(title, "DQN", 1, steps, options | {"learning_rate": rate}, net_arch=(width, width))


def _on(row: Row, name: str, **changes: object) -> Row:
    return row._replace(title=f"{name}: {row.title}", **changes)


_RECURRENT = _ppo(8, 128, 256, 4, 8_192)
_PONG = _ppo(32, 32, 256, 4, 3_072, learning_rate=5e-4)._replace(env=PONG, network="cnn", net_arch=())
_PONG_DQN = _dqn(0, 4, 1, 32, 1e-4, 2_048)._replace(env=PONG, network="cnn", net_arch=())

CARTPOLE = {
    "ppo_1": _ppo(1, 2048, 64, 10, 10_240),
    "ppo_4": _ppo(4, 128, 128, 4, 20_480),
    "ppo_8": _ppo(8, 32, 256, 20, 15_360),
    "ppo_64": _ppo(64, 128, 2048, 4, 122_880),
    "lstm": _RECURRENT._replace(title=f"{_RECURRENT.title}, LSTM 64", network="lstm"),
    "a2c": Row("A2C, 8 x 5", "A2C", 8, 30_000, A2C),
    "dqn": _dqn(64, 4, 1, 32, 1e-3, 8_192),
    "dqn_256": _dqn(256, 256, 128, 64, 2.3e-3, 5_120),
}
REAL_WORK = {
    "sac": Row("HalfCheetah: SAC 256x256", "SAC", 1, 2_048, SAC, env=CHEETAH, net_arch=(256, 256)),
    "td3": Row("HalfCheetah: TD3 256x256", "TD3", 1, 2_048, SAC, env=CHEETAH, net_arch=(256, 256)),
    "cheetah_ppo": _on(_ppo(1, 2048, 64, 10, 8_192, learning_rate=3e-4), "HalfCheetah", env=CHEETAH),
    "pong_ppo": _on(_PONG, "Pong"),
    "pong_bf16": _on(_PONG, "Pong, bf16", precision="bf16-mixed"),
    "pong_dqn": _PONG_DQN._replace(title="Pong: DQN, 1 x 32 every 4 steps"),
    "babyai": _on(_ppo(16, 128, 256, 4, 8_192), "BabyAI GoToLocal", env=BABYAI),
    "popgym": _on(_RECURRENT, "POPGym, GRU 64", env="popgym:popgym-RepeatPreviousEasy-v0", network="gru"),
    "residual": _on(
        _ppo(8, 128, 128, 4, 10_240), "Acrobot, a user's network", env="Acrobot-v1", network="residual", net_arch=()
    ),
}
ROWS = CARTPOLE | REAL_WORK
