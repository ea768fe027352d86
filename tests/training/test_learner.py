"""Updates, beside torch's own optimizers and the definitions."""

import math
from copy import deepcopy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from gcp_train import Settings, create_model
from gcp_train.training import schedule
from gcp_train.training.group import Group
from gcp_train.training.learner import Learner

PLAIN = {"operations": 0, "mixup": 0, "cutmix": 0}


@pytest.fixture
def batch():
    generator = torch.Generator().manual_seed(0)
    images = torch.randint(256, (4, 3, 64, 64), dtype=torch.uint8, generator=generator)
    return images, torch.arange(4)


def learner(**changes):
    torch.manual_seed(0)
    network = create_model(
        "test_resnet", num_classes=4, pretrained=False, channels=4, image_size=64
    )
    changes = {"batch_size": 4, "augment": PLAIN, "numerics": {"precision": "fp32"}, **changes}
    made = Learner(network, Settings(**changes), Group(0, 1, torch.device("cpu")))
    made.begin_epoch(0)
    return made


@pytest.mark.parametrize("name", ["adamw", "sgd"])
def test_updates_are_those_of_a_plain_loop(batch, name):
    options = {"name": name, "clip": 0.1, "weight_decay": 0.1, "head_lr_factor": 5, "ema": 0.15}
    ours = learner(optimizer=options)
    plain, average = deepcopy(ours.network), deepcopy(ours.network.classifier.weight)
    groups = [
        {
            "params": [parameter],
            "lr": 1e-3 if key.startswith("backbone") else 5e-3,
            "weight_decay": 0.1 * (parameter.ndim > 1),
        }
        for key, parameter in plain.named_parameters()
    ]
    theirs = torch.optim.AdamW(groups) if name == "adamw" else torch.optim.SGD(groups, momentum=0.9)
    for step, decay in enumerate([0.1, 0.15]):
        loss = torch.nn.functional.cross_entropy(plain(ours.augment.normalize(batch[0])), batch[1])
        theirs.zero_grad()
        loss.backward()
        assert torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.1) > 0.1
        theirs.step()
        average = decay * average + (1 - decay) * plain.classifier.weight
        assert ours.step(*batch, step, 1e-3).tolist() == pytest.approx([loss.item(), 0], rel=1e-4)
    assert_close(ours.network.state_dict(), plain.state_dict(), atol=1e-4, rtol=1e-4)
    assert_close(ours.final_network.classifier.weight, average, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["adamw", "sgd"])
def test_a_non_finite_update_is_skipped(batch, name):
    disturbed, calm = (learner(optimizer={"name": name}) for _ in range(2))
    hook = disturbed.network.classifier.bias.register_hook(lambda gradient: gradient * math.inf)
    assert disturbed.step(*batch, 0, 1e-3)[1] == 1
    hook.remove()
    for each in disturbed, calm:
        each.step(*batch, 1, 1e-3)
    assert_close(*(dict(each.network.named_parameters()) for each in (disturbed, calm)))


def test_a_frozen_backbone_stays_until_its_epoch(batch):
    ours = learner(schedule={"frozen_epochs": 1})
    before = deepcopy(ours.network)
    ours.step(*batch, 0, 1e-3)
    assert_close(ours.network.backbone.state_dict(), before.backbone.state_dict(), atol=0, rtol=0)
    assert not ours.network.classifier.weight.equal(before.classifier.weight)
    ours.begin_epoch(1)
    ours.step(*batch, 1, 1e-3)
    assert not ours.network.backbone.conv1[0].weight.equal(before.backbone.conv1[0].weight)


def test_compiling_changes_neither_the_loss_nor_the_names(batch):
    eager, compiled = learner(), learner(execution={"compile": True})
    with torch.compiler.set_stance(force_backend="aot_eager"):
        for step in range(2):
            assert_close(compiled.step(*batch, step, 1e-4), eager.step(*batch, step, 1e-4))
    assert compiled.state_dict()["model"].keys() == eager.state_dict()["model"].keys()


@settings(derandomize=True, max_examples=30, deadline=None)
@given(steps=st.integers(20, 500), warmup=st.floats(0, 0.5))
def test_the_rate_rises_for_its_share_and_then_follows_torchs_cosine(steps, warmup):
    chosen, rising = Settings(lr=1, schedule={"warmup": warmup}), int(warmup * steps)
    rates = [schedule.learning_rate(chosen, step, steps) for step in range(steps)]
    assert rates[:rising] == pytest.approx([(step + 1) / rising for step in range(rising)])
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps - rising)
    for rate in rates[rising:]:
        assert rate == pytest.approx(cosine.get_last_lr()[0])
        optimizer.step()
        cosine.step()


@settings(derandomize=True, deadline=None)
@given(epochs=st.integers(1, 50), start=st.integers(32, 256))
def test_images_only_grow_and_end_at_full_size(epochs, start):
    chosen = Settings(epochs=epochs, image_size=256, schedule={"start_size": start})
    sizes = [schedule.image_size(chosen, epoch) for epoch in range(epochs)]
    assert sizes == sorted(sizes)
    assert sizes[0] >= start
    assert sizes[-1] == 256
