import pytest
import torch

import ingot


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.manual_seed(0)
    # Tests run side by side, and OpenMP's spinning threads would starve the others.
    torch.set_num_threads(1)
    torch.compiler.reset()
    ingot.torch.clear_fallbacks()
