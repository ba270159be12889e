"""A suite of models. Run it with `pytest examples/suite`, and with `-s` to watch."""

from pathlib import Path

import pytest

from ingot.testing import artifacts

# An https: or hf: address serves as well.
HERE = Path(__file__).parent
digits = artifacts.fetch_source_fixture((HERE.parent / "demo/digits.onnx").as_uri(), group="digits")
seven = artifacts.fetch_source_fixture((HERE.parent / "demo/seven.npy").as_uri(), group="digits")
layer = artifacts.fetch_source_fixture((HERE / "layer.mlir").as_uri(), group="layer")


@pytest.fixture(scope="session")
def digits_on_cpu(digits):
    return artifacts.compile(digits, "cpu", ["--iree-llvmcpu-target-cpu=host"])


def test_digits_sees_a_seven(digits_on_cpu, seven):
    printed = artifacts.run_module(digits_on_cpu, args=["--input=@seven.npy", "--print-top=1"])
    assert "[0,7]" in printed


def test_digits_is_timed(digits_on_cpu, seven):
    """With --ingot-baseline FILE, it fails if it has become slower."""
    report = artifacts.benchmark_module(
        digits_on_cpu, device="local-sync", args=["--input=@seven.npy"]
    )
    assert report["threads"] == 1


@pytest.mark.parametrize("target", ["host", "c"])
def test_layer(layer, target):
    artifacts.run_module(
        artifacts.compile(layer, target, [f"--target={target}"]),
        device="local-task",
        function="layer",
        args=["--input=2x2xf32=1 2 -3 4", "--expected_output=2x3xf32=[1 2 3][0 4 1]"],
    )
