"""What every algorithm shares: its policies, optimiser and schedules, and the step that trains them."""

import inspect
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from gymnasium import Space
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from lightning_rl.algorithms.compiling import compiled, pays_to_compile
from lightning_rl.algorithms.descent import Stepper, clipped, gradients_of
from lightning_rl.algorithms.resumable import Resumable
from lightning_rl.algorithms.schedules import Schedule, as_schedule
from lightning_rl.data.rounds import Pacing
from lightning_rl.data.transfer import to_device
from lightning_rl.envs.trees import map_tree
from lightning_rl.errors import InputError, RunError, check_number, suggestion
from lightning_rl.networks import Batch, Policy
from lightning_rl.networks.normalizers import RewardScaler
from lightning_rl.networks.observers import Observer
from lightning_rl.runs.checkpoint_file import get_state, load_fitting, read_checkpoint

OWN_LOSSES = ("policy", "value", "entropy", "approx_kl", "td", "q", "total")
STEPS_PER_ITEM = 256
"""The fewest environment steps that are worth the overhead of a Lightning step."""


class Loss(NamedTuple):
    total: Tensor
    """What is minimised."""
    logged: dict[str, Tensor]
    """Numbers whose means go to the metrics, under `loss/`."""

    def plus(self, terms: dict[str, Tensor]) -> "Loss":
        return Loss(sum(terms.values(), self.total), self.logged | terms)


class Algorithm(Resumable, ABC):
    """Trains in rounds: its dataset collects `steps_per_round` steps of each copy, and `learn` updates the policies.

    Args:
        policy: Makes the policy of a group of agents from its observation and action spaces.
        learning_rate: A number, or a schedule: `{start: 1e-3, end: 1e-4}`.
        gamma: The discount.
        max_grad_norm: Gradients are scaled down to this norm. Null leaves them alone.
        normalize_rewards: Scale rewards by the running deviation of the return. Logged returns stay unscaled.
        optimizer_class: Any torch optimiser.
        optimizer_kwargs: Its arguments, other than the rate.
        loss_weights: Factors for the network's own losses, by name. Each is a number or `{start, end, fraction}`.
        initial_weights: A checkpoint whose policies this run starts from. All else starts anew.
        compile: Run updates through `torch.compile`. By default only long runs of the default perceptrons on the CPU.
    """

    fixed_on_resume = (
        *Resumable.fixed_on_resume,
        "policy",
        "normalize_rewards",
        "optimizer_class",
        "optimizer_kwargs",
        "initial_weights",
    )
    steps_per_round: int
    updates_per_round = 1

    def __init__(
        self,
        env: str,
        *,
        policy: Callable[[Space, Space], Policy],
        learning_rate: float | Schedule,
        gamma: float = 0.99,
        max_grad_norm: float | None = 0.5,
        normalize_rewards: bool = False,
        optimizer_class: type[Optimizer] = Adam,
        optimizer_kwargs: dict | None = None,
        loss_weights: dict | None = None,
        initial_weights: str | None = None,
        compile: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, **kwargs)
        self.automatic_optimization = False
        self.schedules["learning_rate"] = as_schedule("learning_rate", learning_rate)
        self.gamma = check_number("gamma", gamma, 0, 1)
        self.max_grad_norm = None if max_grad_norm is None else check_number("max_grad_norm", max_grad_norm)
        self.optimizer_class, self.optimizer_kwargs = optimizer_class, optimizer_kwargs or {}
        if "lr" in self.optimizer_kwargs:
            raise InputError("optimizer_kwargs cannot hold lr. Set learning_rate.")
        self.weighted_losses, self.initial_weights = list(loss_weights or {}), initial_weights
        for name, weight in (loss_weights or {}).items():
            if name in OWN_LOSSES:
                raise InputError(f"loss_weights scales only a network's own losses, and {name} is the algorithm's.")
            self.schedules[f"weight/{name}"] = as_schedule(f"loss_weights.{name}", weight)
        self.build_policies(policy)
        self.observers = {
            name: [module for module in network.modules() if isinstance(module, Observer)]
            for name, network in self.policies.items()
        }
        self.reward_scalers = nn.ModuleList(RewardScaler(self.gamma) for _ in self.groups if normalize_rewards)
        self.compiles = compile
        self._dials: dict[str, Any] = {}
        """The schedules' values for compiled code. One that changes is a tensor, or each value would compile anew."""
        self._logged: list[dict[str, Tensor]] = []

    @abstractmethod
    def learn(self, experience: Any) -> None:
        """Update the policies from one round of the dataset."""

    def minibatch_losses(self, minibatch: Any) -> list[Loss]:
        """The loss of each group, for `update`."""
        raise NotImplementedError

    def has_moved_enough(self, losses: list[Loss]) -> bool:
        """Whether to drop this update and the rest of the round's. All ranks must give the same answer."""
        return False

    def scheduled(self, name: str) -> float:
        return self._dials[name] if torch.compiler.is_compiling() else super().scheduled(name)

    def on_fit_start(self) -> None:
        if self.initial_weights is not None and self._saved is None and not self.clock.env_steps:
            self.start_from(self.initial_weights)
        super().on_fit_start()

    def on_train_start(self) -> None:
        super().on_train_start()
        self._stepper, self._differentiate = Stepper(self._optimizer), self._losses_and_gradients
        self._steps_taken = self.trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
        compiles = self.compiles
        if compiles is None and self.device.type == "cpu" and self.trainer.precision == "32-true":
            n_updates = self.clock.budget / (self.steps_per_round * self.n_envs) * self.updates_per_round
            compiles = pays_to_compile(n_updates, self.groups.values(), self.policies.values())
        if compiles:
            for policy in self.modules():
                if isinstance(policy, Policy):
                    policy.modal_modules()  # filling that cache later would compile a second time
            self._differentiate = compiled(self._losses_and_gradients, self.device, self._compiling_failed)
            self._dials = {
                name: line.end if line.start == line.end else torch.zeros((), device=self.device)
                for name, line in self.schedules.items()
            }
            self.notify("The first updates are compiled, which can take a minute.")

    def _compiling_failed(self, reason: str) -> None:
        if self.compiles:
            raise RunError(f"compile failed: {reason}")
        self.notify(f"The run goes on without compiling, which failed: {reason}")

    def teardown(self, stage: str) -> None:
        super().teardown(stage)
        vars(self).pop("_differentiate", None)  # it cannot be pickled

    def start_from(self, path: str) -> None:
        checkpoint = read_checkpoint(path)
        get_state(checkpoint, path)
        weights = checkpoint["state_dict"].items()
        own = {name.removeprefix("networks."): tensor for name, tensor in weights if name.startswith("networks.")}
        load_fitting(self.networks, own, f"The weights in {path}")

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

    def pacing(self) -> Pacing:
        round_steps = self.steps_per_round * self.n_envs
        rounds_per_item = math.ceil(STEPS_PER_ITEM / round_steps)
        items_per_epoch = math.ceil(self.log_interval / (round_steps * rounds_per_item))
        return Pacing(self.steps_per_round, rounds_per_item, items_per_epoch, self.epoch_goes_on)

    def training_step(self, rounds: Iterator[Any]) -> None:
        started = time.perf_counter()
        for experience in rounds:
            for group in self._optimizer.param_groups:
                group["lr"] = self.scheduled("learning_rate")
            for name, dial in self._dials.items():
                if isinstance(dial, Tensor):
                    dial.fill_(self.scheduled(name))
            self.learn(experience)
            self.clock.env_steps += self.steps_per_round * self.n_envs
            self.prepare_to_act(testing=False)
        self._tally_losses()
        self.clock.train_seconds += time.perf_counter() - started

    def update(self, minibatch: Any) -> bool:
        """Descend on `minibatch_losses`, unless the policy has moved enough. Says whether it did."""
        losses, gradients = self._differentiate(minibatch)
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
        logged = [loss.logged | {"total": loss.total} for loss in losses]
        if self._dials and self.device.type == "cuda":  # a CUDA graph writes its next outputs over these
            logged = map_tree(torch.clone, tuple(logged))
        self._logged.extend(logged)

    def weighted(self, network_losses: dict[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: self.scheduled(f"weight/{name}") * loss if name in self.weighted_losses else loss
            for name, loss in network_losses.items()
        }

    def _tally_losses(self) -> None:
        for name in dict.fromkeys(name for logged in self._logged for name in logged):
            values = torch.stack([logged[name] for logged in self._logged if name in logged]).float().cpu().numpy()
            self.losses.add(name, values)
        for name in self.weighted_losses if self._logged else ():
            if name not in self.losses.sums:
                raise RunError(
                    f"loss_weights names {name}, which the policy has not.{suggestion(name, self.losses.sums)}"
                )
        self._logged.clear()

    def scale_rewards(self, group: str, reward: Tensor) -> Tensor:
        return self.reward_scalers[list(self.groups).index(group)](reward) if self.reward_scalers else reward

    def update_reward_scalers(self, fresh: dict[str, Batch]) -> None:
        for scaler, batch in zip(self.reward_scalers, fresh.values(), strict=False):
            scaler.update(to_device(batch, self.device), self.ranks.sum)  # type: ignore[operator]

    def update_observers(self, fresh: dict[str, Batch]) -> None:
        """Show a round to the policies' normalisers and vocabularies."""
        for name, batch in fresh.items():
            for observer in self.observers[name]:
                observation, valid = to_device((getattr(batch, observer.field), batch.valid), self.device)
                observer.observe(observation, valid, self.ranks)

    def rank_state(self) -> dict[str, Any]:
        sums = [torch.as_tensor(scaler.running_sum).cpu().numpy() for scaler in self.reward_scalers]
        return super().rank_state() | {"discounted_sums": sums}

    def load_rank_states(self, states: list[dict[str, Any]]) -> bool:
        exact = super().load_rank_states(states)
        if exact:
            for scaler, sums in zip(self.reward_scalers, states[self.ranks.rank]["discounted_sums"], strict=True):
                scaler.running_sum = to_device(sums, self.device)
        if self.clock.env_steps < self.clock.budget and self.scheduled("learning_rate") == 0:
            self.notify("learning_rate is at 0, so nothing more is learned. Set --model.learning_rate.")
        return exact
