"""The examples in the docs, run as they are written."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from lightning_rl.cli.main import main
from tests.helpers import ROOT, results


@pytest.mark.parametrize(
    ("page", "least_returns"),
    [
        ("environments.md", {"corridor": -5, "guess": 1}),
        ("extending.md", {"curious": 150, "reinforce": 150, "python": 150, "tilt": 8, "fading": 30}),
    ],
)
def test_the_examples_run_and_learn(page, least_returns):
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
    for name, least in least_returns.items():
        assert results(f"logs/{name}")["metrics"]["test/return"] >= least, name
