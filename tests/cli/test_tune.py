import json
import math
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from lightning_rl.cli.main import main
from lightning_rl.cli.runners import ThisMachine
from lightning_rl.errors import InputError
from lightning_rl.runs.folder import RunFolder
from lightning_rl.runs.trials import read_trials
from tests.helpers import COMMAND, results

POLE = ["tune", "--model=PPO", "--model.env=CartPole-v1", "--run_dir=search"]
RATE = "--search=model.learning_rate=log:1e-6:1"


def trials():
    return json.loads(Path("search/trials.json").read_text())["trials"]


class Scripted:
    """In place of the processes. A run validates once each time it is asked about, best at a rate of 1e-3."""

    def __init__(self, monkeypatch, interrupt_at=None):
        self.rows, self.stopped, self.interrupt_at = {}, set(), interrupt_at
        for name in ("start", "stop", "is_over"):
            monkeypatch.setattr(ThisMachine, name, getattr(self, name))

    def start(self, job):
        self.rows[job] = job.folder.read_rows()
        job.folder.write_config(job.config)
        if job.setting == self.interrupt_at:
            os.kill(os.getpid(), signal.SIGINT)

    def stop(self, job, number):
        self.stopped.add(job)

    def is_over(self, job):
        rows, rate = self.rows[job], job.config["model"]["init_args"]["learning_rate"]
        if job in self.stopped or rate > 0.1:  # it diverges
            return True
        rows.append({"env_steps": len(rows), "val/return": -abs(math.log10(rate) + 3)})
        job.folder.write_rows(rows)
        if len(rows) == 6:  # the test would pick another winner
            job.folder.write_results({"metrics": {"test/return": rate}, "train_seconds": 1})
        return job.finished


def test_a_search_prunes_by_validations_and_goes_on_where_it_stopped(monkeypatch):
    args = [*POLE, RATE, "--model.evaluation.validations=6", "--trials=14", "--jobs=1"]
    Scripted(monkeypatch, interrupt_at="trial_9")
    assert main(args) == 128 + signal.SIGINT
    assert [trial["state"] for trial in trials()][9:] == ["running"]
    Scripted(monkeypatch)
    assert main(args) == 0
    resumed = trials()
    Path("search").rename("resumed")
    assert main(args) == 0
    assert trials() == resumed

    assert {trial["state"] for trial in resumed} == {"finished", "pruned", "failed"}
    assert all(len(trial["returns"]) < 6 for trial in resumed if trial["state"] == "pruned")
    rates = [trial["setting"]["model.learning_rate"] for trial in resumed]
    best = yaml.safe_load(Path("search/best.yaml").read_text())["model"]["init_args"]["learning_rate"]
    assert best == min(rates, key=lambda rate: abs(math.log10(rate) + 3))
    seeds = [RunFolder(path.parent).read_config()["seed_everything"] for path in Path("search").rglob("config.yaml")]
    assert len(seeds) == len(set(seeds)) == 14 + 3


@pytest.mark.reports
@pytest.mark.exhaustive
def test_a_killed_search_ends_with_a_winner_and_a_report():
    args = [
        *POLE,
        "--search=model.n_epochs=int:1:2",
        "--search=model.policy.net_arch=[4],[4,4]",
        "--trials=2",
        "--seeds=7",
    ]
    args += ["--model.total_timesteps=2048", "--model.evaluation.episodes=2", "--jobs=2"]
    with subprocess.Popen([*COMMAND, *args]) as first:
        while not Path("search/trials/trial_1.yaml").exists() and first.poll() is None:
            time.sleep(0.05)
        first.kill()
    asked = [trial["setting"] for trial in trials()]
    assert main(args) == 0
    assert [(trial["setting"], trial["state"]) for trial in trials()] == [(setting, "finished") for setting in asked]
    (winner,) = Path("search").glob("winner_*/seed_7")
    assert RunFolder(winner).read_config() == yaml.safe_load(Path("search/best.yaml").read_text())
    assert results(winner)["seed"] == 7
    assert all(part in Path("search/report.html").read_text() for part in ("Score by model.n_epochs", "winner"))
    assert main([*args, "--model.gamma=0.5"]) == 2


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--search=model.gamma", "none of those forms"),
        ("--search=model.gamma=log:0:1", "above 0"),
        ("--search=model.gamma=1:0.5", "below HIGH"),
        ("--search=model.gamma=0.5:2", "gamma must be"),
        ("--search=model.gama=0.5:1", "gamma"),
        ("--search=model.n_epochs=int:1:2.5", "whole"),
        (RATE, "twice"),
        ("--model.evaluation.validations=0", "validation returns"),
        ("--slurm=gpu", "KEY=VALUE"),
    ],
)
def test_a_bad_search_is_refused_before_anything_is_written(option, named, capsys):
    assert main([*POLE, RATE, option]) == 2
    assert named in capsys.readouterr().err
    assert not Path("search").exists()


def test_edited_trials_are_read_as_numbers_or_refused():
    def read(returns):
        trial = {"number": 0.0, "setting": {}, "state": "finished", "returns": returns}
        Path("trials.json").write_text(json.dumps({"ranges": [], "config": {}, "trials": [trial]}))
        return read_trials(Path()).best

    best = read(["1", "2.5"])
    assert (f"trial_{best.number}", best.score) == ("trial_0", 2.5)
    with pytest.raises(InputError, match=r"trials\.json is damaged.*n/a"):
        read(["n/a"])
