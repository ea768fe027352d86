"""Functions by eigendecomposition, where autograd's own gradient fails."""

import pytest
import torch

from gcp_train.normalizers.spectral import matrix_function


@pytest.mark.parametrize("spectrum", [[0, 0, 0, 0], [-1, 2, 2, 2 + 1e-9], [-2, 0, 1e-5, 1]])
def test_exponential_and_its_gradient_on_repeated_eigenvalues(spectrum):
    basis = torch.linalg.qr(torch.randn(4, 4, dtype=torch.float64)).Q
    matrix = (basis * torch.tensor(spectrum, dtype=torch.float64) @ basis.T).requires_grad_()
    gradient = torch.randn_like(matrix)
    found = matrix_function(matrix, torch.exp, torch.exp)
    wanted = torch.matrix_exp((matrix + matrix.T) / 2)
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(*(torch.autograd.grad(y, matrix, gradient) for y in (found, wanted)))
