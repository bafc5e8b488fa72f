"""torchvision's detection operators, and resizing images of bytes."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torchvision import ops
from torchvision.models import detection

import harness
import ingot
from operator_cases import floats

DYNAMIC = torch.export.Dim.DYNAMIC


def boxes(count):
    corners = torch.rand(count, 2, 2, generator=torch.Generator().manual_seed(count)) * 16 - 3
    return torch.cat([corners[:, 0], corners[:, 0] + corners[:, 1].abs()], 1)


def test_suppression_among_any_number_of_boxes():
    def function(boxes, scores):
        chosen = scores > 0
        return ops.nms(boxes[chosen], scores[chosen], 0.3)

    model = ingot.compile(function, boxes(200), floats(200))
    for scores in (floats(200), floats(200).round(), -floats(200).abs()):
        assert_close(model(boxes(200), scores), function(boxes(200), scores))


@pytest.mark.parametrize(("ratio", "aligned"), [(2, False), (-1, True)])
def test_regions_that_reach_outside_the_image(mode, ratio, aligned):
    regions = torch.cat([(torch.arange(9.0) % 2)[:, None], boxes(9)], 1)
    harness.check(
        lambda x, r: ops.roi_align(x, r, (3, 2), 0.8, ratio, aligned),
        floats(2, 3, 10, 12),
        regions,
        mode=mode,
    )


def test_deformable_convolution_with_groups_and_a_mask(mode):
    def function(x, offsets, weight, bias, mask):
        return ops.deform_conv2d(x, offsets, weight, bias, (2, 1), (1, 0), (1, 2), mask)

    tensors = floats(2, 6, 7, 8), floats(2, 36, 4, 6) * 2, floats(4, 3, 3, 2), floats(4), floats(2, 18, 4, 6)
    harness.check(function, *tensors, mode=mode)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("kind", ["bilinear", "bicubic"])
def test_bytes_of_any_size_resize_to_the_bit(kind, antialias):
    def function(image):
        return F.interpolate(image, (24, 20), mode=kind, antialias=antialias)

    def image(*sizes):
        return torch.randint(
            256, (1, 3, *sizes), dtype=torch.uint8, generator=torch.Generator().manual_seed(0)
        )

    model = ingot.compile(function, image(40, 50), dynamic_shapes=({2: DYNAMIC, 3: DYNAMIC},))
    for sizes in ((131, 77), (9, 3), (24, 200)):
        assert_close(model(image(*sizes)), function(image(*sizes)), rtol=0, atol=0)


def test_retinanet_with_its_post_processing():
    torch.manual_seed(0)
    backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 8, 8), torch.nn.ReLU())
    backbone.out_channels = 8
    anchors = detection.anchor_utils.AnchorGenerator(((16, 32),), ((0.5, 2.0),))
    module = detection.RetinaNet(backbone, 3, 64, 96, anchor_generator=anchors, topk_candidates=50).eval()
    for head in (module.head.classification_head, module.head.regression_head):
        for layer in head.modules():
            if isinstance(layer, torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(layer.weight)
                torch.nn.init.constant_(layer.bias, 0.05)
    images = [torch.rand(3, 48, 72) for _ in range(2)]
    model = ingot.compile(module.requires_grad_(False), [images[0]])
    for image in images:
        expected = module([image])
        assert len(expected[0]["boxes"]) > 2
        assert_close(model([image]), expected, rtol=1e-3, atol=1e-3)
