import pytest
import torch

import ingot


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.manual_seed(0)
    torch.compiler.reset()
    ingot.torch.clear_fallbacks()
