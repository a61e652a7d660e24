"""Fitting a plain `Trainer` out for reinforcement learning."""

import warnings

from lightning_utilities.core.overrides import is_overridden
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint, RichProgressBar, TQDMProgressBar
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy

from lightning_rl.errors import InputError
from lightning_rl.runs.checkpoint_file import AtomicCheckpointIO
from lightning_rl.runs.loop import RunLoop
from lightning_rl.runs.progress import StepProgress
from lightning_rl.runs.recorder import RunRecorder
from lightning_rl.runs.run import Run, is_dev_run
from lightning_rl.runs.signals import GracefulStop
from lightning_rl.training.internals import allow_unused_parameters, resume_by_default
from lightning_rl.training.optimization import GradientAveraging

# Lightning 2.6 calls a part of torch that is deprecated, on every run. Users can do nothing about it.
warnings.filterwarnings("ignore", r".*LeafSpec", FutureWarning, module="pytorch_lightning")

PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
STOCK_SANITY_STEPS = 2


def check_trainer_options(trainer: Trainer, module: LightningModule) -> None:
    if type(trainer.strategy) not in (SingleDeviceStrategy, DDPStrategy):
        raise InputError(f"trainer.strategy cannot be {type(trainer.strategy).__name__}. Choose from: auto, ddp.")
    if trainer.precision not in PRECISIONS:
        raise InputError(f"trainer.precision cannot be {trainer.precision}. Choose from: {', '.join(PRECISIONS)}.")
    for option, is_set, instead in (
        ("gradient_clip_val", trainer.gradient_clip_val, "max_grad_norm"),
        ("gradient_clip_algorithm", trainer.gradient_clip_algorithm == "value", "max_grad_norm"),
        ("accumulate_grad_batches", trainer.accumulate_grad_batches != 1, "batch_size"),
        ("overfit_batches", vars(trainer)["overfit_batches"], "total_timesteps"),
        ("min_steps", trainer.min_steps, "total_timesteps"),
        ("min_epochs", trainer.min_epochs, "total_timesteps"),
        ("log_every_n_steps", vars(trainer)["log_every_n_steps"] not in (0, 1, 50), "log_interval"),
        ("val_check_interval", trainer.val_check_interval != 1, "evaluation.validations"),
        ("check_val_every_n_epoch", trainer.check_val_every_n_epoch != 1, "evaluation.validations"),
    ):
        if is_set:
            raise InputError(f"trainer.{option} does not apply to these algorithms. Use model.{instead}.")
    for hook in ("configure_gradient_clipping", "optimizer_step", "optimizer_zero_grad"):
        if is_overridden(hook, module, LightningModule):
            raise InputError(f"Lightning calls {hook} only in automatic optimisation. Use on_before_optimizer_step.")


def attach_run_callbacks(trainer: Trainer, run: Run) -> None:
    """Put ours first, and in place of the stock progress bar and checkpoint callback, unless those are switched off."""
    present: list[Callback] = trainer.callbacks  # type: ignore[attr-defined]
    last: list[type[Callback]] = []
    for callback in list(present):
        if type(callback) in (RichProgressBar, TQDMProgressBar):
            present.remove(callback)
            last.insert(0, StepProgress)
        elif isinstance(callback, ModelCheckpoint):
            last.append(RunRecorder)
            if callback.state_key == ModelCheckpoint().state_key and callback.dirpath is None:
                present.remove(callback)

    def missing(*kinds: type[Callback]) -> list[Callback]:
        return [kind() for kind in dict.fromkeys(kinds) if not any(isinstance(each, kind) for each in present)]

    first = [GradientAveraging] * (trainer.world_size > 1)
    present[:] = [*missing(*first, GracefulStop, RunLoop), *present, *missing(*last)]
    recorder = next((each for each in present if isinstance(each, RunRecorder)), None)
    earlier = recorder.left_by_this_job(trainer.default_root_dir, run) if recorder else None
    resume_by_default(trainer, earlier if trainer.state.fn == "fit" else None)
    if isinstance(trainer.strategy, DDPStrategy):
        allow_unused_parameters(trainer.strategy)
    if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
        trainer.strategy.checkpoint_io = AtomicCheckpointIO()
    trainer.log_every_n_steps = 1  # type: ignore[attr-defined]  # an epoch has few steps, and Lightning would warn
    if trainer.num_sanity_val_steps == STOCK_SANITY_STEPS:
        trainer.num_sanity_val_steps = 0  # the first row is validated anyway
    # The budget ends a run, and not Lightning's default of 1,000 epochs. A `fast_dev_run` ends by its batches.
    trainer.fit_loop.max_epochs = -1 if trainer.max_epochs is None else trainer.max_epochs
    trainer.fit_loop.epoch_loop.max_steps = -1 if is_dev_run(trainer) else trainer.max_steps
