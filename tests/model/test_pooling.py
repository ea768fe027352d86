"""The pooling module and the heads that are no matrix function. See also tests/normalizers."""

import math

import pytest
import torch

from gcp_train import CovariancePooling
from gcp_train.errors import InputError
from gcp_train.model.pooling import covariance
from gcp_train.settings.heads import HEADS

POOLING_HEADS = [name for name, head in HEADS.items() if not head.matrix_function]


@pytest.fixture
def maps():
    torch.manual_seed(0)
    return torch.randn(4, 16, 5, 5).relu()


def triangles(maps):
    rows, columns = torch.triu_indices(maps.shape[1], maps.shape[1])
    return torch.stack([x.flatten(1).cov(correction=0)[rows, columns] for x in maps])


def test_covariance_divides_by_the_positions(maps):
    torch.testing.assert_close(covariance(maps + 100)[0], maps[0].flatten(1).cov(correction=0))
    torch.testing.assert_close(CovariancePooling("none")(maps), triangles(maps))


def test_gap_is_the_mean(maps):
    torch.testing.assert_close(CovariancePooling("gap")(maps), maps.mean((2, 3)))
    torch.testing.assert_close(CovariancePooling("GAP")(maps.flatten(2).mT), maps.mean((2, 3)))


def test_dropcov_reweights_and_drops_at_its_rate():
    torch.manual_seed(0)
    maps, pooling = torch.randn(16, 256, 4, 4).relu(), CovariancePooling("dropcov")
    kernel = pooling.head.attention.weight.detach().flatten()
    weights = (torch.nn.functional.pad(maps.mean((2, 3)), (1, 1)).unfold(1, 3, 1) @ kernel).softmax(
        1
    )
    scaled = maps * (1 + weights[..., None, None])
    torch.testing.assert_close(pooling.eval()(maps), triangles(scaled))

    cosine = torch.cosine_similarity(weights, covariance(scaled).sum(2)).mean()
    keep = 10 / math.log2(256) * float(cosine)
    rows, columns = torch.triu_indices(256, 256)
    variances = pooling.train()(maps)[:, rows == columns]
    kept = variances > 0
    assert 0.1 < keep < 0.9
    assert kept.float().mean().item() == pytest.approx(keep, abs=0.03)
    torch.testing.assert_close(variances[kept], triangles(scaled / keep)[:, rows == columns][kept])


@pytest.mark.parametrize("name", POOLING_HEADS)
def test_autocast_changes_nothing_in_either_direction(name, maps):
    pooling = CovariancePooling(name, channels=16)

    def both_passes():
        torch.manual_seed(1)
        pooled = pooling(maps.requires_grad_())
        return pooled, torch.autograd.grad(pooled.square().sum(), [maps, *pooling.parameters()])

    wanted = both_passes()
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(both_passes(), wanted, atol=0, rtol=0)
        assert torch.is_autocast_enabled("cpu")


@pytest.mark.parametrize("name", ["gap", "dropcov"])
@pytest.mark.parametrize("side", [1, 4])
def test_finite_on_degenerate_maps(name, side):
    torch.manual_seed(0)
    shape = (2, 16, side, side)
    rank_one = torch.randn(2, 16, 1, 1) * torch.randn(side, side)
    for maps in torch.zeros(shape), torch.ones(shape), rank_one, torch.randn(shape).sign() * 65504:
        maps = maps.half().requires_grad_()
        pooled = CovariancePooling(name)(maps)
        (pooled.mean() / 64).backward()
        assert pooled.isfinite().all() and maps.grad.isfinite().all()


@pytest.mark.parametrize("name", ["gap", "dropcov"])
def test_compiles_and_exports(name, maps):
    pooling = CovariancePooling(name)
    results = []
    for function in pooling, torch.compile(pooling, fullgraph=True, backend="eager"):
        torch.manual_seed(1)
        results.append(function(maps))
    torch.testing.assert_close(*results)
    torch.testing.assert_close(
        torch.export.export(pooling.eval(), (maps,)).module()(maps), pooling(maps)
    )


def test_training_can_follow_inference():
    pooling, maps = CovariancePooling("pcm", channels=19), torch.randn(2, 19, 3, 3)
    with torch.inference_mode():
        wanted = pooling(maps)
    pooled = pooling(maps.requires_grad_())
    pooled.sum().backward()
    torch.testing.assert_close(pooled, wanted)


def test_stores_nothing():
    assert CovariancePooling("legendre").state_dict() == {}


def test_bad_input(maps):
    with pytest.raises(InputError, match="no option 'eps'"):
        CovariancePooling("legendre", eps=1e-3)
    with pytest.raises(InputError, match="Expected 8 channels"):
        CovariancePooling(channels=8)(maps)
    for features in maps[0, 0], maps[:, :, :0], maps.byte():
        with pytest.raises(InputError, match="Expected floating-point features"):
            CovariancePooling()(features)
