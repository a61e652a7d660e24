"""Changes that a user has made to the `config.yaml` of a run folder."""

from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

from lightning_rl.runs.checkpoint_file import get_state, read_checkpoint
from lightning_rl.runs.description import Config, without_nulls
from lightning_rl.runs.folder import RunFolder
from lightning_rl.runs.migrations import config_of_format_1

type Edits = dict[tuple[str, ...], object]
"""The new value at each path of keys."""
DELETED = object()


def edits_around(ckpt_path: str | Path) -> Edits:
    """A run writes its config with `last.ckpt`, so where the two differ, someone else has been at work."""
    folder = RunFolder.around(ckpt_path)
    if folder is None or not folder.last.exists():
        return {}
    saved = get_state(read_checkpoint(folder.last, lazily=True), folder.last)
    config = folder.read_config()
    return differences(saved["config"], config_of_format_1(config) if saved["written_as"] == 1 else config)


def differences(old: Config, new: Config) -> Edits:
    return dict(_differences(old, new, ()))


def _differences(old: object, new: object, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if old.get(key) is not None or new.get(key) is not None:
                yield from _differences(old.get(key, DELETED), new.get(key, DELETED), (*keys, key))
    elif repr(without_nulls(old)) != repr(without_nulls(new)) and old != new:  # NaN is not equal to itself
        yield keys, new


def with_edits(config: Config, edits: Edits) -> Config:
    config = deepcopy(config)
    for (*parents, last), value in edits.items():
        node = config
        for parent in parents:
            if not isinstance(node.get(parent), dict):
                node[parent] = {}
            node = node[parent]
        if value is DELETED:
            node.pop(last, None)
        else:
            node[last] = value
    return config
