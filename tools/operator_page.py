"""Writes the table of ONNX operators into docs/operators.md, from the importer's own."""

import itertools
import textwrap
from pathlib import Path

from ingot import _core

PAGE = Path(__file__).resolve().parent.parent / "docs" / "operators.md"
MARKER = "<!-- tools/operator_page.py writes the rest of this page. -->\n"


def domain_of(name: str) -> str:
    return name.rpartition(".")[0]


def section(domain: str, notes: dict[str, str]) -> str:
    names = ", ".join(f"`{name}`" for name in notes)
    by_note: dict[str, list[str]] = {}
    for name, note in notes.items():
        if note:
            by_note.setdefault(note, []).append(f"`{name}`")
    rows = "".join(f"| {', '.join(names)} | {note} |\n" for note, names in by_note.items())
    table = f"\n| operator | note |\n| --- | --- |\n{rows}" if rows else ""
    title = f"`{domain}`" if domain else "Standard operators"
    return f"\n## {title}\n\n{textwrap.fill(names, 100)}\n{table}"


def page() -> str:
    operators = _core.onnx_operators()
    sections = (
        section(domain, {name.rpartition(".")[2]: operators[name] for name in names})
        for domain, names in itertools.groupby(sorted(operators, key=domain_of), domain_of)
    )
    return PAGE.read_text().partition(MARKER)[0] + MARKER + "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
