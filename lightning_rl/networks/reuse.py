"""What a policy works out while it acts, kept for its first pass over that rollout."""

import torch
from torch import Tensor

from lightning_rl.networks.batch import Batch


class ActedFeatures:
    """That pass has the same weights, so it would run the encoder and the memory again to the same result."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.steps: list[Tensor] | None = None
        """While it is a list, the policy adds the features of each step."""
        self._known: tuple[Batch, Tensor] | None = None

    def assign_to(self, rollout: Batch) -> None:
        """Stop adding. A policy that has not added once for each step computes its features in some other way."""
        steps, self.steps = self.steps or [], None
        if [len(step) for step in steps] == [rollout.start[0].numel()] * len(rollout.start):
            self._known = rollout, torch.cat(steps)

    def of(self, batch: Batch) -> Tensor | None:
        """The [time * env * agent, n] features, if these are the very inputs, and no gradient is wanted."""
        if self._known is None or torch.is_grad_enabled():
            return None
        rollout, features = self._known
        same = all(getattr(batch, name) is getattr(rollout, name) for name in ("observation", "memory", "start"))
        return features if same else None
