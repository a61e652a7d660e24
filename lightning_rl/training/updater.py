"""From a loss to a step of an optimiser."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.core.optimizer import LightningOptimizer
from pytorch_lightning.strategies import ParallelStrategy
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from lightning_rl.envs.protocol import State
from lightning_rl.training.compiled import CompiledStep, compiled_step
from lightning_rl.training.internals import count_optimizer_step
from lightning_rl.training.losses import Losses, LossFunction, Report, total_and_report
from lightning_rl.training.ranks import Ranks
from lightning_rl.training.schedules import Schedules
from lightning_rl.training.traced import TracedOptimizer

SMALL_NETWORK = 200_000
"""Weights."""


@dataclass
class StepContext:
    """What the updaters of one fit share.

    Attributes:
        module: Any LightningModule under manual optimisation.
        on_untraceable: Told why a loss goes to the plain step.
        compiling: Whether `minimize` may use the compiled step now.
        in_backward: The updater whose backward pass is under way, if it must average its own gradients.
        in_ddp: The parameters whose gradients DDP may average while that pass runs.
    """

    module: LightningModule
    ranks: Ranks = field(default_factory=Ranks)
    schedules: Schedules = field(default_factory=lambda: Schedules(lambda _: 0.0))
    on_untraceable: Callable[[str], None] = lambda reason: None
    compiling: bool = False
    in_backward: Updater | None = None
    in_ddp: frozenset[int] = frozenset()


class Updater:
    """Owns some parameters: their optimiser, their clipping, and their averaging over the ranks.

    Args:
        name: Its loss is logged as `loss/<name>`.
        parameters: Gives them. It is asked when the optimisers are made.
        max_grad_norm: Gradients are scaled down to this norm. None leaves them alone.

    Attributes:
        n_steps: Its steps so far, over all resumes.
        untraceable: The loss functions that have gone to the plain step for good, by name.
        reports: What its steps have logged since someone last emptied this list.
    """

    def __init__(self, name: str, parameters: Callable[[], Iterable[Tensor]], max_grad_norm: float | None) -> None:
        self.name, self.parameters, self.max_grad_norm = name, parameters, max_grad_norm
        self.n_steps, self.untraceable, self.reports = 0, list[str](), list[Report]()
        self.detach()

    def attach(self, context: StepContext, optimizers: Sequence[LightningOptimizer]) -> None:
        """Take those of the Trainer's optimisers that hold any of its parameters. Usually that is one."""
        self.detach()
        own, self._context = set(self.parameters()), context
        for optimizer in optimizers:
            if held := [weight for group in optimizer.param_groups for weight in group["params"] if weight in own]:
                self._optimizers.append((optimizer, held))
        self._weights = [weight for _, held in self._optimizers for weight in held]
        self._alone = all(
            weight in own for each in optimizers for group in each.param_groups for weight in group["params"]
        )

    def detach(self) -> None:
        self._optimizers: list[tuple[LightningOptimizer, list[Tensor]]] = []
        self._compiled: dict[tuple[Callable, bool, tuple[bool, ...]], CompiledStep] = {}
        self._traced: TracedOptimizer | None = None
        self._gradients: Sequence[Tensor | None] = ()
        vars(self).pop("_context", None)

    def step(self, losses: Losses, stop_if: Callable[[Report], bool] | None = None) -> Report | None:
        """The plain step, through Lightning. Returns None if `stop_if` or the Trainer's `max_steps` prevents it."""
        total, report = total_and_report(losses, self.name)
        if self._at_max_steps() or (stop_if and stop_if(report)):
            return None
        module, trainer = self._context.module, self._context.module.trainer
        for optimizer, _ in self._optimizers:
            for callback in trainer.callbacks:  # type: ignore[attr-defined]
                callback.on_before_zero_grad(
                    trainer, module, optimizer.optimizer
                )  # under manual optimisation, ours to call
            module.on_before_zero_grad(optimizer.optimizer)
            _zero_grad(optimizer.optimizer)
        if total.requires_grad and (trained := [weight for weight in self._weights if weight.requires_grad]):
            with self._backward_pass(trained):
                module.manual_backward(total, **({} if self._alone else {"inputs": trained}))
            self._step_optimizers()
        return self._count(report)

    def minimize[Inputs](
        self, loss: LossFunction[Inputs], inputs: Inputs, stop_if: Callable[[Report], bool] | None = None
    ) -> Report | None:
        """As `step(loss(inputs))`, but compiled where that is allowed. `loss` must be the same function each time."""
        context, name = self._context, getattr(loss, "__name__", "loss")
        trained = tuple([weight.requires_grad for weight in self._weights])
        if not context.compiling or name in self.untraceable or not any(trained):
            return self.step(loss(inputs), stop_if)
        if self._at_max_steps():
            return None
        traced = None if stop_if else self._traced_optimizer()
        if (key := (loss, traced is None, trained)) not in self._compiled:
            self._compiled[key] = compiled_step(loss, context.module, self._weights, self.name, traced)
        try:
            gradients, report = self._call(self._compiled[key], inputs)
        except Exception as error:  # if the loss itself is at fault, the plain step raises that again
            self.untraceable.append(name)
            stepped = self.step(loss(inputs), stop_if)
            context.on_untraceable(str(error).strip().partition("\n")[0])
            return stepped
        if stop_if and stop_if(report):
            return None
        self._gradients = gradients
        if traced is None:
            self.show_gradients()
            self.average_gradients()
            self._step_optimizers()
        else:
            count_optimizer_step(context.module.trainer)
        return self._count(report)

    def _call[Inputs](self, step: CompiledStep[Inputs], inputs: Inputs) -> tuple[Sequence[Tensor | None], Report]:
        self._context.schedules.pin(self._weights[0].device)
        try:
            return step(inputs)
        finally:
            self._context.schedules.unpin()

    def show_gradients(self) -> None:
        """Put the gradients of the last compiled step where the plain step leaves them: in `.grad`."""
        for optimizer, _ in self._optimizers if self._gradients else ():
            _zero_grad(optimizer.optimizer)
        for weight, gradient in zip(self._weights, self._gradients, strict=False):
            if gradient is not None:  # a fused optimiser walks both in memory order
                same_layout = gradient.stride() == weight.stride()
                weight.grad = gradient if same_layout else torch.empty_like(weight).copy_(gradient)
        self._gradients = ()

    def average_gradients(self) -> None:
        self._context.ranks.average_gradients([weight for weight in self._weights if weight.requires_grad])

    def _traced_optimizer(self) -> TracedOptimizer | None:
        """None if something must come between the gradients and the step, or must see the step."""
        context, (optimizer, _), *others = self._context, *self._optimizers
        if others or context.ranks.size > 1 or context.module.trainer.lr_scheduler_configs:
            return None
        if self._traced is None and TracedOptimizer.suits(optimizer.optimizer):
            self._traced = TracedOptimizer(optimizer.optimizer, self._weights, self.max_grad_norm)
        if self._traced is not None:
            self._traced.max_grad_norm = self.max_grad_norm
            self._traced.read_rates()
        return self._traced

    @contextmanager
    def _backward_pass(self, trained: list[Tensor]) -> Iterator[None]:
        # Otherwise `average_gradients` does DDP's work, in one message, before the hooks look.
        strategy = self._context.module.trainer.strategy
        by_ddp = self._context.in_ddp == {id(weight) for weight in trained}
        self._context.in_backward = None if by_ddp else self
        try:
            with (
                strategy.block_backward_sync()
                if isinstance(strategy, ParallelStrategy) and not by_ddp
                else nullcontext()
            ):
                yield
        finally:
            self._context.in_backward = None

    def _step_optimizers(self) -> None:
        module, self._gradients = self._context.module, ()
        scaler = getattr(module.trainer.precision_plugin, "scaler", None)
        scale = scaler.get_scale() if scaler and len(self._optimizers) > 1 else None
        for optimizer, held in self._optimizers:
            if (
                scaler and scale and (drift := scaler.get_scale() / scale) != 1
            ):  # Lightning updates the scale after each step
                for weight in held:
                    weight.grad = None if weight.grad is None else weight.grad * drift
            if scaler and optimizer.defaults.get("fused"):  # it would unscale them only as it steps, after the clipping
                scaler.unscale_(optimizer.optimizer)
            with optimizer.optimizer.register_step_pre_hook(self._clipper(held)):
                optimizer.step()
            for config in module.trainer.lr_scheduler_configs:
                due = config.interval == "step" and (self.n_steps + 1) % config.frequency == 0
                own = config.scheduler.optimizer is optimizer.optimizer
                if due and own and not isinstance(config.scheduler, ReduceLROnPlateau):
                    module.lr_scheduler_step(config.scheduler, None)

    def _clipper(self, weights: list[Tensor]) -> Callable[..., Any]:
        def clip(optimizer: Optimizer, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
            # Lightning calls `on_before_optimizer_step` from the closure, and that hook expects unclipped gradients.
            if closure := kwargs.pop("closure", None):
                closure()
            if self.max_grad_norm is not None:
                clip_gradients(weights, self.max_grad_norm)
            return args, kwargs

        return clip

    def _at_max_steps(self) -> bool:
        trainer = self._context.module.trainer
        return 0 <= trainer.max_steps <= trainer.global_step

    def _count(self, report: Report) -> Report:
        self.n_steps += 1
        self.reports.append(report)
        return report

    def state_dict(self) -> State:
        return {"n_steps": self.n_steps, "untraceable": list(self.untraceable)}

    def load_state_dict(self, state: State) -> None:
        self.n_steps, self.untraceable = state["n_steps"], list(state["untraceable"])


def clip_gradients(weights: list[Tensor], max_norm: float) -> None:
    """As `clip_grad_norm_`, which on a small network takes a tenth of an update."""
    gradients = [weight.grad for weight in weights if weight.grad is not None]
    if not gradients or not gradients[0].is_cpu or sum(each.numel() for each in gradients) > SMALL_NETWORK:
        nn.utils.clip_grad_norm_(weights, max_norm)
        return
    norm = torch.linalg.vector_norm(torch.cat([each.flatten() for each in gradients])).item()
    if not norm <= max_norm:
        scale = torch.tensor(max_norm / (norm + 1e-6))
        for gradient in gradients:
            gradient.mul_(scale)


def _zero_grad(optimizer: Optimizer) -> None:
    for group in optimizer.param_groups:
        for weight in group["params"]:
            weight.grad = None
