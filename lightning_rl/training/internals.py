"""All private names of torch and Lightning that training needs. A test for each fails if a release moves it."""

from functools import partial
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.plugins.environments import SLURMEnvironment
from pytorch_lightning.strategies import DDPStrategy
from torch import nn
from torch.optim import Optimizer

MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def count_optimizer_step(trainer: Trainer) -> None:
    """Advance `global_step` for a step that did not go through Lightning's wrapped optimiser."""
    progress = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
    progress.increment_ready()
    progress.increment_completed()


def set_logger_step(trainer: Trainer, step: int) -> None:
    """Set the step at which Lightning, and callbacks such as `LearningRateMonitor`, write to the loggers."""
    trainer.fit_loop.epoch_loop._batches_that_stepped = step


def act_at_epoch_end(callback: Callback, wanted: bool) -> None:
    """A monitor acts at the end of an epoch if this is on, and at the end of a validation if it is off."""
    if isinstance(callback, EarlyStopping):
        callback._check_on_train_epoch_end = wanted
    elif isinstance(callback, ModelCheckpoint):
        callback._save_on_train_epoch_end = wanted


def allow_unused_parameters(strategy: DDPStrategy) -> None:
    """A loss need not reach every weight. Call before the module is wrapped."""
    strategy._ddp_kwargs["find_unused_parameters"] = True


def resume_by_default(trainer: Trainer, path: str | None) -> None:
    """What a call without `ckpt_path` loads. Under Slurm, Lightning would take any run's `hpc_ckpt` in its folder."""
    connector = trainer._checkpoint_connector
    vars(connector)["_parse_ckpt_path"] = partial(_parse_ckpt_path, connector, path)


def _parse_ckpt_path(connector: Any, default: str | None, fn: str, path: str | None, **model: bool) -> str | None:
    if path is None and model["model_provided"] and (default or SLURMEnvironment.detect()):
        return default
    return type(connector)._parse_ckpt_path(connector, fn, path, **model)


def has_torch_hooks(module: nn.Module, optimizers: list[Optimizer]) -> bool:
    """Whether someone has registered a hook on a layer, a parameter or an optimiser. Compiled code would skip it."""
    return bool(
        nn.modules.module._has_any_global_hook()
        or any(getattr(layer, hooks) for layer in module.modules() for hooks in MODULE_HOOKS)
        or any(weight._backward_hooks or weight._post_accumulate_grad_hooks for weight in module.parameters())
        or any(optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks for optimizer in optimizers)
    )
