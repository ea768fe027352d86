import pytest
import torch
from torch.testing import assert_close

from gcp_train import spd
from gcp_train.errors import InputError

GEOMETRIES = [("lcm", 0), ("pcm", 0.5), ("pcm", 3), ("pcm", -1), ("bwcm", 0.5)]
each_geometry = pytest.mark.parametrize("g", [spd.geometry(*each) for each in GEOMETRIES])
BLOCKS = {
    "spdnet": lambda: spd.SPDNetBlock(4, 3, eps=0.2),
    "gyro": lambda: spd.GyroBlock(4, spd.geometry("pcm")),
    "residual": lambda: spd.ResidualBlock(4, spd.geometry("pcm"), hidden=2),
}


def scrambled(block, size):
    for weight in block.double().parameters():
        torch.nn.init.normal_(weight, std=size)
    return block


def test_spdnet_projects_then_floors_the_eigenvalues(random_spd):
    block, x = scrambled(spd.SPDNetBlock(5, 3, eps=0.2), 1), random_spd(8, 5)
    weight = block.weight.detach()
    basis = weight @ torch.linalg.cholesky(weight.T @ weight).inverse().T
    spectrum, vectors = torch.linalg.eigh(basis.T @ x @ basis)
    floored = spectrum.maximum(0.2 * spectrum.sum(-1, keepdim=True))
    assert not torch.equal(floored, spectrum)
    assert_close(block(x), vectors @ floored.diag_embed() @ vectors.mT)
    assert_close(block(1e-12 * x) * 1e12, block(x))


def test_spdnet_has_true_gradients_on_singular_matrices():
    block = spd.SPDNetBlock(5, 4, eps=0.01, check=False).double()
    z = torch.randn(2, 5, 1).double()
    assert torch.autograd.gradcheck(block, (z @ z.mT).requires_grad_())


@each_geometry
def test_any_gyro_weights_give_a_translation_inside_the_domain(g, random_spd):
    block = scrambled(spd.GyroBlock(3, g), 0.3)
    x = torch.cat([random_spd(4, 3) / 100, random_spd(4, 3) * 100])
    assert_close(block(x), g.add(block.factor() @ block.factor().T, x))


@each_geometry
def test_any_residual_weights_step_along_one_basis_inside_the_domain(g, random_spd):
    block, x = scrambled(spd.ResidualBlock(3, g), 10), random_spd(50, 3) / 100
    steps = g.logmap(x, block(x))
    basis = torch.linalg.qr(block.weight).Q
    rotated = basis.T @ steps @ basis
    assert_close(rotated, rotated * torch.eye(3), atol=1e-12, rtol=0)
    assert (g.norm(x, steps) > 1e-6).all()


def test_the_residual_step_depends_on_the_spectrum_alone(random_spd):
    block, x = BLOCKS["residual"]().double(), random_spd(4)
    rotation = torch.linalg.qr(torch.randn_like(x)).Q
    assert_close(block.vector_field(rotation @ x @ rotation.T), block.vector_field(x))


@pytest.mark.parametrize("name", BLOCKS)
def test_gradients(name, random_spd):
    block, x = BLOCKS[name]().double(), random_spd(2, 4).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda x, *_: block((x + x.mT) / 2), [x, *block.parameters()], fast_mode=True
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BLOCKS["gyro"]()(-torch.eye(4)), "not positive definite"),
        (lambda: BLOCKS["residual"]()(-torch.eye(4)), "not positive definite"),
        (lambda: BLOCKS["spdnet"]()(-torch.eye(4)), "not positive definite"),
        (lambda: BLOCKS["spdnet"]()(torch.eye(5)), r"\(\.\.\., 4, 4\)"),
        (lambda: spd.SPDNetBlock(4, 5), "from 1 to 4"),
        (lambda: spd.SPDNetBlock(4, 2, eps=0), "share of the trace"),
        (lambda: spd.GyroBlock(4, "pcm"), "spd.geometry"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
