import pytest
import torch


@pytest.fixture(autouse=True)
def _fresh_pytorch():
    torch.compiler.reset()
    torch.manual_seed(0)
    torch.backends.cudnn.conv.fp32_precision = "ieee"
