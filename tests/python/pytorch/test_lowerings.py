"""Each call of ATen that the samples of PyTorch's table make, interpreted beside eager PyTorch."""

import contextlib

import pytest
import torch

import opinfo
from aten_calls import calls_made_by, check_call, form_of
from ingot.torch._ir import Unsupported


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("dtype", "most", "largest"),
    [
        (torch.float32, 2, 100_000),
        *(
            pytest.param(dtype, None, None, marks=pytest.mark.full)
            for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.bool)
        ),
    ],
    ids=str,
)
def test_calls_give_eagers_results(dtype, most, largest, subtests):
    # Most calls are of views, which do the same whatever the elements are.
    views = set()
    for name in opinfo.names(dtype):
        with subtests.test(name):
            for sample in opinfo.samples(name, dtype, most, largest):
                for call in calls_made_by(*sample):
                    if call[0].is_view:
                        if form_of(*call) in views:
                            continue
                        views.add(form_of(*call))
                    with contextlib.suppress(Unsupported):
                        check_call(*call)


def test_a_result_may_differ_from_eagers_only_by_being_closer():
    exact, eager = torch.tensor([1.0, 2.0]), torch.tensor([1.5, 2.0])
    opinfo.assert_alike(torch.tensor([0.9, 2.0]), eager, exact=exact.double)
    for wrong in [0.4, 2.0], [1.0, 2.1], [torch.nan, 2.0]:
        with pytest.raises(AssertionError):
            opinfo.assert_alike(torch.tensor(wrong), eager, exact=exact.double)
