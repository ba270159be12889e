"""PyTorch's own table of operators, under torch.compile beside eager PyTorch."""

import functools
import random

import pytest
import torch

import ingot
import opinfo

pytestmark = pytest.mark.filterwarnings("ignore")


def check(name, dtype, most):
    """Tells whether no operator ran eagerly, or gives None if "aot_eager" fails on every sample."""
    is_compiled = None
    for function, tensors in opinfo.samples(name, dtype, most):
        ingot.torch.clear_fallbacks()
        try:
            compare("ingot", function, tensors, dtype)
        except Exception:
            if passes_without_ingot(function, tensors, dtype):
                raise
        else:
            has_breaks = bool(torch._dynamo.utils.counters["graph_break"])
            is_compiled = (
                is_compiled is not False and not ingot.torch.fallbacks() and not has_breaks
            )
    return is_compiled


def compare(backend, function, tensors, dtype):
    wanted = opinfo.run(function, tensors)
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()
    got = opinfo.run(torch.compile(function, backend=backend), tensors)

    def exact(position):
        return opinfo.run(function, opinfo.in_float64(tensors), dtype)[position]

    for i, each in enumerate(zip(got, wanted, strict=True)):
        opinfo.assert_alike(*each, dtype, functools.partial(exact, i))


def passes_without_ingot(*case):
    try:
        compare("aot_eager", *case)
    except Exception:
        return False
    return True


def defined_names(dtype):
    """The elements of an empty tensor may be anything."""
    return [name for name in opinfo.names(dtype) if "empty" not in name]


def sample_of(dtype, count):
    return random.Random(0).sample(defined_names(dtype), count)


@pytest.mark.parametrize(
    ("dtype", "count"), [(torch.float32, 40), (torch.int64, 12), (torch.bfloat16, 12)], ids=str
)
def test_a_sample_of_the_operators(dtype, count, subtests):
    for name in sample_of(dtype, count):
        with subtests.test(name):
            check(name, dtype, 1)


@pytest.mark.full
@pytest.mark.parametrize("dtype", [torch.int64, torch.bfloat16], ids=str)
def test_a_larger_sample_in_other_types(dtype, subtests):
    for name in sample_of(dtype, 150):
        with subtests.test(name):
            check(name, dtype, 2)


@pytest.mark.full
def test_every_operator_passes_and_most_are_wholly_compiled(subtests):
    verdicts = []
    for name in defined_names(torch.float32):
        with subtests.test(name):
            verdicts.append(check(name, torch.float32, 2))
    assert verdicts.count(True) >= 0.8 * (len(verdicts) - verdicts.count(None))
