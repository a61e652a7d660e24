"""From the checkpoints and configs of earlier releases to today's."""

import re
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lightning_rl.envs.protocol import State
from lightning_rl.envs.trees import map_tree
from lightning_rl.networks.conventions import ActionScale, Conventions, Reading, Record, Rules
from lightning_rl.runs.description import Config
from lightning_rl.training.optimization import SCHEDULED_RATE

MOVED = {
    "lightning_rl.tasks.baba.rule_network.": "lightning_rl.tasks.baba.imitation.",
    "lightning_rl.tasks.baba.role_task.": "lightning_rl.tasks.baba.envs.role_task.",
    "lightning_rl.tasks.baba.rule_task.": "lightning_rl.tasks.baba.envs.rule_task.",
    "lightning_rl.tasks.baba.level_task.": "lightning_rl.tasks.baba.envs.level_task.",
    "lightning_rl.algorithms.deep_q.DeepQLearning": "lightning_rl.DQN",
}


def with_new_paths(text: str) -> str:
    """A config's text, or one of its strings, with each class under the path that it has today."""
    return re.sub("|".join(map(re.escape, MOVED)), lambda found: MOVED[found[0]], text)


def migrate_config(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: migrate_config(item) for key, item in value.items()}
    if isinstance(value, list):
        return [migrate_config(item) for item in value]
    return with_new_paths(value) if isinstance(value, str) else value


def config_of_format_1(config: Config) -> Config:
    """Also without the options that it accepted, that had no sure effect, and that are now refused."""
    config = migrate_config(config)
    trainer = config.get("trainer") or {}
    callbacks = trainer.get("callbacks") if isinstance(trainer.get("callbacks"), list) else []
    for options in (trainer, *(entry.get("init_args", {}) for entry in callbacks or () if isinstance(entry, dict))):
        for name in (
            ("every_n_train_steps", "train_time_interval") if options is not trainer else ("log_every_n_steps",)
        ):
            options.pop(name, None)
    return config


def from_format_1(checkpoint: State, state: State) -> None:
    """Change a checkpoint and its decoded state, in place."""
    state["config"] = config_of_format_1(state["config"])
    checkpoint["hyper_parameters"] = migrate_config(checkpoint.get("hyper_parameters", {}))
    for optimizer in checkpoint.get("optimizer_states", ()):
        for group in optimizer["param_groups"]:
            group[SCHEDULED_RATE] = None
    for rank in state["ranks"]:
        for holder, key in ((rank, "losses"), (rank["collector"], "episodes")):
            holder[key] = {name: {"sums": sums} for name, sums in holder[key].items()}
        rank["collector"]["teacher"] = {}
        for name, ring in (rank.get("replay") or {}).items():
            rank["replay"][name] = [_as_piece(ring["steps"], ring["n_added"])] if ring["steps"] else []
        rank |= {"hand_over": 0, "logged": {}, "optimization": {"compiled": None, "updaters": {}}}
    state |= {"side_masked": False, "files": None, "statistics": [], "curriculum": {}, "clones": False}
    state |= {"slurm_job": None, "words": []}
    state["conventions"] = None  # they follow from the spaces, which a checkpoint does not hold


def _as_piece(ring: State, stop: int) -> State:
    start = stop - len(ring["start"])
    steps = map_tree(lambda leaf: np.roll(leaf, -start, 0) if start else leaf, ring)
    return {"start": start, "stop": stop, "piece": {"start": start, "steps": steps, "frames": None, "memories": None}}


def conventions_of(record: Record | None) -> Conventions:
    """Those that a checkpoint's weights were trained with."""
    return (
        Conventions(rules=Rules(_format_1_reading, _format_1_action_scale)) if record is None else Conventions(record)
    )


def _format_1_reading(space: Space) -> Reading:
    if not isinstance(space, spaces.Box):
        return Reading("vector" if isinstance(space, spaces.MultiBinary) else "one_hot")
    shape, low, high = space.shape, float(space.low.min()), float(space.high.max())
    if not 2 <= len(shape) <= 4 or sorted(shape)[-2] < 8 or (len(shape) == 2 and space.dtype != np.uint8):
        return Reading("vector", standardized=True)
    last = len(shape) > 2 and (shape[-3] == shape[-2] if shape[-2] in (shape[-3], shape[-1]) else shape[-1] < shape[-3])
    return Reading("image", False, last, low, high - low) if 0 < high - low < 2**16 else Reading("image", True, last)


def _format_1_action_scale(space: spaces.Box) -> ActionScale:
    low, high = (np.where(abs(bound) < 1e9, bound, np.nan).astype(float).ravel() for bound in (space.low, space.high))
    radius = (high - low) / 2
    centre = np.where(np.isnan(radius), np.fmin(np.fmax(0.0, low + 1), high - 1), (high + low) / 2)
    return ActionScale(centre.tolist(), np.nan_to_num(radius, nan=1.0).tolist())
