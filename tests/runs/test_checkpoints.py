import json
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer

import lightning_rl
from lightning_rl import PPO, Schedule
from lightning_rl.cli.main import main
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.errors import InputError
from lightning_rl.networks import ActorCritic
from lightning_rl.networks.conventions import ActionScale, Conventions, Reading, Rules
from lightning_rl.runs import RunRecorder
from lightning_rl.tasks.baba.imitation import PlannerImitation
from tests.fixtures.write import behaviour
from tests.helpers import QUICK_TEST, ROOT, Bomb, fit, same_weights

FIXTURES = ROOT / "tests/fixtures"
TINY = ["--model=A2C", "--model.env=CartPole-v1", "--model.total_timesteps=64", *QUICK_TEST]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "cut short"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_text("hello"), "not a checkpoint"),
        (lambda path: torch.save({"state_dict": {}}, path), "was not written by lightning_rl"),
        (lambda path: torch.save(torch.ones(1), path), "was not written by lightning_rl"),
        (lambda path: torch.save({"lightning_rl": {"format": 99}}, path), "format 99.*Upgrade"),
        (lambda path: torch.save({"lightning_rl": Bomb()}, path), "not a checkpoint"),
        (Path.unlink, "no checkpoint file"),
    ],
)
def test_a_bad_file_gets_a_clear_message(spoil, message):
    path = Path(shutil.copy(FIXTURES / "format_1/memory/checkpoints/last.ckpt", "bad.ckpt"))
    spoil(path)
    with pytest.raises(InputError, match=message):
        lightning_rl.load(path, trust=True)
    assert main(["fit", f"--ckpt_path={path}"]) == main(["test", f"--ckpt_path={path}"]) == 2
    assert not Path("exploded").exists()
    assert not Path("logs").exists()


STRANGER = {"class_path": "stranger.Thing"}
HOOK = "pytorch_lightning.callbacks.LambdaCallback"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model.class_path", "stranger.Thing"),
        ("model.init_args.env", "stranger:CartPole-v1"),
        ("model.init_args.env", "stranger.Thing"),
        ("model.init_args.env", "${oc.env:HOME}"),
        ("model.init_args.env_kwargs", {"x": STRANGER}),
        ("model.init_args.env_wrappers", ["stranger.Thing"]),
        ("model.init_args.env_wrappers", [STRANGER]),
        ("model.init_args.env_wrappers", json.dumps(["stranger.Thing"])),
        ("model.init_args.env_wrappers", ["lightning_rl.runs.slurm.subprocess.Popen"]),
        ("model.init_args.policy", "stranger.Thing"),
        ("model.init_args.policy", json.dumps(STRANGER)),
        ("model.init_args.policy", "torch.load"),
        ("model.init_args.policy.init_args.encoder", STRANGER),
        ("model.init_args.optimizer_class", "stranger.Thing"),
        ("model.init_args", json.dumps({"env": "stranger:CartPole-v1"})),
        ("model.dict_kwargs", {"env": "stranger:CartPole-v1"}),
        ("trainer.callbacks", ["stranger.Thing"]),
        ("trainer.callbacks", [{"class_path": HOOK, "init_args": {"on_fit_start": "stranger.Thing"}}]),
        ("trainer.callbacks", [{"class_path": HOOK, "init_args": {"on_fit_start": "torch.save"}}]),
        ("trainer.logger", STRANGER),
        ("trainer.strategy", STRANGER),
    ],
)
def test_foreign_code_is_refused_before_it_is_imported(key, value, capsys):
    Path("stranger.py").write_text("open('imported', 'w').close()\nclass Thing: ...")
    checkpoint = torch.load(FIXTURES / "format_1/memory/checkpoints/last.ckpt")
    node, (*parents, last) = checkpoint["lightning_rl"]["config"], key.split(".")
    for parent in parents:
        node = node[parent]
    node[last] = value
    torch.save(checkpoint, "foreign.ckpt")
    assert main(["fit", "--ckpt_path=foreign.ckpt"]) == 2
    assert "--trust" in capsys.readouterr().err
    if key.startswith("model"):
        with pytest.raises(InputError, match="trust=True"):
            lightning_rl.load("foreign.ckpt")
    assert "stranger" not in sys.modules
    assert not Path("imported").exists()


def test_classes_of_torch_lightning_and_gymnasium_need_no_trust():
    last = fit(
        "run",
        *TINY,
        "--model.optimizer_class=torch.optim.RMSprop",
        "--model.env_wrappers+=gymnasium.wrappers.TimeAwareObservation",
        "--trainer.logger=CSVLogger",
        "--trainer.logger.save_dir=my.logs",
        "--trainer.callbacks+=LearningRateMonitor",
    )
    assert main(["fit", f"--ckpt_path={last}", "--model.total_timesteps=128"]) == 0
    assert lightning_rl.load(fit("mpe", *TINY, "--model.env=mpe2.simple_spread_v4")).model.clock.env_steps == 64


def test_trust_opens_a_checkpoint_with_the_users_classes():
    last = fit("run", *TINY, "--model.policy.encoder=tests.helpers.Noisy")
    assert main(["test", f"--ckpt_path={last}"]) == 2
    assert main(["test", f"--ckpt_path={last}", "--trust"]) == 0
    assert same_weights(lightning_rl.load(last, trust=True).model, last)


def save(model, folder):
    recorder = RunRecorder(folder)
    Trainer(accelerator="cpu", devices=1, logger=False, callbacks=recorder).fit(model)
    return recorder.last_model_path


def test_hyperparameters_and_normalisers_survive_five_round_trips():
    first = model = PPO(
        "Pendulum-v1",
        env_kwargs={"g": np.float64(9.5)},
        policy=partial(ActorCritic, net_arch=[5], normalize_observations=True),
        learning_rate=Schedule(1e-5, 3e-7, 0.5),
        max_grad_norm=None,
        n_steps=16,
        total_timesteps=1e2,
        evaluation=Evaluation(episodes=1, validations=0, variants={"light": {"g": 1.0}}),
    )
    for trip in range(5):
        path = save(model, f"run_{trip}")
        model = PPO.load_from_checkpoint(path) if trip % 2 else lightning_rl.load(path).model.train()
        assert model.description == first.description
    assert (model.updater.max_grad_norm, model.schedules, model.evaluation) == (None, first.schedules, first.evaluation)
    assert model.networks[0].normalizer.moments[0].count == 128
    assert model.results() == first.results()
    assert same_weights(model, first)


def test_a_model_built_with_a_lambda_trains_and_says_why_it_cannot_be_loaded():
    model = PPO("Chain-v0", policy=lambda *spaces: ActorCritic(*spaces), n_steps=16, total_timesteps=128)
    with pytest.raises(InputError, match="lambda"):
        lightning_rl.load(save(model, "run"), trust=True)


def test_a_class_that_has_moved_is_found_from_an_old_checkpoint_and_an_old_config():
    old = FIXTURES / "format_1/baba_rules"
    assert "baba.rule_network.RulePolicy" in (old / "config.yaml").read_text()
    assert same_weights(
        PlannerImitation.load_from_checkpoint(old / "checkpoints/last.ckpt"), old / "checkpoints/last.ckpt"
    )
    with pytest.raises(SystemExit, match="0"):
        main(["fit", f"--config={old}/config.yaml", "--print_config"])


def test_a_checkpoint_keeps_its_scales_when_the_rules_change(monkeypatch):
    args = [*TINY, "--model.env=tests.toys.Static", "--model.env_kwargs.observation=codes"]
    before = behaviour(last := fit("run", *args))
    other = Rules(lambda space: Reading("vector"), lambda space: ActionScale([0.5] * 2, [0.1] * 2))
    monkeypatch.setattr(Conventions.__init__, "__defaults__", (None, other))
    assert behaviour(last) == before != behaviour(fit("new", *args))
    assert main(["fit", f"--ckpt_path={last}", "--trust", "--model.total_timesteps=128"]) == 0
    started = fit("started", *args, f"--model.initial_weights={last}", "--model.learning_rate=0")
    np.testing.assert_allclose(behaviour(started), behaviour(last), atol=1e-4)
