"""The places where a stored config would write. A stranger's checkpoint or a fork must not write or delete there."""

import re
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name

from gymnasium.wrappers import RecordVideo
from pytorch_lightning.callbacks import ModelCheckpoint, OnExceptionCheckpoint
from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger, WandbLogger

from lightning_rl.runs.description import Config

FOLDER_ARGUMENTS: dict[type, str] = {
    ModelCheckpoint: "dirpath",
    OnExceptionCheckpoint: "dirpath",
    CSVLogger: "save_dir",
    TensorBoardLogger: "save_dir",
    WandbLogger: "save_dir",
}
WRITERS = FOLDER_ARGUMENTS.keys() - {WandbLogger}
"""Those that reach nothing but their folder, and so need no trust."""
RECORDER = RecordVideo
NOT_FILE_NAMES = ("monitor", "prefix", "train_time_interval", "project", "entity")
FILE_NAME = re.compile(r"([\w =+-]|\.(?!\.)|(?<=\w)/|\{\w+(/\w+)*(:\d*(\.\d+)?[defg])?\})*")
"""One that stays in its folder, also when `{metric:format}` fields are filled in."""


def without_recorders(model: Config) -> Config:
    """The model with each `RecordVideo` replaced by a wrapper that does nothing.

    Without any wrapper a batched task would be made in another way, and its saved state would not fit.
    """

    def records(wrapper: str | Config) -> bool:
        path = wrapper.get("class_path") if isinstance(wrapper, dict) else wrapper
        return str(path).startswith("gymnasium.") and resolve_name(str(path)) is RECORDER

    if not (wrappers := model["init_args"].get("env_wrappers")):
        return model
    wrappers = ["gymnasium.Wrapper" if records(wrapper) else wrapper for wrapper in wrappers]
    return model | {"init_args": model["init_args"] | {"env_wrappers": wrappers}}


def writes_files(config: Config) -> bool:
    trainer = config.get("trainer") or {}
    return any(_writers(trainer)) or _uses_root(trainer) or without_recorders(config["model"]) != config["model"]


def confine(trainer: Config, stored: Config, folder: Path) -> list[str]:
    """Move into a run's folder what `trainer` has inherited from `stored`. Returns the names of what has moved."""
    moved, inherited = [], [(name, value) for _, arguments in _writers(stored) for name, value in arguments.items()]
    for cls, arguments in _writers(trainer):
        key = next(key for kind, key in FOLDER_ARGUMENTS.items() if issubclass(cls, kind))
        for name, value in list(arguments.items()):
            names_file = isinstance(value, str) and name not in (key, *NOT_FILE_NAMES)
            if names_file and (name, value) in inherited and not FILE_NAME.fullmatch(value):
                del arguments[name]
        place = arguments.get(key)
        if ((key, place) in inherited or place is None) and not is_inside(place, folder):
            arguments[key] = str(folder / cls.__name__)
            moved.append(cls.__name__)
    root = trainer.get("default_root_dir")
    if _uses_root(stored) and root == stored.get("default_root_dir") and not is_inside(root, folder):
        trainer["default_root_dir"] = str(folder)
        moved.append("default_root_dir")
    return moved


def forget_files(states: dict[str, Config], callbacks: list[ModelCheckpoint], forking: bool) -> None:
    """Drop a `ModelCheckpoint`'s saved list of files unless they are its own, since it deletes them when outdone."""
    for callback in callbacks:
        if state := states.get(callback.state_key):
            named = (state.get(name) for name in ("best_model_path", "kth_best_model_path", "last_model_path"))
            paths = filter(None, [*named, *state.get("best_k_models", ())])
            if forking or not all(is_inside(path, Path(callback.dirpath or "")) for path in paths):
                states[callback.state_key] = callback.state_dict()


def is_inside(path: str | Path | None, folder: Path) -> bool:
    # Lightning hands paths to fsspec, which expands `~` and reads `a::b` and `a://b` as other file systems.
    local = path is not None and not re.search(r"^~|::|://|^(file|local):", str(path))
    return local and Path(str(path)).resolve().is_relative_to(folder.resolve())


def _uses_root(trainer: Config) -> bool:
    """The stock logger and the profilers write under `default_root_dir`."""
    stock_logger = trainer.get("logger", False) in (True, None)
    return stock_logger or bool(trainer.get("default_root_dir") or trainer.get("profiler"))


def _writers(trainer: Config) -> Iterator[tuple[type, Config]]:
    for given in (trainer.get("callbacks"), trainer.get("logger")):
        for entry in given if isinstance(given, list) else [given]:
            if isinstance(entry, dict) and issubclass(cls := resolve_name(entry["class_path"]), (*FOLDER_ARGUMENTS,)):
                yield cls, entry.setdefault("init_args", {})
