import pytest
import torch

from lightning_rl.cli.experiment import ExperimentCLI
from lightning_rl.cli.main import main
from lightning_rl.runs.devices import gpu_pays
from tests.helpers import QUICK_TEST, results

POLE = ["fit", "--config=cartpole_ppo", "--model.total_timesteps=256", "--run_dir=run", *QUICK_TEST]


@pytest.mark.parametrize(("config", "pays"), [("cartpole_ppo", False), ("cartpole_dqn", False), ("pong_ppo", True)])
def test_a_gpu_pays_for_a_large_network_only(config, pays):
    assert gpu_pays(ExperimentCLI("fit", [f"--config={config}"]).model) == pays


def test_auto_passes_over_a_gpu_for_a_tiny_network_and_says_so(monkeypatch, capsys):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert main(POLE) == 0
    assert "faster on the CPU than on a GPU.\nTraining in run, on CPU" in capsys.readouterr().err
    assert results("run")["device"] == "CPU"


def test_a_broken_driver_is_named(monkeypatch, capsys):
    monkeypatch.setattr("lightning_rl.runs.devices.cuda_fault", lambda: "The NVIDIA driver is too old.")
    assert main([*POLE, "--trainer.accelerator=gpu"]) == 2
    assert "driver is too old. Repair the driver" in capsys.readouterr().err
    assert main([*POLE, "--trainer.accelerator=cpu"]) == 0
