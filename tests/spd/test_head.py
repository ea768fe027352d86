import pytest
import torch
from safetensors.torch import load, save
from torch.testing import assert_close

from gcp_train import CovariancePooling, spd
from gcp_train.errors import InputError

each_head = pytest.mark.parametrize("name", ["pcm", "bwcm", "lcm"])
each_stack = pytest.mark.parametrize(
    "blocks", ["", "gyro", "residual", "spdnet:5", "gyro,residual,spdnet:6,gyro"]
)


def definition(name, maps, eps=1e-3):
    covariances = torch.stack([torch.atleast_2d(x.flatten(1).cov(correction=0)) for x in maps])
    identity = torch.eye(maps.shape[1])
    traces = (covariances * identity).sum((1, 2), keepdim=True).clamp_min(1e-6)
    upper = torch.linalg.cholesky(covariances + eps * traces * identity).mT
    k = upper.diagonal(dim1=1, dim2=2)
    entries = {"pcm": k**0.5 - 1, "bwcm": (k**0.25 - 1) / 2, "lcm": k.log() / 2}[name]
    return (upper.triu(1) + entries.diag_embed())[:, *torch.triu_indices(*identity.shape)]


def with_gradient(function, maps):
    maps = maps.clone().requires_grad_()
    result = function(maps)
    weights = torch.arange(result.shape[1]).sin().to(result)
    return result, *torch.autograd.grad((result @ weights).sum(), maps)


@each_head
@pytest.mark.parametrize("scale", [1, 1e-5], ids=["ordinary", "under the trace floor"])
@pytest.mark.parametrize("shape", [(1, 2, 2), (5, 4, 4), (32, 3, 3), (75, 4, 5), (70, 9, 9)])
def test_values_and_gradients_equal_the_definition(name, shape, scale):
    maps = scale * torch.randn(2, *shape, dtype=torch.float64).relu()
    expected = with_gradient(lambda x: definition(name, x), maps)
    assert_close(with_gradient(CovariancePooling(name), maps), expected)


@pytest.mark.parametrize("eps", [1e-3, 1e-5])
def test_float32_is_as_accurate_as_a_dense_factorization(eps):
    maps = (torch.randn(2, 256, 64) * torch.logspace(0, -3, 64)).unflatten(2, (8, 8))
    exact = with_gradient(lambda x: definition("pcm", x, eps), maps.double())
    dense = with_gradient(lambda x: definition("pcm", x, eps), maps)
    ours = with_gradient(CovariancePooling("pcm", eps=eps), maps)
    for own, other, true in zip(ours, dense, exact, strict=True):
        assert (own - true).norm() < 3 * (other - true).norm()


@each_head
def test_a_head_and_a_linear_layer_are_the_classifier(name):
    maps, model = torch.randn(2, 4, 5, 5).double(), spd.Classifier(4, 3, name).double()
    pooled = CovariancePooling(name, eps=0.01)(maps)
    covariances = [each.flatten(1).cov(correction=0) for each in maps]
    covariances = torch.stack([each + 0.01 * each.trace() * torch.eye(4) for each in covariances])
    assert_close(pooled @ model.planes.weight.T + model.planes.bias, model(covariances))


@each_stack
def test_gradcheck_on_singular_covariances(blocks):
    pooling = CovariancePooling("pcm", channels=8, blocks=blocks).double()
    maps = torch.randn(2, 8, 2, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(pooling, maps, fast_mode=True)


@each_head
@each_stack
def test_degenerate_maps_give_finite_values_and_gradients(name, blocks):
    pooling = CovariancePooling(name, channels=40, blocks=blocks)
    for weight in pooling.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    zero, noise = torch.zeros(2, 40, 3, 3), torch.randn(2, 40, 3, 3)
    for maps in (zero, zero + 0.3, noise[..., :1, :1], zero + noise[:, :1], 1e4 * noise):
        maps = maps.clone().requires_grad_()
        result = pooling(maps)
        gradients = torch.autograd.grad(result.sum(), [maps, *pooling.parameters()])
        assert all(each.isfinite().all() for each in (result, *gradients))


@each_stack
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_nan_spoils_its_own_sample_and_raises_nothing(blocks, bad):
    maps = torch.randn(2, 8, 3, 3)
    maps[0, 7, 1, 1] = bad
    result, _ = with_gradient(CovariancePooling("pcm", channels=8, blocks=blocks), maps)
    assert result.isfinite().all(1).tolist() == [False, True]


@each_stack
def test_autocast_changes_nothing(blocks):
    pooling, maps = CovariancePooling("pcm", channels=8, blocks=blocks), torch.randn(2, 8, 3, 3)
    maps.requires_grad_()

    def run():
        result = pooling(maps)
        return result, torch.autograd.grad(result.sum(), [maps, *pooling.parameters()])

    with torch.autocast("cpu"):
        inside = run()
    assert_close(inside, run(), rtol=0, atol=0)


@each_head
def test_every_weight_learns_and_survives_saving(name):
    trained, fresh = (
        CovariancePooling(name, channels=8, blocks="spdnet:6,gyro,residual") for _ in range(2)
    )
    maps, optimizer = torch.randn(2, 8, 3, 3), torch.optim.AdamW(trained.parameters())
    trained(maps).square().sum().backward()
    assert all(weight.grad.any() for weight in trained.parameters())
    optimizer.step()
    fresh.load_state_dict(load(save(trained.state_dict())))
    assert torch.equal(fresh(maps), trained(maps))


@each_stack
def test_the_meta_device_gives_the_width(blocks):
    """Meta tensors hold no values, so this also shows that no branch depends on one."""
    width = CovariancePooling("bwcm", channels=8, blocks=blocks)(torch.ones(1, 8, 2, 2)).shape
    with torch.device("meta"):
        pooling = CovariancePooling("bwcm", channels=8, blocks=blocks)
        assert pooling(torch.ones(1, 8, 2, 2)).shape == width


def test_a_ridge_that_float32_cannot_hold_is_refused():
    with pytest.raises(InputError, match="between 1e-06 and 1"):
        CovariancePooling("pcm", eps=1e-9)


def test_blocks_need_the_number_of_channels():
    with pytest.raises(InputError, match="channels"):
        CovariancePooling("pcm", blocks="gyro")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@each_stack
def test_a_gpu_agrees_with_the_cpu(blocks):
    pooling, maps = CovariancePooling("pcm", channels=40, blocks=blocks), torch.randn(2, 40, 4, 4)
    expected = with_gradient(pooling, maps)
    result = with_gradient(pooling.cuda(), maps.cuda())
    assert_close(result, expected, check_device=False, rtol=1e-2, atol=1e-3)
