"""Which code a checkpoint's config may name. All else is refused before it is imported."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pkgutil import resolve_name
from typing import Any

import gymnasium
import pettingzoo
from jsonargparse import ArgumentError, set_parsing_settings
from jsonargparse._common import parsing_settings
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import Logger
from torch import nn, optim

from lightning_rl.errors import InputError
from lightning_rl.runs.description import model_parser, normalized, unsaved_parts

TRUSTED_CLASSES: dict[str, type] = {
    "lightning_rl.": object,
    "torch.nn.": nn.Module,
    "torch.optim.": optim.Optimizer,
    "pytorch_lightning.callbacks.": Callback,
    "pytorch_lightning.loggers.": Logger,
    "pytorch_lightning.Callback": Callback,
    "gymnasium.wrappers.": gymnasium.Wrapper,
}
"""Classes of each kind, under each prefix."""

EXTRA_ENV = re.compile(r"mpe2\.[a-z_]+_v\d+(\.parallel_env)?|mpe2:mpe/[\w-]+")


class Untrusted(InputError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"The checkpoint names {what}, which is not part of lightning_rl, and opening it would run that code. "
            "If you know where the file came from, add --trust (in Python, trust=True)."
        )


def vetted(config: dict[str, Any], trust: bool) -> dict[str, Any]:
    """A stored config that is safe to parse and instantiate."""
    if unsaved := unsaved_parts(config):
        raise InputError(
            f"The model was built in Python with {unsaved[0]}, which a checkpoint cannot hold. "
            "Build the model again in Python, and pass ckpt_path to its Trainer."
        )
    if trust:
        return config
    _check_names(config)
    # A class can hide in a string of JSON or in the name of another file. So the parser may import only this package
    # and the classes that passed, and what it makes of the config is checked again.
    parser = model_parser()
    parser.add_argument("--seed_everything", type=int)
    parser.add_class_arguments(Trainer, "trainer", fail_untyped=False)
    classes = {text: found for _, text in _strings(config) if (found := _trusted_class(text))}
    try:
        with _importing_only(
            ["lightning_rl", *classes, *(f"{cls.__module__}.{cls.__qualname__}" for cls in classes.values())]
        ):
            parsed = normalized(parser, config)
    except (ArgumentError, ImportError) as error:
        if denied := re.search(r"Importing '([^']+)' is not allowed", str(error)):
            raise Untrusted(denied[1]) from error
        raise InputError(
            "The config in the checkpoint is not valid. With --trust (trust=True), the cause is named."
        ) from error
    _check_names(parsed)
    return config


def needs_trust(config: dict[str, Any]) -> bool:
    try:
        vetted(config, trust=False)
    except Untrusted:
        return True
    return False


def _check_names(config: dict[str, Any]) -> None:
    for key, text in _strings(config):
        if "${" in text:
            raise Untrusted(f"the interpolation {text}")
        if (key in ("class_path", "env_wrappers") or text.startswith("lightning_rl.")) and not _trusted_class(text):
            raise Untrusted(text)
        if key == "env" and not _trusted_env(text):
            raise Untrusted(f"the environment {text}")


def _strings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every string in a config, with the key that it stands under."""
    if isinstance(value, dict):
        for inner_key, item in value.items():
            yield from _strings(item, str(inner_key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item, key)
    elif isinstance(value, str):
        yield key, value


def _trusted_class(path: str) -> type | None:
    for prefix, kind in TRUSTED_CLASSES.items():
        if path.startswith(prefix) and "__" not in path:
            with suppress(ImportError, AttributeError, ValueError):
                found = resolve_name(path)
                # A module also holds whatever it imported, such as `subprocess.Popen`.
                if issubclass(type(found), type) and issubclass(found, kind):
                    return found if found.__module__.partition(".")[0] == prefix.partition(".")[0] else None
    return None


def _trusted_env(name: str) -> bool:
    """Ids that are registered by now are safe: the caller has imported their code, or it ships with ours."""
    if name.startswith("GymV"):  # Gymnasium's bridges to Gym, which import whatever their arguments name
        return False
    if own := _trusted_class(name):
        return hasattr(own, "batch_class")
    return name in gymnasium.registry or name in pettingzoo.parallel_registry or bool(EXTRA_ENV.fullmatch(name))


@contextmanager
def _importing_only(paths: list[str]) -> Iterator[None]:
    before = dict(parsing_settings)  # jsonargparse has no public way to lift a restriction
    set_parsing_settings(import_path_denylist=["*"], import_path_allowlist=paths)
    try:
        yield
    finally:
        parsing_settings.update(before)
