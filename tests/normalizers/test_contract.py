"""What every matrix function must do. `name` runs over the registry."""

import copy
import pickle

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from gcp_train import CovariancePooling, normalize
from gcp_train.errors import InputError
from gcp_train.model.pooling import covariance
from gcp_train.normalizers import passes

# Sides of maps with 12 channels.
both_forms = pytest.mark.parametrize("side", [2, 5], ids=["gram", "dense"])
LYAPUNOV = ("mta", "mpa")


def value_and_gradient(function, inputs):
    inputs = inputs.detach().requires_grad_()
    outputs = function(inputs)
    weights = torch.arange(outputs.shape[-1], device=outputs.device).cos().to(outputs.dtype)
    return outputs.detach(), *torch.autograd.grad(outputs, inputs, weights.expand_as(outputs))


@both_forms
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_matches_its_definition(name, side, dtype, feature_maps, errors):
    found = errors(CovariancePooling(name), feature_maps(3, 12, side, dtype), name)
    # mpn's ridge is close to float32's rounding; cascade is compared with the exact ridge log.
    bound = 1e-7 if dtype == torch.float64 else 1e-3 if name == "mpn" else 2e-5
    assert found[0] < (5e-4 if name == "cascade" else bound)
    assert found[1] < (3e-2 if name == "cascade" else bound)


@both_forms
def test_gradcheck(name, side):
    if name in LYAPUNOV:
        pytest.skip("held to the published backward pass by test_matches_its_definition")
    maps = torch.randn(2, 12, side, side, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(CovariancePooling(name), maps, fast_mode=True)


@both_forms
def test_ready_matrices_give_the_same(name, side, feature_maps):
    maps, (rows, columns) = feature_maps(4, 12, side, torch.float64), torch.triu_indices(12, 12)

    def by_matrices(maps):
        matrices = covariance(maps).unflatten(0, (2, 2))
        return normalize(matrices, name).flatten(0, 1)[:, rows, columns]

    torch.testing.assert_close(
        value_and_gradient(by_matrices, maps), value_and_gradient(CovariancePooling(name), maps)
    )


@both_forms
def test_layouts_and_batch_shapes(name, side, feature_maps):
    pooling, maps = CovariancePooling(name), feature_maps(6, 12, side, torch.float64)
    wanted = value_and_gradient(pooling, maps)
    for function in (
        lambda x: pooling(x.contiguous(memory_format=torch.channels_last)),
        lambda x: pooling(x.repeat_interleave(2, dim=3)[..., ::2]),
        lambda x: pooling(x.flatten(2).mT.contiguous()),
        lambda x: pooling(x.unflatten(0, (2, 3))).flatten(0, 1),
        lambda x: checkpoint(pooling, x, use_reentrant=False),
        copy.deepcopy(pooling),
        pickle.loads(pickle.dumps(pooling)),
    ):
        torch.testing.assert_close(value_and_gradient(function, maps), wanted)
    assert value_and_gradient(pooling, maps[:0])[0].shape == (0, 78)


@both_forms
def test_chunks_change_nothing(name, side, feature_maps, monkeypatch):
    pooling, maps = CovariancePooling(name), feature_maps(7, 12, side, torch.float64)
    wanted = value_and_gradient(pooling, maps)
    monkeypatch.setattr(passes, "_CHUNK", 1000 // torch.get_num_threads())
    torch.testing.assert_close(value_and_gradient(pooling, maps), wanted)
    torch.testing.assert_close(pooling(maps), wanted[0])


@both_forms
def test_backward_can_repeat(name, side, feature_maps):
    maps = feature_maps(2, 12, side).requires_grad_()
    loss = CovariancePooling(name)(maps).square().sum()
    first, second = (torch.autograd.grad(loss, maps, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, second)


@both_forms
def test_autocast_changes_nothing(name, side, feature_maps):
    pooling, maps = CovariancePooling(name), feature_maps(2, 12, side, torch.bfloat16)
    value, gradient = value_and_gradient(pooling, maps.float())
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(value_and_gradient(pooling, maps), (value, gradient.bfloat16()))
        torch.testing.assert_close(value_and_gradient(pooling, maps.float()), (value, gradient))


@pytest.mark.parametrize("side", [1, 3, 7])
def test_finite_on_degenerate_maps(name, side):
    shape = (24, side, side)
    maps = torch.stack(
        [
            torch.zeros(shape),
            torch.full(shape, 1000.1),
            torch.randn(24, 1, 1) * torch.randn(side, side),
            torch.randn(shape) * 1e-6,
            torch.randn(shape).sign() * 65504,
            torch.randn(24, 1, 1).sign() * torch.randn(side, side).sign() * 65504,
        ]
    )
    pooling = CovariancePooling(name)
    # The plain covariance's true gradient is larger than the maps, and so than float16 can hold.
    weight = 1 / 64 if name == "none" else 1
    for dtype in (torch.float16, torch.float32):
        value, gradient = value_and_gradient(lambda x: weight * pooling(x), maps.to(dtype))
        assert value.isfinite().all() and gradient.isfinite().all()
        assert torch.equal(value[0], value[1])


@both_forms
@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
def test_nan_stays_in_its_sample(name, side, poison, feature_maps):
    pooling, maps = CovariancePooling(name), feature_maps(3, 12, side)
    clean = value_and_gradient(pooling, maps)
    maps[1, 2, 1, 1] = poison
    for found, wanted in zip(value_and_gradient(pooling, maps), clean, strict=True):
        assert not found[1].isfinite().all()
        torch.testing.assert_close(found[::2], wanted[::2])


@both_forms
def test_never_waits_for_the_device(name, side):
    """Reading a value of a meta tensor raises. Operators that check for errors read one too."""

    class NoErrorChecks(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            assert name in ("mln", "mpn") or not any(
                word in str(operator) for word in ("check_errors", "eigh", "cholesky_inverse")
            )
            return operator(*args, **kwargs or {})

    with torch.device("meta"):
        pooling, maps = CovariancePooling(name), torch.empty(2, 12, side, side)
    with NoErrorChecks():
        assert value_and_gradient(pooling, maps)[1].shape == maps.shape


@both_forms
def test_compiles_and_exports(name, side, feature_maps):
    pooling, maps = CovariancePooling(name), feature_maps(3, 12, side, torch.float64)
    wanted = value_and_gradient(pooling, maps)
    torch.compiler.reset()
    compiled = torch.compile(pooling, fullgraph=True, backend="eager")
    torch.testing.assert_close(value_and_gradient(compiled, maps), wanted)
    exported = torch.export.export(
        pooling, (maps[:2],), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    torch.testing.assert_close(exported.module()(maps), wanted[0])


@both_forms
def test_compiled_backward_ignores_autocast(side, feature_maps):
    pooling, maps = CovariancePooling(), feature_maps(3, 12, side)
    wanted = value_and_gradient(pooling, maps)
    torch.compiler.reset()
    compiled = torch.compile(pooling, fullgraph=True, backend="aot_eager")
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(value_and_gradient(compiled, maps), wanted)


def test_normalize_compiles(feature_maps):
    def function(matrices):
        return normalize(matrices, "chebyshev", degree=6)

    matrices = covariance(feature_maps(2, 12, 5, torch.float64))
    compiled = torch.compile(function, backend="eager")
    torch.testing.assert_close(
        value_and_gradient(compiled, matrices), value_and_gradient(function, matrices)
    )


@both_forms
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_agrees_with_cpu(name, side, feature_maps):
    pooling, maps = CovariancePooling(name), feature_maps(3, 12, side, torch.float64)
    found = value_and_gradient(pooling, maps.cuda())
    torch.testing.assert_close(found, value_and_gradient(pooling, maps), check_device=False)


def test_normalize_refuses_what_it_cannot_do():
    with pytest.raises(InputError, match="square"):
        normalize(torch.ones(3, 4))
    with pytest.raises(InputError, match="no matrix function"):
        normalize(torch.eye(3), "gap")
