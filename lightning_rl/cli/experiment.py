"""From arguments, config files and a checkpoint's stored config to a model and a Trainer, through LightningCLI."""

import logging
import secrets
import warnings
from pathlib import Path
from typing import Any, override

import torch
import yaml
from jsonargparse import ArgumentError, set_parsing_settings
from lightning_fabric.utilities.exceptions import MisconfigurationException
from omegaconf.errors import OmegaConfBaseException
from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.strategies.launchers import _MultiProcessingLauncher
from pytorch_lightning.utilities import rank_zero_only

from lightning_rl.algorithms import Algorithm
from lightning_rl.cli.configs import find_config
from lightning_rl.cli.free_form import merge_entries
from lightning_rl.cli.parse_errors import short_message
from lightning_rl.commands import COMMANDS, PlainParser
from lightning_rl.errors import InputError, check_count
from lightning_rl.files import read_text
from lightning_rl.runs import RunRecorder
from lightning_rl.runs.checkpoint_file import get_state, read_checkpoint
from lightning_rl.runs.devices import check_cuda, gpu_pays
from lightning_rl.runs.edits import edits_around, with_edits
from lightning_rl.runs.migrations import with_new_paths
from lightning_rl.runs.outputs import confine, without_recorders, writes_files
from lightning_rl.runs.trust import checked_config

TRAINER_DEFAULTS = {"devices": 1, "logger": False, "enable_model_summary": False}


class ExperimentCLI(LightningCLI):
    """Parses and instantiates, and leaves the running to the command.

    With `--ckpt_path`, the checkpoint's config comes first, so that every file and option given overrides it.

    Args:
        for_cluster: The run is for another machine, whose GPUs this one need not have.
    """

    model: Algorithm

    def __init__(self, command: str, args: list[str], for_cluster: bool = False) -> None:
        _quiet_lightning()
        self.for_cluster = for_cluster
        set_parsing_settings(omegaconf_absolute_to_relative_paths=True)
        early = PlainParser(command, add_help=False)
        early.add_argument("-c", "--config", action="append", default=[])
        early.add_argument("--model", action="append", default=[])
        early.add_argument("--ckpt_path")
        early.add_argument("--trust", action="store_true")
        opening, args = early.parse_known_args(args)
        self.ckpt_path: str | None = opening.ckpt_path
        files = [find_config(given) for given in opening.config]
        self.name = next((file.stem for file in files if file.stem != "config"), None)
        # Files and then the class come first wherever they were given, so that neither overrides an option.
        args = [
            *(f"--config={_up_to_date(file)}" for file in files),
            *(f"--model={model}" for model in opening.model),
            *args,
        ]
        self.command, self.trusted, self.stored = command, opening.trust, dict[str, Any]()
        self.notes: list[str] = []
        if self.ckpt_path is not None:
            self.checkpoint = read_checkpoint(self.ckpt_path)
            stored = get_state(self.checkpoint, self.ckpt_path)["config"]
            if command == "fit":
                self.stored = checked_config(with_edits(stored, edits_around(self.ckpt_path)), self.trusted)
            else:  # a test takes nothing from the run's outputs or its Trainer: not its devices, and not its loggers
                self.stored = checked_config({key: stored[key] for key in stored.keys() - {"trainer"}}, self.trusted)
                self.stored["model"] = without_recorders(self.stored["model"])
            args = ["--config", yaml.safe_dump(self.stored, sort_keys=False), *args]
        elif command == "test" and not {"-h", "--help"} & set(args):
            raise InputError("test needs a checkpoint: --ckpt_path RUN/checkpoints/last.ckpt")
        super().__init__(
            Algorithm,
            subclass_mode_model=True,
            args=args,
            run=False,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            parser_kwargs={
                "prog": f"lightning-rl {command}",
                "description": f"{COMMANDS[command].purpose} For an algorithm's own options: --model.help PPO",
                "parser_mode": "omegaconf+",
                "exit_on_error": False,
                "allow_abbrev": False,
            },
        )

    @override
    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        # As in LightningCLI, less `--data`: an algorithm makes its own.
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{key}": value for key, value in TRAINER_DEFAULTS.items()})
        parser.add_lightning_class_args(Algorithm, "model", subclass_mode=True)

    @override
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--run_dir", type=str | None, help="The folder to write. For fit, by default under logs/.")
        parser.add_argument(
            "--report", type=bool, default=True, help="Whether fit and sweep end by writing report.html."
        )
        # Listed for the help. They are read before any config, and only from the command line.
        parser.add_argument("--ckpt_path", type=str | None, help="The checkpoint to resume or to test.")
        parser.add_argument("--trust", action="store_true", help="Let the checkpoint name, and so run, your own code.")

    @override
    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        try:
            with warnings.catch_warnings():
                # The parsers of nested classes would take `n_env` as short for `n_envs`, and only warn.
                warnings.filterwarnings("error", r"\s*Option .* was expanded")
                warnings.filterwarnings("ignore", r"\s*By default only one Jsonargparse")
                self.config = parser.parse_args(merge_entries(parser, args))
        except (ArgumentError, DeprecationWarning, OmegaConfBaseException) as error:
            raise InputError(short_message(error, parser)) from error
        except UnicodeError as error:
            raise InputError("A config file is not UTF-8 text. Save it as UTF-8.") from error
        if self.config.ckpt_path or self.config.trust:
            raise InputError("ckpt_path and trust belong on the command line, not in a config file.")
        if not isinstance(self.config.seed_everything, bool):
            check_count("seed_everything", self.config.seed_everything, low=0, high=2**32 - 1)

    @override
    def _set_seed(self) -> None:
        if isinstance(self.config.seed_everything, bool):  # the run must still be able to name its seed
            self.config.seed_everything = secrets.randbits(32)
        super()._set_seed()

    def _confine_outputs(self, ckpt_path: str) -> None:
        """Only a trusted run that goes on in its own folder writes where its stored config says."""
        continued = self.recorder.continued_folder(ckpt_path)
        if continued and self.trusted:
            return
        if link := continued and next(continued.links_out(), None):
            raise InputError(f"{link} leads out of the run folder. If you made that link, add --trust.")
        if not writes_files(self.stored):
            return
        config = yaml.safe_load(self.parser.dump(self.config, skip_unset=False))
        if self.recorder.run_dir is None and rank_zero_only.rank == 0:  # type: ignore[attr-defined]
            self.recorder.run_dir = self.recorder.choose_folder(ckpt_path, "", "resumed").path
        folder, model = Path(self.recorder.run_dir or ""), config["model"]
        if moved := confine(config["trainer"], self.stored.get("trainer") or {}, folder):
            self.notes.append(f"{' and '.join(dict.fromkeys(moved))} will write under {folder}.")
        inherited = model["init_args"].get("env_wrappers") == self.stored["model"]["init_args"].get("env_wrappers")
        if inherited and without_recorders(model) != model:
            config["model"] = without_recorders(model)
            self.notes.append("RecordVideo is off. To record again, give it in --model.env_wrappers.")
        self.config = self.parser.parse_object(config)

    def _device_choice(self) -> dict[str, str]:
        """Lightning's `auto` takes any GPU. With several devices, or float16, that is what was meant."""
        options = self.config.trainer
        if self.for_cluster:
            if not str(options.devices).isdecimal() or options.num_nodes != 1:
                raise InputError("With --slurm, trainer.devices must be a number, and a run has one node.")
            return {"accelerator": "cpu", "precision": "32-true"}
        if options.accelerator == "auto" and options.devices == 1 and options.precision != "16-mixed":
            has_gpu = torch.cuda.device_count() or torch.backends.mps.is_available()
            if has_gpu and options.num_nodes == 1 and not gpu_pays(self.model):
                self.notes.append("This network is small enough to be faster on the CPU than on a GPU.")
                return {"accelerator": "cpu"}
        if options.accelerator in ("auto", "gpu", "cuda"):
            check_cuda()
        return {}

    @override
    def instantiate_classes(self) -> None:
        self.recorder = RunRecorder(
            self.config.run_dir, self.name, self.config.trainer.enable_checkpointing is not False
        )
        self.recorder.edits_applied = True
        if self.command == "fit" and self.ckpt_path is not None:
            self._confine_outputs(self.ckpt_path)
        try:
            self.config_init = self.parser.instantiate(self.config)
            self.model = self.config_init.model
            self.trainer = self.instantiate_trainer(**self._device_choice())
        except (ValueError, MisconfigurationException, ModuleNotFoundError) as error:
            raise InputError(str(error.__cause__ if isinstance(error.__cause__, InputError) else error)) from error
        if isinstance(self.trainer.strategy.launcher, _MultiProcessingLauncher):
            raise InputError("The command line needs rank zero in its own process. Leave trainer.strategy at auto.")
        self.model.check_trainer(self.trainer)
        options = yaml.safe_load(self.parser.dump(self.config))["trainer"]
        self.model.trainer_config = {name: value for name, value in options.items() if value is not None}


def _up_to_date(config: Path) -> str | Path:
    """The file, or its text with today's paths if it names a class that has moved."""
    text = read_text(config) if config.is_file() else ""  # a pipe can be read only once
    return config if with_new_paths(text) == text else with_new_paths(text)


def _quiet_lightning() -> None:
    """Its notes are about hardware and its maker's products."""
    for package in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(package).setLevel(logging.WARNING)
