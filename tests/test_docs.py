"""The examples in the docs, run as they are written."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from lightning_rl import load
from lightning_rl.cli.main import main
from tests.helpers import QUICK_TEST, ROOT, fit, results


@pytest.mark.parametrize(
    ("page", "least_returns"),
    [
        ("environments.md", {"corridor": -5, "guess": 1}),
        ("extending.md", {"curious": 150, "reinforce": 150, "python": 150, "tilt": 8, "fading": 30}),
    ],
)
@pytest.mark.usual("environments*")
def test_the_examples_run_and_learn(page, least_returns):
    follow(page)
    for name, least in least_returns.items():
        assert results(f"logs/{name}")["metrics"]["test/return"] >= least, name


def test_the_tutorial_ends_with_a_working_thermostat(capsys):
    follow("tutorial.md")
    assert results("logs/room")["env_steps"] == 20_480
    assert results("logs/room")["metrics"]["test/success"] > 0.9
    assert float(re.findall(r"It is (.+) degrees", capsys.readouterr().out)[0]) == pytest.approx(20, abs=0.5)


def follow(page):
    sys.path.insert(0, str(Path.cwd()))
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL):
        if language != "sh":
            Path(code.split()[1]).write_text(code)  # the first line names the file
            assert code.count("\n") < 40
            continue
        for command in map(shlex.split, code.replace("\\\n", "").splitlines()):
            if command[:3] == ["python", "-m", "lightning_rl"]:
                assert main(command[3:]) == 0
            else:
                runpy.run_path(command[1])


@pytest.mark.parametrize("column", [0, 1], ids=["theirs", "ours"])
@pytest.mark.usual("ours")
def test_both_columns_for_users_of_stable_baselines3_run(column):
    snippets, names = python_in("stable-baselines3.md")[column::2], {}
    assert len(snippets) == 10
    for snippet in snippets:
        exec(snippet, names)
    assert names["score"] > 8
    assert Path("pole.onnx").stat().st_size
    assert any(Path("boards").rglob("events.*"))


def python_in(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_examples_of_deployment_run():
    quick = ["--model.total_timesteps=1024", *QUICK_TEST]
    fit("logs/pole", "--config=cartpole_memory_ppo", *quick)
    assert main(["export", f"--ckpt_path={fit('logs/story', '--config=story_drrn', *quick)}", "--out=story.onnx"]) == 0
    names = {}
    for snippet in python_in("deployment.md"):
        exec(snippet, names)
    agent = load("logs/story/checkpoints/last.ckpt")
    assert names["choice"] == agent.predict({"text": names["text"], "choices": names["choices"]})[0]
    assert names["actions"].shape == (8,)
