"""Finding config files, the user's and the shipped ones."""

from pathlib import Path

from lightning_rl.errors import InputError, suggestion


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parent.parent
    # A wheel has them inside the package, and a checkout beside it.
    folder = package / "shipped_configs" if (package / "shipped_configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_config(given: str) -> Path:
    path, shipped = Path(given).expanduser(), shipped_configs()
    if path.exists() and not path.is_dir():
        return path
    if given in shipped:
        return shipped[given]
    hint = suggestion(path.stem, shipped) or " The command `list` shows the shipped ones."
    raise InputError(f"There is no config file or shipped config {given}.{hint}")
