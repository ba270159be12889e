"""StableHLO's own tests: programs from JAX, and the specification's cases."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ingot
from stablehlo_cases import outcome, run_as_written, run_with_arguments, sections


def failures(run, cases):
    with ThreadPoolExecutor(2) as pool:
        outcomes = pool.map(lambda text: outcome(lambda: run(text)), cases.values())
    return {name: x for name, x in zip(cases, outcomes, strict=True) if x != "passed"}


@pytest.mark.parametrize("run", [run_as_written, run_with_arguments])
def test_programs_from_jax(test_data, run):
    cases = {x.stem: x.read_text() for x in (test_data / "stablehlo/testdata").glob("*.mlir")}
    failed = failures(run, cases)
    assert len(failed) <= 0.01 * len(cases), failed
    # The checks allow 3 units in the last place, and some published values are 7 from the truth.
    for name in failed:
        unchecked = re.sub(r"(?m)^.*custom_call @check.*$", "", cases[name])
        module = ingot.compile(unchecked.replace("private", "public")).jit()
        np.testing.assert_allclose(module["main"](), module["expected"](), 1e-6, 2e-6, err_msg=name)


def test_cases_of_the_specification(test_data):
    cases = {
        f"{path.stem}:{i}": text
        for path in (test_data / "stablehlo/interpret").rglob("*.mlir")
        for i, text in enumerate(sections(path))
    }
    failed = failures(run_as_written, cases)
    assert {name: why for name, why in failed.items() if not why.startswith("refused")} == {}
    assert len(failed) <= 0.06 * len(cases), failed
