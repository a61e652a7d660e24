"""An algorithm's updaters together: making their optimisers, setting their rates, and choosing the compiled step."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, override

import torch
from lightning_utilities.core.overrides import is_overridden
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins import MixedPrecision, Precision
from torch import Tensor, nn
from torch.optim import LBFGS, Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from lightning_rl.data.averages import Averages
from lightning_rl.envs.protocol import State
from lightning_rl.errors import InputError, check_number
from lightning_rl.training.internals import has_torch_hooks
from lightning_rl.training.updater import StepContext, Updater

GRADIENT_HOOKS = ("on_before_zero_grad", "on_before_backward", "on_after_backward", "on_before_optimizer_step")
WORTH_COMPILING = 20_000
"""Updates of a small minibatch. They save about as long as compiling takes with nothing cached."""
SMALL_MINIBATCH = 256
LARGE_NETWORK = 1_000_000
"""Weights. With fewer, the gradients fit in one of DDP's messages, and there is nothing to overlap."""
SCHEDULED_RATE = "scheduled_lr"
"""The key that marks a parameter group which follows `learning_rate`. It holds the last rate that was set."""


class GradientAveraging(Callback):
    """As the first callback, it lets every `on_after_backward` see the mean over the ranks, as it would under DDP."""

    context: StepContext | None = None

    @override
    def on_after_backward(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.context and self.context.in_backward:
            self.context.in_backward.average_gradients()


class Optimization:
    """The arguments are explained in `Algorithm`.

    Attributes:
        compiled: Whether this run uses the compiled step. None until that is decided.
    """

    def __init__(
        self,
        optimizer_class: type[Optimizer],
        options: dict[str, Any],
        max_grad_norm: float | None,
        compile: bool | None,
    ) -> None:
        if "lr" in options:
            raise InputError("optimizer_kwargs cannot hold lr. Set learning_rate.")
        self.optimizer_class, self.options, self.compile = optimizer_class, options, compile
        self.max_grad_norm = None if max_grad_norm is None else check_number("max_grad_norm", max_grad_norm)
        self.updaters: list[Updater] = []
        self.compiled: bool | None = compile
        self.context: StepContext | None = None

    def add_updater(self, name: str, parameters: Callable[[], Iterable[Tensor]]) -> Updater:
        self.updaters.append(Updater(name, parameters, self.max_grad_norm))
        return self.updaters[-1]

    def make_optimizer(self, groups: Iterable[Iterable[Tensor]], rate: float) -> Optimizer:
        """Frozen parameters get a last group of their own, so that they are trained if they are thawed."""
        groups = [list(group) for group in groups]
        lists = [[weight for weight in group if weight.requires_grad] for group in groups]
        lists.append([weight for group in groups for weight in group if not weight.requires_grad])
        options = {"lr": rate, **self.options}
        if "fused" in inspect.signature(self.optimizer_class).parameters and "foreach" not in options:
            options.setdefault("fused", True)
        try:
            optimizer = self.optimizer_class([{"params": own, SCHEDULED_RATE: rate} for own in lists if own], **options)
        except (TypeError, ValueError) as error:
            raise InputError(f"optimizer_kwargs do not suit {self.optimizer_class.__name__}: {error}") from error
        if lists[-1]:
            optimizer.register_load_state_dict_pre_hook(_with_frozen_group)
        return optimizer

    def start(self, context: StepContext, updates_ahead: float, minibatch_size: float) -> None:
        trainer, self.context, self._shape = context.module.trainer, context, list[int]()
        if any(isinstance(optimizer, LBFGS) for optimizer in trainer.optimizers):
            raise InputError("LBFGS needs the same loss several times in a step, and so cannot be used here.")
        if any(getattr(config.scheduler, "mode", None) == "min" for config in trainer.lr_scheduler_configs):
            raise InputError('ReduceLROnPlateau follows the return that picks best.ckpt, so give it mode="max".')
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(callback, GradientAveraging):
                callback.context = context
        trained = [weight for weight in context.module.parameters() if weight.requires_grad]
        if context.ranks.size > 1 and sum(weight.numel() for weight in trained) >= LARGE_NETWORK:
            context.in_ddp = frozenset(map(id, trained))
        if self.compiled is None:
            enough = updates_ahead * (1 + minibatch_size / SMALL_MINIBATCH) >= WORTH_COMPILING
            self.compiled = enough and not _bound_by_convolutions(context.module)

    def stop(self) -> None:
        self.context = None
        for updater in self.updaters:
            updater.detach()  # compiled code cannot be copied or pickled

    def before_step(self) -> None:
        """A callback may have added a parameter group or a hook since the last training step."""
        assert self.context is not None
        module = self.context.module
        if (shape := [len(optimizer.param_groups) for optimizer in module.trainer.optimizers]) != self._shape:
            self._shape, optimizers = shape, module.optimizers()
            for updater in self.updaters:
                updater.attach(self.context, optimizers if isinstance(optimizers, list) else [optimizers])
        obstacle = self.compiled and _obstacle_to_compiling(module)
        if obstacle and self.compile:
            self.context.on_untraceable(obstacle)
        self.context.compiling = bool(self.compiled) and not obstacle

    def after_step(self, losses: Averages) -> None:
        """Add up what the updates have logged. On a GPU this is the first time that anything waits for them."""
        for updater in self.updaters:
            updater.show_gradients()
            alike: dict[tuple[str, ...], list[Tensor]] = defaultdict(list)
            for names, values in updater.reports:
                alike[names].append(values)
            for names, rows in alike.items():
                for name, column in zip(names, torch.stack(rows).cpu().numpy().T, strict=True):
                    losses.add(name, column)
            updater.reports.clear()

    def set_rate(self, trainer: Trainer, rate: float) -> None:
        """Only when it changes, so that a rate which a callback has set stays."""
        for group in scheduled_groups(trainer):
            if group[SCHEDULED_RATE] != rate:
                group["lr"] = group[SCHEDULED_RATE] = rate

    def step_schedulers(self, module: LightningModule, n_rows: int, score: float | None) -> None:
        """At each row of metrics, which is what an epoch is. Manual optimisation leaves that to the module."""
        for config in module.trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, ReduceLROnPlateau):
                if score is not None:
                    module.lr_scheduler_step(config.scheduler, score)
            elif config.interval == "epoch" and n_rows % config.frequency == 0 and module.global_step:
                module.lr_scheduler_step(config.scheduler, None)

    def state_dict(self) -> State:
        return {"compiled": self.compiled, "updaters": {each.name: each.state_dict() for each in self.updaters}}

    def load_state_dict(self, state: State, same_plan: bool) -> None:
        """With another budget or another `compile`, the choice of step is made anew."""
        self.compiled = state["compiled"] if same_plan else self.compile
        for updater in self.updaters:
            if saved := state["updaters"].get(updater.name):
                updater.load_state_dict(saved if same_plan else saved | {"untraceable": []})


def scheduled_groups(trainer: Trainer) -> list[dict[str, Any]]:
    """The parameter groups that follow `learning_rate`: those that we made, unless a scheduler has taken them over."""
    taken = [config.scheduler.optimizer for config in trainer.lr_scheduler_configs]
    groups = (group for optimizer in trainer.optimizers if optimizer not in taken for group in optimizer.param_groups)
    return [group for group in groups if SCHEDULED_RATE in group]


def _with_frozen_group(optimizer: Optimizer, state: State) -> None:
    """A saved state may list only the parameters that were trained."""
    if len(state["param_groups"]) < len(optimizer.param_groups):
        state["param_groups"] = [*state["param_groups"], optimizer.state_dict()["param_groups"][-1]]


def _bound_by_convolutions(module: LightningModule) -> bool:
    """On the CPU, compiled code calls the same kernels for those, and gains nothing."""
    return module.device.type == "cpu" and any(isinstance(layer, nn.Conv2d) for layer in module.modules())


def _obstacle_to_compiling(module: LightningModule) -> str | None:
    """Whatever could tell the compiled step from the plain one, or is known not to trace."""
    trainer = module.trainer
    watchers = [(each, Callback) for each in trainer.callbacks if not isinstance(each, GradientAveraging)]  # type: ignore[attr-defined]
    for watcher, base in [(module, LightningModule), *watchers]:
        for hook in (*GRADIENT_HOOKS, "backward", "manual_backward"):
            if hasattr(base, hook) and is_overridden(hook, watcher, base):
                return f"{type(watcher).__name__} defines {hook}"
    plugin = trainer.precision_plugin
    if type(plugin) not in (Precision, MixedPrecision) or getattr(plugin, "scaler", None) or torch.is_anomaly_enabled():
        return "the precision plugin or detect_anomaly must see each backward pass"
    if module.device.type not in ("cpu", "cuda"):
        return f"the device is {module.device.type}"
    if any(isinstance(layer, nn.RNNBase) for layer in module.modules()):
        return "torch's GRU and LSTM cannot be traced"
    return "a layer, a weight or an optimiser has a hook" if has_torch_hooks(module, trainer.optimizers) else None
