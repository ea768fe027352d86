import copy

import pytest
import timm
import torch
import torch.nn.functional as F

from gcp_train import create_model
from gcp_train.errors import InputError
from gcp_train.model.network import check_model
from gcp_train.settings.heads import HEADS


def small(backbone="test_resnet", make=create_model, **arguments):
    defaults = {"num_classes": 5, "pretrained": False, "channels": 8, "image_size": 64}
    return make(backbone, **{**defaults, **arguments})


def images(height=64, width=None):
    return torch.randn(2, 3, height, width or height, generator=torch.Generator().manual_seed(0))


def assert_all_parameters_learn(network, inputs):
    logits = network(inputs)
    assert logits.shape == (2, 5)
    F.cross_entropy(logits, torch.tensor([0, 1])).backward()
    for name, parameter in network.named_parameters():
        assert parameter.grad is not None and parameter.grad.isfinite().all(), name


@pytest.mark.parametrize("backbone", ["resnet50", "tf_efficientnetv2_m"])
@pytest.mark.parametrize(("last_stride", "side"), [(2, 2), (1, 4)])
def test_the_papers_backbones(backbone, last_stride, side):
    network = small(backbone, channels=256, last_stride=last_stride)
    assert network.features(images()).shape == (2, 256, side, side)
    assert network.classifier.in_features == 32_896
    assert network.mean[0] == (0.485 if backbone == "resnet50" else 0.5)
    assert_all_parameters_learn(network, images())


@pytest.mark.parametrize(
    ("backbone", "size", "side"),
    [
        ("mobilenetv3_small_050", 64, 2),  # layers after the last feature map
        ("test_convnext", 64, 2),  # a norm inside the head
        ("test_vit", 64, 4),  # a class token
        ("deit_tiny_distilled_patch16_224", 64, 4),  # two prefix tokens
        ("eva02_tiny_patch14_224", 56, 4),  # its size is among its own arguments
        ("swin_tiny_patch4_window7_224", 96, 3),  # channels last
        ("xcit_nano_12_p16_224", 64, 4),  # an undeclared class token
        ("coat_lite_tiny", 64, 2),
        ("crossvit_tiny_240", 64, 3),  # several scales
        ("pit_ti_224", 64, 2),  # timm's features are the class token alone
    ],
)
def test_any_kind_of_backbone(backbone, size, side):
    network = small(backbone, image_size=size)
    assert network.features(images(size)).shape == (2, 8, side, side)
    assert_all_parameters_learn(network, images(size))


@pytest.mark.parametrize(
    "backbone", ["test_resnet", "test_vit", "swin_tiny_patch4_window7_224", "test_mambaout"]
)
def test_the_map_is_timms_last_one(backbone):
    network = small(backbone, normalizer="gap").eval()
    maps = network.backbone.forward_intermediates(images(), 1, norm=True, intermediates_only=True)
    torch.testing.assert_close(network.features(images()), maps[0])


def test_tokens_keep_the_proportions_of_the_image():
    assert small("test_vit").features(images(64, 96)).shape == (2, 8, 4, 6)


@pytest.mark.parametrize("normalizer", HEADS)
def test_every_head(normalizer):
    assert_all_parameters_learn(small(normalizer=normalizer), images())


def test_gap_is_timms_own_classifier():
    network, theirs = (
        small("resnet18", normalizer="gap"),
        timm.create_model("resnet18", num_classes=5),
    )
    theirs.load_state_dict(network.backbone.state_dict(), strict=False)
    theirs.fc = network.classifier
    torch.testing.assert_close(network(images()), theirs(images()))


def test_the_reduction_is_a_convolution_without_bias_then_batch_norm_and_relu():
    network = small()
    convolved = F.conv2d(
        network.backbone.forward_features(images()), network.reduction.convolution.weight
    )
    expected = F.batch_norm(convolved, None, None, training=True).relu()
    torch.testing.assert_close(network.features(images()), expected)


def test_stride_one_is_the_hand_edited_resnet():
    network, theirs = (
        small("resnet50", normalizer="gap", last_stride=1),
        timm.create_model("resnet50"),
    )
    for parameter in network.parameters():  # Residual branches start at zero.
        parameter.data += 0.01
    theirs.load_state_dict(network.backbone.state_dict(), strict=False)
    theirs.layer4[0].conv2.stride = theirs.layer4[0].downsample[0].stride = (1, 1)
    assert torch.equal(network.features(images()), theirs.forward_features(images()))


@pytest.mark.parametrize("backbone", ["resnet10t", "resnetblur18", "test_efficientnet"])
@pytest.mark.parametrize(("size", "side"), [(32, 2), (72, 5)])
def test_stride_one_with_other_ways_to_halve(backbone, size, side):
    network = small(backbone, last_stride=1, image_size=size)
    assert network.features(images(size)).shape[2:] == (side, side)


def test_creation_leaves_a_fresh_network_in_training_mode():
    network = small()
    assert all(module.training for module in network.modules())
    assert all(parameter.grad is None for parameter in network.parameters())
    for norm in network.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            assert norm.num_batches_tracked == 0 and not norm.running_mean.any()
    assert torch.equal(copy.deepcopy(network)(images()), network(images()))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_creation_without_gradients_keeps_every_layer(mode):
    with mode():
        network = small()
    assert network.state_dict().keys() == small().state_dict().keys()


def test_the_seed_decides_the_weights():
    states = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        small(make=check_model)
        states.append(small().state_dict())
    torch.testing.assert_close(states[0], states[1], rtol=0, atol=0)
    for name in ("reduction.convolution.weight", "classifier.weight"):
        assert not torch.equal(states[0][name], states[2][name])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_logits_keep_float32_accuracy_under_autocast(dtype):
    network = small()
    with torch.autocast("cpu", dtype):
        logits, pooled = network(images()), network.pooling(network.features(images()))
    torch.testing.assert_close(logits, network.classifier.double()(pooled.double()).float())


def test_the_image_size_is_the_backbones_by_default():
    assert small("test_vit", image_size=None).image_size == 160


@pytest.mark.parametrize("make", [create_model, check_model])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"backbone": "resent50"}, "Did you mean 'resnet50'"),
        ({"backbone": "ResNet50"}, "Did you mean 'resnet50'"),
        ({"backbone": ""}, "Unknown backbone"),
        ({"backbone": "resnet50.tv_in1"}, "Did you mean 'resnet50.tv_in1k'"),
        ({"backbone": "efficientnetv2_m", "pretrained": True}, "'tf_efficientnetv2_m'"),
        ({"backbone": "test_vit", "last_stride": 1}, "stride 1"),
        ({"backbone": "test_convnext", "last_stride": 1}, "stride 1"),
        ({"backbone": "inception_v3", "image_size": 32}, "does not run on images of 32 px"),
        ({"image_size": 32}, "one position"),
        ({"normalizer": "legendr"}, "Did you mean 'legendre'"),
        ({"degre": 4}, "Did you mean 'degree'"),
        ({"last_stride": 3}, "last_stride is 3"),
        ({"num_classes": 0}, "num_classes is 0"),
        ({"num_classes": 200_000, "channels": 256}, "Lower model.channels"),
        ({"weights": "nowhere.pt"}, "nowhere.pt does not exist"),
    ],
)
def test_bad_input(make, arguments, message):
    with pytest.raises(InputError, match=message):
        small(make=make, **arguments)


def test_check_model_tries_the_other_sizes():
    state = torch.get_rng_state()
    small(make=check_model, other_sizes=[48, 96])
    assert torch.equal(torch.get_rng_state(), state)
    with pytest.raises(InputError, match="one position of a 32 px"):
        small(make=check_model, other_sizes=[32])
    with pytest.raises(InputError, match="does not also run at 48 px"):
        small("deit_tiny_patch16_224", make=check_model, other_sizes=[48])
