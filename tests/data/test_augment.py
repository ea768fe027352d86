import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.transforms import v2

from gcp_train.data.augment import Augmenter
from gcp_train.settings.schema import AugmentSettings

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLASSES = 10
OFF = {"operations": 0, "mixup": 0, "cutmix": 0}


def augmenter(device="cpu", **options):
    chosen = AugmentSettings(**options)
    return Augmenter(chosen, num_classes=CLASSES, mean=MEAN, std=STD, device=device)


def batch(count=8, size=24):
    pixels = np.random.default_rng(0).integers(256, size=(count, size, size, 3), dtype=np.uint8)
    return torch.from_numpy(pixels).permute(0, 3, 1, 2), torch.arange(count) % CLASSES


def whole(augment, images, labels, seed=0, step=0):
    return augment(images, labels, seed=seed, step=step, first=0, batch_size=len(images))


def normalized(images):
    return v2.Normalize(MEAN, STD)(images / 255)


def test_without_augmentation_it_only_normalizes():
    images, labels = batch()
    inputs, targets = whole(augmenter(**OFF), images, labels)
    torch.testing.assert_close(inputs, normalized(images))
    assert torch.equal(targets, F.one_hot(labels, CLASSES).float())
    assert torch.equal(augmenter().normalize(images), inputs)


@pytest.mark.parametrize("options", [{}, {"operations": 0}, OFF])
def test_inputs_are_channels_last_and_the_images_stay(options):
    images, labels = batch()
    for step in range(4):
        inputs, _ = whole(augmenter(**options), images, labels, step=step)
        assert inputs.dtype == torch.float32
        assert inputs.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(images, batch()[0])


def test_label_smoothing_gives_torchs_loss():
    images, labels = batch()
    _, targets = whole(augmenter(**OFF, label_smoothing=0.1), images, labels)
    logits = torch.randn(len(labels), CLASSES, generator=torch.Generator().manual_seed(0))
    expected = F.cross_entropy(logits, labels, label_smoothing=0.1)
    torch.testing.assert_close(F.cross_entropy(logits, targets), expected)


def test_mixup_blends_neighbours_as_the_targets_say():
    images, labels = batch()
    for step in range(5):
        inputs, targets = whole(augmenter(**{**OFF, "mixup": 1}), images, labels, step=step)
        expected = torch.einsum("ij,jchw->ichw", targets[:, :8], normalized(images))
        torch.testing.assert_close(inputs, expected)
        assert targets.nonzero()[:, 1].view(8, 2).tolist() == [[i & ~1, i | 1] for i in range(8)]


def test_cutmix_swaps_a_box_whose_area_the_targets_say():
    labels = torch.arange(4)
    images = (labels * 50).byte().view(4, 1, 1, 1).expand(4, 3, 24, 24)
    for step in range(20):
        inputs, targets = whole(augmenter(**{**OFF, "cutmix": 1}), images, labels, step=step)
        from_image = torch.isclose(inputs[:, None], normalized(images), atol=1e-5).all(2)
        torch.testing.assert_close(from_image.float().mean((2, 3)), targets[:, :4])
        box = from_image[0, 1]
        assert torch.equal(box, box.any(0) & box.any(1, keepdim=True))


@pytest.mark.parametrize(
    ("options", "theirs"),
    [({"mixup": 0.2}, v2.MixUp(alpha=0.2, num_classes=CLASSES)),
     ({"cutmix": 1}, v2.CutMix(alpha=1.0, num_classes=CLASSES))],
)  # fmt: skip
def test_shares_are_distributed_as_torchvisions(options, theirs):
    images, labels = batch(2, 32)
    augment = augmenter(**{**OFF, **options})
    torch.manual_seed(0)
    ours = [whole(augment, images, labels, step=step)[1][0, 0] for step in range(600)]
    reference = [theirs(images.float(), labels)[1][0, 0] for _ in range(600)]
    assert ks_2samp(np.round(ours, 3), np.round(reference, 3)).pvalue > 0.01


def test_mixup_and_cutmix_have_equal_odds():
    labels = torch.arange(2)
    images = (labels * 255).byte().view(2, 1, 1, 1).expand(2, 3, 32, 32)
    augment = augmenter(operations=0, mixup=5, cutmix=5)
    results = [whole(augment, images, labels, step=step)[0][0, 0] for step in range(400)]
    assert 170 < sum(len(result.unique()) == 1 for result in results) < 230


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 2**32 - 1), st.integers(0, 10**7), st.sampled_from([2, 4, 6, 12]),
       st.integers(16, 45))  # fmt: skip
def test_any_split_over_ranks_gives_the_same_bits(seed, step, share, size):
    images, labels = batch(24, size)
    augment = augmenter(label_smoothing=0.1)
    parts = [
        augment(images[i : i + share], labels[i : i + share], seed=seed, step=step, first=i,
                batch_size=24)
        for i in range(0, 24, share)
    ]  # fmt: skip
    inputs, targets = whole(augmenter(label_smoothing=0.1), images, labels, seed, step)
    assert torch.equal(torch.cat([part[0] for part in parts]), inputs)
    assert torch.equal(torch.cat([part[1] for part in parts]), targets)
    torch.testing.assert_close(targets.sum(1), torch.ones(24))


def test_only_seed_step_and_place_decide():
    images, labels = batch()
    state = torch.get_rng_state()
    first, _ = whole(augmenter(), images, labels)
    assert torch.equal(torch.get_rng_state(), state)
    with torch.autocast("cpu"):
        assert torch.equal(whole(augmenter(), images, labels)[0], first)
    assert not torch.equal(whole(augmenter(), images, labels, seed=1)[0], first)
    assert not torch.equal(whole(augmenter(), images, labels, step=1)[0], first)


def test_copies_of_an_image_get_different_operations():
    images, labels = batch(32)
    inputs, _ = whole(augmenter(mixup=0, cutmix=0), images[:1].expand_as(images), labels)
    assert len(inputs.unique(dim=0)) > 24


def test_mixing_refuses_half_a_pair():
    images, labels = batch(4)
    with pytest.raises(ValueError, match="whole pairs"):
        augmenter()(images, labels, seed=0, step=0, first=1, batch_size=8)


class Counter(TorchDispatchMode):
    calls = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls += not function.is_view
        return function(*args, **(kwargs or {}))


def test_nothing_is_read_back_and_nothing_runs_per_image():
    # Meta tensors have no values, so reading one on the host raises.
    augment, calls = augmenter("meta"), []
    for count in (256, 256, 1024):
        images, labels = batch(count, 16)
        with Counter() as counter:
            whole(augment, images.to("meta"), labels.to("meta"))
        calls.append(counter.calls)
    assert calls[1] == calls[2] < 200


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_matches_the_cpu_and_never_waits():
    images, labels = batch(64, 64)
    augment, on_gpu = augmenter("cuda"), (images.cuda(), labels.cuda())
    whole(augment, *on_gpu)
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = [whole(augment, *on_gpu, step=step) for step in range(4)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    for step, (inputs, targets) in enumerate(results):
        expected = whole(augmenter(), images, labels, step=step)
        assert (inputs.cpu() - expected[0]).abs().mean() < 1e-3
        torch.testing.assert_close(targets.cpu(), expected[1])
