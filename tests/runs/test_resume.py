import errno
import io
import os
import shutil
import signal
from functools import partial
from pathlib import Path

import pytest
import torch
import yaml
from pytorch_lightning import Callback, Trainer

import lightning_rl
from lightning_rl import PPO
from lightning_rl.cli.main import main
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.networks import ActorCritic
from lightning_rl.runs import RunRecorder
from lightning_rl.runs.checkpoint_file import get_state, read_checkpoint
from lightning_rl.runs.folder import RunFolder
from tests.helpers import QUICK_TEST, SignalAt, callback, fit, results, rows, same_weights

BUDGET = ["--model.total_timesteps=1024", "--model.log_interval=256", *QUICK_TEST]
A2C = ["--model=A2C", "--model.env=CartPole-v1", *BUDGET]
DQN = ["--model=DQN", "--model.env=CartPole-v1", "--model.learning_starts=64", "--model.gradient_steps=1", *BUDGET]
LAST = "run/checkpoints/last.ckpt"


def stop_halfway(*args):
    assert main(["fit", "--trainer.accelerator=cpu", "--run_dir=run", *args, callback(SignalAt, step=512)]) == 143


def resume(*args, checkpoint=LAST):
    return main(["fit", f"--ckpt_path={checkpoint}", "--trust", *args])


@pytest.mark.parametrize(
    "args",
    [
        [*A2C, "--model.env=tests.toys.Relay", "--model.policy.memory=lstm", "--model.normalize_rewards=true"],
        [*A2C, "--model.env=mpe2.simple_reference_v3"],
        [*A2C, "--model.n_workers=2"],
        [*A2C, "--model.policy.encoder=tests.helpers.Noisy"],
        [
            *DQN,
            "--model.buffer_size=200",
            "--model.policy.normalize_observations=true",
            "--model.normalize_rewards=true",
        ],
        [*DQN, "--model.learning_starts=700"],
        ["--model=DRRN", *DQN[1:], "--model.env=lightning_rl/Story-v0", "--model.n_workers=2"],
    ],
    ids=["agents and memory", "mpe2", "workers", "dropout", "a wrapped buffer", "in the warm-up", "text from workers"],
)
def test_resuming_is_exact(args):
    stop_halfway(*args)
    assert resume() == 0
    assert same_weights(LAST, fit("unbroken", *args))


@pytest.mark.parametrize("memory", ["gru", "lstm", "transformer", "lru"])
@pytest.mark.parametrize("args", [A2C, [*DQN, "--model.buffer_size=200"]], ids=["A2C", "DQN"])
@pytest.mark.usual("DQN-gru", "A2C-transformer", "A2C-lstm")
def test_resuming_is_exact_with_each_memory(args, memory):
    test_resuming_is_exact([*args, f"--model.policy.memory={memory}", "--model.policy.memory_size=8"])


@pytest.mark.parametrize("hook", ["on_after_backward", "on_validation_start"])
def test_a_signal_saves_before_a_validation_that_is_due_and_the_resumed_run_takes_it(hook):
    played = []

    class Interrupt(Callback):
        def on_validation_batch_end(self, trainer, model, *_):
            played.append(model.clock.env_steps)

    def signal_once(self, trainer, model, *_):
        if model.clock.last_row_steps == 256 and trainer.ckpt_path is None:
            os.kill(os.getpid(), signal.SIGINT)

    def run(folder, *callbacks, ckpt_path=None):
        torch.manual_seed(0)
        evaluation = Evaluation(episodes=1, validation_episodes=1)
        model = PPO("CartPole-v1", n_steps=32, n_epochs=1, total_timesteps=768, evaluation=evaluation)
        trainer = Trainer(accelerator="cpu", devices=1, logger=False, callbacks=[RunRecorder(folder), *callbacks])
        trainer.fit(model, ckpt_path=ckpt_path)

    setattr(Interrupt, hook, signal_once)
    with pytest.raises(SystemExit, match="130"):
        run("run", Interrupt())
    assert get_state(read_checkpoint(LAST))["clock"]["env_steps"] == 512
    assert [row["env_steps"] for row in rows("run")] == ["256"]
    assert hook == "on_validation_start" or played == [256]
    run(None, ckpt_path=LAST)
    run("unbroken")
    assert rows("run") == rows("unbroken")
    assert "val/return" in rows("run")[1]


def test_rows_logged_after_the_checkpoint_are_not_doubled():
    stop_halfway(*A2C)
    shutil.copy(LAST, "older.ckpt")
    assert resume() == 0
    expected = rows("run")
    shutil.copy("older.ckpt", LAST)  # as after kill -9, with half a row written
    with Path("run/metrics.csv").open("a") as file:
        file.write("10")
    assert resume() == 0
    assert rows("run") == expected
    assert [row["env_steps"] for row in expected] == ["256", "512", "768", "1024"]


def test_an_environment_that_cannot_be_restored_starts_fresh_and_says_so_once(capsys):
    stop_halfway(*A2C, "--model.env=Unseeded-v0")
    assert resume() == 0
    assert capsys.readouterr().err.count("Unseeded-v0 cannot be restored") == 1
    assert results("run")["env_steps"] == 1024


def test_a_new_rate_is_applied():
    stop_halfway(*A2C, "--model.normalize_rewards=false", "--model.policy.normalize_observations=false")
    shutil.copy(LAST, "before.ckpt")
    assert resume("--model.learning_rate=0") == 0
    assert same_weights(LAST, "before.ckpt")
    assert yaml.safe_load(Path("run/config.yaml").read_text())["model"]["init_args"]["learning_rate"] == 0


def test_with_a_larger_budget_schedules_run_on_from_their_values():
    schedules = [
        "--model.learning_rate={start: 0.004, end: 0}",
        "--model.exploration_fraction=1",
        "--model.exploration_final_eps=0",
    ]
    stop_halfway(*DQN, *schedules)
    assert resume("--model.total_timesteps=1536") == 0
    assert [float(row["epsilon"]) for row in rows("run")] == pytest.approx([0.75, 0.5, 0.375, 0.25, 0.125, 0])
    assert [float(row["learning_rate"]) for row in rows("run")] == pytest.approx([3e-3, 2e-3, 1.5e-3, 1e-3, 5e-4, 0])


def test_a_finished_run_is_extended_or_left_as_it_is():
    shutil.copy(fit("run", *A2C), "finished.ckpt")
    before = results("run")
    assert resume() == 0
    assert same_weights(LAST, "finished.ckpt")
    assert results("run") == before
    assert resume("--model.total_timesteps=2048") == 0
    assert same_weights(LAST, fit("longer", *A2C, "--model.total_timesteps=2048"))


@pytest.mark.parametrize(
    ("override", "name"),
    [
        ("--model.n_envs=2", "n_envs"),
        ("--model.env=Acrobot-v1", "env"),
        ("--model.policy.activation=relu", "policy"),
        ("--model.optimizer_kwargs.eps=0.1", "optimizer_kwargs"),
        ("--model=PPO --model.n_steps=16", "class_path"),
        ("--seed_everything=5", "seed_everything"),
    ],
)
def test_an_override_that_cannot_be_applied_is_refused_by_name(override, name, capsys):
    before = fit("run", *A2C).read_bytes()
    assert resume(*override.split()) == 2
    assert f"{name} cannot change on resume" in capsys.readouterr().err
    assert Path(LAST).read_bytes() == before


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ("--model.gamma=0.5", "model.gamma"),
        ("--model.total_timesteps=100", "model.total_timesteps"),
        ("--model.total_timesteps=2048 --model.exploration_initial_eps=0.5", "epsilon schedule"),
    ],
)
def test_an_override_that_comes_too_late_is_refused_by_name(overrides, name, capsys):
    fit("run", *DQN)
    assert resume(*overrides.split()) == 2
    assert f"{name} would do nothing" in capsys.readouterr().err


def test_an_older_checkpoint_forks_a_new_folder():
    before = fit("runs/first", *A2C).read_bytes()
    assert resume(checkpoint="runs/first/checkpoints/step_512.ckpt") == 0
    (fork,) = set(Path("runs").iterdir()) - {Path("runs/first")}
    assert Path("runs/first/checkpoints/last.ckpt").read_bytes() == before
    assert same_weights(fork / "checkpoints/last.ckpt", "runs/first/checkpoints/last.ckpt")
    assert rows(fork) == rows("runs/first")
    assert (fork / "checkpoints/best.ckpt").exists()


def test_only_the_last_checkpoint_holds_the_replay(capsys):
    fit("run", *DQN)
    holds_replay = {
        path.stem: get_state(read_checkpoint(path))["ranks"][0]["replay"] is not None
        for path in Path("run/checkpoints").iterdir()
    }
    assert holds_replay == {"last": True, "best": False, "step_256": False, "step_512": False, "step_768": False}
    assert resume("--run_dir=fork", checkpoint="run/checkpoints/step_512.ckpt") == 0
    assert "warms up again" in capsys.readouterr().err


def test_the_best_checkpoint_is_that_of_the_best_validation():
    fit("run", *A2C)
    best = max(rows("run"), key=lambda row: float(row["val/return"]))
    assert lightning_rl.load("run/checkpoints/best.ckpt").model.clock.env_steps == int(best["env_steps"])


def test_a_folder_in_use_is_refused(capsys):
    stop_halfway(*A2C)
    lock = RunFolder("run").lock()
    assert resume() == 2
    assert "Another process is training in run" in capsys.readouterr().err
    lock.release()


def test_a_full_disk_leaves_the_previous_checkpoint_whole(monkeypatch, capsys):
    class FillsUp(io.FileIO):
        def write(self, data):
            if self.tell() > 5_000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    stop_halfway(*A2C)
    before, files, real_open = Path(LAST).read_bytes(), set(Path("run/checkpoints").iterdir()), Path.open
    with monkeypatch.context() as patch:
        patch.setattr(
            Path, "open", lambda path, *a, **k: FillsUp(path, "w") if "ckpt." in path.name else real_open(path, *a, **k)
        )
        assert resume() == 1
    assert "No space left on device" in capsys.readouterr().err
    assert (Path(LAST).read_bytes(), set(Path("run/checkpoints").iterdir())) == (before, files)
    assert resume() == 0


@pytest.mark.parametrize("fault", ["nan", "shape", "exception"])
def test_a_failing_environment_leaves_the_last_good_checkpoint(fault, capsys):
    args = [*A2C, "--model.env=Faulty-v0", f"--model.env_kwargs.fault={fault}"]
    assert main(["fit", "--run_dir=run", *args]) == 1
    assert "The environment Faulty-v0 failed at step 320" in capsys.readouterr().err
    assert lightning_rl.load(LAST).model.clock.env_steps in (0, 256)


def test_a_run_from_python_resumes_in_python_and_on_the_command_line():
    def run(folder, *callbacks, ckpt_path=None):
        torch.manual_seed(2**40 + 3)  # as large as the seed of a process that sets none
        policy = partial(ActorCritic, memory="gru")
        model = PPO(
            "CartPole-v1", policy=policy, n_steps=32, n_epochs=1, total_timesteps=1024, evaluation=Evaluation(2)
        )
        trainer = Trainer(accelerator="cpu", devices=1, logger=False, callbacks=[RunRecorder(folder), *callbacks])
        trainer.fit(model, ckpt_path=ckpt_path)
        return model

    with pytest.raises(SystemExit, match="130"):
        run("run", SignalAt(512, number=2))
    shutil.copytree("run", "copy")
    unbroken = run("unbroken")
    assert same_weights(run(None, ckpt_path=LAST), unbroken)
    assert main(["fit", "--ckpt_path=copy/checkpoints/last.ckpt", "--trainer.accelerator=cpu"]) == 0
    assert same_weights("copy/checkpoints/last.ckpt", unbroken)
