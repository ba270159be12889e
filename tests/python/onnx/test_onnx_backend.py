import unittest

import numpy as np
import onnx.backend.test
import pytest
from onnx import helper, numpy_helper

import ingot
import small_models

A, B = np.float32([1, 2]), np.float32([10, 20])


@pytest.mark.parametrize("backend", [ingot.onnx_backend, ingot.onnx_backend.Backend])
def test_onnx_runs_its_tests_with_it(backend):
    runner = onnx.backend.test.BackendTest(backend).include(
        "^test_(add|reduce_sum_keepdims_example)_"
    )
    runner.exclude("add_(?!cpu|cuda)")
    result = runner.test_suite.run(unittest.TestResult())
    assert (result.errors, result.failures) == ([], [])
    assert result.testsRun - len(result.skipped) == 2


@pytest.mark.parametrize("inputs", [[B, A], (numpy_helper.from_array(B), A), {"a": A, "b": B}])
def test_inputs_by_position_or_by_name(inputs):
    outputs = ingot.onnx_backend.run_model(small_models.pair(), inputs)
    assert outputs[0].tolist() == outputs.total.tolist() == [11, 22]
    assert outputs["difference"].tolist() == [9, 18]


@pytest.mark.parametrize("x", [A, np.float32(3), numpy_helper.from_array(A)])
def test_a_lone_input(x):
    (y,) = ingot.onnx_backend.run_node(helper.make_node("Neg", ["x"], ["y"]), x)
    expected = -(A if isinstance(x, onnx.TensorProto) else x)
    np.testing.assert_array_equal(y, expected, strict=True)


def test_run_node_with_omitted_repeated_and_static_inputs():
    run = ingot.onnx_backend.run_node
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert run(clip, [B, np.float32(15)]).y.tolist() == [10, 15]
    assert run(helper.make_node("Mul", ["x", "x"], ["y"]), [A, A]).y.tolist() == [1, 4]
    unsqueeze = helper.make_node("Unsqueeze", ["x", "axes"], ["y"])
    assert run(unsqueeze, [A, np.int64([1])]).y.shape == (2, 1)
    unsqueeze = helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0])
    assert run(unsqueeze, [A], opset_version=11).y.shape == (1, 2)


def test_refusals():
    with pytest.raises(ingot.UserError, match="'CUDA:1' is not supported"):
        ingot.onnx_backend.prepare(small_models.pair(), "CUDA:1")
    with pytest.raises(ingot.UserError, match=r"takes \['b', 'a'\].*1"):
        ingot.onnx_backend.run_model(small_models.pair(), [A])
