"""Generated hand movements, with the joints of the layout `hands42`, in palm lengths. z points at the camera.

A hand has 22 degrees of freedom, given as for a right hand:
- 0-2: the position of its base.
- 3-5: its rotation about y (the forearm), x and z, in radians. At 0 the fingers point up and the palm faces the camera.
- 6-9: the thumb's opposition, abduction and two flexions.
- 10-21, each finger: abduction, flexion at the knuckle, and flexion of the two outer joints.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from increhar.pretraining.programs import (
    KEYFRAME_COUNT,
    Programs,
    add_hard_negatives,
    chain_keyframes,
    create_programs,
    perform_programs,
)
from increhar.pretraining.sampling import (
    FRAME_COUNT,
    mirror_joints,
    rotate_vectors,
    sample_mask,
    sample_smooth_noise,
    sample_uniform,
)
from increhar.skeleton.encoder_joints import HAND_JOINTS

_CHANNELS = 22
# Flexion at the knuckle and of the outer joints: straight, curved, hooked, bent at the knuckle, pinching and closed.
_FINGER_POSES = ((0, 0.05), (0.4, 0.6), (0.1, 1.4), (1.3, 0.1), (0.8, 0.9), (1.4, 1.6))
_FINGER_POSE_WEIGHTS = (5.0, 1.5, 0.7, 0.8, 1, 4)
# Out to the side, beside the index finger, in front of the palm, pinching, and across the palm.
_THUMB_POSES = (
    (0.1, 1.1, 0, -0.1), (0.3, 0.45, 0.3, 0.1), (1.3, 0.8, 0.1, 0.2), (1.2, 0.6, 0.4, 0.5), (1.3, 0.45, 0.9, 0.7),
)  # fmt: skip
_KNUCKLES = ((0.28, 0.98, 0), (0.04, 1, 0), (-0.17, 0.94, 0), (-0.36, 0.84, 0.02))
_PHALANX_LENGTHS = ((0.42, 0.25, 0.2), (0.46, 0.28, 0.21), (0.43, 0.26, 0.2), (0.34, 0.2, 0.18))
_DEVIATIONS = (0.3, 0.3, 0.3, 0.2, 0.18, 0.16, 0.15, 0.1, 0.12, 0.15, *(0.04, 0.12, 0.12) * 4) * 2
_GROUPS = tuple(3 * hand + group for hand in range(2) for group in (0,) * 3 + (1,) * 3 + (2,) * 16)
_REST_POSITION = (-1.5, -4.5, 0.0)


def sample_hand_programs(count: int) -> Programs:
    """Return `count` programs of two hands, the dominant one first. Every second one is a hard negative."""
    count //= 2
    dominant = _sample_hand_keyframes(count)
    other = _sample_hand_keyframes(count)
    mode = torch.rand(count, 1, 1)  # in this order: one hand, symmetric hands, a still second hand, independent hands
    is_symmetric = (mode > 0.55) & (mode < 0.8)
    other = torch.where(is_symmetric, dominant, torch.where(mode < 0.95, other[:, 2:3], other))
    other[..., 1] -= 100 * (mode < 0.55)[..., 0]  # out of view

    amplitudes = _sample_amplitudes(count) * sample_mask(0.4, count, 1)
    phases = sample_uniform(0, 2 * math.pi, count, _CHANNELS)
    phases[:, 10:] = torch.where(sample_mask(0.8, count, 1), phases[:, 10:11], phases[:, 10:])
    phases = torch.cat([phases, phases + math.pi * sample_mask(0.3, count, 1)], 1)
    both_hands = torch.cat([torch.ones_like(is_symmetric), is_symmetric], 1)
    programs = create_programs(
        torch.cat([dominant, other], 2), (amplitudes[:, None] * both_hands).flatten(1), phases, sample_mask(0, count)
    )
    shift = pad(1.8 * normalize(torch.randn(count, 3)), (0, _CHANNELS - 3))
    shape_change = pad(_sample_hand_shapes(count, 1)[:, 0] - dominant[:, 3, 6:], (6, 0))
    change = torch.where(sample_mask(0.4, count, 1), shift, shape_change)
    return add_hard_negatives(
        programs,
        (change[:, None] * both_hands).flatten(1),
        (_sample_amplitudes(count)[:, None] * both_hands).flatten(1),
    )


def render_hand_performances(programs: Programs, style: float) -> tuple[Tensor, Tensor]:
    """Return (programs, FRAME_COUNT, 42, 3) joints, and a (programs, FRAME_COUNT, 42) mask of those out of view."""
    performances = perform_programs(programs, torch.tensor(_DEVIATIONS), torch.tensor(_GROUPS), style)
    curves = performances.interpolate_keyframes(performances.keyframes) + performances.residuals
    count = len(curves)
    right, left = curves.chunk(2, 2)
    # Some performers raise their hands from below the image, and lower them again.
    ramp = (1 - torch.linspace(0, 1, FRAME_COUNT) / sample_uniform(0.08, 0.25, 2, count, 1)).clamp(min=0)
    rest_share = (ramp[0] * sample_mask(0.4, count, 1) + ramp[1].flip(1) * sample_mask(0.4, count, 1))[..., None]
    rest = pad(torch.tensor(_REST_POSITION), (0, _CHANNELS - 3)) + 0.4 * torch.randn(count, 1, _CHANNELS)
    rest[..., 4] += 1.5
    build = 1 + 0.08 * torch.randn(count, 1, 21, 1)
    hands = [_pose_hand(torch.lerp(hand, rest, rest_share * (hand[..., 1:2] > -50)), build) for hand in (left, right)]
    hands[0] = hands[0] * torch.tensor([-1, 1, 1])
    joints = mirror_joints(torch.cat(hands, 2), HAND_JOINTS.layout.mirror_indices, programs.is_mirrored)
    return joints, (joints[:, :, ::21, 1] < -20).repeat_interleave(21, 2)


def simulate_hand_tracker(joints: Tensor, is_absent: Tensor, angles: Tensor, dimensions: int) -> tuple[Tensor, Tensor]:
    """Observe hands from a camera at the (clips, 3) `angles`, with a tracker's errors, in `dimensions` coordinates."""
    count = len(joints)
    # A hand that is never seen lies at the other's base. A copy of the other hand normalises like a one-hand layout.
    other_base = joints[:, :, ::21].flip(2).repeat_interleave(21, 2)
    stand_ins = torch.where(sample_mask(0.5, count, 1, 1, 1), other_base, joints.roll(21, 2))
    joints = torch.where(is_absent[..., None], stand_ins, joints)
    for axis in range(3):
        joints = rotate_vectors(joints, axis, angles[:, axis, None, None])
    level = torch.rand(count, 1, 1, 1).square()
    drift = sample_smooth_noise(count, 126, 9).reshape(joints.shape)
    errors = 0.025 * torch.randn(count, 1, 42, 3) + level * (0.04 * torch.randn_like(joints) + 0.06 * drift)
    joints = (joints + errors * ~is_absent[..., None]) * (0.15 * torch.randn(count, 1, 1, 3)).exp()
    # Image trackers give depth from each hand's base, at a smaller scale.
    relative_depth = joints[..., 2] - joints[:, :, ::21, 2].repeat_interleave(21, 2)
    relative_depth = relative_depth * sample_uniform(0.3, 1, count, 1, 1)
    joints[..., 2] = torch.where(sample_mask(0.6, count, 1, 1), relative_depth, joints[..., 2])
    is_lost = (sample_smooth_noise(count, 2, 7) > 1.3) & (sample_mask(0.3, count, 1, 1) & ~is_absent.any(2, True))
    return joints[..., :dimensions], is_absent | is_lost.repeat_interleave(21, 2)


def _sample_hand_shapes(count: int, keyframe_count: int) -> Tensor:
    """Return (count, keyframe_count, 16) angles of the thumb and the fingers."""
    shape = (count, keyframe_count)
    weights = torch.tensor(_FINGER_POSE_WEIGHTS)
    choices = torch.multinomial(weights, 4 * math.prod(shape), replacement=True).reshape(*shape, 4)
    for finger in range(1, 4):  # neighbouring fingers often move together
        choices[..., finger] = torch.where(sample_mask(0.55, *shape), choices[..., finger - 1], choices[..., finger])
    spread = sample_mask(0.4, *shape, 1) * torch.tensor([0.22, 0.02, -0.17, -0.42]) + 0.04 * torch.randn(*shape, 4)
    flexions = torch.tensor(_FINGER_POSES)[choices] + 0.08 * torch.randn(*shape, 4, 2)
    thumb = torch.tensor(_THUMB_POSES)[torch.randint(len(_THUMB_POSES), shape)] + 0.1 * torch.randn(*shape, 4)
    return torch.cat([thumb, torch.cat([spread[..., None], flexions], 3).flatten(2)], 2)


def _sample_hand_keyframes(count: int) -> Tensor:
    shape = (count, KEYFRAME_COUNT)
    centre = torch.tensor([-1.3, 0, 0]) + torch.tensor([0.8, 1.2, 0.5]) * torch.randn(count, 1, 3)
    positions = centre + sample_uniform(0.2, 1.6, count, 1, 1) * torch.randn(*shape, 3)
    orientation = torch.tensor([0.9, 0.45, -0.35]) + torch.tensor([1.4, 0.6, 0.6]) * torch.randn(count, 1, 3)
    orientations = orientation + torch.tensor([1, 0.5, 0.4]) * torch.randn(*shape, 3)
    parts = []
    for candidates, probability in ((positions, 0.85), (orientations, 0.4), (_sample_hand_shapes(*shape), 0.35)):
        keyframes = chain_keyframes(candidates, candidates[:, 0], return_probability=0.3)
        parts.append(torch.where(sample_mask(probability, count, 1, 1), keyframes, keyframes[:, :1]))
    return torch.cat(parts, 2)


def _sample_amplitudes(count: int) -> Tensor:
    """Return (count, 22) amplitudes that shake the position, the orientation or the fingers."""
    amplitudes = torch.randn(count, _CHANNELS) * torch.tensor([0.5] * 3 + [0.35] * 3 + [0] * 16)
    amplitudes[:, 10:] = (sample_mask(0.6, count, 4, 1) * torch.tensor([0, 0.45, 0.35])).flatten(1)
    part = torch.tensor([0, 0, 1, 2])[torch.randint(4, (count, 1))]
    return amplitudes * (torch.tensor(_GROUPS[:_CHANNELS]) == part)


def _pose_hand(curves: Tensor, build: Tensor) -> Tensor:
    """Map (clips, frames, 22) degrees of freedom to 21 joints. `build` is (clips, 1, 21, 1) factors on the bones."""
    abduction, knuckle, outer = curves[..., 10:].unflatten(2, (4, 3)).unbind(3)
    flexions = torch.stack([knuckle.clamp(-0.4, 1.6), outer.clamp(-0.1, 1.9), 0.65 * outer.clamp(-0.1, 1.9)], 3).cumsum(
        3
    )
    phalanges = (
        torch.stack([0 * flexions, flexions.cos(), flexions.sin()], 4) * torch.tensor(_PHALANX_LENGTHS)[..., None]
    )
    phalanges = rotate_vectors(phalanges, 2, -abduction[..., None])
    fingers = torch.cat([torch.tensor(_KNUCKLES)[:, None].expand_as(phalanges[..., :1, :]), phalanges], 3)

    opposition, thumb_abduction, first, second = curves[..., 6:10].unbind(2)
    bends = torch.stack([0 * first, first, first + second], 2)
    metacarpal = torch.stack([thumb_abduction.sin(), thumb_abduction.cos(), 0 * first], 2)
    metacarpal = rotate_vectors(metacarpal, 1, -opposition)[:, :, None]
    inwards = normalize(
        torch.tensor([-1, 0.1, 0]) - (metacarpal @ torch.tensor([-1, 0.1, 0]))[..., None] * metacarpal, dim=3
    )
    thumb = (bends.cos()[..., None] * metacarpal + bends.sin()[..., None] * inwards) * torch.tensor(
        [[0.4], [0.33], [0.27]]
    )
    thumb = torch.cat([torch.tensor([0.25, 0.22, 0.08]).expand_as(metacarpal), thumb], 2)

    bones = torch.cat([thumb[:, :, None], fingers], 2) * build[:, :, 1:].unflatten(2, (5, 4))
    joints = pad(bones.cumsum(3).flatten(2, 3), (0, 0, 1, 0))
    for axis, channel in ((1, 3), (0, 4), (2, 5)):
        joints = rotate_vectors(joints, axis, curves[..., channel, None])
    return joints + curves[..., None, :3]
