"""Loggers that write into the run folder, so that a resumed run goes on with the same curves."""

import io
import secrets
import tempfile
from abc import abstractmethod
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, override

from pytorch_lightning import Trainer
from pytorch_lightning.loggers import Logger

from lightning_rl.errors import InputError, missing_extra
from lightning_rl.files import write_text
from lightning_rl.runs.description import Config


class Tracker(Logger):
    """Only rank zero opens it. Until then, and on other ranks, it drops what it is given."""

    package: str

    def __init__(self) -> None:
        super().__init__()
        if find_spec(self.package) is None:
            raise missing_extra(self.package)
        self.writer: Any = None

    @property
    @override
    def name(self) -> str:
        return self.package

    @property
    @override
    def version(self) -> None:
        return None

    @abstractmethod
    def open(self, folder: Path, config: Config, env_steps: int, rows: list[dict[str, float]]) -> None:
        """Go on from a step. `rows` are those logged up to it, which a new log starts with."""

    @abstractmethod
    def log_picture(self, name: str, data: bytes, format: str, step: int) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @override
    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """`open` is given the whole config."""


class TensorBoard(Tracker):
    """Writes to the run's `tensorboard` folder."""

    package = "tensorboard"

    @override
    def open(self, folder: Path, config: Config, env_steps: int, rows: list[dict[str, float]]) -> None:
        new = not (folder / self.package).exists()
        # TensorBoard then hides what a killed run logged after its last checkpoint.
        purge = None if new else env_steps + 1
        self.writer = import_module("torch.utils.tensorboard").SummaryWriter(
            str(folder / self.package), purge_step=purge
        )
        for row in rows if new else ():
            self.log_metrics(row, int(row["env_steps"]))

    @override
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if self.writer:
            for name, value in metrics.items():
                self.writer.add_scalar(name, value, step)

    @override
    def log_picture(self, name: str, data: bytes, format: str, step: int) -> None:
        # As it is. `add_video` would need moviepy to make a GIF again.
        summary = import_module("tensorboard.compat.proto.summary_pb2").Summary
        width, height = import_module("PIL.Image").open(io.BytesIO(data)).size
        image = summary.Image(height=height, width=width, colorspace=3, encoded_image_string=data)
        self.writer.file_writer.add_summary(summary(value=[summary.Value(tag=name, image=image)]), step)

    @override
    def finalize(self, status: str) -> None:
        if self.writer:
            self.writer.flush()

    @override
    def close(self) -> None:
        if self.writer:
            self.writer.close()
            self.writer = None


class WandB(Tracker):
    """Logs to Weights & Biases. The run folder keeps the id of its W&B run.

    Args:
        project: The W&B project.
        entity: The user or team.
        offline: Only write files, for `wandb sync` to send later.
    """

    package = "wandb"

    def __init__(self, project: str = "lightning_rl", entity: str | None = None, offline: bool = False) -> None:
        super().__init__()
        self.options = {"project": project, "entity": entity} | ({"mode": "offline"} if offline else {})

    @override
    def open(self, folder: Path, config: Config, env_steps: int, rows: list[dict[str, float]]) -> None:
        wandb, id_file = import_module("wandb"), folder / "wandb" / "id"
        run_id = id_file.read_text() if (known := id_file.exists()) else secrets.token_hex(6)
        name = "/".join(folder.resolve().parts[-2:])
        try:
            self.writer = wandb.init(
                id=run_id, resume="allow", name=name, dir=folder, reinit="create_new", **self.options
            )
        except wandb.Error as error:
            raise InputError(f"W&B cannot start: {error} Or add --trainer.logger.offline true.") from error
        write_text(id_file, run_id)
        self.writer.config.update(config, allow_val_change=True)
        self.writer.define_metric("*", step_metric="env_steps")
        for row in () if known else rows:
            self.log_metrics(row, int(row["env_steps"]))

    @override
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if self.writer:
            self.writer.log({**metrics, "env_steps": step})  # W&B's own step cannot go back after a kill

    @override
    def log_picture(self, name: str, data: bytes, format: str, step: int) -> None:
        wandb = import_module("wandb")
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, f"picture.{format}")).write_bytes(data)
            media = wandb.Video(str(path), format=format) if format == "gif" else wandb.Image(str(path))
            self.writer.log({name: media, "env_steps": step})

    @override
    def close(self) -> None:
        if self.writer:
            self.writer.finish()
            self.writer = None


def trackers_of(trainer: Trainer) -> list[Tracker]:
    return [logger for logger in trainer.loggers if isinstance(logger, Tracker)]
