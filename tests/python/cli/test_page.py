"""`ingot inspect --html`, as a browser shows it."""

import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import onnx
import pytest

import small_models

pytestmark = pytest.mark.usefixtures("in_tmp_path")

MODEL = """g (float[n,256] x, float[256,256] w) => (float[256,n] y) {
    v = Neg(w)
    a = MatMul(x, v)
    b = Relu(a)
    c = MatMul(b, v)
    d = Softmax(c)
    e = Transpose(d)
    y = Tan(e)
}"""


class Shown(HTMLParser):
    """The elements of a page after its script has run, each with the text that it starts with."""

    def __init__(self, path):
        super().__init__()
        self.elements = []
        flags = ["--headless", "--no-sandbox", "--disable-background-networking"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr"]
        command = ["chromium", *flags, "--user-data-dir=profile", "--dump-dom"]
        uri = Path(path).absolute().as_uri()
        result = subprocess.run(
            [*command, uri], capture_output=True, text=True, check=True, timeout=120
        )
        assert "CONSOLE" not in result.stderr, result.stderr
        self.feed(result.stdout)

    def handle_starttag(self, tag, attrs):
        self.elements.append({"tag": tag, "text": "", **dict(attrs)})

    def handle_data(self, data):
        if self.elements:
            self.elements[-1]["text"] += data

    def texts(self, key, value):
        return [x["text"].strip() for x in self.elements if x.get(key) == value]


def test_the_page_shows_the_steps_their_speed_and_why_they_are_apart(ingot_cli):
    onnx.save(small_models.parse(MODEL), "model.onnx")
    ingot_cli("compile", "model.onnx", "-o", "model.so")
    flags = ["--run", "--input-shapes", "x:[500,256]", "--threads=1"]
    ingot_cli("inspect", "model.so", "--html", "page.html", *flags)
    assert not re.search(r"https?:|src=|@import", Path("page.html").read_text())
    page = Shown("page.html")
    assert re.fullmatch(
        r"x86-64-v\d · 5 steps · n = 500 · .* ms on 1 thread", page.texts("id", "summary")[0]
    )
    assert len(page.texts("class", "step")) == len(page.texts("class", "speed")) == 5
    assert len(page.texts("tag", "path")) == 5
    assert len(page.texts("class", "roof")) == 1
    assert len(page.texts("tag", "rect")) == 5
    assert "at most 1.29 MB" in page.texts("id", "memory-note")[0]
    assert "a matmul reads it" in page.texts("class", "fusion")[1]
    assert "the C library's tan" in page.texts("class", "speed")[-1]
    assert page.texts("tag", "h2")[0] == "The slowest steps"
    times = [float(text.split()[0]) for text in page.texts("class", "total")]
    assert len(times) == 5
    assert times == sorted(times, reverse=True)


def test_an_artifact_runs_only_when_asked(ingot_cli):
    onnx.save(small_models.parse(MODEL), "model.onnx")
    Path("mark.c").write_text("""#include <stdio.h>
        __attribute__((constructor)) static void mark(void) { fclose(fopen("ran", "w")); }""")
    ingot_cli("compile", "model.onnx", "--target=c", "-o", "model.c")
    subprocess.run(["cc", "-shared", "-fPIC", "model.c", "mark.c", "-lm", "-o", "m.so"], check=True)
    ingot_cli("inspect", "m.so", "--html", "page.html")
    assert not Path("ran").exists()
    assert Shown("page.html").texts("id", "summary")[0].endswith("not timed")
    ingot_cli("inspect", "m.so", "--html", "page.html", "--run")
    assert Path("ran").exists()


def test_names_stay_text(ingot_cli):
    name = "</script><script>document.write('<i>')</script><!-- <i>"
    model = small_models.parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    model.graph.node[0].name = name
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "<i>n"
    onnx.save(model, "<i>.onnx")
    ingot_cli("inspect", "<i>.onnx", "--html", "page.html")
    page = Shown("page.html")
    assert page.texts("class", "names") == [name]
    assert page.texts("tag", "h1") == ["<i>.onnx"]
    assert page.texts("tag", "i") == []


def test_a_model_for_another_cpu_gets_a_page_without_times(ingot_cli):
    onnx.save(small_models.parse(MODEL), "model.onnx")
    ingot_cli("inspect", "model.onnx", "--target=aarch64", "--html", "page.html")
    page = Shown("page.html")
    assert page.texts("id", "summary") == ["aarch64 · 5 steps · not timed"]
    assert page.texts("class", "speed") == []


def test_a_failure_leaves_the_old_page(ingot_cli):
    onnx.save(small_models.parse(MODEL), "model.onnx")
    Path("page.html").write_text("old")
    ingot_cli("inspect", "model.onnx", "--html", "page.html", "--input=3xf32=0", status=2)
    assert Path("page.html").read_text() == "old"
    assert (
        "model.onnx" in ingot_cli("inspect", "model.onnx", "--html", "model.onnx", status=2).stderr
    )
    assert "requires --html" in ingot_cli("inspect", "model.onnx", "--threads=1", status=2).stderr
