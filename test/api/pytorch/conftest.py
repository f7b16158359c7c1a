import pytest


@pytest.fixture(autouse=True)
def fresh():
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    torch.manual_seed(0)
