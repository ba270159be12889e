"""Custom operators in models for other platforms."""

import numpy as np
import onnx
import pytest

import ingot
import platforms

# Both libraries are built from these, so all their names meet in the model.
DEFINITION = """
    #include <ingot/op.hpp>
    float NAME_helper(float x, const std::string& mode);
    INGOT_OPERATOR(NAME).input("x", {ingot::op::f32}).attribute("mode", "plain").output("y")
        .cpu([](const ingot::op::Call& call) {
          const auto mode = call.attribute<std::string>("mode");
          for (int64_t i = 0; i < call.input(0).size(); ++i)
            call.output(0).data<float>()[i] = NAME_helper(call.input(0).data<float>()[i], mode);
        });"""
HELPER = """
    #include <cmath>
    #include <ingot/op.hpp>
    float NAME_helper(float x, const std::string& mode) {
      if (x < 0) throw std::domain_error("NAME needs no sign in the mode " + mode);
      thread_local std::vector<float> scratch(1);
      return scratch[0] = FUNCTION(x);
    }"""
MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "my": 1]>
    g (float[n] x) => (float[n] y) { a = my.Logarithm(x) y = my.Root<mode = "odd">(a) }""")


def build(ingot_cli, folder, *flags):
    for name, function in (("Logarithm", "std::log2"), ("Root", "std::sqrt")):
        for file, text in (("definition.cpp", DEFINITION), ("helper.cpp", HELPER)):
            (folder / file).write_text(text.replace("NAME", name).replace("FUNCTION", function))
        ingot_cli(
            "op", "build", "definition.cpp", "helper.cpp", "-o", f"{name}.so", *flags, cwd=folder
        )
    return [folder / "Logarithm.so", folder / "Root.so"]


@pytest.mark.parametrize(
    ("platform", "target", "run"),
    [
        ("aarch64", "aarch64", platforms.under_qemu),
        ("wasm32", "wasm32", platforms.under_node),
        ("windows", "host", platforms.under_wine),
    ],
)
def test_two_libraries_run_and_throw(ingot_cli, platform, target, run, tmp_path):
    libraries = build(ingot_cli, tmp_path, "--target", platform)
    executable = ingot.compile(MODEL, target, ops=libraries)
    like = {"y": np.float32([0, 1, 2])}
    assert run(executable, {"x": np.float32([1, 2, 16])}, like, tmp_path)["y"].tolist() == [0, 1, 2]
    bad = {"x": np.float32([0.5])}
    with pytest.raises(ingot.UserError, match="Root needs no sign in the mode odd") as here:
        ingot.compile(MODEL, ops=libraries).jit().run(bad)
    with pytest.raises(platforms.RefusalError) as there:
        run(executable, bad, like, tmp_path)
    assert str(there.value) == str(here.value)


def test_a_library_for_this_machine_alone_says_what_to_do(ingot_cli, tmp_path):
    libraries = build(ingot_cli, tmp_path)
    with pytest.raises(ingot.UserError, match="ingot op build --target wasm32"):
        ingot.compile(MODEL, "wasm32", ops=libraries)
    with pytest.raises(ingot.UserError, match="ingot op build --target windows"):
        ingot.compile(MODEL, ops=libraries).export_library(tmp_path / "model.dll")
    with pytest.raises(ingot.UserError, match="wasm32, windows, and not for 'mac'"):
        ingot.custom.build_and_load("helper", tmp_path / "helper.cpp", targets="mac")


def test_a_function_that_the_other_platform_lacks_is_named(ingot_cli, tmp_path):
    source = (
        DEFINITION.replace("NAME", "Root")
        + """
        #if defined(__x86_64__)
        float Root_helper(float x, const std::string&) { return x; }
        #endif"""
    )
    (tmp_path / "root.cpp").write_text(source)
    command = ["op", "build", tmp_path / "root.cpp", "-o", tmp_path / "root.so", "--target"]
    assert "Root_helper" in ingot_cli(*command, "aarch64", status=2).stderr
    ingot_cli(*command, "wasm32")
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "my": 1]>
        g (float[n] x) => (float[n] y) { y = my.Root(x) }""")
    with pytest.raises(ingot.UserError, match="the model needs 'Root_helper"):
        ingot.compile(model, "wasm32", ops=[tmp_path / "root.so"]).export_library(
            tmp_path / "m.wasm"
        )
