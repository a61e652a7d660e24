"""What all policies share: the way from observations to features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypedDict, cast, override

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from lightning_rl.envs.spaces import ACTION_MASK, has_action_mask, space_tree
from lightning_rl.envs.text import CHOICES, has_choices
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.errors import InputError
from lightning_rl.functional import masked_mean
from lightning_rl.networks.batch import Batch, as_rows
from lightning_rl.networks.choices import ChoiceScorer
from lightning_rl.networks.conventions import reading_of
from lightning_rl.networks.distributions import ActionValues, Choice, Distribution, forbid
from lightning_rl.networks.encoders import Encoder, SpaceEncoder
from lightning_rl.networks.entities import EntityEncoder
from lightning_rl.networks.heads import Head
from lightning_rl.networks.layers import Activation
from lightning_rl.networks.matching import MatchScorer
from lightning_rl.networks.memory import Memory
from lightning_rl.networks.normalizers import ObservationNormalizer
from lightning_rl.networks.reuse import ActedFeatures
from lightning_rl.networks.text import TextEncoder, TextOptions, WordEncoder

PLAIN_LAYERS = (nn.Identity, nn.Linear, nn.Conv2d, nn.Flatten, nn.ReLU, nn.ELU, nn.SiLU, nn.LayerNorm, nn.Embedding)


class PolicyOptions(TypedDict, total=False):
    """The arguments of `Policy` that its subclasses pass on."""

    encoder: Callable[[Space], Encoder] | None
    normalize_observations: bool | None
    text: TextOptions | None


class Policy(nn.Module):
    """Acts for one group of agents.

    Args:
        encoder: Turns observations into features. By default `SpaceEncoder`, or `EntityEncoder` where a small
            grid of codes is observed.
        normalize_observations: Standardise Box observations by their running mean and variance. By default it is on,
            unless you give an encoder other than `EntityEncoder`, which may expect raw values.
        text: How text is read, and how choices are scored.
    """

    head: Head
    _modal: list[nn.Module] | None = None
    central_critic: str | None = None
    """What a critic knows beyond the agent's own observation: nothing, all `observations`, or the `state`."""

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        encoder: Callable[[Space], Encoder] | None = None,
        normalize_observations: bool | None = None,
        text: TextOptions | None = None,
    ) -> None:
        super().__init__()
        self.masked, self.chooses = has_action_mask(observation_space, action_space), has_choices(observation_space)
        self.text = text or TextOptions()
        if not any(True for _ in leaves(space_tree(observation_space))):
            raise InputError(f"{observation_space} holds nothing to observe.")
        # Not a default in the signature: jsonargparse would lend that class's arguments to any class that replaces it.
        made = encoder(observation_space) if encoder else _default_encoder(observation_space, text)
        normalizer = ObservationNormalizer(observation_space, getattr(made, "takes_raw", lambda _: False))
        wanted = encoder is None or isinstance(made, EntityEncoder)
        wanted = wanted if normalize_observations is None else normalize_observations
        self.normalizer, self.encoder = normalizer if wanted and normalizer.moments else None, made
        if self.text.pretrained:
            readers = [part for part in made.modules() if isinstance(part, TextEncoder)]
            if not (readers or self.chooses) or any(isinstance(part, WordEncoder) for part in readers):
                raise InputError("text.pretrained needs text to read, and an encoder that you give has its own text.")
        self._layout = space_tree(observation_space)
        self.memory: Memory | None = None
        self.acted = ActedFeatures()

    @override
    def forward(self, observation: Tree, memory: Tensor | None, start: Tensor) -> tuple[Choice, Tensor | None]:
        """One step for [row, ...] agents: how each would choose, and its next memory."""
        raise NotImplementedError

    def restrict[ChoiceT: Choice](self, choice: ChoiceT, legal: Tensor | None) -> ChoiceT:
        """Apply a mask that the environment gives beside the observation."""
        if legal is None:
            return choice
        if isinstance(choice, ActionValues):
            choice.legal = legal if choice.legal is None else choice.legal & legal[..., : choice.legal.shape[-1]]
            return choice
        return cast(ChoiceT, self.head.restrict(cast(Distribution, choice), legal))

    def modal_modules(self) -> list[nn.Module]:
        """Those that `acting` must switch. Walking and switching all would cost as much as a small forward pass."""
        if self._modal is None:
            self._modal = [module for module in self.modules() if _is_modal(module)]
        return self._modal

    def blank_memory(self, n_rows: int, device: torch.device) -> Tensor | None:
        return None if self.memory is None else torch.zeros(n_rows, self.memory.state_size, device=device)

    def use_head(self, head: Head, action_space: Space, net_arch: Sequence[int], activation: Activation) -> int:
        """Returns how many outputs the network must give `scores`."""
        self.head = head
        if not self.chooses:
            return self.head.n_outputs
        if not isinstance(action_space, spaces.Discrete):
            raise InputError(f"A game with {CHOICES} needs Discrete actions, not {type(action_space).__name__}.")
        self.scorer: ChoiceScorer | MatchScorer = (
            MatchScorer(self.text, self._layout)
            if self.text.interaction == "match"
            else ChoiceScorer(self.text, net_arch, activation, self.head.n_outputs)
        )
        return self.text.width

    def scores(self, outputs: Tensor, observation: Tree) -> tuple[Tensor, Tensor | None]:
        """From [row, n] outputs, what the head takes, and which actions are legal."""
        if self.chooses:
            return self.scorer(outputs, observation)
        if not self.masked:
            return outputs, None
        return outputs, torch.cat(
            [leaf.reshape(outputs.shape[0], -1) for leaf in leaves(observation[ACTION_MASK])], 1
        ) != 0

    def choice_losses(self, outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
        """With `text.rewording`, the cross-entropy from the softmax of the choices' scores to that of garbled ones."""
        if not (self.chooses and self.text.rewording and torch.is_grad_enabled()):
            return {}
        with torch.no_grad():
            chances = forbid(*self.scorer(outputs, batch.observation)).softmax(-1)
        garbled = forbid(*self.scorer(outputs, batch.observation, self.text.rewording))
        surprise = -(chances * garbled.log_softmax(-1)).sum(-1)
        return {"rewording": masked_mean(surprise.view(batch.start.shape), batch.valid)}

    def features(self, observation: Tree, memory: Tensor | None, start: Tensor) -> tuple[Tensor, Tensor | None]:
        """One step: [row, n] features, and the next memory."""
        features = self.encode(observation)
        if memory is not None:
            features, memory = self.memory(features, memory, start)  # type: ignore[misc]
        if self.acted.steps is not None:
            self.acted.steps.append(features)
        return features, memory

    def encode(self, observation: Tree) -> Tensor:
        return self.encoder(observation if self.normalizer is None else self.normalizer(observation))

    def batch_features(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Many steps: [time * env * agent, n] features, computed through time, and the encoder's own losses."""
        losses: dict[str, Tensor] = {}
        if (known := self.acted.of(batch)) is not None:
            return known, losses
        if type(self.encoder).forward_with_losses is Encoder.forward_with_losses:  # it reads only the observation
            features = self.encode(map_tree(as_rows, batch.observation))
        else:
            rows = map_tree(as_rows, batch)
            if self.normalizer is not None:
                seen = {field: self.normalizer(getattr(rows, field)) for field in ("observation", "next_observation")}
                rows = rows._replace(**seen)
            features, losses = self.encoder.forward_with_losses(rows)
        if self.memory is not None and batch.memory is not None:
            on_host = batch.host_start is not None and self.memory.plans_on_host
            start = cast(Tensor, batch.host_start if on_host else batch.start).flatten(1)
            features = self.memory.unroll(features.view(*start.shape, -1), batch.memory[0].flatten(0, 1), start)
            features = features.flatten(0, 1)
        return features, losses


@contextmanager
def acting(policies: Iterable[Policy]) -> Iterator[None]:
    """No gradients, and no dropout or batch statistics."""
    training = [module for policy in policies for module in policy.modal_modules() if module.training]
    for module in training:
        module.training = False
    try:
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True


def _default_encoder(observation_space: Space, text: TextOptions | None) -> Encoder:
    boxes = (space for space in leaves(space_tree(observation_space)) if isinstance(space, spaces.Box))
    kind = EntityEncoder if any(reading_of(box).codes for box in boxes) else SpaceEncoder
    return kind(observation_space, text=text)


def _is_modal(module: nn.Module) -> bool:
    """Whether a module might behave otherwise in training. Any that is not known here might."""
    kind = type(module)
    known = kind.__module__.startswith("lightning_rl.") or kind in (nn.Sequential, nn.ModuleList, *PLAIN_LAYERS)
    return not known or isinstance(module, TextEncoder)
