import csv
import json
import multiprocessing
import os
import socket
import sys
import time
from pathlib import Path

import torch
from pytorch_lightning import Callback, Trainer

import tests.toys  # noqa: F401 (registers the toy environments, in other processes too)
from lightning_rl.cli.main import main
from lightning_rl.networks import Encoder

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "lightning_rl"]
QUICK_TEST = ["--model.evaluation.episodes=4", "--model.evaluation.validation_episodes=2", "--report=false"]


def quiet_trainer(**options):
    off = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    return Trainer(**(off | {"accelerator": "cpu", "devices": 1} | options))


def train(model, **options):
    quiet_trainer(**options).fit(model)
    return model


def fit(run_dir, *args):
    """Train through the command line, in this process. Returns the last checkpoint's path."""
    assert main(["fit", "--trainer.accelerator=cpu", f"--run_dir={run_dir}", *map(str, args)]) == 0
    return Path(run_dir, "checkpoints", "last.ckpt")


def weights(source):
    return source.state_dict() if isinstance(source, torch.nn.Module) else torch.load(source, "cpu")["state_dict"]


def same_weights(first, second):
    first, second = weights(first), weights(second)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def results(run_dir):
    return json.loads(Path(run_dir, "results.json").read_text())


def rows(run_dir):
    """The metrics, less the one column that depends on the machine."""
    with Path(run_dir, "metrics.csv").open() as file:
        return [{name: x for name, x in row.items() if x and name != "train_seconds"} for row in csv.DictReader(file)]


class Noisy(Encoder):
    """Uses the global generator, and has buffers."""

    def __init__(self, space):
        super().__init__()
        self.n_features = space.shape[0]
        self.layers = torch.nn.Sequential(torch.nn.BatchNorm1d(self.n_features), torch.nn.Dropout(0.1))

    def forward(self, observation):
        return self.layers(observation)


class Bomb:
    def __reduce__(self):
        return Path.touch, (Path("exploded"),)


class SignalAt(Callback):
    """Sends a real signal to its own process after the round that passes a step, unless the run was resumed."""

    def __init__(self, step: int, number: int = 15, rank: int = 0):
        self.step, self.number, self.rank, self.sent = step, number, rank, False

    def on_train_batch_end(self, trainer, model, *_):
        due = model.clock.env_steps >= self.step and trainer.ckpt_path is None and trainer.global_rank == self.rank
        if due and not self.sent:  # several ranks go on for a round before they agree, and a second signal aborts
            self.sent = True
            os.kill(os.getpid(), self.number)


class Hang(Callback):
    """A round that never ends, once a step is reached."""

    def __init__(self, step: int):
        self.step = step

    def on_train_batch_start(self, trainer, model, *_):
        if model.clock.env_steps >= self.step:
            os.write(2, b"Hanging\n")
            time.sleep(600)


class SaveEachRank(Callback):
    def on_train_end(self, trainer, model):
        state = {"state_dict": model.state_dict(), "rng": model.collector.rng.bit_generator.state["state"]["state"]}
        torch.save(state, f"rank_{trainer.global_rank}.pt")


def callback(cls, **init_args):
    return "--trainer.callbacks+=" + json.dumps(
        {"class_path": f"{cls.__module__}.{cls.__name__}", "init_args": init_args}
    )


class Diary(Callback):
    """Writes to a file that it never closes."""

    def on_train_end(self, trainer, model):
        Diary.file = Path(f"diary_{trainer.global_rank}.txt").open("w")  # noqa: SIM115
        Diary.file.write("done")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _run_rank(folder, variables, args):
    os.chdir(folder)
    os.environ.update(variables)
    sys.exit(main(args))


def run_on_two_ranks(*args):
    """The exit codes of a command on two real processes. They fork from a server that has imported torch once."""
    context = multiprocessing.get_context("forkserver")
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"}
    args = ["fit", "--trainer.accelerator=cpu", "--trainer.devices=2", "--report=false", *map(str, args)]
    ranks = [
        context.Process(target=_run_rank, args=(Path.cwd(), meeting | {"LOCAL_RANK": str(rank)}, args))
        for rank in range(2)
    ]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(timeout=120)
    codes = [process.exitcode for process in ranks]
    for process in ranks:
        process.kill()
    return codes
