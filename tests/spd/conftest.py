import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def random_spd():
    def draw(*shape, dtype=torch.float64):
        """Matrices (..., d, d) for the shape (..., d)."""
        samples = torch.randn(*shape, 3 * shape[-1], dtype=dtype)
        return samples @ samples.mT / samples.shape[-1]

    return draw
