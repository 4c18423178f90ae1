"""kornia's filters, geometry and augmentation, with their gradients."""

import kornia
import torch
from kornia import augmentation, color, enhance, filters, geometry, losses, morphology

from programs.support import compared, rand, randn, tallow_only


@compared(tolerance=1e-3)
def image_operations_and_their_gradients():
    images = rand(2, 3, 20, 20).requires_grad_()
    for operation in [
        lambda x: filters.unsharp_mask(x, (5, 5), (1.0, 1.5)),
        lambda x: filters.motion_blur(x, 5, 30.0, 0.5),
        lambda x: filters.guided_blur(x, x.flip(1), 3, 0.1),
        lambda x: filters.spatial_gradient(x, order=2),
        lambda x: morphology.closing(x, torch.ones(3, 3)),
        lambda x: enhance.adjust_hue(x, 0.7),
        lambda x: color.rgb_to_luv(x),
        lambda x: geometry.pyrdown(x),
        lambda x: kornia.feature.harris_response(x),
        lambda x: losses.ssim_loss(x, x.flip(3), 7),
    ]:
        result = operation(images)
        yield result, torch.autograd.grad((result * randn(*result.shape or [1])).sum(), images)


@compared(tolerance=1e-3)
def fitting_and_warping():
    points = 16 * rand(1, 8, 2)
    moved = points @ torch.tensor([[0.9, 0.2], [-0.1, 1.1]]) + 0.05 * randn(1, 8, 2)
    homography = geometry.find_homography_dlt(points, moved)
    images = rand(1, 1, 16, 16)
    spline = geometry.get_tps_transform(points / 8 - 1, moved / 8 - 1)
    return [
        homography,
        geometry.warp_perspective(images, homography, (16, 16)),
        geometry.warp_image_tps(images, points / 8 - 1, *spline),
        geometry.rotation_matrix_to_quaternion(geometry.axis_angle_to_rotation_matrix(randn(2, 3))),
    ]


@tallow_only
def random_augmentation_moves_points_with_their_pixels():
    images = torch.zeros(4, 3, 33, 33)
    images[..., 11:14, 17:20] = 1
    points = torch.tensor([[[18.0, 12]]]).repeat(4, 1, 1)
    steps = augmentation.AugmentationSequential(
        augmentation.RandomAffine(40, (0.1, 0.1), (0.9, 1.2), p=1),
        augmentation.RandomPerspective(0.2, p=1),
        augmentation.RandomVerticalFlip(),
        augmentation.ColorJiggle(0, 0.2, 0.2, 0.1),
        data_keys=["input", "keypoints"],
    )
    changed, moved = steps(images, points)
    weights = changed.mean(1, keepdim=True) / changed.mean(1, keepdim=True).sum((2, 3), True)
    centres = geometry.spatial_expectation2d(weights, normalized_coordinates=False)
    assert (centres - moved).abs().max() < 1 < (moved - points).abs().max()
    torch.testing.assert_close(steps.inverse(changed, moved)[1], points, atol=1e-2, rtol=0)
