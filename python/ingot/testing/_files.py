"""Files that are made once, whichever process asks first, and whole or not at all."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from http.client import HTTPException
from pathlib import Path

from ingot._errors import UserError

_SECONDS_OF_SILENCE = 60


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft, which takes the place of `path` if all goes well. Hold its lock."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def make_once(path: Path, recipe: object, make: Callable[[], object]) -> bool:
    """Makes the file unless it stands as this recipe left it, and tells whether it did."""
    stamp = path.with_name(f".{path.name}.stamp")

    def state() -> str:
        return json.dumps({"version": 1, "recipe": recipe, "bytes": path.stat().st_size})

    with locked(path):
        if path.exists() and stamp.exists() and stamp.read_text() == state():
            return False
        stamp.unlink(missing_ok=True)
        make()
        stamp.write_text(state())
        return True


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _request(url: str) -> urllib.request.Request:
    if not url.startswith("hf:"):
        return urllib.request.Request(url)
    parts = url.removeprefix("hf:").lstrip("/").split("/")
    length = 3 if parts[0] in ("datasets", "spaces") else 2
    if len(parts) <= length:
        raise ValueError("write it as hf://OWNER/REPOSITORY[@REVISION]/FILE")
    repository, _, revision = "/".join(parts[:length]).partition("@")
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    place = "/".join([repository, "resolve", revision or "main", *parts[length:]])
    request = urllib.request.Request(f"{hub}/{urllib.parse.quote(place, safe='/%')}")
    if token := os.environ.get("HF_TOKEN"):
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    return request


def download(url: str, path: Path, sha256: str | None) -> None:
    with replacing(path) as draft:
        try:
            with (
                urllib.request.urlopen(_request(url), timeout=_SECONDS_OF_SILENCE) as response,
                draft.open("wb") as file,
            ):
                shutil.copyfileobj(response, file)
                if missing := getattr(response, "length", 0):
                    raise HTTPException(f"the transfer ended {missing} bytes early")
        except (OSError, HTTPException, ValueError) as error:
            raise UserError(f"can't fetch {url}: {error}") from error
        if sha256 and (found := sha256_of(draft)) != sha256:
            raise UserError(f"{url} has the SHA-256 {found}, and {sha256} was expected")
