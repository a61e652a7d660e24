"""A stranger's checkpoint, a fork and a resume lose no file and no edit."""

import shutil
from pathlib import Path

import gymnasium
import pytest
import torch
import yaml
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint

import lightning_rl
from lightning_rl.cli.main import main
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.errors import InputError
from lightning_rl.runs import RunRecorder
from tests.helpers import QUICK_TEST, ROOT, SignalAt, callback, fit, results, rows, same_weights

LAST = "run/checkpoints/last.ckpt"
A2C = ["--model=A2C", "--model.env=CartPole-v1", "--model.total_timesteps=512", "--model.log_interval=128", *QUICK_TEST]
LONGER = "--model.total_timesteps=1024"


def files(but=None):
    paths = (path for path in Path().rglob("*") if path.parts[0] != but)
    return {path: path.is_file() and path.read_bytes() for path in paths}


def spec(name, /, **init_args):
    return {"class_path": f"pytorch_lightning.{name}", "init_args": init_args}


def saver(**init_args):
    return {"callbacks": [spec("callbacks.ModelCheckpoint", save_last=True, enable_version_counter=False, **init_args)]}


def strangers_run(trainer=None, model=None, states=None):
    """A run folder whose checkpoint and config agree, and files of the user's that it might aim at."""
    shutil.copytree(ROOT / "tests/fixtures/format_1/memory", "run")
    checkpoint = torch.load(LAST)
    config = checkpoint["lightning_rl"]["config"]
    config["trainer"] |= trainer or {}
    config["model"]["init_args"] |= model or {}
    checkpoint["callbacks"] |= states or {}
    torch.save(checkpoint, LAST)
    Path("run/config.yaml").write_text(yaml.safe_dump(config))
    for name in ("thesis.ckpt", "last.ckpt", "logs/version_0/metrics.csv"):
        Path("mine", name).parent.mkdir(parents=True, exist_ok=True)
        Path("mine", name).write_text("years of work")


@pytest.mark.parametrize(
    "trainer",
    [
        saver(dirpath="mine", filename="thesis"),
        saver(dirpath="run/../mine"),
        saver(filename="../../mine/thesis"),
        saver(),
        {"logger": spec("loggers.CSVLogger", save_dir="mine", name="logs", version=0)},
        {"logger": spec("loggers.CSVLogger", save_dir="run", name="../mine/logs", version="version_0")},
        {"logger": [spec("loggers.TensorBoardLogger", save_dir="run", sub_dir="../../../mine")]},
        {"logger": True, "default_root_dir": "mine"},
        {"logger": None},
        {"callbacks": [spec("callbacks.OnExceptionCheckpoint", dirpath="mine")]},
    ],
)
@pytest.mark.usual("trainer[012]")
def test_a_strangers_trainer_changes_nothing_outside_its_run_folder(trainer):
    strangers_run(trainer)
    before = files(but="run")
    assert main(["fit", f"--ckpt_path={LAST}", LONGER]) == 0
    assert results("run")["env_steps"] == 1024
    assert files(but="run") == before


def test_a_loose_checkpoint_goes_on_under_logs_whatever_its_root():
    strangers_run({"default_root_dir": "mine"})
    shutil.move(LAST, "loose.ckpt")
    before = files(but="logs")
    assert main(["fit", "--ckpt_path=loose.ckpt", LONGER]) == 0
    assert files(but="logs") == before
    assert len(list(Path("logs").rglob("results.json"))) == 1


def test_a_model_checkpoints_saved_state_cannot_name_a_file_to_delete():
    home = Path("run/own").absolute()
    state = ModelCheckpoint(home).state_dict() | {"best_model_path": f"{home}/../../mine/thesis.ckpt"}
    strangers_run(saver(dirpath=str(home)), states={ModelCheckpoint(home).state_key: state})
    assert main(["fit", f"--ckpt_path={LAST}", LONGER]) == 0
    assert Path("mine/thesis.ckpt").read_text() == "years of work"
    assert (home / "last.ckpt").exists()


def test_a_strangers_recorder_records_nothing():
    recorder = {"class_path": "gymnasium.wrappers.RecordVideo", "init_args": {"video_folder": "mine/videos"}}
    wrappers = yaml.safe_load((ROOT / "tests/fixtures/format_1/memory/config.yaml").read_text())["model"]["init_args"]
    strangers_run(model={"env_wrappers": [*wrappers["env_wrappers"], recorder]})
    before = files(but="run")
    assert lightning_rl.load(LAST).model.clock.env_steps
    assert main(["test", f"--ckpt_path={LAST}"]) == main(["fit", f"--ckpt_path={LAST}", LONGER]) == 0
    assert files(but="run") == before


@pytest.mark.parametrize(
    "trainer",
    [
        {"callbacks": [{"class_path": "lightning_rl.runs.RunRecorder", "init_args": {"run_dir": "mine"}}]},
        {"callbacks": [spec("callbacks.SpikeDetection", exclude_batches_path="mine/thesis.ckpt")]},
        {"logger": spec("loggers.WandbLogger", save_dir="mine")},
        {"logger": spec("loggers.TensorBoardLogger", save_dir="run") | {"dict_kwargs": {"filename_suffix": "/../x"}}},
        {"profiler": spec("profilers.SimpleProfiler", dirpath="mine")},
    ],
)
def test_what_cannot_be_confined_needs_trust(trainer, capsys):
    strangers_run(trainer)
    before = files()
    assert main(["fit", f"--ckpt_path={LAST}", LONGER]) == 2
    assert "--trust" in capsys.readouterr().err
    assert files() == before


def test_a_path_for_another_packages_environment_needs_trust(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Theirs-v0", gymnasium.envs.registration.EnvSpec("Theirs-v0", "their:Env"))
    strangers_run(model={"env": "Theirs-v0", "env_kwargs": {"log_dir": "mine"}})
    with pytest.raises(InputError, match=r"log_dir.*trust=True"):
        lightning_rl.load(LAST)


@pytest.mark.parametrize("link", ["checkpoints/.last.ckpt.partial", "ModelCheckpoint"])
def test_a_link_out_of_a_strangers_folder_is_refused(link, capsys):
    strangers_run(saver())
    Path("run", link).symlink_to(Path("mine/thesis.ckpt" if "partial" in link else "mine").absolute())
    assert main(["fit", f"--ckpt_path={LAST}", LONGER]) == 2
    assert "leads out of the run folder" in capsys.readouterr().err


@pytest.mark.parametrize("trust", [[], ["--trust"]])
def test_a_fork_leaves_the_old_runs_files_alone(trust):
    logger = ["--trainer.logger=CSVLogger", "--trainer.logger.save_dir=csv", "--trainer.logger.version=0"]
    fit("run", *A2C, callback(ModelCheckpoint, dirpath="run/kept", save_last=True), *logger)
    before = files()
    assert main(["fit", f"--ckpt_path={LAST}", "--run_dir=fork", LONGER, *trust]) == 0
    assert files(but="fork") == before
    assert Path("fork/ModelCheckpoint/last.ckpt").exists()


def test_a_trusted_run_goes_on_writing_where_it_did():
    fit("run", *A2C, callback(ModelCheckpoint, dirpath="kept"))
    assert main(["fit", f"--ckpt_path={LAST}", LONGER, "--trust"]) == 0
    (kept,) = Path("kept").iterdir()
    assert same_weights(kept, LAST)


def in_python(run_dir, *callbacks, ckpt_path=None, **options):
    model = lightning_rl.A2C("CartPole-v1", log_interval=128, evaluation=Evaluation(1, validations=0), **options)
    trainer = Trainer(accelerator="cpu", devices=1, logger=False, callbacks=[RunRecorder(run_dir), *callbacks])
    trainer.fit(model, ckpt_path=ckpt_path)


@pytest.mark.filterwarnings("ignore:Checkpoint directory")
def test_a_fork_in_python_deletes_none_of_the_old_checkpoints():
    in_python("run", ModelCheckpoint("kept"), total_timesteps=256)
    before = files()
    in_python("fork", ModelCheckpoint("kept"), total_timesteps=512, ckpt_path=LAST)
    assert files().items() >= before.items()


def edit(old, new):
    config = Path("run/config.yaml")
    assert old in config.read_text()
    config.write_text(config.read_text().replace(old, new), encoding="utf-8-sig", newline="\r\n")


def test_an_edit_of_the_config_is_applied():
    assert main(["fit", *A2C, "--run_dir=run", callback(SignalAt, step=256)]) == 143
    shutil.copytree("run", "copy")
    edit("total_timesteps: 512", "total_timesteps: 1e3  # longer")
    edit("learning_rate: 0.001", "learning_rate: 5e-2")
    assert main(["fit", f"--ckpt_path={LAST}", "--trust"]) == 0
    options = ["--model.total_timesteps=1e3", "--model.learning_rate=0.05", "--trust"]
    assert main(["fit", "--ckpt_path=copy/checkpoints/last.ckpt", *options]) == 0
    assert same_weights(LAST, "copy/checkpoints/last.ckpt")
    assert rows("run")[-1]["env_steps"] == "1024"
    assert "# longer" in Path("run/config.yaml").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("n_envs: 8", "n_envs: 2", "n_envs cannot change"), ("gamma: 0.99", "gamma: [", "config.yaml cannot be read")],
)
def test_an_edit_that_cannot_be_applied_is_refused_and_kept(old, new, message, capsys):
    fit("run", *A2C)
    edit(old, new)
    before = files()
    assert main(["fit", f"--ckpt_path={LAST}", LONGER]) == 2
    assert message in capsys.readouterr().err
    assert files() == before


def test_in_python_an_edit_must_match_the_model():
    in_python("run", total_timesteps=256)
    edit("gamma: 0.99", "gamma: 0.5")
    with pytest.raises(InputError, match="gamma was edited"):
        in_python(None, total_timesteps=512, ckpt_path=LAST)
    in_python(None, total_timesteps=512, gamma=0.5, ckpt_path=LAST)
    assert results("run")["env_steps"] == 512
