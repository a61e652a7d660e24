"""Which code a checkpoint's config may name. All else is refused before it is imported.

A class is allowed for what it does with its arguments: it runs none of them, and reaches no file or server by them.
`outputs.py` deals with the few that are allowed although they write files.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pkgutil import resolve_name

import gymnasium
import pettingzoo
from jsonargparse import ArgumentError, set_parsing_settings
from jsonargparse._common import parsing_settings
from pytorch_lightning import Trainer, callbacks
from torch import nn, optim

from lightning_rl.errors import InputError
from lightning_rl.runs.description import Config, model_parser, normalized, unsaved_parts
from lightning_rl.runs.outputs import RECORDER, WRITERS
from lightning_rl.runs.tracking import Tracker

HARMLESS_CALLBACKS = """
    BackboneFinetuning Callback DeviceStatsMonitor EarlyStopping EMAWeightAveraging LambdaCallback LearningRateMonitor
    ModelPruning ModelSummary RichModelSummary RichProgressBar StochasticWeightAveraging Timer TQDMProgressBar
    WeightAveraging
"""
HARMLESS_WRAPPERS = """
    AddRenderObservation AddWhiteNoise AtariPreprocessing Autoreset ClipAction ClipReward DelayObservation
    DiscretizeAction DiscretizeObservation DtypeObservation FilterObservation FlattenObservation FrameStackObservation
    GrayscaleObservation MaxAndSkipObservation NormalizeObservation NormalizeReward ObstructView OrderEnforcing
    PassiveEnvChecker RecordEpisodeStatistics RenderCollection RepeatAction RescaleAction RescaleObservation
    ReshapeObservation ResizeObservation StickyAction TimeAwareObservation TimeLimit
"""
HARMLESS_KINDS: dict[str, tuple[type, ...]] = {
    "lightning_rl": (nn.Module, gymnasium.Env, pettingzoo.ParallelEnv, Tracker),
    "torch": (nn.Module, optim.Optimizer),
}
"""Within each package. They make tensors, read games, or write into the run folder."""
PREFIXES = ("lightning_rl.", "torch.nn.", "torch.optim.", "pytorch_lightning.", "gymnasium.")
"""What may be imported to find out which class it is."""

EXTRA_ENV = re.compile(
    r"mpe2\.[a-z_]+_v\d+(\.parallel_env)?|(mpe2:mpe/|minigrid:MiniGrid-|minigrid:BabyAI-|popgym:popgym-|ALE/|ale_py:ALE/)[\w-]+"
)
WORD = re.compile(r"[\w -]*")


class Untrusted(InputError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"The checkpoint names {what}, which could run code or reach your files. "
            "If you know where the file came from, add --trust (in Python, trust=True)."
        )


def checked_config(config: Config, trust: bool) -> Config:
    """A stored config that is safe to parse. Without `trust` it comes back parsed, so that nothing in it is hidden."""
    if (
        isinstance(model := config.get("model"), dict)
        and isinstance(arguments := model.get("init_args"), dict)
        and (env := unsaved_parts(arguments.get("env")))
    ):
        raise InputError(
            f"The run's environment was given in Python, as {env[0]}, and a checkpoint cannot hold that. "
            "Give it again: lightning_rl.load(path, env=...), or build the model and pass ckpt_path to its Trainer."
        )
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
    _check_env_arguments(parsed["model"]["init_args"])
    if parsed["trainer"]["model_registry"]:
        raise Untrusted("a model_registry")
    # The parser has also filled in the Trainer's defaults, and the command line has others.
    given = config.get("trainer") or {}
    trainer = {name: value for name, value in parsed["trainer"].items() if name in given}
    return {name: value for name, value in (parsed | {"trainer": trainer}).items() if name in config}


def needs_trust(config: Config) -> bool:
    try:
        checked_config(config, trust=False)
    except Untrusted:
        return True
    return False


def _check_names(config: Config) -> None:
    for keys, text in _strings(config):
        key = keys[-1] if keys else ""
        if "${" in text:
            raise Untrusted(f"the interpolation {text}")
        if "dict_kwargs" in keys:  # they go to a class unparsed, and from there to whatever it calls
            raise Untrusted(f"the argument {key}")
        if key == "env" and not _trusted_env(text):
            raise Untrusted(f"the environment {text}")
        if keys == ("model", "init_args", "teacher") and text != "env" and not text.endswith(".ckpt"):
            raise Untrusted(f"the teacher {text}")
        names_class = key in ("class_path", "env_wrappers") or text.startswith("lightning_rl.")
        if names_class and not _trusted_class(text):
            raise Untrusted(text)


def _check_env_arguments(model: Config) -> None:
    """Nothing is known of what another package's environment does with a path."""
    spec = gymnasium.registry.get(model["env"]) or (pettingzoo.parallel_registry | pettingzoo.aec_registry).get(
        model["env"]
    )
    if not str(spec.entry_point if spec else model["env"]).startswith(("gymnasium.envs.", "lightning_rl.", "mpe2")):
        for keys, text in _strings([model.get("env_kwargs"), model.get("evaluation", {}).get("variants")]):
            if not WORD.fullmatch(text) or re.search("dir|file|folder|path|log|out|save", keys[-1]):
                raise Untrusted(f"the argument {keys[-1]} of {model['env']}")


def _strings(value: object, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Every string in a config, with the keys that lead to it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _strings(item, (*keys, str(key)))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item, keys)
    elif isinstance(value, str):
        yield keys, value


@cache
def _listed_classes() -> set[type]:
    wrappers = (getattr(gymnasium.wrappers, name) for name in HARMLESS_WRAPPERS.split())
    harmless = (getattr(callbacks, name) for name in HARMLESS_CALLBACKS.split())
    return {*wrappers, *harmless, *WRITERS, RECORDER, gymnasium.Wrapper}


def _trusted_class(path: str) -> type | None:
    if path.startswith(PREFIXES) and "__" not in path:
        with suppress(ImportError, AttributeError, ValueError):
            # A module also holds whatever it imported, such as `subprocess.Popen`, so the path itself proves nothing.
            if issubclass(type(found := resolve_name(path)), type):
                kinds = HARMLESS_KINDS.get(found.__module__.partition(".")[0], ())
                return found if found in _listed_classes() or issubclass(found, kinds) else None
    return None


def _trusted_env(name: str) -> bool:
    """Ids that are registered by now are safe: the caller has imported their code, or it ships with ours."""
    if name.startswith("GymV"):  # Gymnasium's bridges to Gym, which import whatever their arguments name
        return False
    if own := _trusted_class(name):
        return hasattr(own, "batch_class")
    registries = (gymnasium.registry, pettingzoo.parallel_registry, pettingzoo.aec_registry)
    return any(name in registry for registry in registries) or bool(EXTRA_ENV.fullmatch(name))


@contextmanager
def _importing_only(paths: list[str]) -> Iterator[None]:
    before = dict(parsing_settings)  # jsonargparse has no public way to lift a restriction
    set_parsing_settings(import_path_denylist=["*"], import_path_allowlist=paths)
    try:
        yield
    finally:
        parsing_settings.update(before)
