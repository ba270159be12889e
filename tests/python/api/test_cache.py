"""The compile cache. A run that hits it has no `generate-code` among its stages."""

import os
import re
import shutil
import stat
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import ingot
import small_models
from ingot import nn

pytestmark = pytest.mark.usefixtures("in_tmp_path")

FOLDER = Path("cache/compiled-v1")


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))


def entries():
    return set(FOLDER.glob("*.entry"))


def scaling(factor):
    model = small_models.parse("g (float[n] x) => (float[n] y) { y = Mul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.float32([factor]), "w"))
    return model


def use(factor):
    session = ingot.InferenceSession(scaling(factor))
    assert session.run(None, {"x": [1]})[0] == factor
    return session


def entry_for(factor):
    before = entries()
    use(factor)
    (entry,) = entries() - before
    return entry


@pytest.fixture
def compiles(ingot_cli):
    """Runs the model that scales by 2, and tells whether that took a compile."""
    onnx.save(scaling(2), "model.onnx")

    def run(*flags, model="model.onnx", **options):
        result = ingot_cli("run", model, "--fill-mode=ones", "--timing", *flags, **options)
        assert result.stdout == "y: 1xf32=2\n"
        return "generate-code" in result.stderr

    return run


def test_the_key_is_the_content_and_the_options(compiles):
    use(2)
    assert not compiles()
    assert not compiles("--threads=1", "--target=llvm", model=shutil.copy("model.onnx", "copy"))
    for flag in (
        "--target=x86-64-v2",
        "--disabled-pass=fold-constants",
        "--input-shapes=x:[1]",
        "--input-shapes=x:[m]",
        "--constant=x=1xf32=1",
    ):
        assert [compiles(flag), compiles(flag)] == [True, False], flag
    assert compiles("--dump-to=dump")
    assert os.listdir("dump")


def test_a_hit_repeats_the_notes(ingot_cli):
    onnx.save(scaling(2), "model.onnx")
    flags = "--fill-mode=ones", "--precision=bf16", "--target=x86-64-v2"
    first, second = (ingot_cli("run", "model.onnx", *flags, "--timing").stderr for _ in range(2))
    assert ["generate-code" in x for x in (first, second)] == [True, False]
    assert [x.count("keeps its precision") for x in (first, second)] == [1, 1]


def test_a_hit_repeats_the_report_of_a_calibration(ingot_cli):
    random = np.random.default_rng(0)
    model = small_models.parse("g (float[1, 8] x) => (float[1, 8] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(random.random((8, 8), np.float32), "w"))
    onnx.save(model, "model.onnx")
    np.savez("samples.npz", x=random.random((20, 1, 8), np.float32))
    flags = "--fill-mode=ones", "--quantize=int8", "--calibrate=samples.npz"
    first, second = (ingot_cli("run", "model.onnx", *flags).stderr for _ in range(2))
    assert "int8" in first
    assert (second, len(entries())) == (first, 1)


def test_a_hit_repeats_the_warnings_of_a_traced_function():
    platform = nn.Platform(target="x86-64-v2", precision="bf16")
    for _ in range(2):
        with pytest.warns(UserWarning, match="keeps its precision"):
            platform.compile(lambda x: x + x, nn.Shape("float32", d=4))
    assert len(entries()) == 1


def test_a_hit_repeats_what_quantisation_did_to_one_who_asks():
    layer = nn.Linear(nn.WeightStore({"weight": np.ones((256, 256), np.float32)}))
    x = nn.Shape("float32", b=1, d=256)
    nn.Platform(target="host", quantize="int8").compile(layer, x)
    first, second = [], []
    for reports in first, second:
        nn.Platform(target="host", quantize="int8", on_quantized=reports.append).compile(layer, x)
    (fresh,), (kept,) = first, second
    assert (kept.node, kept.old_bytes, kept.new_bytes) == (fresh.node, 4 * 256**2, fresh.new_bytes)
    assert np.isnan([fresh.error, kept.error]).all()
    assert len(entries()) == 2


@pytest.mark.parametrize("place", ["initialiser", "attribute"])
def test_the_key_covers_external_data(place):
    model = scaling(2)
    if place == "attribute":
        weights = model.graph.initializer.pop()
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=weights))
    options = {"location": "w.bin", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, "model.onnx", save_as_external_data=True, **options)
    for factor in 2, 3, 2:
        np.float32([factor]).tofile("w.bin")
        assert ingot.InferenceSession("model.onnx").run(None, {"x": [1]})[0] == factor
    assert len(entries()) == 2
    os.remove("w.bin")
    with pytest.raises(ingot.UserError, match=r"w\.bin"):
        ingot.InferenceSession("model.onnx")


@pytest.mark.parametrize("name", ["libingot_compiler.so", "libingot_runtime.so"])
def test_another_build_has_its_own_entries(compiles, name):
    library = Path(re.search(rf"/\S*{name}", Path("/proc/self/maps").read_text())[0])
    content = bytearray(library.read_bytes())
    build_id_note = np.uint32([4, 20, 3]).tobytes() + b"GNU\0"
    content[content.index(build_id_note) + len(build_id_note)] ^= 1
    Path(name).write_bytes(content)
    other = os.environ | {"LD_LIBRARY_PATH": os.getcwd()}
    assert [compiles(), compiles(env=other), compiles(env=other)] == [True, True, False]
    os.remove(name)


def test_a_damaged_entry_is_replaced():
    entry, other = entry_for(2), entry_for(3)
    sound = entry.read_bytes()
    flipped = bytearray(sound)
    flipped[len(sound) // 2] ^= 1
    earlier = use(2)
    for content in b"", sound[:10], sound[:-1], flipped, other.read_bytes():
        entry.write_bytes(content)
        use(2)
        assert entry.read_bytes() == sound
    assert earlier.run(None, {"x": [4]})[0] == 8


def test_the_least_recently_used_goes(monkeypatch):
    first, second = entry_for(2), entry_for(3)
    monkeypatch.setenv("INGOT_CACHE_SIZE", str(first.stat().st_size * 5 // 2))
    (FOLDER / "notes.txt").touch()
    use(2)
    third = entry_for(4)
    assert entries() == {first, third}
    assert not second.exists()
    assert (FOLDER / "notes.txt").exists()


@pytest.mark.parametrize(
    ("size", "kept"),
    [
        *((size, False) for size in ["0", "0G", "1000", "1000 B", "1k", "0.001MiB"]),
        *((size, True) for size in ["", "9000000", "900KB", " 1.5 gb\r\n", "1Mi", "9" * 30]),
    ],
)
def test_sizes(monkeypatch, size, kept):
    monkeypatch.setenv("INGOT_CACHE_SIZE", size)
    use(2)
    assert os.path.exists("cache") == kept


@pytest.mark.parametrize("size", ["-1", "lots", "1,5G", "1.000", "1.2.3M", "G", "5 bits", "1e9"])
def test_a_malformed_size_is_an_error(monkeypatch, size):
    monkeypatch.setenv("INGOT_CACHE_SIZE", size)
    with pytest.raises(ingot.UserError, match=f"^INGOT_CACHE_SIZE: '{size}' is not a size"):
        use(2)


def test_size_zero_also_stops_reading(compiles):
    assert compiles()
    assert compiles(env=os.environ | {"INGOT_CACHE_SIZE": "0"})


def test_default_folders_are_private(monkeypatch, tmp_path):
    monkeypatch.setenv("INGOT_CACHE_DIR", "")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for caches, folder in (tmp_path / "xdg", "xdg/ingot"), ("relative", "home/.cache/ingot"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(caches))
        use(2)
        (entry,) = Path(folder).glob("*/*.entry")
        assert stat.S_IMODE(entry.parent.stat().st_mode) == 0o700


def test_a_folder_that_others_can_write_is_not_used(compiles):
    compiles()
    FOLDER.chmod(0o777)
    assert compiles()
    use(3)
    assert len(entries()) == 1
    FOLDER.chmod(0o755)
    assert not compiles()
    assert stat.S_IMODE(FOLDER.stat().st_mode) == 0o700


def test_an_unusable_folder_costs_only_a_compile(compiles):
    Path("cache").write_text("a file")
    assert [compiles(), compiles()] == [True, True]


def test_an_entry_that_cannot_be_written_costs_only_a_compile(compiles):
    compiles()
    (entry,) = entries()
    entry.unlink()
    (entry / "in the way").mkdir(parents=True)
    assert [compiles(), compiles()] == [True, True]


def test_what_a_killed_writer_left_is_removed():
    entry = entry_for(2)
    leftover = FOLDER / ".ingot-0123abcd.tmp"
    leftover.write_bytes(entry.read_bytes()[:1000])
    entry_for(3)
    assert not leftover.exists()


def test_processes_fill_it_at_once(cli_path):
    factors = [2, 3] * 3
    for factor in factors:
        onnx.save(scaling(factor), f"{factor}.onnx")
    commands = [[cli_path, "run", f"{factor}.onnx", "--input=1xf32=1"] for factor in factors]
    processes = [subprocess.Popen(x, stdout=subprocess.PIPE, text=True) for x in commands]
    assert [x.communicate()[0] for x in processes] == [f"y: 1xf32={x}\n" for x in factors]
    assert len(entries()) == 2
    assert set(FOLDER.iterdir()) == entries() | {FOLDER / "lock"}


def test_an_explicit_compile_leaves_it_alone(ingot_cli):
    onnx.save(scaling(2), "model.onnx")
    ingot.compile("model.onnx").jit()
    ingot_cli("compile", "model.onnx", "-o", "model.so")
    assert not os.path.exists("cache")


def test_a_large_entry_outlives_its_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "large"))
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        g (int64 i) => (int64 y) { y = Gather (table, i) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(3_000_000), "table"))
    sessions = [ingot.InferenceSession(model) for _ in range(3)]
    assert str(tmp_path / "large") in Path("/proc/self/maps").read_text()
    shutil.rmtree(tmp_path / "large")
    assert [x.run(None, {"i": np.int64(-2)})[0] for x in sessions] == [2_999_998] * 3
