"""Reading the files that users bring."""

from pathlib import Path

from lightning_rl.errors import InputError

MOST_BYTES = 20_000_000


def read_text(path: str | Path) -> str:
    """The text, whatever its line ends, and with or without a byte-order mark."""
    try:
        if (size := Path(path).stat().st_size) > MOST_BYTES:
            raise InputError(f"{path} has {size:,} bytes, and the limit is {MOST_BYTES:,}.")
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
