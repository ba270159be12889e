import shlex
from pathlib import Path

import pytest

from tflite_samples import dense


@pytest.fixture
def run(ingot_cli, in_tmp_path):
    """Runs a command line in a folder that has a small model.tflite."""
    Path("model.tflite").write_bytes(dense())
    return lambda line, *more, **options: ingot_cli(*shlex.split(line), *more, **options)


@pytest.fixture
def archive(run):
    run("compile model.tflite --target cortex-m55 -o model.tar")
