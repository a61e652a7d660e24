"""Reading users' files, and writing a file so that it is either the old one or the new one, whatever happens."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from lightning_rl.errors import InputError, RunError

MAX_BYTES = 20_000_000

_reads: ContextVar[set[Path] | None] = ContextVar("reads", default=None)


@contextmanager
def noting_reads(paths: set[Path]) -> Iterator[None]:
    """Add to a set each file that `read_text` reads meanwhile."""
    with _reads.set(paths):
        yield


def read_text(path: str | Path) -> str:
    """The text, whatever its line ends, and with or without a byte-order mark."""
    try:
        if not stat.S_ISREG((found := Path(path).stat()).st_mode):  # a device or a pipe may never end
            raise InputError(f"{path} is not a file.")
        if found.st_size > MAX_BYTES:
            raise InputError(f"{path} has {found.st_size:,} bytes, and the limit is {MAX_BYTES:,}.")
        if (noted := _reads.get()) is not None:
            noted.add(Path(path).absolute())
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def as_file_name(text: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", text).strip("._") or "_"


@contextmanager
def reporting_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__  # torch hides a full disk behind its own
        if not isinstance(cause, OSError):
            raise
        raise RunError(f"Cannot write {path}: {cause.strerror}. What was saved before is whole.") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    # Beside the target, because a rename is atomic only within one file system.
    draft = path.with_name(f".{path.name}.partial")
    try:
        with reporting_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.unlink(missing_ok=True)  # in a stranger's folder it could be a link to any file
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
