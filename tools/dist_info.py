"""Writes the package's metadata into a folder, so that a checkout has its entry points too."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
folder = Path(sys.argv[1], "ingot_compiler.dist-info")
folder.mkdir(exist_ok=True)
(folder / "METADATA").write_text(
    f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n"
)
with (folder / "entry_points.txt").open("w") as file:
    for group, entries in project["entry-points"].items():
        print(f"[{group}]", *(f"{name} = {x}" for name, x in entries.items()), sep="\n", file=file)
