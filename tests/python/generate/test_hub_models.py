"""Models that are named as on Hugging Face, from a cache that the tests fill."""

import json
import os
import shutil
import subprocess
import sys

import pytest

COMMIT = "3c" * 20


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    folder = tmp_path / "models--acme--net"
    (folder / "refs").mkdir(parents=True)
    (folder / "refs/main").write_text(COMMIT)
    (folder / "snapshots" / COMMIT).mkdir(parents=True)
    return folder / "snapshots" / COMMIT


def as_the_hub_keeps_it(snapshot):
    blobs = snapshot.parents[1] / "blobs"
    blobs.mkdir()
    for number, file in enumerate(list(snapshot.iterdir())):
        file.symlink_to(os.path.relpath(file.rename(blobs / f"{number:040}"), snapshot))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config.json", "{"),
        ("config.json", json.dumps({"model_type": "unheard_of"})),
        ("tokenizer.json", "{"),
        ("model.safetensors", "cut"),
        ("net-Q8_0.gguf", "cut"),
    ],
)
def test_an_error_has_the_name_that_was_typed(name, content, snapshot, tiny_folder, ingot_cli):
    shutil.copytree(tiny_folder, snapshot, dirs_exist_ok=True)
    (snapshot / name).write_text(content)
    as_the_hub_keeps_it(snapshot)
    typed = "acme/net:Q8_0" if name.endswith(".gguf") else "acme/net"
    error = ingot_cli("generate", typed, "Hello", status=2).stderr
    assert typed in error
    assert "models--" not in error


def test_so_has_one_in_python(snapshot, tiny_folder):
    shutil.copytree(tiny_folder, snapshot, dirs_exist_ok=True)
    (snapshot / "model.safetensors").write_text("cut")
    script = "from ingot.generate import LanguageModel; LanguageModel('acme/net')"
    command = [sys.executable, "-c", script]
    error = subprocess.run(command, check=False, capture_output=True, text=True).stderr
    assert "acme/net/model.safetensors" in error.splitlines()[-1]
    assert "models--" not in error
