import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads or fills the user's own compile cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INGOT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("INGOT_CACHE_SIZE", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def shared_modules_in_child_processes():
    """Some tests run their own file as a program."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("support")), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def test_data():
    """The folder of models and expected results that other projects published."""
    folder = os.environ.get("INGOT_TEST_DATA")
    if not folder:
        pytest.skip("INGOT_TEST_DATA does not name the folder of public test data")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def cli_path():
    return Path(sys.executable).with_name("ingot")


@pytest.fixture(scope="session")
def ingot_cli(cli_path):
    """Runs `ingot ARGS...`, checks its exit status, and returns the CompletedProcess."""

    def run(*args, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [cli_path, *map(str, args)]
        result = subprocess.run(command, encoding="utf-8", check=False, timeout=600, **options)
        assert result.returncode == status, f"{result.stdout}\n{result.stderr}"
        return result

    return run


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
