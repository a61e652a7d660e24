"""`report`: one HTML page for runs and sweeps."""

from collections.abc import Sequence
from pathlib import Path

from lightning_rl.commands import PlainParser, check_output

FILE_NAME = "report.html"


def run(args: list[str]) -> int:
    parser = PlainParser("report")
    parser.add_argument("folders", nargs="+", metavar="DIR", help="A run, a sweep, or any folder above some.")
    parser.add_argument("--out", type=Path, help=f"By default {FILE_NAME}: in DIR if there is one, and else here.")
    parser.add_argument("--trust", action="store_true", help="Let checkpoints name, and so run, your own code.")
    options = parser.parse_args(args)
    home = options.folders[0] if len(options.folders) == 1 else ""
    write_report(options.folders, check_output(options.out or Path(home, FILE_NAME), ".html"), options.trust)
    return 0


def write_report(
    folders: Sequence[str | Path], path: Path, trust: bool, nested: bool = True, home: Path | None = None
) -> list:
    """Returns the page's sections. A search is shown if it lies in `home`, or in one of the folders."""
    from lightning_rl.reports.page import compose, write_page  # after the arguments, which need no torch
    from lightning_rl.reports.records import find_settings
    from lightning_rl.runs.trials import read_trials

    searches = [found for folder in [*folders, home] if folder and (found := read_trials(Path(folder)))]
    settings = find_settings(folders, trust, nested)
    write_page(sections := compose(settings, searches), settings, path)
    print(f"Report: {path}")
    return sections
