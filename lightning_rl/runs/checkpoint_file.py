"""Checkpoint files: Lightning's dictionary, with this library's state under one key. They hold data, never code."""

import io
from pathlib import Path
from typing import IO, Any, override

import numpy as np
import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from lightning_rl.envs.protocol import State
from lightning_rl.errors import InputError
from lightning_rl.files import replacing
from lightning_rl.runs.migrations import from_format_1

type Checkpoint = dict[str, Any]
"""Lightning's dictionary."""

KEY = "lightning_rl"
FORMAT = 2
ARRAY = "__array__"


def put_state(checkpoint: Checkpoint, state: State) -> None:
    checkpoint[KEY] = {"format": FORMAT, **encode(state)}


def get_state(checkpoint: Any, path: str | Path = "The checkpoint") -> State:
    """A checkpoint of an earlier format is brought up to date, in place."""
    state = checkpoint.get(KEY) if isinstance(checkpoint, dict) else None
    version = state.get("format") if isinstance(state, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by lightning_rl.")
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, and this version reads up to {FORMAT}. Upgrade lightning_rl.")
    decoded = decode(state)
    if version == 1:
        try:
            from_format_1(checkpoint, decoded)
        except (LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged: {error!r}") from error
        put_state(checkpoint, decoded | {"format": FORMAT, "written_as": version})
    return decoded | {"written_as": checkpoint[KEY].get("written_as", FORMAT)}


def encode(value: Any) -> Any:
    """Torch's safe loader refuses NumPy, so arrays travel as marked tensors."""
    if isinstance(value, np.ndarray):
        return {ARRAY: torch.from_numpy(np.require(value, requirements=["C", "W"]))}
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(encode, value))
    if isinstance(value, np.generic):
        return value.item()
    if value is not None and type(value) not in (bool, int, float, str, torch.Tensor):
        raise InputError(f"A state_dict holds a {type(value).__name__}. Only arrays and plain values can be saved.")
    return value


def decode(value: Any) -> Any:
    if isinstance(value, dict):
        return value[ARRAY].cpu().numpy() if ARRAY in value else {key: decode(item) for key, item in value.items()}
    return type(value)(map(decode, value)) if isinstance(value, list | tuple) else value


def read_checkpoint(path: str | Path, lazily: bool = False) -> Checkpoint:
    """`lazily` leaves the tensors in the file until they are used."""
    path = Path(path)
    if not path.is_file():
        found = path / "checkpoints" / "last.ckpt"
        raise InputError(f"There is no checkpoint file {path}." + (f" Did you mean {found}?" if found.exists() else ""))
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=lazily)
    except Exception as error:  # a damaged archive fails in many ways
        raise InputError(f"{path} is cut short, damaged, or not a checkpoint of lightning_rl.") from error


def migrated(source: str | Path | IO[bytes]) -> io.BytesIO:
    """The checkpoint in today's format, as a file."""
    checkpoint, file = torch.load(source, "cpu", weights_only=True), io.BytesIO()
    get_state(checkpoint)
    torch.save(checkpoint, file)
    file.seek(0)
    return file


def load_fitting(module: torch.nn.Module, weights: dict[str, torch.Tensor], whose: str) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        first_cause = str(error).splitlines()[1].strip()
        raise InputError(f"{whose} do not fit this environment or policy: {first_cause}") from error


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own save can leave half a file in place of a good one."""

    @override
    def save_checkpoint(self, checkpoint: Checkpoint, path: str | Path, storage_options: object = None) -> None:
        with replacing(Path(path)) as file:
            torch.save(checkpoint, file)

    @override
    def load_checkpoint(
        self, path: str | Path, map_location: object = None, weights_only: bool | None = None
    ) -> Checkpoint:
        return read_checkpoint(path)
