"""Files that a command is told to write."""

from pathlib import Path

from lightning_rl.errors import InputError


def check_output(path: Path, *suffixes: str) -> Path:
    """Refuse it before the work is done. The suffix also keeps a slip from overwriting a checkpoint or a config."""
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must be a file that ends in {' or '.join(suffixes)}.")
    return path
