import atexit
import gc
import multiprocessing
import os
import sys
from fnmatch import fnmatch
from pathlib import Path

import pytest
import torch

import tests.toys  # noqa: F401 (registers the toy environments)

# Ranks and workers then start without importing torch again.
multiprocessing.set_forkserver_preload(["lightning_rl.cli.fit"])


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test has its own working folder, seed and environment variables, and one thread."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    variables = dict(os.environ)
    os.environ["PYTHONPATH"] = str(Path(__file__).parent.parent)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    os.environ.clear()
    os.environ.update(variables)


@pytest.fixture(autouse=True)
def _no_report_unless_asked(request, monkeypatch):
    """Writing one takes longer than most tests."""
    if not request.node.get_closest_marker("reports"):
        for command in ("fit", "campaign"):
            monkeypatch.setattr(f"lightning_rl.cli.{command}.write_report", lambda *_, **__: [])


@pytest.fixture
def few_baseline_episodes(monkeypatch):
    monkeypatch.setattr("lightning_rl.tasks.bandits.bandit.BASELINE_EPISODES", 100)
    monkeypatch.setattr("lightning_rl.tasks.particles.world.BASELINE_WORK", 0)
    monkeypatch.setattr("lightning_rl.tasks.baba.envs.baselines.LEVELS", 2)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        usual = item.get_closest_marker("usual")
        if usual and not any(fnmatch(item.callspec.id, pattern) for pattern in usual.args):
            item.add_marker("exhaustive")
    gc.freeze()  # or each full collection would search the million objects of torch's import
    atexit.register(gc.unfreeze)
