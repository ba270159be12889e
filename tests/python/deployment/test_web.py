"""WebAssembly modules, as JavaScript uses them."""

import functools
import json
import os
import queue
import shutil
import signal
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
from checkout import ROOT

pytestmark = pytest.mark.usefixtures("in_tmp_path")

DIGITS = ROOT / "examples/demo/digits.onnx"
Vector = ingot.Buffer[("n",), "float32"]
IMAGES = """{ image: {
    data: Float32Array.from({ length: 64 * 500 }, (_, i) => i % 7 / 7), dims: [500, 1, 8, 8] } }"""


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')


def evaluate(body):
    """What the body of an async function returns, with `load` at hand."""
    Path("main.mjs").write_text(f"""
        import load from "./model.mjs";
        const failure = promise => promise.then(() => null, x => x instanceof Error && x.message);
        console.log(JSON.stringify(await (async () => {{ {body} }})()));""")
    return json.loads(subprocess.check_output(["node", "main.mjs"], timeout=120))


@pytest.fixture(scope="module")
def digits():
    return ingot.compile(DIGITS, "wasm32")


def test_the_demo_is_small(digits):
    digits.export_library("model.wasm")
    weight_bytes = np.fromfile("model.wasm", np.uint32, 10)[-1]
    assert sum(os.path.getsize(x) for x in ("model.wasm", "model.mjs")) - weight_bytes < 100_000
    assert evaluate('return WebAssembly.validate((await import("fs")).readFileSync("model.wasm"))')


def test_threads_change_no_bit(digits):
    digits.export_library("model.wasm")
    one, three = evaluate(f"""return Promise.all([1, 3].map(async threads => {{
        const model = await load({{ threads }});
        return [model.threads, ...(await model.run({IMAGES})).scores.data];
    }}))""")
    assert (one[0], three[0]) == (1, 3)
    assert one[1:] == three[1:]
    image = (np.arange(64 * 500) % 7 / 7).astype(np.float32).reshape(500, 1, 8, 8)
    np.testing.assert_allclose(one[1:], ingot.compile(DIGITS)["main"](image).ravel(), atol=1e-5)


def test_bad_input_gives_the_message_that_python_gives():
    model = parse("g (float[n,2] x, int64[n] at) => (float[n,2] y) { y = Gather(x, at) }")
    ingot.compile(model, "wasm32").export_library("model.wasm")
    x, at = np.float32([[1, 2], [3, 4]]), np.int64([1, 0])
    calls = [
        {"x": x},
        {"x": x, "at": at, "other": x},
        {"x": x.astype(np.int32), "at": at},
        {"x": x.ravel(), "at": at},
        {"x": x.reshape(1, 4), "at": at},
        {"x": x, "at": at[:1]},
        {"x": x, "at": at + 5},
    ]
    expected = []
    for call in calls:
        with pytest.raises(ingot.UserError) as error:
            ingot.compile(model).jit().run(call)
        expected.append(str(error.value))

    def literal(call):
        makers = {
            "float32": "Float32Array.from(%s)",
            "int32": "Int32Array.from(%s)",
            "int64": "BigInt64Array.from(%s, BigInt)",
        }
        fields = (
            f"{k}: {{ data: {makers[v.dtype.name] % v.ravel().tolist()}, dims: {list(v.shape)} }}"
            for k, v in call.items()
        )
        return f"{{ {', '.join(fields)} }}"

    assert evaluate(f"""
        const model = await load();
        const calls = [{", ".join(map(literal, calls))}];
        const messages = await Promise.all(calls.map(x => failure(model.run(x))));
        return [messages, [...(await model.run({literal({"x": x, "at": at})})).y.data]];
    """) == [expected, [3, 4, 1, 2]]


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("model.run({ image: new Float32Array(64) })", "must be { data, dims }"),
        ("model.run({ image: { data: [0], dims: [1] } })", "a typed array"),
        (
            "model.run({ image: { data: new Float32Array(3), dims: [1, 1, 8, 8] } })",
            "has 3 numbers",
        ),
        ("model.run({}, 'other')", "function 'other' is unknown"),
        (f"(model.release(), model.run({IMAGES}))", "released"),
        ("load({ threads: 0 })", "from 1 to 1024"),
        ("load('model.wasm')", "{ source, threads }"),
        ("load({ source: 'model.mjs' })", "not an Ingot module"),
        ("load({ source: 'nothing.wasm' })", "nothing.wasm"),
        ("load({ source: bytes.subarray(0, -1) })", "truncated"),
        ("load({ source: bytes.fill(9, 16, 17) })", "another version"),
    ],
)
def test_misuse_names_its_cause(digits, action, cause):
    digits.export_library("model.wasm")
    assert cause in evaluate(f"""
        const model = await load({{ threads: 1 }});
        const bytes = (await import("fs")).readFileSync("model.wasm");
        return failure({action});""")


@pytest.mark.parametrize(("weight", "operator"), [(3, "Mul"), (2, "Add")])
def test_a_loader_takes_only_its_own_module(weight, operator):
    def export(weight, operator):
        text = f"""g (float[2] x) => (float[2] y) <float[2] w = {{{weight}, 1}}> {{
            y = {operator}(x, w) }}"""
        ingot.compile(parse(text), "wasm32").export_library("model.wasm")

    export(weight, operator)
    os.rename("model.wasm", "stale.wasm")
    export(2, "Mul")
    os.rename("model.wasm", "renamed.wasm")
    export(2, "Mul")
    own, stale = evaluate("""return Promise.all(
        ["renamed.wasm", "stale.wasm"].map(source => failure(load({ source, threads: 1 }))));""")
    assert own is None
    assert "not the one that this loader was written for" in stale


def test_a_call_that_needs_too_much_memory_leaves_the_model_usable():
    model = parse("g (int64[2] shape) => (float[n,m] y) { y = ConstantOfShape(shape) }")
    ingot.compile(model, "wasm32").export_library("model.wasm")
    huge, wrapping, small = evaluate("""
        const model = await load();
        const run = x => model.run({ shape: { data: BigInt64Array.of(x, x), dims: [2] } });
        return [await failure(run(30000n)), await failure(run(65536n)), (await run(2n)).y.dims];""")
    assert "too large" in huge
    assert "too large" in wrapping
    assert small == [2, 2]


def test_a_kernel_writes_into_its_arguments():
    @ingot.module
    class Kernels:
        @ingot.kernel
        def double(x: Vector, y: Vector):
            for i in range(len(x)):
                y[i] = 2 * x[i]

    ingot.compile(Kernels, "wasm32").export_library("model.wasm")
    x, y, refusal = evaluate("""
        const model = await load({ source: new URL("model.wasm", import.meta.url).href });
        const double = (x, y) =>
            model.run({ x: { data: x, dims: [2] }, y: { data: y, dims: [2] } }, "double");
        const x = Float32Array.of(1, 2), y = new Float32Array(3);
        await double(x, y.subarray(1));
        await double(x, x);
        return [[...x], [...y], await failure(double(y.subarray(1), y.subarray(0, 2)))];""")
    assert (x, y) == ([2, 4], [0, 2, 4])
    assert "overlaps" in refusal


def test_a_model_too_large_is_refused():
    model = parse("""g (float[30000,1] x, float[1,30000] y) => (float[30000,30000] z) {
        a = MatMul(x, y) z = MatMul(a, a) }""")
    with pytest.raises(ingot.UserError, match="wasm32 has room"):
        ingot.compile(model, "wasm32").export_library("model.wasm")
    assert not os.listdir()


def test_names_stay_text_and_types_check():
    model = parse("g (float[n] x, int64[n] k) => (bool[n] y) { f = Cast<to=1>(k) y = Less(x, f) }")
    name = 'a"b\\*/\n${c}'
    model.graph.input[0].name = model.graph.node[1].input[0] = name
    ingot.compile(model, "wasm32").export_library('my "#1 model.wasm')
    for suffix in (".mjs", ".d.mts"):
        os.rename(f'my "#1 model{suffix}', f"model{suffix}")
    feeds = f"""{{ {json.dumps(name)}: {{ data: Float32Array.of(1), dims: [1] }},
        k: {{ data: BigInt64Array.of(2n), dims: [1] }} }}"""
    assert evaluate(f"return [...(await (await load()).run({feeds})).y.data]") == [1]
    Path("main.mts").write_text(f"""
        import load from "./model.mjs";
        const model = await load({{ threads: 2 }});
        const y: Uint8Array = (await model.run({feeds})).y.data;
        // @ts-expect-error
        model.run({{ k: {{ data: Float32Array.of(1), dims: [1] }} }});""")
    flags = ["--noEmit", "--strict", "--target", "es2022", "--module", "node16"]
    subprocess.run(["tsc", *flags, "main.mts"], check=True)


def test_a_script_of_the_users_is_not_replaced(digits):
    Path("model.mjs").write_text("export default 1;")
    with pytest.raises(ingot.UserError, match="is not Ingot's"):
        digits.export_library("model.wasm")
    assert os.listdir() == ["model.mjs"]


def report_from_browser(script, headers):
    """Opens a page with the script, which is to call `report` with some JSON."""
    Path("test.html").write_text(f"""<body><script type="module">
        const report = x => fetch("/", {{ method: "POST", body: JSON.stringify(x) }});
        try {{ {script} }} catch (error) {{ report(String(error)); }}</script>""")
    reports = queue.Queue()

    class Handler(SimpleHTTPRequestHandler):
        def end_headers(self):
            for header in headers.items():
                self.send_header(*header)
            super().end_headers()

        def do_POST(self):
            reports.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=".")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = [
            "--headless",
            "--no-sandbox",
            "--disable-background-networking",
            "--user-data-dir=profile",
        ]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        url = f"http://127.0.0.1:{server.server_port}/test.html"
        with subprocess.Popen(["chromium", *flags, url], start_new_session=True) as browser:
            try:
                return reports.get(timeout=120)
            finally:
                os.killpg(browser.pid, signal.SIGKILL)
                server.shutdown()


ISOLATED = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}


@pytest.mark.parametrize(
    ("headers", "threads"),
    [({}, 1), (ISOLATED, 3), (ISOLATED | {"Content-Security-Policy": "worker-src 'self'"}, 1)],
    ids=["plain", "isolated", "without blobs"],
)
def test_a_page_uses_threads_where_it_may(digits, headers, threads):
    digits.export_library("model.wasm")
    Path("run.mjs").write_text(f"""
        import load from "./model.mjs";
        const model = await load({{ threads: 3 }});
        export const result = [model.threads, ...(await model.run({IMAGES})).scores.data];
        if (!globalThis.document) globalThis.postMessage?.(result);""")
    in_page, in_worker = report_from_browser(
        """const worker = new Worker("run.mjs", { type: "module" });
        const reply = await new Promise(done => { worker.onmessage = worker.onerror = done; });
        report([(await import("./run.mjs")).result, reply.data]);""",
        headers,
    )
    assert (
        in_page
        == in_worker
        == [threads, *evaluate('return (await import("./run.mjs")).result')[1:]]
    )


def test_the_example_reads_a_drawing(digits):
    digits.export_library("digits.wasm")
    shutil.copy(ROOT / "examples/web/index.html", ".")
    script = """
        const frame = document.body.appendChild(document.createElement("iframe"));
        frame.src = "index.html";
        const find = tag => frame.contentDocument.querySelector(tag);
        const pause = () => new Promise(resolve => setTimeout(resolve, 50));
        while (!find("meter")) await pause();
        const answers = [];
        for (const stroke of [[[20, 30], [90, 30], [45, 130]], [[130, 20], [130, 235]]]) {
          find("button").click();
          const { left, top } = find("canvas").getBoundingClientRect();
          stroke.forEach(([x, y], i) => find("canvas").dispatchEvent(new PointerEvent(
            i ? "pointermove" : "pointerdown",
            { buttons: 1, clientX: left + x, clientY: top + y })));
          await pause();
          answers.push(find("h1").textContent);
        }
        report(answers);"""
    assert report_from_browser(script, {}) == ["This is a 7.", "This is a 1."]
