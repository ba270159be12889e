"""Finds the files of a model: a folder, a GGUF file, or a repository on Hugging Face."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ingot._errors import Error, UserError

_SETTINGS = [
    "config.json",
    "*/config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.*",
    "modules.json",
    "sentence_bert_config.json",
]
ONNX_FILES = ["onnx/model.onnx", "model.onnx"]


def read_json(path: Path, kind: type = dict) -> Any:
    """An empty one if the file is missing."""
    try:
        content = json.loads(path.read_bytes()) if path.exists() else kind()
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"{path} can't be read as JSON: {error}") from None
    if not isinstance(content, kind):
        raise UserError(f"{path} holds another kind of JSON than a model's {path.name} does")
    return content


def gives_embeddings(path: Path) -> bool:
    """Whether it is for sentence-transformers, or is a bare encoder."""
    if not path.is_dir():
        return False
    classes = str(read_json(path / "config.json").get("architectures"))
    is_bare = re.search(r"(?i)(bert[a]?|mpnet)Model'", classes)
    return (path / "modules.json").exists() or bool(is_bare)


def _only_gguf(names: list[str], where: str, how: str, missing: str) -> str:
    first = [x for x in names if not re.search(r"-(?!00001)\d{5}-of-\d{5}\.gguf$|mmproj", x)]
    if len(first) != 1:
        found = f"several GGUF files ({', '.join(first)}); {how}" if first else missing
        raise UserError(f"{where} has {found}")
    return first[0]


def _snapshot(repository: str, patterns: list[str]) -> Path:
    """It shows progress unless the cache has all the files."""
    import huggingface_hub as hub
    from huggingface_hub.utils import disable_progress_bars

    with disable_progress_bars():
        try:
            files = hub.snapshot_download(repository, allow_patterns=patterns, dry_run=True)
        except Exception:
            # Offline, the next call finds the cache's copy, or else names the cause.
            files = []
        if not any(x.will_download for x in files):
            return Path(hub.snapshot_download(repository, allow_patterns=patterns))
    return Path(hub.snapshot_download(repository, allow_patterns=patterns))


@contextlib.contextmanager
def _shown_as(path: Path, name: str) -> Iterator[None]:
    """The hub's cache has paths that mean nothing to the user."""
    try:
        yield
    except Error as error:
        error.args = (str(error).replace(str(path), name),)
        raise


def _download(repository: str, choice: str) -> tuple[Path, str]:
    """The repository's folder, and the name of the GGUF file in it if the model is one."""
    import huggingface_hub as hub

    if not choice:
        folder = _snapshot(repository, _SETTINGS)
        if (folder / "tokenizer.json").exists():
            with _shown_as(folder, repository):
                is_onnx = gives_embeddings(folder)
            weights = [f"{x}*" for x in ONNX_FILES] if is_onnx else ["model*.safetensors*"]
            return _snapshot(repository, _SETTINGS + weights), ""
    try:
        names = hub.list_repo_files(repository)
    except Exception as offline:
        try:
            folder = Path(hub.snapshot_download(repository, local_files_only=True))
        except OSError:
            raise offline from None
        names = [str(x.relative_to(folder)) for x in folder.rglob("*")]
    names = [x for x in names if x.endswith(".gguf")]
    pattern = rf"(?i)(^|[-._/]){re.escape(choice)}([-.]|$)" if choice else ""
    name = _only_gguf(
        [x for x in names if re.search(pattern, x)],
        repository,
        f"name one, as in {repository}:Q4_K_M",
        f"no GGUF file of {choice}" if choice else "neither a tokenizer.json nor a GGUF file",
    )
    parts = re.sub(r"-00001(-of-\d{5}\.gguf)$", r"-*\1", name)
    return _snapshot(repository, [parts]), name


def _local_model(path: Path) -> Path:
    if path.is_dir() and not (path / "config.json").exists():
        names = sorted(x.name for x in path.glob("*.gguf"))
        return path / _only_gguf(
            names, str(path), "name one", "neither a config.json nor a GGUF file"
        )
    is_part = path.suffix in (".safetensors", ".json") and path.with_name("config.json").exists()
    return path.parent if is_part else path


@contextlib.contextmanager
def located(model: str | os.PathLike[str]) -> Iterator[Path]:
    """Downloads what is needed of a repository, unless the hub's cache has it.

    Errors that arise meanwhile name the model as it was given.
    """
    path = Path(model).expanduser()
    if path.exists():
        yield _local_model(path)
        return
    named = re.fullmatch(r"((?:\w[\w.-]*/)?\w[\w.-]*)(?:[:/](.+))?", os.fspath(model))
    if not named or not isinstance(model, str) or named[1].endswith(".gguf"):
        raise UserError(f"there is no file or folder {path}")
    try:
        folder, file = _download(named[1], named[2] or "")
    except (UserError, ImportError):
        raise
    except Exception as error:
        reason = " ".join(str(error).split())
        raise UserError(
            f"there is no file or folder {path}, and Hugging Face gave no such model: {reason}"
        ) from None
    with _shown_as(folder, named[1]), _shown_as(folder / file, model):
        yield folder / file
