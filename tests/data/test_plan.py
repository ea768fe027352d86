import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare, ks_2samp
from torchvision.transforms import RandomResizedCrop

from gcp_train.data.draws import child
from gcp_train.data.plan import training_plan, validation_plan
from gcp_train.errors import InputError
from gcp_train.settings.schema import AugmentSettings

AUGMENT = AugmentSettings()
quick = settings(derandomize=True, deadline=None, max_examples=60)


def crops(count, height, width, augment=AUGMENT, seed=0):
    plan = training_plan(np.arange(count), augment, seed=seed, epoch=0, batch_size=count)
    return plan.crops(np.full(count, height, np.uint16), np.full(count, width, np.uint16))


def test_the_draws_are_splitmix64():
    # The reference implementation's first outputs for the seed 1234567.
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert child(1234567, np.arange(3)).tolist() == expected


@quick
@given(st.integers(1, 300), st.integers(1, 8), st.integers(1, 5), st.integers(0, 9))
def test_ranks_and_resumes_share_out_one_plan(count, ranks, share, first_step):
    common = {"seed": 2**32 - 1, "epoch": 3, "batch_size": ranks * share}
    whole = training_plan(np.arange(count), AUGMENT, **common)
    assert len(set(whole.samples)) == len(whole) == count - count % (ranks * share)
    parts = [
        training_plan(
            np.arange(count), AUGMENT, **common, first_step=first_step, rank=rank, ranks=ranks
        )
        for rank in range(ranks)
    ]
    for field in "samples", "keys":
        joined = np.hstack([getattr(part, field).reshape(-1, share) for part in parts])
        assert np.array_equal(joined.ravel(), getattr(whole, field)[first_step * ranks * share :])


@quick
@given(st.integers(1, 100), st.integers(1, 16))
def test_validation_gives_each_sample_to_one_rank(count, ranks):
    plans = [
        validation_plan(np.arange(count), AUGMENT, batch_size=4, rank=rank, ranks=ranks)
        for rank in range(ranks)
    ]
    assert sorted(np.concatenate([plan.samples for plan in plans])) == list(range(count))


def test_seeds_and_epochs_shuffle_evenly_and_never_alike():
    orders = [
        tuple(training_plan(np.arange(20), AUGMENT, seed=seed, epoch=epoch, batch_size=20).samples)
        for seed in range(30)
        for epoch in range(30)
    ]
    assert len(set(orders)) == len(orders)
    assert chisquare(np.bincount([order[0] for order in orders])).pvalue > 0.01


@pytest.mark.parametrize(("height", "width"), [(375, 500), (600, 100), (2, 1200)])
def test_crops_are_distributed_as_torchvision_draws_them(height, width):
    torch.manual_seed(0)
    image = torch.empty(1, height, width)
    theirs = [RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(1500)]
    ours = crops(1500, height, width)
    for column in range(4):
        assert ks_2samp(ours[:, column], np.array(theirs)[:, column]).pvalue > 0.001
    assert 0.45 < ours[:, 4].mean() < 0.55


def test_a_crop_does_not_depend_on_its_place_in_the_epoch():
    places = np.arange(20_000)
    for column in crops(20_000, 375, 500).T:
        assert abs(np.corrcoef(places, column)[0, 1]) < 0.03


@quick
@given(st.integers(1, 65_500), st.integers(1, 65_500), st.floats(0.001, 1), st.integers(0, 99))
def test_every_crop_lies_inside_its_image(height, width, share, seed):
    augment = AugmentSettings(crop_area=share, validation_crop=share, flip=False)
    central = validation_plan(np.arange(1), augment, batch_size=1)
    central = central.crops(np.array([height], np.uint16), np.array([width], np.uint16))
    top, left, h, w, flip = np.vstack([crops(50, height, width, augment, seed), central]).T
    assert (top >= 0).all() and (h >= 1).all() and (top + h <= height).all()
    assert (left >= 0).all() and (w >= 1).all() and (left + w <= width).all()
    assert not flip.any()


def test_a_batch_must_split_over_the_ranks():
    with pytest.raises(InputError, match="32 does not split evenly over 3"):
        training_plan(np.arange(99), AUGMENT, seed=0, epoch=0, batch_size=32, ranks=3)
