from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.stats import kstest, norm

from increhar import Recipe, get_layout
from increhar.papers.augmentations import apply_temporal_blur
from increhar.training.augmentation import ClipAugmenter
from increhar.training.self_supervised import build_key_augmentation_recipe

KINECT = get_layout("kinect-v1")
NO_AUGMENTATION_RECIPE = Recipe(
    frames=16,
    crop=0,
    warp=0,
    amplitude=0,
    turn=0,
    tilt=0,
    shear=0,
    stretch=0,
    shift=0,
    bone_length=0,
    joint_offset=0,
    joint_jitter=0,
)


def draw_uniform(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


def make_clips(count=400, frames=16):
    return torch.cat([1 + draw_uniform(count, 1, frames, 20, 3, seed=1), torch.zeros(count, 1, frames, 20, 1)], -1)


def augment_clips(batch, recipe=NO_AUGMENTATION_RECIPE, **changes):
    augmenter = ClipAugmenter(replace(recipe, **changes), KINECT, batch)
    return augmenter(batch, draw_uniform(len(batch), augmenter.draw_count))


def compute_transforms(**changes):
    """Return the images of each clip's x, y and z axes."""
    axes = torch.zeros(400, 1, 16, 20, 4)
    axes[..., :3, :3] = torch.eye(3)
    return augment_clips(axes, **changes)[:, 0, 0, :3, :3]


def test_a_recipe_without_augmentation_is_the_identity():
    assert torch.equal(augment_clips(make_clips()), make_clips())


def test_crop_and_warp_keep_time_monotonic_at_their_maximum():
    ramp = torch.linspace(0, 1, 31).reshape(1, 1, 31, 1, 1).expand(400, 1, 31, 20, 4)
    times = augment_clips(ramp, crop=0.45, warp=0.19)[:, 0, :, 0, 0]
    assert times.diff().min() > -1e-6
    assert times[:, 8].std() > 0.1
    cropped = augment_clips(ramp, crop=0.2)[:, 0, :, 0, 0]
    assert 0.19 < cropped[:, 0].max() <= 0.2 and 0.8 <= cropped[:, -1].min() < 0.81


def test_rotation_preserves_lengths_and_the_vertical_and_the_default_never_mirrors():
    rotations = compute_transforms(turn=180, tilt=30)
    torch.testing.assert_close(rotations @ rotations.mT, torch.eye(3).expand(400, 3, 3), atol=1e-5, rtol=0)
    assert (compute_transforms(turn=30)[:, 1] == torch.tensor([0, 1, 0])).all()
    assert compute_transforms(turn=30)[:, 0, 0].min().acos().rad2deg() == pytest.approx(30, abs=0.5)
    assert compute_transforms(recipe=Recipe(frames=16, shift=0)).det().min() > 0


def test_shear_has_a_unit_diagonal_and_applies_with_its_probability():
    shears = compute_transforms(shear=0.5, shear_chance=0.5) - torch.eye(3)
    assert (shears.diagonal(dim1=1, dim2=2) == 0).all()
    assert 0.49 < shears.abs().max() <= 0.5
    assert shears.any(2).any(1).float().mean() == pytest.approx(0.5, abs=0.08)


def test_a_time_flip_reverses_half_of_the_clips_and_leaves_padding_at_the_end():
    batch = make_clips()
    batch[:, :, 10:] = torch.tensor([0.0, 0, 0, 1])
    result = augment_clips(batch, flip_chance=0.5, timing="pad")
    flipped = (result != batch).flatten(1).any(1)
    assert flipped.float().mean() == pytest.approx(0.5, abs=0.08)
    assert torch.equal(result[flipped, :, :10], batch[flipped, :, :10].flip(2))
    assert torch.equal(augment_clips(batch, noise_chance=1, shift=1, timing="pad")[:, :, 10:], batch[:, :, 10:])


def test_mirroring_swaps_left_and_right_joints_and_negates_x():
    batch = make_clips()
    result = augment_clips(make_clips(), mirror_chance=1)
    left, right, head = KINECT.find_joint_indices("left_wrist", "right_wrist", "head")
    assert torch.equal(
        result[..., [left, right, head], :], batch[..., [right, left, head], :] * torch.tensor([-1, 1, 1, 1])
    )


def test_joint_masking_zeroes_one_coordinate_in_one_frame_of_ten():
    zeros = augment_clips(make_clips(), joint_mask_chance=1)[..., :3] == 0
    assert zeros.sum((3, 4)).max() == 1
    assert zeros.sum((3, 4)).float().mean() == pytest.approx(0.2 * 0.5, abs=0.015)
    assert zeros.sum((0, 1, 2)).min() > 0


def test_an_axis_mask_zeroes_one_whole_axis():
    zero_fraction = (augment_clips(make_clips(), axis_mask_chance=1)[..., :3] == 0).float().mean((1, 2, 3))
    assert (zero_fraction.sort().values == torch.tensor([0, 0, 1])).all()
    assert zero_fraction.mean(0).min() > 0.25


def test_noise_is_gaussian_with_the_recipes_deviation():
    noise = augment_clips(make_clips(20), noise_chance=1) - make_clips(20)
    assert kstest(noise[..., :3].flatten().numpy(), norm(0, 0.05).cdf).pvalue > 0.01
    assert not noise[..., 3].any()


def test_blur_is_a_gaussian_filter_in_time():
    batch = make_clips(1, frames=30)
    expected = gaussian_filter1d(batch.numpy(), 1.05, axis=2, radius=7)
    np.testing.assert_allclose(
        apply_temporal_blur(batch, torch.tensor([[0.5]]))[:, :, 7:-7], expected[:, :, 7:-7], atol=1e-5
    )


def test_pretraining_uses_eight_augmentations():
    settings = build_key_augmentation_recipe(Recipe()).to_dict()
    names = [key for key in settings if key.endswith("_chance")] + [
        "crop",
        "turn",
        "warp",
        "amplitude",
        "stretch",
        "shift",
        "bone_length",
        "joint_offset",
        "joint_jitter",
    ]
    used = {name.removesuffix("_chance") for name in names if settings[name]}
    assert used == {"shear", "mirror", "turn", "axis_mask", "flip", "crop", "noise", "blur"}
