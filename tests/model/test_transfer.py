"""Fine-tuning from a run, and from fast-MPN-COV's checkpoints."""

import shutil
from collections import OrderedDict

import pytest
import torch
import torchvision
from torch import nn
from torch.testing import assert_close

from gcp_train import create_model, load_model
from gcp_train.errors import InputError


def from_run(run, **changes):
    arguments = {"num_classes": 8, "channels": 8, "image_size": 64, "weights": run, **changes}
    return create_model("test_resnet", **arguments).eval()


def test_the_same_task_continues_where_the_run_ended(finished):
    before, images = load_model(finished), torch.randn(2, 3, 64, 64)
    after = from_run(finished, classes=before.classes)
    assert str(after.origin) == "Loaded: backbone, reduction, classifier. New: nothing."
    assert after(images).equal(before(images))


@pytest.mark.parametrize(
    ("changes", "new", "reason"),
    [
        ({"num_classes": 3}, ("classifier",), "the classes differ"),
        ({"classes": list("abcdefgh")}, ("classifier",), "the classes differ"),
        ({"degree": 6}, ("classifier",), "the file's head is legendre, degree=8"),
        ({"normalizer": "gap"}, ("classifier",), "the file's head is legendre, degree=8"),
        ({"channels": 4}, ("reduction", "classifier"), "the file's reduction has another size"),
    ],
)
def test_what_does_not_fit_is_new(finished, changes, new, reason):
    before, after = load_model(finished), from_run(finished, **changes)
    assert (after.origin.new, after.origin.reason) == (new, reason)
    for part in after.origin.loaded:
        assert_close(getattr(after, part).state_dict(), getattr(before, part).state_dict())
    assert not after.classifier.weight.equal(before.classifier.weight)


def test_another_backbone_is_refused_by_name(finished):
    with pytest.raises(InputError, match=r"Set the backbone to test_resnet\.r160_in1k"):
        create_model("resnet18", num_classes=8, weights=finished)


def test_training_says_what_it_loaded(command, tiny, finished, patches, tmp_path):
    for split in "train", "val":
        for name in "cat", "rocket":
            shutil.copytree(patches / split / name, tmp_path / "two" / split / name)
    flags = "--recipe", tiny, "--data", tmp_path / "two", "--model.weights", finished
    said = "Loaded: backbone, reduction. New: classifier, since the classes differ."
    assert said in command("submit", *flags, "--out", tmp_path / "runs", "--dry-run").out
    assert said in command("train", *flags, "--out", tmp_path / "run").out
    assert load_model(tmp_path / "run").classes == ["cat", "rocket"]
    groups = torch.load(tmp_path / "run" / "checkpoint.pt")["optimizer"]["param_groups"]
    assert sum(len(group["params"]) for group in groups if group["lr_factor"] > 1) == 2


class MpnCovResNet(nn.Module):
    """iSQRT-COV's ResNet-50 as its paper defines it, under the names of the released models."""

    def __init__(self):
        super().__init__()
        for name, layer in list(torchvision.models.resnet50().named_children())[:-2]:
            self.add_module(name, layer)
        self.layer4[0].conv2.stride = self.layer4[0].downsample[0].stride = (1, 1)
        self.layer_reduce = nn.Conv2d(2048, 256, 1, bias=False)
        self.layer_reduce_bn = nn.BatchNorm2d(256)
        self.fc = nn.Linear(256 * 257 // 2, 5)

    def forward(self, images):
        maps = nn.Sequential(*list(self.children())[:-1])(images).relu().flatten(2).double()
        return torch.stack([self.fc(self.root(each.cov(correction=0)).float()) for each in maps])

    def root(self, covariance):
        identity = torch.eye(256).double()
        y, z = covariance / covariance.trace(), identity
        for _ in range(5):
            t = (3 * identity - z @ y) / 2
            y, z = y @ t, t @ z
        return (covariance.trace().sqrt() * y)[torch.ones(256, 256).triu() > 0]


def as_released(model):
    return {k: v for k, v in model.state_dict().items() if "num_batches" not in k}


def as_its_trainer_saves(model):
    *backbone, reduce, norm, fc = model.children()
    head = nn.Sequential(OrderedDict(conv_dr_block=nn.Sequential(reduce, norm)))
    features = nn.Sequential(OrderedDict(module=nn.Sequential(*backbone)))
    whole = nn.Sequential(OrderedDict(features=features, representation=head, classifier=fc))
    return {"epoch": 65, "best_prec1": torch.tensor(77.0), "state_dict": whole.state_dict()}


@pytest.mark.parametrize("saved", [as_released, as_its_trainer_saves])
@torch.no_grad()
def test_fast_mpn_cov_gives_the_same_logits(tmp_path, saved):
    torch.manual_seed(0)
    theirs, images = MpnCovResNet(), torch.randn(2, 3, 64, 64)
    theirs(images)  # moves the batch statistics
    torch.save(saved(theirs), tmp_path / "model.pth", _use_new_zipfile_serialization=False)
    shared = {"weights": tmp_path / "model.pth", "num_classes": 5, "image_size": 64}
    ours = create_model("resnet50.tv_in1k", normalizer="isqrt", last_stride=1, **shared)
    assert ours.origin.new == ()
    assert_close(ours.eval()(images), theirs.eval()(images), atol=1e-5, rtol=1e-4)
    assert create_model("resnet50.tv_in1k", **shared).origin.new == ("classifier",)
