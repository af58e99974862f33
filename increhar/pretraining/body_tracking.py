"""Simulated builds, cameras and pose trackers for bodies. Joints are (clips, FRAME_COUNT, 13, 3), in metres."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from increhar.pretraining.sampling import rotate_vectors, sample_mask, sample_smooth_noise, sample_uniform

# The 13 joints, then the neck (13) and the pelvis (14), which is the root.
_PARENTS = (13, 13, 13, 1, 2, 3, 4, 14, 14, 7, 8, 9, 10, 14, 14)
_BONE_KINDS = (0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7)  # the left and right bone share one
_LOG_LENGTH_DEVIATIONS = (0.25, 0.1, 0.08, 0.09, 0.22, 0.08, 0.08, 0.1)  # by kind
_DIRECTION_NOISE_WEIGHTS = (1, 0.6, 0.6, 1, 1, 1.5, 1.5, 0.6, 0.6, 0.5, 0.5, 0.6, 0.6, 0.4, 0)
_ERROR_WEIGHTS = (1, 0.7, 0.7, 1.1, 1.1, 1.5, 1.5, 0.7, 0.7, 1.1, 1.1, 1.6, 1.6)
_LIMBS = (0, 0, 0, 1, 2, 1, 2, 0, 0, 3, 4, 3, 4)  # the trunk, the left and right arm, the left and right leg


def retarget_body(joints: Tensor, direction_noise: Tensor) -> Tensor:
    """Give each clip other bone lengths, and vary its bone directions by the (clips,) `direction_noise`."""
    count = len(joints)
    joints = torch.cat([joints, joints[:, :, 1:3].mean(2, keepdim=True), joints[:, :, 7:9].mean(2, keepdim=True)], 2)
    bones = joints - joints[:, :, list(_PARENTS)]
    lengths = bones.norm(dim=3, keepdim=True)
    level = direction_noise[:, None, None, None] * sample_uniform(0.4, 1.4, count, 1, 1, 1)
    exaggeration = 1.5 * (bones - bones.mean(1, keepdim=True)) * torch.randn(count, 1, 1, 1)
    drift = sample_smooth_noise(count, 45, 4).reshape(bones.shape) * torch.tensor(_DIRECTION_NOISE_WEIGHTS)[:, None]
    directions = normalize(bones + level * (exaggeration + lengths * drift), dim=3)
    log_scales = (torch.tensor(_LOG_LENGTH_DEVIATIONS) * torch.randn(count, 8))[:, list(_BONE_KINDS)]
    bones = directions * lengths * (log_scales + 0.03 * torch.randn(count, 15)).exp()[:, None, :, None]
    for joint in (14, 13, *range(13)):  # parents first
        joints[:, :, joint] = joints[:, :, _PARENTS[joint]] + bones[:, :, joint]
    return joints[:, :, :13]


def simulate_body_tracker(joints: Tensor, yaw: Tensor, dimensions: int) -> tuple[Tensor, Tensor]:
    """Observe the clips from the (clips,) `yaw` in radians, with a tracker's errors.

    Returns:
        The joints with `dimensions` coordinates, and a (clips, FRAME_COUNT, 13) mask of the absent ones.
    """
    count = len(joints)
    yaw = yaw[:, None, None]
    joints = rotate_vectors(joints - joints[:, :, 7:9].mean((1, 2), keepdim=True), 1, yaw)
    joints = rotate_vectors(joints, 0, 0.13 * torch.randn(count, 1, 1))
    joints = rotate_vectors(joints, 2, 0.04 * torch.randn(count, 1, 1))

    level = torch.rand(count, 1, 1).square()
    drift = sample_smooth_noise(count, 39, 9).reshape(joints.shape)
    jitter = torch.randn_like(joints)
    # A tracker loses limbs for a while, most often on the side that is turned away.
    far_side = (yaw.sin() * torch.tensor([0, 1, -1, 1, -1])).clamp(min=0)
    occlusion = sample_smooth_noise(count, 5, 7) + 0.7 * far_side + 1.5 * level - 2.1
    occlusion[..., 0] = 0
    occlusion = occlusion.clamp(0, 0.6)[..., list(_LIMBS)]
    errors = level[..., None] * (0.025 * jitter + 0.03 * drift) + 0.2 * occlusion[..., None] * (drift + 0.3 * jitter)
    joints = joints + 0.018 * torch.randn(count, 1, 13, 3) + torch.tensor(_ERROR_WEIGHTS)[:, None] * errors
    joints = joints * (1 + 0.06 * torch.randn(count, 1, 1, 3))

    first_hidden = 7 + 2 * torch.randint(3, (count, 1, 1))  # the hips, the knees or the ankles
    is_absent = sample_mask(0.08, count, 1, 1) & (torch.arange(13) >= first_hidden)
    # The normaliser puts a joint that is never seen at the nearest one that is.
    stand_ins = torch.where(first_hidden == 7, 1, first_hidden - 2) + (torch.arange(13) + 1) % 2
    joints = joints.take_along_dim(torch.where(is_absent, stand_ins, torch.arange(13))[..., None], 2)
    is_absent = is_absent | sample_mask(0.3, count, 1, 1) & (occlusion > 0.2)
    is_absent = is_absent | sample_mask(0.02, count, 1, 1) & (torch.arange(13) == 0)
    if dimensions == 3:
        return joints, is_absent
    distance = sample_uniform(2.5, 8, count, 1, 1, 1)
    projected = joints[..., :2] * distance / (distance - joints[..., 2:]).clamp(min=1.2)
    camera_pan = sample_mask(0.3, count, 1, 1, 1) * projected[:, :, 7:9].mean(2, keepdim=True)
    is_hidden = (far_side > 0.6) & sample_mask(0.35, count, 1, 1)
    is_hidden = is_hidden[..., [0, 1, 2, 1, 2, 1, 2, 3, 4, 3, 4, 3, 4]] & sample_mask(0.6, count, 1, 13)
    return projected - camera_pan, is_absent | is_hidden
