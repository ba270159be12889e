"""Runs clang-tidy on the sources that have not passed it in their present form.

A pass is remembered outside the checkout, under a hash of all that decides it: the source, every
header that it reads, its flags, the configuration and clang-tidy's version. The checkout's own
path is left out of the hash, so all checkouts on a machine share the results.
"""

import argparse
import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ingot-dev" / "tidy"
CLANG_TIDY = "clang-tidy-22"


class Unit(TypedDict):
    """An entry of a compilation database."""

    directory: str
    file: str
    command: str


def translation_units(build: Path) -> list[Unit]:
    """What the build compiles of the project's own code: mostly batches of several sources."""
    database: list[Unit] = json.loads((build / "compile_commands.json").read_text())
    units = {
        unit["file"]: unit for unit in database if "/nanobind-static.dir/" not in unit["command"]
    }
    return list(units.values())


def files_read(database: Path) -> dict[str, list[str]]:
    """Maps each source of a compilation database to all files that compiling it reads."""
    scan = subprocess.run(
        ["clang-scan-deps-22", f"-compilation-database={database}", "-format=experimental-full"],
        stdout=subprocess.PIPE,
        check=False,
    )
    if scan.returncode != 0:
        sys.exit("clang-tidy did not run: the sources above can't be preprocessed")
    return {
        command["input-file"]: command["file-deps"]
        for unit in json.loads(scan.stdout)["translation-units"]
        for command in unit["commands"]
    }


@functools.cache
def content_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).hexdigest()


@functools.cache
def tidy_version() -> str:
    # Later lines name the host's CPU.
    return subprocess.check_output([CLANG_TIDY, "--version"], text=True).splitlines()[0]


def pass_marker(unit: Unit, inputs: list[str]) -> Path:
    """The file that exists once `unit` has passed with these inputs."""
    folders = (folder for folder in Path(unit["file"]).parents if folder.is_relative_to(ROOT))
    configs = filter(Path.exists, (folder / ".clang-tidy" for folder in folders))
    files = [*configs, *map(Path, inputs)]
    facts = [tidy_version(), unit["command"], *(f"{file} {content_hash(file)}" for file in files)]
    return CACHE / hashlib.sha256("\n".join(facts).replace(str(ROOT), "").encode()).hexdigest()


def check(database: Path, source: str, marker: Path) -> bool:
    result = subprocess.run(
        [CLANG_TIDY, "--quiet", "-p", database.parent, source],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode == 0:
        marker.touch()
    else:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")

    arguments = parser.parse_args()

    units = translation_units(arguments.build)
    database = arguments.build / "tidy" / "compile_commands.json"
    database.parent.mkdir(exist_ok=True)
    database.write_text(json.dumps(units))

    inputs = files_read(database)
    markers = {unit["file"]: pass_marker(unit, inputs[unit["file"]]) for unit in units}
    pending = [source for source, marker in markers.items() if not marker.exists()]
    print(f"{len(pending)} of {len(units)} units need checking", flush=True)

    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(max_workers=2) as pool:
        passed = list(pool.map(lambda source: check(database, source, markers[source]), pending))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
