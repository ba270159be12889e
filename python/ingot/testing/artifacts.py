"""A pytest plugin for suites of models: fetch once, compile when needed, run and time."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sysconfig
import time
import urllib.parse
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import Any

import pytest

from ingot import _core
from ingot._errors import Error, UserError
from ingot.testing._files import download, locked, make_once, replacing, sha256_of

__all__ = [
    "Artifact",
    "ArtifactGroup",
    "ToolError",
    "benchmark_module",
    "compile",
    "fetch",
    "fetch_source_fixture",
    "run_module",
]

_Argument = str | os.PathLike[str]

# The options go by way of the environment, so the module also works where it is only imported.
_OPTIONS = {
    "--ingot-artifacts": ("INGOT_ARTIFACTS", "the folder of the groups (artifacts)"),
    "--ingot-baseline": ("INGOT_BASELINE", "fail a benchmark that is slower than in this file"),
    "--ingot-save-baseline": ("INGOT_SAVE_BASELINE", "save the benchmarks' times in this file"),
}

_MS_PER_UNIT = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3}

_addresses: dict[Path, str] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    for flag, (variable, text) in _OPTIONS.items():
        parser.getgroup("ingot").addoption(flag, dest=variable, metavar="PATH", help=text)


def pytest_configure(config: pytest.Config) -> None:
    for variable, _ in _OPTIONS.values():
        if path := config.getoption(variable):
            os.environ[variable] = str(config.invocation_params.dir / path)


class ToolError(Error):
    """A command failed. The message has the command and its output."""


class ArtifactGroup(str):
    """A group's name, which also knows its folder."""

    def __init__(self, name: str) -> None:
        self.group_name = str(name)
        self._folder = Path(os.environ.get("INGOT_ARTIFACTS", "artifacts"), name).absolute()

    @property
    def directory(self) -> Path:
        """The folder, which is made if it is missing."""
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder


class Artifact:
    """A file in a group's folder, which is made in the background."""

    def __init__(
        self, group: str, name: str, make: Callable[[Path], str], depends: Iterable[Artifact] = ()
    ) -> None:
        for part in (group, name):
            if part in ("", ".", "..") or "/" in part:
                raise UserError(f"{part!r} can't name a group or a file in it")
        self.group = ArtifactGroup(group)
        self.name = name
        self.path = self.group.directory / name
        self.depends = tuple(depends)
        self._make = make
        self._made: Future[str] | None = None
        self._is_reported = False

    def start(self) -> Artifact:
        if self._made is None:
            pool = ThreadPoolExecutor(1)
            self._made = pool.submit(self._make, self.path)
            pool.shutdown(wait=False)
        return self

    def join(self) -> Artifact:
        """Waits for the file, and prints how it was made. Raises what went wrong."""
        self.start()
        assert self._made
        report = self._made.result()
        if not self._is_reported:
            self._is_reported = True
            print(report)
        return self

    def __fspath__(self) -> str:
        return str(self.join().path)

    def __str__(self) -> str:
        return str(self.path)


def fetch(url: str, *, group: str, sha256: str | None = None, name: str | None = None) -> Artifact:
    """Starts a download from an https:, http:, file: or hf: address, unless it was done before."""
    address = urllib.parse.urlsplit(url)
    place = urllib.parse.unquote(address.path)
    digest = sha256.strip().lower() if sha256 else None

    def make(path: Path) -> str:
        is_local = address.scheme == "file" and os.path.isfile(place)
        recipe = [url, digest, sha256_of(Path(place)) if is_local else None]
        is_new = make_once(path, recipe, lambda: download(url, path, digest))
        return f"{'Fetched' if is_new else 'Already have'} {url} as {path}"

    artifact = Artifact(group, name or PurePosixPath(place).name, make)
    if (other := _addresses.setdefault(artifact.path, url)) != url:
        raise UserError(f"both {other} and {url} would be {artifact}; give one another name=")
    return artifact.start()


def fetch_source_fixture(
    url: str, *, group: str, sha256: str | None = None, name: str | None = None
) -> Any:
    """A fixture that gives the fetched file. Assign it to the name that tests will ask for."""

    @pytest.fixture(scope="session")
    def fetched() -> Artifact:
        return fetch(url, group=group, sha256=sha256, name=name).join()

    return fetched


def _words(arguments: Iterable[_Argument]) -> list[str]:
    if isinstance(arguments, str):
        raise UserError(f"give the flags as a list, and not as the string {arguments!r}")
    return [os.fspath(x) for x in arguments]


def _run_tool(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    program = shutil.which("ingot", path=sysconfig.get_path("scripts")) or "ingot"
    command = [program, *arguments]
    result = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
    )
    if result.returncode != 0:
        raise ToolError(
            f"this command exited with {result.returncode}:\n"
            f"  cd {shlex.quote(str(folder))} && {shlex.join(command)}\n"
            f"{result.stdout}{result.stderr}"
        )
    return result


def compile(
    source: Artifact | _Argument,
    variant: str,
    flags: Iterable[_Argument] = (),
    *,
    group: str | None = None,
    depends: Iterable[Artifact] = (),
) -> Artifact:
    """Starts to compile STEM.VARIANT.so, unless the source, the flags and Ingot are as before.

    A source that is a plain path needs a `group`. `depends` are further files that the model
    reads, such as its external weights.
    """
    words = _words(flags)
    needed = [*depends]
    if isinstance(source, Artifact):
        model, group = source.path, group or source.group
        needed.insert(0, source)
    elif group:
        model = Path(source).absolute()
    else:
        raise UserError(f"{source} is in no group; name one with group=")

    def make(path: Path) -> str:
        files = [model, *(x.join().path for x in needed)]
        # As in --flagfile=FILE, --ops FILE and --constant=axes=@FILE.
        files += [path.parent / x.rpartition("=")[2].removeprefix("@") for x in words]
        digests = [sha256_of(x) for x in dict.fromkeys(files) if os.path.isfile(x)]
        # The command will say what is wrong with a file that is no model.
        with contextlib.suppress(UserError):
            digests.append(_core.model_digest(model))
        notes = []

        def run() -> None:
            result = _run_tool(path.parent, "compile", str(model), "-o", path.name, *words)
            notes.append(result.stdout + result.stderr)

        start = time.perf_counter()
        if not make_once(path, [_core.build_digest(), words, digests], run):
            return f"{path.name} is up to date, with the flags: {shlex.join(words)}"
        took = f"{time.perf_counter() - start:.2f} s"
        return f"Compiled {path.name} in {took}, with the flags: {shlex.join(words)}\n{notes[0]}"

    return Artifact(group, f"{model.stem}.{variant}.so", make, needed).start()


def _call(command: str, module: Artifact, device: str, function: str, words: list[str]) -> str:
    flags = [f"--module={module.join().name}", f"--device={device}", f"--function={function}"]
    result = _run_tool(module.path.parent, command, *flags, *words)
    print(f"ingot {command} {shlex.join(flags + words)}\n{result.stdout}{result.stderr}")
    return result.stdout


def run_module(
    module: Artifact, *, device: str = "cpu", function: str = "main", args: Iterable[_Argument] = ()
) -> str:
    """Runs `ingot run` in the group's folder, and gives what it prints."""
    return _call("run", module, device, function, _words(args))


def benchmark_module(
    module: Artifact,
    *,
    device: str = "cpu",
    function: str = "main",
    args: Iterable[_Argument] = (),
    baseline: _Argument | None = None,
    save_baseline: _Argument | None = None,
    tolerance: float = 0.25,
) -> dict[str, Any]:
    """Gives what `ingot bench --json` prints, always with `median_ms`.

    It is an error if that exceeds the time in the file `baseline` by more than `tolerance` of it.
    """
    words = _words(args)
    report: dict[str, Any] = json.loads(
        _call("bench", module, device, function, [*words, "--json"])
    )
    if rows := report.get("benchmarks"):
        median = next((x for x in rows if x.get("aggregate_name") == "median"), rows[0])
        report["median_ms"] = median["real_time"] * _MS_PER_UNIT[median["time_unit"]]

    key = shlex.join([f"{module.group}/{module.name}", device, function, *words])
    now = report["median_ms"]
    if compared := baseline or os.environ.get("INGOT_BASELINE"):
        before = _read_baseline(Path(compared)).get(key)
        if before is None:
            raise UserError(f"{compared} has no time for {key}; save a new baseline")
        verdict = (
            f"{key} takes {now:.4g} ms, {now / before:.2f} times its baseline of {before:.4g} ms"
        )
        print(verdict)
        if now > before * (1 + tolerance):
            raise AssertionError(verdict)
    if saved := save_baseline or os.environ.get("INGOT_SAVE_BASELINE"):
        path = Path(saved)
        with locked(path), replacing(path) as draft:
            times = (_read_baseline(path) if path.exists() else {}) | {key: now}
            draft.write_text(json.dumps({"version": 1, "median_ms": times}, indent=2) + "\n")
    return report


def _read_baseline(path: Path) -> dict[str, float]:
    try:
        content = json.loads(path.read_bytes())
        if content["version"] != 1:
            raise ValueError(f"it has the format version {content['version']}")
        return {key: float(time) for key, time in content["median_ms"].items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"can't read the baseline {path}: {error}") from error
