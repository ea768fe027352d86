import math

import numpy as np
import pytest
import torch
from scipy import linalg
from torch.testing import assert_close

from gcp_train import spd
from gcp_train.errors import InputError
from gcp_train.spd import classifier

each_metric = pytest.mark.parametrize("metric", spd.METRICS)


def literal_logit(metric, S, P, A, theta, m):
    K, L = np.linalg.cholesky(S), np.linalg.cholesky(P)
    k, p, a = np.diag(K), np.diag(L), np.diag(A)
    strict, power = np.sum(np.tril(K - L, -1) * A), linalg.fractional_matrix_power
    match metric:
        case "lcm":
            return strict + (np.log(k) - np.log(p)) @ a / 2
        case "pcm":
            return strict + (k**theta - p**theta) @ a / (2 * theta)
        case "bwcm":
            return strict + (k ** (theta / 2) - p ** (theta / 2)) @ (a / m) / (4 * theta)
        case "lem":
            return np.sum((linalg.logm(S) - linalg.logm(P)) * A)
        case "pem":
            return np.sum((power(S, theta) - power(P, theta)) * A) / theta
        case "aim":
            return np.sum(linalg.logm(power(P, -0.5) @ S @ power(P, -0.5)) * A)
        case "bwm":
            Y = linalg.solve_continuous_lyapunov(P, L @ A @ L.T)
            return np.sum((linalg.sqrtm(P @ S) + linalg.sqrtm(S @ P) - 2 * P) * Y) / 2


@each_metric
@pytest.mark.parametrize("theta", [0.5, -0.75])
def test_logits_equal_the_literal_formula_of_each_class(metric, theta, random_spd):
    samples, prototypes, m = random_spd(2, 4), random_spd(3, 4), np.array([0.5, 1, 2, 3])
    raw = torch.randn_like(prototypes)
    directions = raw.tril() if metric.endswith("cm") else raw + raw.mT
    model = spd.Classifier(4, 3, metric, theta, m if metric == "bwcm" else None).double()
    model.set_hyperplanes(prototypes, directions)
    planes = list(zip(prototypes.numpy(), directions.numpy(), strict=True))
    expected = [[literal_logit(metric, S, *c, theta, m) for c in planes] for S in samples.numpy()]
    assert_close(model(samples), torch.tensor(np.real(expected)))


@each_metric
def test_gradients_hold_on_repeated_eigenvalues(metric, random_spd):
    model = spd.Classifier(3, 2, metric).double()
    samples = torch.stack([2 * torch.eye(3), random_spd(3)]).requires_grad_()
    # gradcheck perturbs the weights in place, so the model sees them.
    assert torch.autograd.gradcheck(lambda x, *_: model(x), [samples, *model.parameters()])


def test_gradients_hold_across_the_blocks_of_a_large_factor(random_spd):
    samples = random_spd(2, 75).requires_grad_()
    assert torch.autograd.gradcheck(spd.Classifier(75, 2).double(), samples, fast_mode=True)


@each_metric
def test_adamw_separates_two_distributions(metric, random_spd):
    labels = torch.arange(40) % 2
    scales = torch.tensor([[4.0, 1, 1], [1, 1, 4]])[labels]
    samples = scales[:, None] * (random_spd(40, 3).float() + torch.eye(3)) * scales[..., None]
    model = spd.Classifier(3, 2, metric)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
    for _ in range(100):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(samples), labels).backward()
        optimizer.step()
    assert model(samples).argmax(1).tolist() == labels.tolist()


@pytest.mark.parametrize("metric", ["pcm", "bwcm", "lcm", "lem", "pem"])
def test_flat_metrics_take_one_factorization_per_sample(metric, random_spd, monkeypatch):
    factorized = []
    for name in ("cholesky_ex", "eigh"):
        real = getattr(torch.linalg, name)
        monkeypatch.setattr(torch.linalg, name, lambda x, f=real: factorized.extend(x) or f(x))
    spd.Classifier(4, 50, metric)(random_spd(3, 4)).sum().backward()
    assert len(factorized) == 3


@pytest.mark.parametrize("metric", ["aim", "bwm"])
def test_classes_taken_in_groups_give_the_same_result(metric, random_spd, monkeypatch):
    model, samples = spd.Classifier(3, 5, metric).double(), random_spd(2, 3)

    def result():
        logits = model(samples)
        return logits, torch.autograd.grad(logits.square().sum(), [*model.parameters()])

    whole = result()
    monkeypatch.setattr(classifier, "_ENTRIES", 2 * samples.numel())
    assert_close(result(), whole)


@each_metric
def test_leading_axes_dtype_and_autocast(metric, random_spd):
    model, samples = spd.Classifier(3, 4, metric), random_spd(2, 5, 3)
    assert_close(model(samples)[1, 2], model(samples[1, 2]))
    assert model(samples).dtype == torch.float64
    with torch.autocast("cpu"):
        logits = model(samples.float())
    assert torch.equal(logits, model(samples.float()))


@each_metric
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[1, 2], [2, 1]], "index 1 is not positive definite"),
        ([[1, 0], [0, 0]], "index 1 is not positive definite"),
        ([[1, 0], [0.5, 1]], "index 1 is not symmetric"),
        ([[1, 0], [0, math.inf]], "index 1 holds NaN or infinity"),
    ],
)
def test_a_bad_matrix_is_named(metric, bad, message):
    with pytest.raises(InputError, match=message):
        spd.Classifier(2, 3, metric, theta=1)(torch.stack([torch.eye(2), torch.tensor(bad)]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: spd.Classifier(2, 3, "pem", theta=0), "not 0"),
        (lambda: spd.Classifier(2, 3, "airm"), "Did you mean 'aim'"),
        (lambda: spd.Classifier(2, 0), "positive"),
        (lambda: spd.Classifier(2, 3)(torch.eye(3)), r"\(\.\.\., 2, 2\)"),
        (lambda: spd.Classifier(2, 3).set_hyperplanes(torch.eye(2), torch.eye(2)), r"\(3, 2, 2\)"),
    ],
)
def test_bad_arguments_get_a_clear_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
