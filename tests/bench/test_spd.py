import pytest
import torch
from torch.testing import assert_close

from gcp_train import spd
from gcp_train.bench import spd_speed, spd_stability
from gcp_train.cli.main import main


@pytest.mark.parametrize(
    ("geometry", "epsilon", "published"),
    [(("lcm", 0), 1e-3, 51.32), (("bwcm", 0.15), 1e-25, 86.34)],
)
def test_the_literal_formulas_fail_as_often_as_published(geometry, epsilon, published):
    rates = spd_stability.failure_rates(3, epsilon, 20_000)[geometry]
    assert rates.published == published
    assert rates.literal == pytest.approx(published, abs=2)


@pytest.mark.parametrize(("dim", "samples"), [(3, 5000), (256, 100)])
def test_our_geodesics_fail_no_more_often_and_pcm_never(dim, samples):
    for epsilon in spd_stability.EPSILONS:
        for (metric, _), rates in spd_stability.failure_rates(dim, epsilon, samples).items():
            assert rates.ours <= (0 if metric == "pcm" else rates.literal)


@pytest.mark.parametrize(("metric", "theta"), spd_stability.GEOMETRIES)
def test_the_literal_geodesic_is_ours_where_it_does_not_fail(metric, theta):
    point, vector = torch.linspace(0.1, 1, 5).double(), torch.linspace(2, 0, 5).double()
    ours = spd.geometry(metric, theta, factors=True).expmap(point.diag(), vector.diag() / 2)
    assert_close(spd_stability.literal_geodesic(metric, theta, point, vector), ours.diag())


def test_the_literal_classifier_gives_our_logits():
    samples = torch.randn(7, 4, 12, generator=torch.Generator().manual_seed(0)).double()
    matrices, prototypes = (samples @ samples.mT).split([4, 3])
    literal, ours = spd_speed.LiteralPCM(4, 3).double(), spd.Classifier(4, 3).double()
    literal.prototypes.data = prototypes
    ours.set_hyperplanes(prototypes, literal.directions.tril())
    assert_close(literal(matrices), ours(matrices))


def test_the_command_prints_every_table(capsys, monkeypatch):
    monkeypatch.setattr(spd_speed, "HEAD_BATCH", 1)
    monkeypatch.setattr(spd_speed, "HEAD_CHANNELS", 8)
    main(["bench", "spd", "--dims", "3", "--samples", "20", "--rounds", "1"])
    printed = capsys.readouterr().out
    for expected in ("51.32", "86.58", "literal ÷ pcm", "eigh ÷ pcm", *spd.METRICS):
        assert expected in printed


@pytest.mark.parametrize("flags", [["--dims", "100000"], ["--samples", "0"], ["--rounds", "0"]])
def test_sizes_out_of_range_are_refused(flags):
    with pytest.raises(SystemExit, match=flags[0]):
        main(["bench", "spd", *flags])
