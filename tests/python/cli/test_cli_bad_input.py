"""Each bad request exits with 2, names its cause, and leaves the files as they were."""

import gzip
import pickle
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import small_models

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def graph_of(nodes):
    model = small_models.parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}")
    return model.SerializeToString()


LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"

BAD_MODELS = {
    "missing": (None, ["No such file"]),
    "empty": (b"", ["empty"]),
    "truncated": (small_models.dense().SerializeToString()[:100], ["truncated"]),
    "text": (b"\n<!DOCTYPE html><title>404</title>", ["ONNX", "web page"]),
    "gzip": (gzip.compress(small_models.dense().SerializeToString()), ["gzip"]),
    "ort": (b"\x14\0\0\0ORTM" + bytes(100), [".ort"]),
    "gguf": (b"GGUF\3" + bytes(100), ["GGUF"]),
    "pickle": (pickle.dumps({}, 2), ["PyTorch"]),
    "weights": (b'\x08\1\0\0\0\0\0\0{"w":', ["safetensors"]),
    "image": (b"\x89PNG\r\n\x1a\n" + bytes(100), ["ONNX"]),
    "lfs": (LFS_POINTER.encode(), ["Git LFS", "git lfs pull"]),
    "cycle": (graph_of("[first] t = Add(x, y) [second] y = Relu(t)"), ["cycle"]),
    "operators": (graph_of("t = Foo(x) u = Relu(t) y = my.Bar(u)"), ["Foo", "Bar"]),
    "node": (graph_of("[product] y = MatMul(x, x, x)"), ["'product'", "MatMul"]),
}


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def refused(ingot_cli):
    def run(command):
        before = files()
        result = ingot_cli(*shlex.split(command), status=2)
        assert result.stdout == ""
        assert result.stderr.startswith("ingot: error: ")
        assert files() == before
        return result.stderr

    return run


@pytest.mark.parametrize("command", ["compile -o out.so", "run", "bench", "inspect"])
@pytest.mark.parametrize("kind", BAD_MODELS)
def test_bad_model(refused, command, kind):
    content, causes = BAD_MODELS[kind]
    if content is not None:
        Path("model.onnx").write_bytes(content)
    for name in "out.so", "out.h":
        Path(name).write_text("earlier")
    message = refused(f"{command} model.onnx")
    assert all(text in message for text in ["model.onnx", *causes]), message


@pytest.fixture(scope="module")
def samples(tmp_path_factory, ingot_cli):
    folder = tmp_path_factory.mktemp("samples")
    onnx.save(small_models.pair(), folder / "pair.onnx")
    onnx.save(small_models.dense(), folder / "dense.onnx")
    shutil.copy(folder / "pair.onnx", folder / "odd.h")
    for name in "pair", "dense":
        ingot_cli("compile", f"{name}.onnx", "-o", f"{name}.so", cwd=folder)
    (folder / "cut.so").write_bytes((folder / "pair.so").read_bytes()[:2000])
    shutil.copy("/bin/true", folder / "program")
    np.savez(folder / "wrong.npz", a=np.float32([1]), c=np.float32([1]))
    np.savez(folder / "b.npz", b=np.float32([1]))
    np.save(folder / "double.npy", np.zeros((1, 3)))
    (folder / "mine.h").write_text("int mine(void);")
    external = {"save_as_external_data": True, "location": "apart.bin", "size_threshold": 0}
    model = small_models.parse("g (float[2] x) => (float[2] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
    onnx.save(model, folder / "apart.onnx", **external)
    (folder / "link.onnx").symlink_to("pair.onnx")
    return folder


BAD_REQUESTS = {
    "run pair.so --inputs wrong.npz": "'c', which is not an input; the model takes 'b' (f32[n])",
    "run pair.so --inputs b.npz": "the input 'a' (f32[n]) is missing",
    "run pair.so --inputs b.npz --input 1xf32=0": "both --input and --inputs give the input 'b'",
    "run pair.so --inputs double.npy": "double.npy: it is a .npy file",
    "run pair.so --inputs none.npz": "No such file",
    "run pair.so --inputs ''": "--inputs: the value is empty",
    "run pair.so --input 2xf32=0 --input 3xf32=0": "n=2 as in input 'b', but is f32[3]",
    "run dense.so --input @double.npy": "'x' must be f32[batch,3], but is f64[1,3]",
    "run dense.so --input 3xf32=0": "'x' must be f32[batch,3], but is f32[3]",
    "bench dense.so --input 1x4xf32=0": "'x' must be f32[batch,3], but is f32[1,4]",
    "run dense.so --input 1x3xf32=0 --input f32=0": "--input gives 2 values",
    "run dense.so --input '1x3xf32=1 2'": "has 3 elements, and the value gives 2",
    "run dense.so --input 1x3xf32=1 2 3": "not expected",
    "run pair.so --fill-mode ones --expected-output 1xf32=2": "the model has 2 outputs",
    "run pair.so --fill-mode twos": "twos",
    "run pair.so --function forward": "'forward' is unknown; the model's functions are: 'main'",
    "run pair.so --device tpu": "tpu",
    "run pair.so --threads -1": "not a whole number",
    "run pair.so --threads 1.5": "not a whole number",
    "run pair.so --threads 100000": "threads must be from 1 to",
    "run pair.so --print-top 0": "not a whole number from 1",
    "run pair.so --fill-mode ones --outputs pair.so": "would replace the model itself",
    "run pair.so --target host": "already compiled, so --target",
    "bench pair.so --constant a=f32=1": "already compiled, so --constant",
    "bench dense.so --input-shapes z:[1,3]": "'z', which is not an input",
    "bench dense.so --input-shapes x:[1]": "rank 1",
    "bench dense.so --input-shapes x:[1,4]": "must be 3",
    "bench pair.so --input-shapes 'a:[1] b:[2]'": "must be 1",
    "inspect pair.so --input-shapes a:[1]": "already compiled",
    "inspect cut.so": "truncated",
    "run cut.so": "truncated",
    "run program": "not an Ingot artifact",
    "run .": "Is a directory",
    "compile pair.onnx": "--output is required; see `ingot compile --help`",
    "compile pair.so -o out.so": "already compiled",
    "compile pair.onnx -o ./pair.onnx": "would replace the model itself",
    "compile link.onnx -o pair.onnx": "would replace the model itself",
    "compile odd.h -o odd.so": "would replace the model itself",
    "compile pair.onnx -o mine.so": "'mine.h' is not Ingot's",
    "compile apart.onnx -o apart.bin": "would replace the model's external data",
    "run apart.onnx --fill-mode ones --output @apart.bin": "the model's external data",
    "compile pair.onnx -o pair.so --ops pair.so": "would replace a file of --ops",
    "compile pair.onnx -o out.a --weights external": "a static library",
    "compile pair.onnx -o out.o --target c": "an object file",
    "compile pair.onnx -o out.dll --target aarch64": "Windows",
    "compile pair.onnx -o out.so --target wasm32": ".wasm",
    "compile pair.onnx -o out.wasm --target c": "WebAssembly",
    "compile pair.onnx -o out.tar --output-format so": "an archive for firmware",
    "compile pair.onnx -o out.a --target cortex-m4": "a static library",
    "compile pair.onnx -o out.c --target cortex-m4": "end the name in .tar",
    "compile pair.onnx -o out.tar --target cortex-m4 --target-c-mcpu cortex-m55": "give one",
    "compile pair.onnx -o out.so --target 'llvm -mtriple=aarch64-linux-android'": "glibc",
    "op build mine.h -o out.a": "a static library",
    "inspect pair.so --html out.html --threads 1": "--threads is for a timed run",
    "inspect pair.so --html out.html --function other": "no function 'other'",
    "compile pair.onnx -o none/out.so": "can't write 'none/out.so'",
    "compile pair.onnx -o .": "Is a directory",
    "compile pair.onnx -o pair.so --target z80": "z80",
    "compile pair.onnx -o pair.so --disabled-pass nonesuch": "nonesuch",
    "compile pair.onnx -o pair.so --name 'a b'": "a b",
    "compile pair.onnx -o pair.so --input-shapes z:[1]": "'z'",
    "compile pair.onnx -o pair.so --input-shapes a:[-1]": "'-1' is not a size",
    "compile pair.onnx -o pair.so --constant z=1xf32=0": "'z'",
    "compile pair.onnx -o pair.so --constant a=1xi32=0": "i32",
    "compile pair.onnx -o pair.so --constant a": "NAME=VALUE",
    "optimise pair.onnx": "see `ingot --help`",
}


@pytest.mark.parametrize("command", BAD_REQUESTS)
def test_bad_request(refused, samples, command):
    shutil.copytree(samples, ".", symlinks=True, dirs_exist_ok=True)
    assert BAD_REQUESTS[command] in refused(command)
