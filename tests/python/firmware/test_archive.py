"""What an archive for firmware tells of its model, and `inspect` on one."""

import io
import json
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
from tflite_models import Op, T, encode

pytestmark = pytest.mark.usefixtures("in_tmp_path")

SCALE = float(np.float32(0.1) / np.float32(3))


def quantisation(port):
    return {key: port[key] for key in ("scale", "zero_point", "axis") if key in port}


def ports(ingot_cli, file):
    function = json.loads(ingot_cli("inspect", "--json", file).stdout)["functions"][0]
    return [quantisation(x) for x in function["inputs"] + function["outputs"]]


def compiled_with_header(condition):
    with tarfile.open("m.tar") as tar:
        tar.extractall(filter="data")
    Path("main.c").write_text(f'#include "ingot_m.h"\nint main(void) {{ return !({condition}); }}')
    flags = ["-std=c99", "-Wall", "-Wpedantic", "-Werror", "-Icodegen/host/include"]
    subprocess.run(["cc", *flags, "main.c", "-o", "main"], check=True)
    subprocess.run(["./main"], check=True)


@pytest.fixture
def archive():
    model = encode(Op("QUANTIZE", [T("int8", (1, 4), SCALE, -7)], [T("uint8", (1, 4), 2.0, 130)]))
    Path("m.tflite").write_bytes(model)
    ingot.compile("m.tflite", "cortex-m4").export_library("m.tar")


def test_scales_of_a_tflite_model(ingot_cli, archive):
    ingot_cli("compile", "m.tflite", "-o", "m.so")
    for file in "m.tar", "m.so", "m.tflite":
        assert ports(ingot_cli, file) == [
            {"scale": SCALE, "zero_point": -7},
            {"scale": 2, "zero_point": 130},
        ]
        assert "scale 0.033333335, zero point -7" in ingot_cli("inspect", file).stdout
    assert "scale 0.033333335, zero point -7" in Path("m.h").read_text()
    compiled_with_header(
        f"INGOT_M_INPUT0_SCALE == {SCALE.hex()} && 1-INGOT_M_INPUT0_ZERO_POINT == 8 && "
        "INGOT_M_OUTPUT0_SCALE == 2 && INGOT_M_OUTPUT0_ZERO_POINT == 130"
    )
    metadata = json.loads(Path("metadata.json").read_text())
    assert metadata["ingot"]["functions"][0]["inputs"][0]["scale"] == SCALE


CONSTANTS = """<float a = {0.5}, float b = {0.25}, float c = {4}, int8 u = {-3}, int8 v = {5},
    int8 o = {0}, float[3] s = {1, 2, 0.125}, int8[3] z = {1, 0, -1}, int64[1] flat = {6},
    int8[3, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}>"""
A, B = {"scale": 0.5, "zero_point": -3}, {"scale": 0.25, "zero_point": 5}
CHANNELS = {"scale": [1, 2, 0.125], "zero_point": [1, 0, -1], "axis": 1}


def quantised_model(nodes):
    start = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    return onnx.parser.parse_model(f"{start} g (int8[2, 3] x) => (y) {CONSTANTS} {{ {nodes} }}")


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("r = DequantizeLinear(x, a, u) y = QuantizeLinear(r, b, v)", [A, B]),
        ("y = DequantizeLinear(x, a)", [{"scale": 0.5, "zero_point": 0}, {}]),
        ("r = DequantizeLinear<axis = -1>(x, s, z) y = QuantizeLinear(r, s, z)", [CHANNELS] * 2),
        ("y = QLinearMatMul(x, a, u, w, c, o, b, v)", [A, B]),
        ("y = com.microsoft.QGemm(x, a, u, w, c, o, , b, v)", [A, B]),
        ("y = com.microsoft.QLinearAdd(o, c, o, x, a, u, b, v)", [A, B]),
        ("y = com.microsoft.QLinearSigmoid(x, a, u, b, v)", [A, B]),
        ("y = com.microsoft.QLinearConcat<axis = 0>(b, v, w, c, o, x, a, u)", [A, B]),
        (
            "f = Reshape(x, flat) r = DequantizeLinear(f, a, u) q = QuantizeLinear(r, b, v) "
            "y = Identity(q)",
            [A, B],
        ),
        ("p = DequantizeLinear(x, a, u) q = DequantizeLinear(x, b, v) y = Add(p, q)", [{}, {}]),
        ("t = Transpose(x) y = DequantizeLinear<axis = 0>(t, s, z)", [{}, {}]),
        ("r = Cast<to = 1>(x) y, m, n = DynamicQuantizeLinear(r)", [{}, {}]),
    ],
)
def test_scales_of_an_onnx_model(ingot_cli, nodes, expected):
    ingot.compile(quantised_model(nodes), "micro").export_library("m.tar")
    assert ports(ingot_cli, "m.tar") == expected


def test_scales_for_each_channel(ingot_cli):
    onnx.save(quantised_model("y = DequantizeLinear(x, s, z)"), "m.onnx")
    ingot_cli("compile", "m.onnx", "--target", "cortex-m4", "-o", "m.tar")
    text = ingot_cli("inspect", "m.tar").stdout
    assert "along axis 1: scales 1 2 0.125, zero points 1 0 -1" in text
    assert "y (DequantizeLinear)" in text
    compiled_with_header(
        "INGOT_M_INPUT0_AXIS == 1 && (float[])INGOT_M_INPUT0_SCALES[2] == 0.125 && "
        "(int[])INGOT_M_INPUT0_ZERO_POINTS[2] == -1"
    )


def rewritten(change):
    with tarfile.open("m.tar") as tar:
        files = {x.name: tar.extractfile(x).read() for x in tar}
    change(files)
    with tarfile.open("m.tar", "w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


def replace_in_metadata(old, new):
    name = "./metadata.json"
    rewritten(lambda files: files.update({name: files[name].replace(old, new)}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:1500]), "truncated or damaged"),
        (lambda path: path.write_bytes(b"x" + path.read_bytes()[1:]), "not an uncompressed tar"),
        (lambda path: path.write_bytes(b""), "not an uncompressed tar"),
        (lambda _: rewritten(lambda x: x.pop("./metadata.json")), "has no metadata.json"),
        (lambda _: rewritten(lambda x: x.pop("./codegen/host/include/ingot_m.h")), "lacks"),
        (lambda _: replace_in_metadata(b'"zero_point"', b'"other"'), "metadata.json is damaged"),
        (lambda _: replace_in_metadata(b'"nodes"', b'"other"'), "metadata.json is damaged"),
        (lambda _: replace_in_metadata(b"false", b"[" * 99999 + b"]" * 99999), "too deeply"),
        (lambda _: replace_in_metadata(b'version": 1', b'version": 2'), "use a newer Ingot"),
    ],
)
def test_inspect_refuses_a_damaged_archive(ingot_cli, archive, damage, message):
    damage(Path("m.tar"))
    assert message in ingot_cli("inspect", "m.tar", status=2).stderr


def test_inspect_takes_no_flags_of_a_compile(ingot_cli, archive):
    assert "already compiled" in ingot_cli("inspect", "m.tar", "--target=avr", status=2).stderr
    assert "not an archive" in ingot_cli("inspect", "m.tar", "--html=m.html", status=2).stderr


def test_sizes_are_checked_before_calibration():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[n, 2] x) => (float[n, 1] y) <float[2, 1] w = {1, 2}> { y = MatMul(x, w) }""")
    samples = {"x": np.ones((6, 1, 2), np.float32)}
    with pytest.raises(ingot.UserError, match="firmware needs fixed sizes"):
        ingot.compile(model, "cortex-m4", quantize="int8", calibrate=samples)
