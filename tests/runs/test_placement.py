"""Every algorithm and memory on a stand-in for a GPU."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from pytorch_lightning import Callback
from pytorch_lightning.strategies import SingleDeviceStrategy

import lightning_rl
from lightning_rl.cli.experiment import ExperimentCLI
from lightning_rl.data.study import Study
from lightning_rl.reports.episodes import moments
from lightning_rl.runs import RunRecorder
from tests.helpers import quiet_trainer, results

LAST = "run/checkpoints/last.ckpt"
POLE = "--model.env=CartPole-v1"
ON_POLICY = "--model.n_steps=16 --model.batch_size=32 --model.n_epochs=1"
REPLAY = "--model.learning_starts=32 --model.batch_size=16 --model.train_freq=8 --model.gradient_steps=1"
SWING = f"--model.env=Pendulum-v1 --model.policy.net_arch=[16] {REPLAY}"
CASES = {
    **{name: f"--model=PPO {POLE} {ON_POLICY} --model.policy.memory={name}" for name in ("gru", "lstm", "lru")},
    "transformer": f"--model=PPO {POLE} {ON_POLICY} --model.policy.memory=transformer",
    "ppo": f"--model=PPO --model.env=Pendulum-v1 {ON_POLICY}",
    "a2c": f"--model=A2C {POLE} --model.n_steps=16",
    "dqn": f"--model=DQN {POLE} {REPLAY}",
    "dqn_on_device": f"--model=DQN {POLE} {REPLAY} --model.buffer_on_device=true",
    "dqn_gru": f"--model=DQN {POLE} {REPLAY} --model.policy.memory=gru --model.burn_in=2",
    "frames": f"--config=breakout_dqn {REPLAY} --model.buffer_size=400 --model.batch_size=2",
    "sac": f"--model=SAC {SWING}",
    "td3": f"--model=TD3 {SWING}",
    "q_learning": "--model=QLearning --model.env=FrozenLake-v1",
    "maddpg": f"--config=mpe_speaker_listener {REPLAY}",
    "bc": "--model=BC --model.env=tests.toys.Cue --model.teacher=env --model.guidance=0 --model.n_steps=16",
    "drrn": f"--config=story_drrn {REPLAY}",
    "mappo": "--config=particles_unaided --model.batch_size=50 --model.n_epochs=1",
}
WAITS = {"drrn": (3, 8), "mappo": (1, 1)}
"""In a step, and in an update. Text is looked up on the host, and the signalling loss counts its topics."""
PLANS = {"gru": 2, "lstm": 2, "dqn_gru": 4}
"""Uploads in an update: where the episodes start, for each network that unrolls."""


class Counting(Callback):
    """The most uploads and waits of any step, and of any update."""

    def __init__(self, counts):
        self.counts, self.most = counts, {}

    def on_train_start(self, trainer, model):
        for owner, name in ((model.collector, "act"), (model, "update")):
            setattr(owner, name, self._counted(name, getattr(owner, name)))

    def _counted(self, name, method):
        def counted(*args):
            self.counts.clear()
            result = method(*args)
            for kind in ("uploads", "waits"):
                self.most[name, kind] = max(self.most.get((name, kind), 0), self.counts[kind])
            return result

        return counted


def go_through(folder, options):
    from tests import stand_in

    os.chdir(folder)
    small = "--model.n_envs=4 --model.evaluation={episodes:_2,validations:_1,validation_episodes:_2,episode_limit:_3}"
    args = [*options.split(), *(option.replace(":_", ": ") for option in small.split())]
    counting = Counting(stand_in.counts)

    def trainer(*callbacks):
        where = {"accelerator": stand_in.StandIn(), "strategy": SingleDeviceStrategy(stand_in.DEVICE)}
        return quiet_trainer(**where, callbacks=list(callbacks), enable_checkpointing=bool(callbacks))

    for steps, start in ((100, None), (200, LAST)):
        model = ExperimentCLI("fit", [*args, f"--model.total_timesteps={steps}", "--model.log_interval=100"]).model
        model.study = Study()  # a study's experiments would take most of the time
        trainer(counting, RunRecorder("run")).fit(model, ckpt_path=start)
    assert "test/return" in trainer().test(model, verbose=False)[0]
    agent = lightning_rl.load(LAST, trust=True, device=stand_in.DEVICE)
    assert len(list(moments(agent, agent.make_env(), 0, 2))) > 1
    return counting.most


@pytest.mark.parametrize("name", CASES)
@pytest.mark.usual("gru", "drrn", "sac", "ppo", "dqn")
def test_fit_resume_test_and_load_keep_to_the_device(name):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        most = process.submit(go_through, Path.cwd(), CASES[name]).result()
    assert results("run")["device"] == "STANDIN"
    assert results("run")["env_steps"] >= 200
    assert (most["act", "waits"], most["update", "waits"]) == WAITS.get(name, (1, 0))
    if name not in WAITS:
        assert most["act", "uploads"] == 1
        assert most["update", "uploads"] <= PLANS.get(name, 0)
