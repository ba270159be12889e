"""The plugin for suites of models, against a server on loopback."""

import hashlib
import http.server
import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
import small_models
from checkout import ROOT
from ingot.testing import artifacts

LAYER = (ROOT / "examples/suite/layer.mlir").read_bytes()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        fault = self.server.fault
        self.send_response(404 if fault == "missing" else 200)
        if fault == "chunks":
            self.send_header("Transfer-Encoding", "chunked")
        else:
            self.send_header("Content-Length", str(len(LAYER)))
        self.end_headers()
        bodies = {"short": LAYER[:50], "chunks": b"2\r\nab\r\n", "altered": LAYER[::-1]}
        self.wfile.write(bodies.get(fault, LAYER))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(in_tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for variable in ("INGOT_ARTIFACTS", "INGOT_BASELINE", "INGOT_SAVE_BASELINE"):
        monkeypatch.delenv(variable, raising=False)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as own:
        own.requests, own.fault, own.url = [], None, f"http://127.0.0.1:{own.server_port}"
        threading.Thread(target=own.serve_forever, args=[0.01]).start()
        yield own
        own.shutdown()


@pytest.fixture
def layer(server):
    return artifacts.fetch(f"{server.url}/layer.mlir?download=1", group="g").join()


@pytest.mark.parametrize("fault", ["short", "chunks", "missing", "altered"])
def test_a_broken_download_is_not_kept(server, fault):
    def fetch():
        digest = hashlib.sha256(LAYER).hexdigest() if fault == "altered" else None
        return artifacts.fetch(f"{server.url}/a.mlir", group="g", sha256=digest).join()

    server.fault = fault
    with pytest.raises(ingot.UserError, match=r"a\.mlir"):
        fetch()
    assert [x.name for x in Path("artifacts/g").iterdir()] == [".a.mlir.lock"]
    server.fault = None
    assert fetch().path.read_bytes() == fetch().path.read_bytes() == LAYER
    assert len(server.requests) == 2


def test_addresses(server, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    assert artifacts.fetch("hf://me/model@v2/sub/a b.mlir", group="g").join().name == "a b.mlir"
    assert server.requests == ["/me/model/resolve/v2/sub/a%20b.mlir"]
    with pytest.raises(ingot.UserError, match="another name"):
        artifacts.fetch("hf:me/other/a b.mlir", group="g")
    with pytest.raises(ingot.UserError, match="can't name"):
        artifacts.fetch(f"{server.url}/a/%2e%2e", group="g")
    for content in ("old", "new"):
        Path("my file").write_text(content)
        fetched = artifacts.fetch(Path("my file").absolute().as_uri(), group="g")
        assert Path(fetched).read_text() == content


def test_a_compile_is_repeated_only_after_a_change(layer, capsys, monkeypatch):
    def compiles(*flags):
        assert artifacts.compile(layer, "cpu", flags).join().name == "layer.cpu.so"
        printed = capsys.readouterr().out
        assert all(flag in printed for flag in flags)
        return "Compiled layer.cpu.so in" in printed

    assert [compiles(), compiles()] == [True, False]
    flags = layer.path.with_name("flags.txt")
    for content in ("--target=c", "--target=host"):
        flags.write_text(content)
        assert [compiles("--flagfile=flags.txt") for _ in range(2)] == [True, False]
    assert compiles()
    layer.path.touch()
    assert not compiles()
    layer.path.write_bytes(LAYER.replace(b"1.0", b"2.0"))
    assert compiles()
    monkeypatch.setattr(ingot._core, "build_digest", lambda: "another")
    assert compiles()


@pytest.mark.usefixtures("in_tmp_path")
def test_new_external_data_is_compiled_again():
    for value in 1, 2:
        model = small_models.parse("g (float[300] x) => (float[300] y) { y = Add(x, w) }")
        weights = np.full(300, value, "float32")
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
        Path("w.bin").unlink(missing_ok=True)
        onnx.save(model, "net.onnx", save_as_external_data=True, location="w.bin")
        module = artifacts.compile("net.onnx", "cpu", group="g")
        artifacts.run_module(module, args=["--input=300xf32", f"--expected_output=300xf32={value}"])


def test_a_failure_shows_the_command_and_its_output(layer):
    with pytest.raises(artifacts.ToolError, match=r"(?s)compile .*--target=z80.*unknown target"):
        artifacts.compile(layer, "cpu", ["--target=z80"]).join()
    args = ["--input=1x2xf32=1", "--expected_output=1x3xf32=0"]
    with pytest.raises(artifacts.ToolError, match=r"(?s)exited with 1.*run --module.*FAILED"):
        artifacts.run_module(artifacts.compile(layer, "cpu"), args=args)


def test_baselines(layer):
    module = artifacts.compile(layer, "cpu")
    report = artifacts.benchmark_module(module, save_baseline="times.json")
    ((key, saved),) = json.loads(Path("times.json").read_text())["median_ms"].items()
    assert saved == report["median_ms"]
    for name, time in [("slow.json", 1e9), ("fast.json", 1e-9)]:
        Path(name).write_text(json.dumps({"version": 1, "median_ms": {key: time}}))
    artifacts.benchmark_module(module, baseline="slow.json")
    with pytest.raises(AssertionError, match="times its baseline"):
        artifacts.benchmark_module(module, baseline="fast.json")


def test_workers_share_one_download_and_one_compile(server):
    Path("test_suite.py").write_text(f"""
import pytest
from ingot.testing.artifacts import *
layer = fetch_source_fixture("{server.url}/layer.mlir", group="g")

@pytest.mark.parametrize("i", range(4))
def test_runs(layer, i):
    assert "EXEC" in run_module(compile(layer, "cpu", []), args=["--input=1x2xf32=1"])
""")
    options = ["-p", "ingot.testing.artifacts", "--ingot-artifacts=kept", "-n2", "-rP"]
    printed = subprocess.check_output([sys.executable, "-m", "pytest", *options], text=True)
    assert (len(server.requests), printed.count("Compiled layer")) == (1, 1)
    assert Path("kept/g/layer.cpu.so").exists()


def test_a_group_has_a_directory_and_a_median_is_in_ms(layer):
    assert layer.group == "g"
    assert layer.group.directory == layer.path.parent == Path("artifacts/g").absolute()
    module = artifacts.compile(layer.path, "cpu", group=layer.group)
    report = artifacts.benchmark_module(module, args=["--time_unit=us"])
    assert report["median_ms"] == pytest.approx(report["benchmarks"][0]["real_time"] / 1000)
