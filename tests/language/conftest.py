import pytest
import torch


@pytest.fixture(autouse=True)
def seed_pytorch():
    torch.manual_seed(0)


@pytest.fixture(params=["reference", "cpu"])
def host_device(request):
    """For what only the frontend can get wrong, the test GPU adds nothing but time."""
    return request.param
