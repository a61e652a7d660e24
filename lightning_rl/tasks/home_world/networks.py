"""The features and the two-headed network of the Home World study."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Literal, override

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from lightning_rl.envs.text import text_id
from lightning_rl.envs.trees import Tree
from lightning_rl.envs.words import words_of
from lightning_rl.errors import InputError, check_choice, check_count
from lightning_rl.networks import Encoder, QNetwork
from lightning_rl.networks.policy import PolicyOptions
from lightning_rl.options import Unpack
from lightning_rl.tasks.home_world.rules import ACTIONS, OBJECTS, SITUATIONS

UNKNOWN = "This encoder knows only the texts of Home World."
FEATURES: dict[str, Callable[[str, str], Iterable[Hashable]]] = {
    "table": lambda description, quest: [(description, quest)],
    "words": lambda description, quest: words_of(description) + words_of(quest),
    "pairs": lambda description, quest: [(word, quest) for word in words_of(description)],
}


class Counts(Encoder):
    """Counts things in the text. The game has few texts, so each is counted once, beforehand.

    Args:
        of: `table` counts the observation as a whole, and `words` its words. A linear Q on those adds a room term to a
            quest term, so it cannot say that the way depends on both. `pairs` crosses each description word with the
            quest, which can.
    """

    counts: Tensor
    ids: Tensor

    def __init__(self, observation_space: Space, of: Literal["table", "words", "pairs"] = "words") -> None:
        super().__init__()
        if not isinstance(observation_space, spaces.Dict) or not {"description", "quest"} <= observation_space.keys():
            raise InputError(UNKNOWN)
        features = FEATURES[check_choice("of", of, FEATURES)]
        counted = [Counter(features(description, quest)) for quest, _, description in SITUATIONS]
        columns = dict.fromkeys(feature for counter in counted for feature in counter)
        self.n_features = len(columns)
        counts = torch.tensor([[counter[column] for column in columns] for counter in counted]).float()
        self.register_buffer("counts", counts, persistent=False)
        ids = [text_id(description) ^ text_id(quest) for quest, _, description in SITUATIONS]
        self.register_buffer("ids", torch.tensor(ids), persistent=False)

    @override
    def forward(self, observation: Tree) -> Tensor:
        seen = observation["description"] ^ observation["quest"]
        known, situation = (seen.unsqueeze(1) == self.ids).max(1)
        # A compiled update cannot branch on values. An unknown text is found in acting.
        if not torch.compiler.is_compiling() and not known.all():
            raise InputError(UNKNOWN)
        return self.counts.index_select(0, situation)


class TwoHeadedQNetwork(QNetwork):
    """One hidden layer, a head for actions and a head for objects. A command's value is the mean of its two.

    Args:
        width: The hidden units.
    """

    def __init__(
        self, observation_space: Space, action_space: Space, width: int = 100, **kwargs: Unpack[PolicyOptions]
    ) -> None:
        super().__init__(observation_space, action_space, net_arch=(), activation="relu", dueling=False, **kwargs)
        hidden = nn.Linear(self.encoder.n_features, check_count("width", width))
        self.layers = nn.Sequential(hidden, nn.ReLU(), nn.Linear(width, len(ACTIONS) + len(OBJECTS)))

    @override
    def scores(self, outputs: Tensor, observation: Tree) -> tuple[Tensor, None]:
        actions, objects = outputs.split([len(ACTIONS), len(OBJECTS)], dim=1)
        return (actions[:, :, None] + objects[:, None]).flatten(1) / 2, None
