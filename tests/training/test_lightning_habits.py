"""What a Lightning user writes does what Lightning's docs say."""

import csv
import signal
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.plugins import MixedPrecision
from torch import nn
from torch.optim.lr_scheduler import ExponentialLR, ReduceLROnPlateau
from torchmetrics import SumMetric

import lightning_rl
from lightning_rl import A2C, DQN, PPO, SAC
from lightning_rl.cli.main import main
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.errors import InputError
from lightning_rl.networks import SACPolicy
from lightning_rl.runs import RunRecorder
from lightning_rl.training.optimization import GRADIENT_HOOKS
from tests.helpers import QUICK_TEST, SignalAt, callback, quiet_trainer, rows, run_on_two_ranks, same_weights, train

LAST = "run/checkpoints/last.ckpt"
SMALL = {"n_envs": 2, "n_steps": 16, "batch_size": 16, "n_epochs": 2, "total_timesteps": 256, "log_interval": 64}
"""Four rows, each of two rounds of four updates."""


def small(algorithm=PPO, **changes):
    torch.manual_seed(0)
    evaluation = Evaluation(episodes=4, validation_episodes=4, validations=2)
    return algorithm(**({"env": "CartPole-v1", "evaluation": evaluation} | SMALL | changes))


def recorded(model, *callbacks, folder="run", ckpt_path=None, **options):
    trainer = quiet_trainer(callbacks=[RunRecorder(folder), *callbacks], enable_checkpointing=True, **options)
    trainer.fit(model, ckpt_path=ckpt_path)
    return trainer


def column(name, folder="run"):
    return [float(row[name]) for row in rows(folder) if name in row]


def logged(name):
    with Path("csv/lightning_logs/version_0/metrics.csv").open() as file:
        return {int(row["step"]): float(row[name]) for row in csv.DictReader(file) if row[name]}


def norm(model):
    return float(nn.utils.get_total_norm([weight.grad for weight in model.parameters() if weight.grad is not None]))


def test_whatever_is_logged_reaches_the_rows_the_loggers_and_the_callbacks():
    class Logs(PPO):  # none of its hooks calls `super`
        def setup(self, stage):
            self.count = SumMetric()

        def loss(self, batch, prediction, targets):
            self.log("update", torch.tensor(float(self.global_step)))
            self.log_dict({"latest": self.global_step}, reduce_fx="max", prog_bar=True)
            self.count.update(1)
            self.log("count", self.count)
            self.log("secret", 1.0, logger=False)
            return super().loss(batch, prediction, targets)

        def on_train_epoch_end(self):
            self.log("late", float(self.clock.env_steps))

        def on_validation_epoch_end(self):
            self.log("val/own", 7.0)

        def configure_callbacks(self):
            return []

        def on_save_checkpoint(self, checkpoint):
            checkpoint["own"] = 1

    class AlsoLogs(Callback):
        def on_before_optimizer_step(self, trainer, model, optimizer):
            self.log("weighted", float(trainer.global_step % 2), batch_size=1 + 2 * (trainer.global_step % 2))

    trainer = recorded(small(Logs), AlsoLogs(), logger=CSVLogger("csv"))
    steps = [64, 128, 192, 256]
    expected = {"update": [3.5, 11.5, 19.5, 27.5], "latest": [7, 15, 23, 31], "count": [8] * 4, "late": steps}
    for name, values in (expected | {"weighted": [0.75] * 4}).items():
        assert column(name) == values
        assert logged(name) == dict(zip(steps, values, strict=True))
        assert trainer.callback_metrics[name] == values[-1]
    assert logged("val/own") == {64: 7, 128: 7, 256: 7}
    assert (trainer.callback_metrics["secret"], column("secret")) == (1, [])
    assert torch.load(LAST).keys() >= {"own", "lightning_rl"}


@pytest.mark.parametrize("compile", [False, True])
def test_gradient_hooks_fire_once_an_update_and_see_unclipped_gradients(compile):
    events, norms = [], {}

    def watcher(base, whose):
        def hook(name):
            def method(self, *args):
                events.append((name, whose))
                norms[name] = norm(model)

            return method

        return type(whose, (base,), {name: hook(name) for name in GRADIENT_HOOKS})

    model = small(watcher(PPO, "module"), max_grad_norm=1e-3, compile=compile)
    train(model, callbacks=watcher(Callback, "callback")())
    assert events == [(name, whose) for name in GRADIENT_HOOKS for whose in ("callback", "module")] * 32
    assert norms["on_after_backward"] == norms["on_before_optimizer_step"] > 0.01
    assert norms["on_before_backward"] == 0
    assert norms["on_before_zero_grad"] == pytest.approx(1e-3, rel=0.01)


def test_a_hook_can_change_the_gradients():
    class Silence(Callback):
        def on_before_optimizer_step(self, trainer, model, optimizer):
            for weight in model.networks[0].actor.parameters():
                weight.grad.zero_()

    model = train(small(), callbacks=Silence())
    assert same_weights(model.networks[0].actor, small().networks[0].actor)
    assert not same_weights(model.networks[0].critic, small().networks[0].critic)


class SavesGradient(Callback):
    def on_after_backward(self, trainer, model):
        gradients = {name: weight.grad for name, weight in model.named_parameters()}
        torch.save({"state_dict": gradients}, f"gradient_{trainer.global_rank}.pt")
        self.log("rank", float(trainer.global_rank))
        if trainer.global_rank:
            self.log("second", 5.0)


def test_on_two_ranks_hooks_see_the_mean_gradient_and_rows_the_mean_value():
    args = ["--model=A2C", "--model.env=CartPole-v1", "--model.total_timesteps=128", "--run_dir=run", *QUICK_TEST]
    assert run_on_two_ranks(*args, callback(SavesGradient)) == [0, 0]
    assert same_weights("gradient_0.pt", "gradient_1.pt")
    assert (column("rank"), column("second")) == ([0.5] * 2, [5] * 2)


class OwnOptimizers(PPO):
    def configure_optimizers(self):
        policy = self.networks[0]
        groups = [{"params": policy.actor[:-1].parameters()}, {"params": policy.actor[-1].parameters(), "lr": 0.0}]
        actor, critic = torch.optim.Adam(groups, lr=0.01), torch.optim.SGD(policy.critic.parameters(), lr=0.1)
        return [actor, critic], [
            {"scheduler": ExponentialLR(actor, 0.9), "interval": "step"},
            ExponentialLR(critic, 0.5),
        ]


def test_own_optimisers_groups_and_schedulers_are_used_and_shown():
    model = small(OwnOptimizers)
    trainer = recorded(model, LearningRateMonitor(), logger=CSVLogger("csv"))
    before, after = small().networks[0], model.networks[0]
    assert same_weights(before.actor[-1], after.actor[-1])
    assert not same_weights(before.actor[0], after.actor[0])
    assert not same_weights(before.critic, after.critic)
    assert trainer.global_step == 64
    assert logged("lr-Adam/pg1") == pytest.approx({64 * row: 0.01 * 0.9 ** (8 * row) for row in range(4)})
    assert list(logged("lr-SGD").values()) == pytest.approx([0.1, 0.05, 0.025, 0.0125])
    assert column("learning_rate") == pytest.approx([0.01 * 0.9 ** (8 * row) for row in range(1, 5)])


def test_own_optimisers_resume_exactly_and_a_rate_that_they_would_ignore_is_refused():
    with pytest.raises(SystemExit):
        recorded(small(OwnOptimizers), SignalAt(128, signal.SIGINT))
    with pytest.raises(InputError, match="learning_rate cannot change"):
        recorded(small(OwnOptimizers, learning_rate=0.5), ckpt_path=LAST)
    recorded(resumed := small(OwnOptimizers), ckpt_path=LAST)
    assert same_weights(resumed, train(small(OwnOptimizers)))


def test_a_scheduler_takes_over_the_stock_optimiser():
    class Plateau(PPO):
        def configure_optimizers(self):
            optimizer = super().configure_optimizers()
            return [optimizer], [ReduceLROnPlateau(optimizer, "max", factor=0.5, patience=0, threshold=1e9)]

    trainer = recorded(small(Plateau))
    assert trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(1e-3 / 4)  # the first of three is the best


def test_one_optimiser_for_all_of_sac_equals_its_three():
    class One(SAC):
        def configure_optimizers(self):
            return torch.optim.Adam([weight for weight in self.parameters() if weight.requires_grad], 3e-4, fused=True)

    def sac(algorithm):
        torch.manual_seed(0)
        policy, evaluation = partial(SACPolicy, net_arch=(8,)), Evaluation(1, validations=0)
        return train(algorithm("Pendulum-v1", policy=policy, total_timesteps=120, evaluation=evaluation))

    assert same_weights(sac(One), sac(SAC))


def test_validate_and_test_score_the_weights_at_hand():
    trainer = recorded(model := small())
    (validation,), (test,) = trainer.validate(model, verbose=False), trainer.test(model, verbose=False)
    assert validation["val/return"] == column("val/return")[-1]
    assert test["test/return"] == model.results()["metrics"]["test/return"]
    (best,) = quiet_trainer().validate(small(), ckpt_path="run/checkpoints/best.ckpt", verbose=False)
    assert best["val/return"] == max(column("val/return"))


@pytest.mark.parametrize(("limit", "episodes"), [(0, 0), (1, 1), (0.5, 2), (1.0, 4)])
def test_limit_val_batches_limits_the_episodes(limit, episodes):
    recorded(small(), limit_val_batches=limit)
    settings = Evaluation(validation_episodes=episodes or 1, validations=2 * bool(episodes))
    recorded(small(evaluation=settings), folder="expected")
    assert rows("run") == rows("expected")
    assert same_weights("run/checkpoints/best.ckpt", "expected/checkpoints/best.ckpt")


def test_limit_test_batches_limits_the_episodes():
    quiet_trainer(limit_test_batches=0.5).test(model := small(), verbose=False)
    assert model.test_results["episodes"] == 2


@pytest.mark.parametrize("algorithm", [PPO, partial(DQN, learning_starts=0, gradient_steps=4)])
def test_max_steps_is_exact_and_the_run_ends_with_a_validated_row(algorithm):
    model = algorithm(
        "CartPole-v1", evaluation=Evaluation(1, validation_episodes=1), total_timesteps=1e6, compile=False
    )
    assert recorded(model, max_steps=10).global_step == 10
    assert column("env_steps") == [model.clock.env_steps]
    assert column("val/return")


def test_max_time_ends_the_run_with_a_validated_row():
    recorded(model := small(total_timesteps=1e9, log_interval=1e6, compile=False), max_time={"microseconds": 1})
    assert column("env_steps") == [model.clock.env_steps] == [1024]
    assert column("val/return")


@pytest.mark.parametrize("n", [1, 2])
def test_fast_dev_run_takes_so_many_batches_and_writes_nothing(n):
    calls = Counter()

    class Count(Callback):
        def on_train_batch_end(self, *_):
            calls["train"] += 1

        def on_validation_batch_end(self, *_):
            calls["validation"] += 1

    Trainer(accelerator="cpu", fast_dev_run=n, callbacks=Count()).fit(A2C("CartPole-v1"))
    assert calls == {"train": n, "validation": n}
    assert main(["fit", "--config=cartpole_a2c", f"--trainer.fast_dev_run={n}"]) == 0
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"overfit_batches": 1}, "overfit_batches"),
        ({"log_every_n_steps": 7}, "log_every_n_steps"),
        ({"val_check_interval": 0.5}, "val_check_interval"),
        ({"callbacks": ModelCheckpoint(every_n_train_steps=9), "enable_checkpointing": True}, "every_n_train_steps"),
    ],
)
def test_an_option_that_cannot_apply_is_refused_by_name(options, name):
    with pytest.raises(InputError, match=name):
        train(small(), **options)


def test_model_checkpoint_keeps_the_weights_that_earned_the_score():
    saver = ModelCheckpoint("kept", monitor="val/return", mode="max", save_top_k=-1)
    recorded(small(learning_rate=0.03), saver)
    assert len(saver.best_k_models) == len(column("val/return")) == 3
    for path, score in saver.best_k_models.items():
        (again,) = quiet_trainer().validate(lightning_rl.load(path).model, verbose=False)
        assert again["val/return"] == score


def test_a_monitor_of_a_training_column_acts_on_every_row():
    recorded(small(), EarlyStopping("loss/value", min_delta=1e9, patience=2))
    assert column("env_steps") == [64, 128, 192]


class Thaw(Callback):
    def on_train_epoch_start(self, trainer, model):
        model.networks[0].actor.requires_grad_(model.clock.env_steps >= 128)
        model.networks[0].critic.requires_grad_(model.clock.env_steps < 128)


@pytest.mark.parametrize("compile", [False, True])
def test_freezing_and_thawing_work_in_mid_run(compile):
    def frozen(budget):
        model = small(total_timesteps=budget, compile=compile)
        model.networks[0].actor.requires_grad_(False)
        return train(model, callbacks=Thaw()).networks[0]

    start, halfway, end = small().networks[0], frozen(128), frozen(256)
    assert [same_weights(start.actor, halfway.actor), same_weights(halfway.actor, end.actor)] == [True, False]
    assert [same_weights(start.critic, halfway.critic), same_weights(halfway.critic, end.critic)] == [False, True]


@pytest.mark.parametrize("algorithm", [PPO, OwnOptimizers])
def test_a_gradient_scaler_changes_neither_what_hooks_see_nor_the_clipping(algorithm):
    def run(scale):
        norms = []

        class Watch(Callback):
            def on_before_optimizer_step(self, trainer, model, optimizer):
                held = [weight.grad for group in optimizer.param_groups for weight in group["params"]]
                norms.append(float(nn.utils.get_total_norm(held)))

        scaler = torch.amp.GradScaler("cpu", init_scale=scale, growth_interval=9, enabled=scale > 1)
        model = small(algorithm, total_timesteps=32, n_epochs=4, max_grad_norm=0.1)
        train(model, callbacks=Watch(), plugins=MixedPrecision("16-mixed", "cpu", scaler))
        return norms, norm(model)

    (scaled, clipped), (plain, plainly_clipped) = run(256.0), run(1.0)
    assert scaled == pytest.approx(plain, rel=0.05)
    assert clipped == pytest.approx(plainly_clipped, rel=0.01)


@pytest.mark.parametrize("options", [{}, {"n_workers": 1}])
def test_numbers_in_info_are_logged_when_named(options, capsys):
    trainer = recorded(small(env="tests.toys.Odometer", info_keywords=["distance", "fuel", "fule"], **options))
    assert column("train/distance") == pytest.approx(column("train/length"))
    assert column("train/fuel") == [9] * 4  # it is reported only on an episode's first step
    assert trainer.callback_metrics["val/fuel"] == 9
    assert "info_keywords names fule" in capsys.readouterr().err
