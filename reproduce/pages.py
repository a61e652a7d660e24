"""Putting generated tables into the docs, each between `<!-- NAME -->` and `<!-- end -->`."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def put_table(name: str, table: str) -> None:
    place = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        if (new := place.sub(lambda found: f"{found[1]}\n{table}\n\n{found[2]}", text)) != text:
            page.write_text(new, encoding="utf-8")
