import pytest
import torch

import language_models
from ingot.generate import LanguageModel


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    language_models.save("llama", folder, torch.bfloat16)
    return folder


@pytest.fixture(scope="session")
def tiny(tiny_folder):
    return LanguageModel(tiny_folder, speculate=False)
