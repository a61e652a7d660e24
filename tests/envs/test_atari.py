import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from lightning_rl import PPO
from lightning_rl.cli.main import main
from lightning_rl.data.collector import Collector
from lightning_rl.data.seeding import CPU
from lightning_rl.envs.atari import StandardAtari
from lightning_rl.envs.recipe import EnvRecipe
from tests.helpers import results

STEADY = {"repeat_action_probability": 0.0}


def test_frames_are_gymnasium_s_and_a_seeded_reset_loads_no_rom(monkeypatch):
    theirs = FrameStackObservation(
        AtariPreprocessing(gymnasium.make("ale_py:ALE/Freeway-v5", frameskip=1, **STEADY)), 4
    )
    ours = EnvRecipe("ALE/Freeway-v5", STEADY, [StandardAtari]).make_one()
    for seed in (1, 2, 1):
        expected = [theirs.reset(seed=seed)[0], *(theirs.step(step % 3)[0] for step in range(20))]
        with monkeypatch.context() as patch:
            patch.setattr(type(theirs.unwrapped.ale), "loadROM", None)
            found = [ours.reset(seed=seed)[0], *(ours.step(step % 3)[0] for step in range(20))]
        np.testing.assert_array_equal(found, expected, strict=True)


def test_sticky_actions_follow_from_the_seed():
    env = EnvRecipe("ALE/Pong-v5", {}, [StandardAtari]).make_one()

    def film(seed):
        env.reset(seed=seed)
        return np.array([env.step(2 + step % 2)[0] for step in range(40)])

    first, other = film(1), film(2)
    assert np.array_equal(first, film(1))
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("vectorized", [False, True])
def test_learning_sees_clipped_lives_and_scores_are_whole_games(vectorized):
    """Each of Space Invaders' rewards is a multiple of 5, and a game has three lives."""
    small = {"n_envs": 1, "vectorized": vectorized, "env_kwargs": STEADY, "env_wrappers": [StandardAtari]}
    model = PPO("ALE/SpaceInvaders-v5", **small)
    collector, steps = Collector(model.training_env(), model.policies, np.random.SeedSequence(0), CPU), []
    while not collector.episodes.means():
        steps += collector.collect(1).values()
    rewards, score = np.ravel([step.reward for step in steps]), collector.episodes.means()["return"]
    assert set(rewards) == {0, 1}
    assert sum(step.terminated.sum() for step in steps) == 3
    assert score % 5 == 0
    assert score >= 5 * rewards.sum()


def test_a_vectorized_run_is_tested_and_resumes_with_new_episodes(capsys):
    args = ["--config=pong_ppo", "--model.env=ALE/Breakout-v5", "--model.vectorized=true", "--model.n_envs=2"]
    args += ["--model.total_timesteps=128", "--model.n_epochs=1", "--model.log_interval=64", "--run_dir=run"]
    assert main(["fit", *args, "--model.evaluation.episodes=1"]) == 0
    assert "test/cut_short" not in results("run")["metrics"]  # FIRE is pressed, so the game ends
    assert main(["fit", "--ckpt_path=run/checkpoints/last.ckpt", "--model.total_timesteps=192"]) == 0
    assert "goes on with new episodes" in capsys.readouterr().err
