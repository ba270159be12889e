"""Each call of ATen that the samples of PyTorch's table make, interpreted beside eager PyTorch."""

import contextlib

import pytest
import torch

import opinfo
from aten_calls import calls_made_by, check_call
from ingot.torch._ir import Unsupported


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("dtype", "most"),
    [
        (torch.float32, 2),
        *(
            pytest.param(dtype, None, marks=pytest.mark.full)
            for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.bool)
        ),
    ],
    ids=str,
)
def test_calls_give_eagers_results(dtype, most, subtests):
    for name in opinfo.names(dtype):
        with subtests.test(name):
            for sample in opinfo.samples(name, dtype, most):
                for call in calls_made_by(*sample):
                    with contextlib.suppress(Unsupported):
                        check_call(*call)
