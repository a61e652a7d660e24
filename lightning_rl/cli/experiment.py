"""From arguments, config files and a checkpoint's stored config to a model and a Trainer, through LightningCLI."""

import json
import logging
import secrets
import warnings
from typing import Any

import yaml
from jsonargparse import ArgumentError, set_parsing_settings
from lightning_fabric.utilities.exceptions import MisconfigurationException
from omegaconf.errors import OmegaConfBaseException
from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI

from lightning_rl.algorithms import Algorithm
from lightning_rl.cli.configs import find_config
from lightning_rl.cli.main import COMMANDS, PlainParser
from lightning_rl.cli.parse_errors import short_message
from lightning_rl.errors import InputError, check_count
from lightning_rl.runs.checkpoint_file import get_state, read_checkpoint
from lightning_rl.runs.trust import vetted

TRAINER_DEFAULTS = {"devices": 1, "logger": False, "enable_model_summary": False}


class ExperimentCLI(LightningCLI):
    """Parses and instantiates, and leaves the running to the command.

    With `--ckpt_path`, the checkpoint's config comes first, so that every file and option given overrides it.
    """

    model: Algorithm

    def __init__(self, command: str, args: list[str]) -> None:
        _quiet_lightning()
        set_parsing_settings(omegaconf_absolute_to_relative_paths=True)
        early = PlainParser(command, add_help=False)
        early.add_argument("--ckpt_path")
        early.add_argument("--trust", action="store_true")
        opening, args = early.parse_known_args(args)
        self.ckpt_path: str | None = opening.ckpt_path
        self.name: str | None = None
        args = self._with_config_paths(args)
        if self.ckpt_path is not None:
            self.checkpoint = read_checkpoint(self.ckpt_path)
            self.stored = get_state(self.checkpoint)["config"]
            # A test takes nothing from the Trainer that trained: not its devices, and not its loggers.
            config = {key: value for key, value in self.stored.items() if command == "fit" or key != "trainer"}
            args = ["--config", json.dumps(vetted(config, opening.trust), ensure_ascii=False), *args]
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
                "description": f"{COMMANDS[command]} For an algorithm's own options: --model.help PPO",
                "parser_mode": "omegaconf+",
                "exit_on_error": False,
                "allow_abbrev": False,
            },
        )

    def _with_config_paths(self, args: list[str]) -> list[str]:
        args = [part for arg in args for part in (arg.split("=", 1) if arg.startswith("--config=") else [arg])]
        for index in range(1, len(args)):
            if args[index - 1] in ("-c", "--config"):
                path = find_config(args[index])
                self.name = self.name or (path.stem if path.stem != "config" else None)
                args[index] = str(path)
        return args

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        # As in LightningCLI, less `--data`: an algorithm makes its own.
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{key}": value for key, value in TRAINER_DEFAULTS.items()})
        parser.add_lightning_class_args(Algorithm, "model", subclass_mode=True)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--run_dir", type=str | None, help="The folder to write. For fit, by default under logs/.")
        # Listed for the help. They are read before any config, and only from the command line.
        parser.add_argument("--ckpt_path", type=str | None, help="The checkpoint to resume or to test.")
        parser.add_argument("--trust", action="store_true", help="Let the checkpoint name, and so run, your own code.")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        try:
            self.config = parser.parse_args(args)
        except (ArgumentError, OmegaConfBaseException) as error:
            raise InputError(short_message(error, parser)) from error
        except UnicodeError as error:
            raise InputError("A config file is not UTF-8 text. Save it as UTF-8.") from error
        if self.config.ckpt_path or self.config.trust:
            raise InputError("ckpt_path and trust belong on the command line, not in a config file.")
        if not isinstance(self.config.seed_everything, bool):
            check_count("seed_everything", self.config.seed_everything, low=0, high=2**32 - 1)

    def _set_seed(self) -> None:
        if isinstance(self.config.seed_everything, bool):  # the run must still be able to name its seed
            self.config.seed_everything = secrets.randbits(32)
        super()._set_seed()

    def instantiate_classes(self) -> None:
        try:
            self.config_init = self.parser.instantiate(self.config)
            self.model = self.config_init.model
            self.trainer = self.instantiate_trainer()
        except (ValueError, MisconfigurationException, ModuleNotFoundError) as error:
            raise InputError(str(error.__cause__ if isinstance(error.__cause__, InputError) else error)) from error
        if self.trainer.gradient_clip_val or self.trainer.accumulate_grad_batches != 1:
            raise InputError("The algorithm steps its own optimiser: use model.max_grad_norm and model.batch_size.")
        self.model.check_trainer(self.trainer)
        self.model.trainer_config = yaml.safe_load(self.parser.dump(self.config, skip_none=True))["trainer"]


def _quiet_lightning() -> None:
    """Its notes are about hardware and its maker's products, and its warnings about supervised training."""
    for package in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(package).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="pytorch_lightning.utilities._pytree")
