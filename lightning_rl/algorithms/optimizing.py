"""The optimiser, and the way from a minibatch to its step."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim import Adam, Optimizer

from lightning_rl.algorithms.compiling import compiled
from lightning_rl.algorithms.descent import Stepper, clipped, gradients_of
from lightning_rl.algorithms.resumable import Resumable
from lightning_rl.algorithms.schedules import Schedule, as_schedule
from lightning_rl.algorithms.taping import taken_for_granted
from lightning_rl.errors import InputError, RunError, check_number, suggestion
from lightning_rl.networks import Policy
from lightning_rl.tapes import Taped, is_recording

OWN_LOSSES = ("policy", "value", "entropy", "approx_kl", "td", "q", "total")


class Loss(NamedTuple):
    total: Tensor
    """What is minimised."""
    logged: dict[str, Tensor]
    """Numbers whose means go to the metrics, under `loss/`."""

    def plus(self, terms: dict[str, Tensor]) -> Loss:
        return Loss(sum(terms.values(), self.total), self.logged | terms)


class Optimizing(Resumable):
    """An experiment whose weights descend on losses.

    Args:
        learning_rate: A number, or a schedule: `{start: 1e-3, end: 1e-4}`.
        max_grad_norm: Gradients are scaled down to this norm. Null leaves them alone.
        optimizer_class: Any torch optimiser.
        optimizer_kwargs: Its arguments, other than the rate.
        loss_weights: Factors for the network's own losses, by name. Each is a number or `{start, end, fraction}`.
        compile: True runs updates through `torch.compile`. By default, built-in networks on the CPU are played from
            tapes. False runs everything as plain PyTorch.
    """

    fixed_on_resume = (*Resumable.fixed_on_resume, "optimizer_class", "optimizer_kwargs")

    def __init__(
        self,
        env: str,
        *,
        learning_rate: float | Schedule,
        max_grad_norm: float | None = 0.5,
        optimizer_class: type[Optimizer] = Adam,
        optimizer_kwargs: dict | None = None,
        loss_weights: dict | None = None,
        compile: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, **kwargs)
        self.automatic_optimization = False
        self.schedules["learning_rate"] = as_schedule("learning_rate", learning_rate)
        self.max_grad_norm = None if max_grad_norm is None else check_number("max_grad_norm", max_grad_norm)
        self.optimizer_class, self.optimizer_kwargs = optimizer_class, optimizer_kwargs or {}
        if "lr" in self.optimizer_kwargs:
            raise InputError("optimizer_kwargs cannot hold lr. Set learning_rate.")
        self.weighted_losses = list(loss_weights or {})
        for name, weight in (loss_weights or {}).items():
            if name in OWN_LOSSES:
                raise InputError(f"loss_weights scales only a network's own losses, and {name} is the algorithm's.")
            self.schedules[f"weight/{name}"] = as_schedule(f"loss_weights.{name}", weight)
        self.compiles = compile
        self._dials: dict[str, Any] = {}
        """The schedules' values for compiled or recorded code, which fixes numbers. One that changes is a tensor."""
        self._logged: dict[str, list[Any]] = defaultdict(list)

    def minibatch_losses(self, minibatch: Any) -> list[Loss]:
        """The loss of each group, for `update`."""
        raise NotImplementedError

    def has_moved_enough(self, losses: list[Loss]) -> bool:
        """Whether to drop this update and the rest of the round's. All ranks must give the same answer."""
        return False

    def suits_a_tape(self, minibatch: Any) -> bool:
        """Whether its losses take the same operations as those of any other minibatch with its shapes."""
        return True

    def scheduled(self, name: str) -> float:
        fixes_numbers = torch.compiler.is_compiling() or is_recording()
        return self._dials[name] if fixes_numbers else super().scheduled(name)

    def on_train_start(self) -> None:
        super().on_train_start()
        self._stepper = Stepper(self._optimizer)
        self._differentiate: Callable[[Any], tuple[list[Loss], list[Any]]] = self._losses_and_gradients
        self._steps_taken = self.trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
        self._recorded: list[Any] | None = None
        self._make_dials()
        if self.compiles:
            for policy in self.modules():
                if isinstance(policy, Policy):
                    policy.modal_modules()  # filling that cache later would compile a second time
            self._differentiate = compiled(self._losses_and_gradients, self.device)
            self.notify("The first updates are compiled, which can take a minute.")

    def _make_dials(self) -> None:
        self._dials = {
            name: line.end if line.start == line.end else torch.zeros((), device=self.device)
            for name, line in self.schedules.items()
        }

    def renew_tapes(self) -> None:
        """A callback may have changed what the tapes take for granted. Then record again, or go without."""
        marks = None if self.compiles is False else taken_for_granted(self, self._optimizer)
        if marks == self._recorded:
            return
        self._recorded = marks
        self.collector.use_tapes(marks is not None)
        if not self.compiles:
            self._make_dials()
            # With several groups, each pattern of absent agents would need its own tape.
            taped = marks is not None and len(self.groups) == 1
            self._differentiate = Taped(self._losses_and_gradients) if taped else self._losses_and_gradients

    def teardown(self, stage: str) -> None:
        super().teardown(stage)
        # Neither compiled code nor a tape can be pickled.
        if vars(self).pop("_differentiate", None):
            self.collector.use_tapes(False)

    def parameter_groups(self) -> list[Any]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def configure_optimizers(self) -> Optimizer:
        options = {"lr": self.scheduled("learning_rate"), **self.optimizer_kwargs}
        if "fused" in inspect.signature(self.optimizer_class).parameters and "foreach" not in options:
            options.setdefault("fused", True)
        try:
            self._optimizer = self.optimizer_class(self.parameter_groups(), **options)
        except (TypeError, ValueError) as error:
            raise InputError(f"optimizer_kwargs do not suit {self.optimizer_class.__name__}: {error}") from error
        return self._optimizer

    def apply_schedules(self) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = self.scheduled("learning_rate")
        for name, dial in self._dials.items():
            if isinstance(dial, Tensor):
                dial.fill_(self.scheduled(name))

    def update(self, minibatch: Any) -> bool:
        """Descend on `minibatch_losses`, unless the policy has moved enough. Says whether it did."""
        plain = not self.compiles and not self.suits_a_tape(minibatch)
        losses, gradients = (self._losses_and_gradients if plain else self._differentiate)(minibatch)
        if self.has_moved_enough(losses):
            return False
        self._step(losses, gradients)
        return True

    def descend(self, losses: list[Loss]) -> None:
        """Take one optimiser step on the sum of the groups' losses, with gradients averaged over the ranks."""
        self._step(*self._with_gradients(losses))

    def _losses_and_gradients(self, minibatch: Any) -> tuple[list[Loss], list[Any]]:
        return self._with_gradients(self.minibatch_losses(minibatch))

    def _with_gradients(self, losses: list[Loss]) -> tuple[list[Loss], list[Any]]:
        gradients = gradients_of([loss.total for loss in losses], self._stepper.parameters)
        if self.ranks.size == 1:
            gradients = clipped(gradients, self.max_grad_norm)
        numbers = [Loss(total.detach(), {name: x.detach() for name, x in logged.items()}) for total, logged in losses]
        return numbers, gradients

    def _step(self, losses: list[Loss], gradients: list[Any]) -> None:
        if self.ranks.size > 1:
            gradients = clipped(self.ranks.mean_gradients(gradients, self._stepper.parameters), self.max_grad_norm)
        # Lightning's wrapper would add a third to a small update, so its count of steps is kept here.
        self._stepper.step(gradients)
        self._steps_taken.increment_completed()
        for total, logged in losses:
            for name, value in (logged | {"total": total}).items():
                # A tape or a CUDA graph writes its next outputs over these. On a GPU, reading one would wait for it.
                self._logged[name].append(value.item() if value.is_cpu else value.clone())

    def weighted(self, network_losses: dict[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: self.scheduled(f"weight/{name}") * loss if name in self.weighted_losses else loss
            for name, loss in network_losses.items()
        }

    def tally_losses(self) -> None:
        for name, values in self._logged.items():
            on_device = isinstance(values[0], Tensor)
            self.losses.add(name, torch.stack(values).float().cpu().numpy() if on_device else np.array(values))
        for name in self.weighted_losses if self._logged else ():
            if name not in self.losses.sums:
                raise RunError(
                    f"loss_weights names {name}, which the policy has not.{suggestion(name, self.losses.sums)}"
                )
        self._logged.clear()
