"""The run folders of each released format, against what their own release did with them."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from lightning_rl.cli.main import main
from tests.fixtures.write import behaviour
from tests.helpers import ROOT, results, rows

FOLDERS = sorted((ROOT / "tests/fixtures").glob("format_*/*"))
LAST = "run/checkpoints/last.ckpt"
pytestmark = [
    pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: f"{path.parent.name}-{path.name}"),
    pytest.mark.usefixtures("few_baseline_episodes"),
]


def own_figures(metrics):
    return {name: value for name, value in metrics.items() if "baseline" not in name}


def test_an_agent_acts_as_it_did(folder):
    recorded = json.loads((folder / "actions.json").read_text())
    for step, expected in zip(behaviour(folder / "checkpoints/last.ckpt"), recorded, strict=True):
        assert step == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_a_run_scores_and_resumes_as_it_did(folder):
    shutil.copytree(folder, "run")
    before, first_rows = results("run"), rows("run")
    trust = ["--trust"] * ("tests." in Path("run/config.yaml").read_text())
    assert main(["test", f"--ckpt_path={LAST}", "--run_dir=tested", "--trainer.accelerator=cpu", *trust]) == 0
    assert own_figures(results("tested")["metrics"]) == pytest.approx(
        own_figures(before["metrics"]), rel=1e-3, abs=1e-4
    )

    assert main(["fit", f"--ckpt_path={LAST}", f"--model.total_timesteps={2 * before['env_steps']}", *trust]) == 0
    assert rows("run")[: len(first_rows)] == first_rows
    # The later losses depend on the optimiser's moments, the generators, the replay and the half-played episodes.
    with (folder / "resumed.csv").open() as file:
        for row, recorded in zip(rows("run"), csv.DictReader(file), strict=True):
            expected = {name: float(cell) for name, cell in recorded.items() if cell and name != "train_seconds"}
            assert {name: float(row[name]) for name in expected} == pytest.approx(expected, rel=0.02, abs=2e-3)
