"""The files that an environment is made from. A run knows them by place and digest."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

PLACE = re.compile(r"path|file|dir|folder|checkout", re.IGNORECASE)
OUTPUT = re.compile(r"(^|_)(log|out|save|record|video|cache)", re.IGNORECASE)

type Digests = dict[str, str]


def _place(key: str, value: object) -> Path | None:
    """Where an argument points, if it is an input that exists. A word such as `train` may name a folder by chance."""
    if not isinstance(value, str | os.PathLike) or OUTPUT.search(key) or not (text := os.fspath(value)):
        return None
    looks_right = (
        PLACE.search(key) or isinstance(value, os.PathLike) or re.search(r"\w[/\\]|[/\\]\w|\w\.[A-Za-z]\w*$", text)
    )
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises for an unknown user)
    return path.absolute() if looks_right and os.path.exists(path) else None  # noqa: PTH110 (takes any text)


def is_place(key: str, value: object) -> bool:
    return _place(key, value) is not None


def with_absolute_paths(value: Any, key: str = "") -> Any:
    """Arguments that mean the same from any working folder."""
    if isinstance(value, Mapping):
        return {
            name: with_absolute_paths(item, key if name == "curriculum" else str(name)) for name, item in value.items()
        }
    if isinstance(value, list):
        return [with_absolute_paths(item, key) for item in value]
    if (place := _place(key, value)) is None:
        return value
    return place if isinstance(value, os.PathLike) else str(place)


def files_in(value: object, key: str = "") -> Iterator[Path]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from files_in(item, key if name == "curriculum" else str(name))
    elif isinstance(value, list):
        for item in value:
            yield from files_in(item, key)
    elif (place := _place(key, value)) and place.is_file():
        yield place


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def changed_file(saved: Digests | None, now: Digests) -> str | None:
    """One that differs from all that were recorded. A file that has only moved is the same file."""
    return None if saved is None else next((path for path, digest in now.items() if digest not in saved.values()), None)
