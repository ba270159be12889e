import pytest

from fake_gpu import FakeGpu


@pytest.fixture(scope="session")
def gpu(cli_path):
    return FakeGpu(cli_path)
