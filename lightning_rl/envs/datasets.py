"""Minari datasets: playing one back as an environment, and writing one."""

import hashlib
import json
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, override

import numpy as np
from gymnasium import Space, spaces
from gymnasium.envs.registration import EnvSpec

from lightning_rl.envs.protocol import Group, State
from lightning_rl.envs.single_agent import SOLE_GROUP, SingleAgentBatch, with_agent_axis
from lightning_rl.envs.spaces import ACTION_MASK, ARRAY_SPACES, space_tree, stack_observations
from lightning_rl.envs.text import AnyText, is_text
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.errors import InputError, RunError, missing_extra

if TYPE_CHECKING:
    from minari import MinariDataset

ENV_KEY = "lightning_rl_env"
"""In a dataset's metadata, the model's arguments that made its environment."""


def dataset_folder(name: str) -> Path:
    """The folder that holds `metadata.json`, from a dataset's folder or its Minari id."""
    try:
        from minari.storage import get_dataset_path
    except ImportError:
        raise missing_extra("minari") from None
    given = Path(name).expanduser()
    for folder in (given / "data", given, get_dataset_path(name) / "data"):
        if (folder / "metadata.json").is_file():
            return folder.absolute()
    raise InputError(f"There is no Minari dataset {name}. If it is a published one, run: minari download {name}")


def open_dataset(name: str) -> MinariDataset:
    folder = dataset_folder(name)
    from minari import MinariDataset

    try:
        # Minari would find missing spaces by running whatever code the dataset names.
        if not {"observation_space", "action_space"} <= json.loads((folder / "metadata.json").read_bytes()).keys():
            raise ValueError("it does not list its spaces")
        return MinariDataset(folder)
    except (OSError, ValueError, LookupError, AssertionError, AttributeError, ImportError, TypeError) as error:
        raise InputError(
            f"Minari cannot read {folder / 'metadata.json'}: {str(error) or 'an entry has the wrong type'}"
        ) from error


class Playback(SingleAgentBatch):
    """Shows a dataset's observations whatever the action, and gives the recorded actions as its teacher's.

    Args:
        group: The spaces that the dataset must fit.
        whole_episodes: Play episodes from start to end, for a memory. Otherwise each step is drawn on its own.
    """

    state_names = ("steps", "digest")

    def __init__(self, n_envs: int, name: str, group: Group, whole_episodes: bool) -> None:
        super().__init__(n_envs, group.observation_space, group.action_space)
        dataset, self.name, self.whole_episodes = open_dataset(name), name, whole_episodes
        for kind in ("observation", "action"):
            if _outline(theirs := getattr(dataset, f"{kind}_space")) != _outline(
                own := getattr(group, f"{kind}_space")
            ):
                raise InputError(f"The dataset's {kind}s are of {theirs}, but the environment's are of {own}.")
        try:
            episodes = [(x.observations, x.actions, x.rewards) for x in dataset.iterate_episodes() if len(x.rewards)]
            if not episodes:
                raise ValueError("it holds no steps")
            observations, actions, rewards = zip(*episodes, strict=True)
            self._observations = _joined(group.observation_space, observations)
            self._actions, self._rewards = _joined(group.action_space, actions), np.concatenate(rewards)
        except (OSError, ValueError, LookupError, RunError) as error:
            raise InputError(f"The dataset {name} cannot be read: {error}") from error
        arrays = list(leaves((self._observations, self._actions, self._rewards)))
        if not all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f"):
            raise InputError(f"The dataset {name} holds NaN or infinity.")
        lengths = np.array([len(each) for each in rewards])
        self._ends, self._episode = lengths.cumsum(), np.arange(len(lengths)).repeat(lengths)
        self._firsts = self._ends - lengths if whole_episodes else np.arange(self._ends[-1])
        self.digest = hashlib.sha256(b"".join(hashlib.sha256(array).digest() for array in arrays)).hexdigest()
        self.steps = np.zeros(n_envs, np.int64)

    def _observed(self, steps: np.ndarray, later: int = 0) -> Tree:
        """Each episode has one observation more than it has steps."""
        return map_tree(lambda leaf: leaf[steps + self._episode[steps] + later], self._observations)

    @override
    def begin(self, rows: np.ndarray) -> Tree:
        self.steps[rows] = self.rng.choice(self._firsts, len(rows))
        return self._observed(self.steps[rows])

    @override
    def advance(self, actions: np.ndarray) -> tuple[Tree, np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        steps, self.steps = self.steps, self.steps + 1
        done = (self.steps == self._ends[self._episode[steps]]) | (not self.whole_episodes)
        uncounted = {"return": np.full(self.n_envs, np.nan)}  # it is not the agent's
        return self._observed(steps, later=1), self._rewards[steps], np.zeros_like(done), done, uncounted

    @override
    def teacher_actions(self) -> dict[str, Tree]:
        return {SOLE_GROUP: with_agent_axis(map_tree(lambda leaf: leaf[self.steps], self._actions))}

    @override
    def load_state_dict(self, state: State) -> None:
        if state["digest"] != self.digest:
            raise InputError(f"The dataset {self.name} has changed since the run began. Start a new run.")
        super().load_state_dict(state)


def _outline(space: Space) -> Tree:
    return map_tree(lambda leaf: leaf.shape, space_tree(space))


def _joined(space: Space, episodes: Sequence[Tree]) -> Tree:
    def join(leaf: Space, *parts: Sequence[Tree]) -> np.ndarray:
        return np.concatenate([stack_observations(leaf, part) for part in parts])

    return map_tree(join, space_tree(space), *episodes)


class Episode(NamedTuple):
    seed: int
    observations: list[Tree]
    actions: list[Tree]
    rewards: list[float]
    terminated: bool
    masks: list[np.ndarray]
    """Those that came beside the observations, if any did."""


def storable(space: Space) -> Space:
    """The space as Minari can write it. Any space of sentences becomes Text."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, storable(part)) for key, part in space.spaces.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(storable, space.spaces))
    if isinstance(space, (*ARRAY_SPACES, spaces.Text)):
        return space
    if is_text(space) and not isinstance(space, spaces.Sequence):
        return AnyText()
    raise InputError(f"Minari cannot store a {type(space).__name__} space.")


def write_dataset(folder: Path, episodes: Iterable[Episode], group: Group, spec: EnvSpec | None, env: State) -> int:
    """Returns the number of steps. The folder appears only once it is whole. `env` is kept under `ENV_KEY`."""
    try:
        import minari
        from minari.data_collector import EpisodeBuffer
        from minari.dataset.minari_storage import MinariStorage
    except ImportError:
        raise missing_extra("minari") from None
    seen, done = storable(group.observation_space), storable(group.action_space)
    name = re.sub(r"[^\w-]", "_", folder.name)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        (made := Path(scratch, name)).mkdir()
        storage = MinariStorage.new(made / "data", seen, done, spec, jpeg_encoding=False)
        dataset_id = name if re.search(r"-v\d+$", name) else f"{name}-v0"
        storage.update_metadata({"dataset_id": dataset_id, "minari_version": minari.__version__, ENV_KEY: env})
        storage.update_episodes(
            EpisodeBuffer(
                seed=episode.seed,
                observations=_columns(seen, episode.observations),
                actions=_columns(done, episode.actions),
                rewards=episode.rewards,
                terminations=[False] * (len(episode.rewards) - 1) + [episode.terminated],
                truncations=[False] * (len(episode.rewards) - 1) + [not episode.terminated],
                infos={ACTION_MASK: np.array(episode.masks)} if episode.masks else {},
            )
            for episode in episodes
        )
        n_steps = int(storage.total_steps)
        made.rename(folder)
    return n_steps


def _columns(space: Space, values: list[Tree]) -> Tree:
    def column(leaf: Space, *each: Tree) -> list[str] | np.ndarray:
        return list(each) if leaf.shape is None else np.array(each).reshape(len(each), *leaf.shape)

    return map_tree(column, space_tree(space), *values)
