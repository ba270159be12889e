"""Helps to test models: comparing results, and checking layers against PyTorch's."""

from ingot.testing._capture import capture_activations
from ingot.testing._checks import (
    Mismatch,
    check_layer,
    check_model,
    compile_and_call,
    env,
    expect_close,
    expect_equal_shapes,
)

__all__ = [
    "Mismatch",
    "capture_activations",
    "check_layer",
    "check_model",
    "compile_and_call",
    "env",
    "expect_close",
    "expect_equal_shapes",
]
