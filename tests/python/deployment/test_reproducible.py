"""Real models give the same bits on every target that takes `reproducible`."""

import numpy as np
import onnx
import pytest

import ingot
import platforms
from bench import models
from checkout import ROOT
from onnx_cases import REAL_MODELS, assert_outputs, compile_case, load_folder

PARTS = 64
OTHERS = [
    ("host", platforms.in_process),
    ("x86-64-v3", platforms.under_wine),
    ("aarch64", platforms.under_qemu),
    ("c", platforms.in_process),
]


def bits(outputs):
    return {
        name: (np.where(np.isnan(x), np.nan, x) if x.dtype.kind == "f" else x).tobytes()
        for name, x in outputs.items()
    }


def same_everywhere(model, inputs, folder):
    executable, taken = compile_case(model, inputs, "x86-64-v3", reproducible=True)
    outputs = executable.jit().run(taken)
    for target, run in OTHERS:
        other = run(*compile_case(model, inputs, target, reproducible=True), outputs, folder)
        assert bits(other) == bits(outputs), (target, run.__name__)
    return outputs


@pytest.mark.parametrize(
    "part", [0, *(pytest.param(x, marks=pytest.mark.full) for x in range(1, PARTS))]
)
def test_small_graphs(test_data, part, tmp_path, subtests):
    for model in sorted(test_data.glob("onnx-cases/*/model.onnx"))[part::PARTS]:
        with subtests.test(model.parent.name):
            _, inputs, expected = load_folder(model.parent)
            assert_outputs(same_everywhere(model, inputs, tmp_path), expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    "name", [REAL_MODELS[0], *(pytest.param(x, marks=pytest.mark.full) for x in REAL_MODELS[1:])]
)
def test_real_model(test_data, name, tmp_path):
    model, inputs, expected = load_folder(test_data / "real" / name)
    assert_outputs(same_everywhere(model, inputs, tmp_path), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.full
def test_resnets_on_each_target_and_in_a_batch(tmp_path):
    same_everywhere(models.fetch("resnet18"), models.image_inputs(), tmp_path)
    images = models.image_inputs(8)["image"]
    one, eight = (
        ingot.compile(models.fetch(x), reproducible=True)["main"]
        for x in ("resnet50", "resnet50-batch8")
    )
    assert one(images[3:4]).tobytes() == eight(images)[3].tobytes()


@pytest.mark.full
def test_minilm_on_each_target_and_in_a_padded_batch(tmp_path):
    path, inputs = models.fetch("minilm"), models.token_inputs(5, 70)
    inputs["attention_mask"][3, 21:] = 0
    (alone,) = same_everywhere(
        path, {name: x[3:4, :21].copy() for name, x in inputs.items()}, tmp_path
    ).values()
    (together,) = ingot.compile(path, reproducible=True).jit().run(inputs).values()
    assert alone.tobytes() == together[3, :21].tobytes()


@pytest.mark.parametrize(
    "compiler",
    ["gcc -march=native -ffp-contract=fast", "clang-22 -march=native -ffp-contract=fast"],
)
def test_no_c_compiler_can_contract(compiler, monkeypatch):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        net (float[n] x) => (float[n] y) { square = Mul(x, x) y = Sub(square, x) }""")
    monkeypatch.setenv("CC", compiler)
    x = np.random.default_rng(0).random(1000, np.float32)
    assert (
        ingot.compile(model, "c", reproducible=True)["main"](x).tobytes() == (x * x - x).tobytes()
    )
    monkeypatch.setenv("CC", f"{compiler} -ffast-math")
    with pytest.raises(ingot.UserError, match="no -ffast-math"):
        ingot.compile(model, "c", reproducible=True).jit()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--target x86-64-v2,x86-64-v3", "x86-64-v2, which has no fused multiply-add"),
        ("--precision bf16", "the precision bf16"),
    ],
)
def test_a_promise_that_cannot_be_kept_is_refused(ingot_cli, tmp_path, flags, cause):
    arguments = [
        ROOT / "examples/demo/digits.onnx",
        "-o",
        tmp_path / "x.so",
        "--reproducible",
        *flags.split(),
    ]
    assert cause in ingot_cli("compile", *arguments, status=2).stderr
    assert not list(tmp_path.iterdir())
