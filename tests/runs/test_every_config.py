"""Each shipped config joins these tests by being in `configs/`."""

import signal
from pathlib import Path

import pytest
import torch

from lightning_rl.cli.configs import shipped_configs
from lightning_rl.cli.experiment import ExperimentCLI
from lightning_rl.cli.main import main
from tests.checkout import write_checkout
from tests.helpers import SaveEachRank, SignalAt, callback, fit, results, rows, run_on_two_ranks, same_weights

N_ENVS = 4
RESUMED_ON_TWO_RANKS = {
    *("baba_internal", "baba_rules", "bandit_cups", "cartpole_dqn", "pendulum_ppo", "home_dqn", "story_drrn"),
    *("particles_maddpg", "particles_iterated", "pendulum_sac", "pendulum_td3", "tictactoe_ppo"),
    "cartpole_memory_dqn",
}
"""One of each algorithm and kind of state."""
ALIKE = (
    "twx_arithmetic",
    "twx_mapreader",
    "twx_sorting",
    "babyai_pickup_loc",
    "particles_source",
    "machine_of_death_baseline",
)
"""These differ from another config only in their game or their numbers, and ranks are slow to start."""


def tiny(name):
    """The config's options for a few rounds of a few copies, and the step halfway, where no row is due."""
    config = ["--config", name]
    if name.startswith(("saving_john", "machine_of_death")):
        config.append(f"--model.env_kwargs.checkout={write_checkout()}")
    if name.startswith("textworld"):
        pytest.importorskip("textworld", reason="needs the textworld extra")
        config.append("--model.env_kwargs.max_steps=2")  # few enough games that nearly all are played from memory
    if name.startswith("twx"):
        pytest.importorskip("textworld_express", reason="needs the textworld-express extra")
    model = ExperimentCLI("fit", config).model
    settings = model.description["init_args"]
    round_steps = N_ENVS * model.steps_per_round
    item_steps = round_steps * -(-256 // round_steps)
    small = {
        "n_envs": N_ENVS,
        "total_timesteps": 4 * item_steps,
        "log_interval": 3 * item_steps,
        "evaluation.episodes": 2,
        "evaluation.validation_episodes": 2,
        "evaluation.episode_limit": 20,
    }
    limits = {"batch_size": round_steps // 2, "n_epochs": 2, "learning_starts": 64, "gradient_steps": 1}
    limits["sequence_length"] = 4
    if name.startswith(("pong", "breakout")):
        small |= {"n_envs": 2, "total_timesteps": 96, "log_interval": 64}
        small |= {"n_steps": 16} if name == "pong_ppo" else {"buffer_size": 64, "train_freq": 16}
        limits, item_steps = limits | {"batch_size": 8, "n_epochs": 1, "learning_starts": 16}, 16
    if name == "particles_iterated_25":
        small["imitation_steps"] = round_steps
    if name.startswith("particles_iterated"):
        small["generation_steps"] = 2 * round_steps  # so that the run stops just where an agent is replaced
    if name in ("pendulum_sac", "pendulum_td3", "halfcheetah_sac"):
        small["policy.net_arch"] = "[16]"
    if name.startswith("baba_rules"):
        small["evaluation.variants"] = {}
    small |= {key: min(settings[key], limit) for key, limit in limits.items() if settings.get(key)}
    return [*config, *(f"--model.{key}={value}" for key, value in small.items())], 2 * item_steps


pytestmark = pytest.mark.usefixtures("few_baseline_episodes")


@pytest.mark.parametrize("name", shipped_configs())
@pytest.mark.usual(
    "baba_internal",
    "baba_rules",
    "bandit_cups",
    "cartpole_dqn",
    "cartpole_memory_ppo",
    "home_dqn",
    "particles_maddpg",
    "pendulum_td3",
    "pong_ppo",
    "story_drrn",
    "tictactoe_ppo",
)
def test_resuming_is_exact(name):
    args, halfway = tiny(name)
    unbroken = fit("unbroken", *args)
    stopping = ["--trainer.accelerator=cpu", "--run_dir=broken", callback(SignalAt, step=halfway)]
    assert main(["fit", *args, *stopping]) == 128 + signal.SIGTERM
    last = Path("broken/checkpoints/last.ckpt")
    assert not same_weights(unbroken, last)
    assert not Path("broken/results.json").exists()

    assert main(["fit", f"--ckpt_path={last}", "--trust"]) == 0
    assert same_weights(unbroken, last)
    assert rows("broken") == rows("unbroken")
    assert results("broken")["metrics"] == results("unbroken")["metrics"]


@pytest.mark.parametrize(
    "name",
    [name for name in shipped_configs() if not name.startswith(ALIKE)],
)
@pytest.mark.usual("story_drrn")
def test_two_ranks_agree_and_resume_exactly(name):
    args, halfway = tiny(name)
    assert run_on_two_ranks(*args, "--run_dir=unbroken", callback(SaveEachRank)) == [0, 0]
    assert same_weights("rank_0.pt", "rank_1.pt")
    assert torch.load("rank_0.pt")["rng"] != torch.load("rank_1.pt")["rng"]
    if name not in RESUMED_ON_TWO_RANKS:
        return

    stop_the_second_rank = callback(SignalAt, step=halfway, rank=1)
    assert run_on_two_ranks(*args, "--run_dir=broken", stop_the_second_rank) == [128 + signal.SIGTERM, 0]
    assert run_on_two_ranks("--ckpt_path=broken/checkpoints/last.ckpt", "--trust") == [0, 0]
    assert same_weights("rank_0.pt", "broken/checkpoints/last.ckpt")
    assert rows("broken") == rows("unbroken")
