"""Generated body movements, with the joints of `BODY_LAYOUT`. x is the person's left, y is up and z is forwards.

There are 24 degrees of freedom:
- 0-3 and 4-7, each arm: the wrist's position from the shoulder (outwards, up, forwards) in arm lengths; elbow swivel.
- 8-13, each leg: hip flexion, hip abduction and knee flexion, in radians.
- 14-18: spine flexion, side bend and twist; pelvis pitch and roll.
- 19-23: heading; x, jump height and z in metres; head pitch.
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
from increhar.pretraining.sampling import mirror_joints, rotate_vectors, sample_mask, sample_uniform
from increhar.skeleton.encoder_joints import BODY_LAYOUT

_ARM_REST = (0.14, -0.96, 0.08, 0.0)
# Wrist positions at the face, the chest and the hip; overhead, in front and to the side.
_ARM_LANDMARKS = (
    (-0.2, 0.3, 0.25), (-0.28, -0.2, 0.5), (0, -0.7, 0.35), (0.1, 0.9, 0.2), (0, 0.05, 0.92), (0.9, 0, 0.15),
)  # fmt: skip
# A sampling weight, then channels 8-18 in degrees.
_POSTURES = (
    (5, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0),  # standing
    (3, 110, 12, 110, 110, 12, 110, 10, 0, 0, 35, 0),  # squatting
    (3, 85, 8, 90, 85, 8, 90, 5, 0, 0, 0, 0),  # sitting
    (3, 80, 0, 20, 80, 0, 20, 20, 0, 0, 70, 0),  # bending forwards
    (2, 80, 0, 85, -15, 0, 60, 0, 0, 0, 8, 0),  # lunging
    (2, 70, 0, 10, -5, 0, 5, 0, 0, 0, -10, 0),  # kicking
    (1, 90, 0, 100, 0, 0, 0, 0, 0, 0, 0, 0),  # one knee raised
    (1, 0, 45, 0, 0, 12, 0, 0, 0, 0, 0, 12),  # one leg to the side
    (1, 10, 22, 15, 10, 22, 15, 0, 0, 0, 5, 0),  # legs apart
    (1, 0, 5, 0, 0, 5, 0, 0, 35, 0, 0, 0),  # bending sideways
    (2, 20, 10, 20, 5, 10, 15, 5, 0, 50, 10, 0),  # twisting
    (2, 30, 0, 20, -15, 0, 15, 5, 0, 15, 10, 0),  # stepping
    (1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 76, 0),  # prone
    (1, 50, 5, 95, 50, 5, 95, 0, 0, 0, -88, 0),  # supine
    (1, 120, 5, 100, 120, 5, 100, 25, 0, 0, -25, 0),  # sitting on the floor
    (1, 25, 0, 40, 25, 0, 40, 0, 0, 0, 0, 82),  # lying on one side
    (1, 10, 0, 105, 10, 0, 105, 0, 0, 0, 5, 0),  # kneeling
    (1, 90, 0, 95, 90, 0, 95, 0, 0, 0, 80, 0),  # on hands and knees
)
_DEVIATIONS = (
    *(0.07, 0.07, 0.07, 0.25) * 2, *(0.07, 0.04, 0.09) * 2, 0.08, 0.04, 0.1, 0.05, 0.03, 0.12, 0.03, 0, 0.04, 0.15,
)  # fmt: skip
_GROUPS = (0,) * 4 + (1,) * 4 + (2,) * 11 + (3,) * 5
_ARM_METRES = 0.58
_LEG_BONE_METRES = 0.43


def sample_body_programs(count: int) -> Programs:
    """Return `count` programs: `count` / 2 random ones, each followed by its hard negative."""
    count //= 2
    left = _sample_arm_keyframes(count)
    right = _sample_arm_keyframes(count)
    mode = torch.rand(count, 1, 1)  # in this order: one arm, symmetric arms, joined hands, independent arms, no arm
    is_symmetric = (mode > 0.42) & (mode < 0.62)
    is_joined = (mode > 0.62) & (mode < 0.72)
    left_moves = mode < 0.88
    right_moves = (mode > 0.42) & left_moves
    joined = left * torch.tensor([-1, 1, 1, 1]) - torch.tensor([0.45, 0, 0, 0]) * (left[..., 1:2] > -0.9)
    right = torch.where(is_symmetric, left, torch.where(is_joined, joined, right))
    right = torch.where(right_moves, right, torch.where(left_moves, torch.tensor(_ARM_REST), left[:, :1]))
    left = torch.where(left_moves, left, left[:, :1])

    amplitudes = torch.randn(count, 24) * sample_uniform(0.03, 0.25, count, 1) * sample_mask(0.3, count, 1)
    amplitudes[:, 4:8] = amplitudes[:, :4] * right_moves[:, 0]
    amplitudes[:, :4] *= left_moves[:, 0]
    amplitudes[:, 8:] *= 0.6 * sample_mask(0.2, count, 1)
    phases = sample_uniform(0, 2 * math.pi, count, 24)
    phases[:, 4:8] = phases[:, :4] + math.pi * sample_mask(0.3, count, 1)

    body_moves = sample_mask(0.38, count, 1, 1) | ~left_moves
    is_walking = body_moves & sample_mask(0.22, count, 1, 1)
    posture = _sample_posture_keyframes(count)
    posture = torch.where(body_moves & ~is_walking, posture, posture[:, :1] * ~is_walking)
    root = torch.randn(count, KEYFRAME_COUNT, 5) * torch.tensor([0.7, 0.25, 0.2, 0.3, 0.4])
    root = chain_keyframes(root, 0 * root[:, 0]) * (sample_mask(0.15, count, 1, 5) & body_moves)
    keyframes = torch.cat([left, right, posture, root], 2)
    _add_gait(keyframes, amplitudes, phases, is_walking[:, 0])

    arm_mask = torch.cat([torch.ones_like(is_symmetric), is_symmetric], 1)
    direction = pad(normalize(torch.randn(2, count, 1, 3), dim=3), (0, 1))
    shift, oscillation = pad((direction * arm_mask).flatten(2), (0, 16))
    return add_hard_negatives(
        create_programs(keyframes, amplitudes, phases, is_walking[:, 0, 0]),
        shift * sample_uniform(0.35, 0.7, count, 1),
        torch.where(oscillation == 0, amplitudes, oscillation * sample_uniform(0.12, 0.35, count, 1)),
    )


def render_body_performances(programs: Programs, style: float) -> Tensor:
    """Return one performance of each program, as (programs, FRAME_COUNT, 13, 3) joints in metres."""
    performances = perform_programs(programs, torch.tensor(_DEVIATIONS), torch.tensor(_GROUPS), style)
    curves = performances.interpolate_keyframes(performances.keyframes)
    # Interpolated wrists cut corners. Restoring the keyframes' reach makes the arm swing along an arc.
    keyframe_reach = performances.keyframes[..., :8].unflatten(2, (2, 4))[..., :3].norm(dim=3).clamp(max=1)
    wrists = curves[..., :8].unflatten(2, (2, 4))[..., :3]
    lost_reach = (performances.interpolate_keyframes(keyframe_reach) - wrists.norm(dim=3)).clamp(min=0)
    outwards = normalize(wrists + torch.tensor([0.15, 0, 0.3]), dim=3)
    wrists += (programs.curvature[..., None] * lost_reach)[..., None] * outwards
    curves = curves + performances.residuals

    joints = torch.cat([_pose_upper_body(curves), _pose_legs(curves)], 2)
    for axis, channel in ((0, 17), (2, 18), (1, 19)):
        joints = rotate_vectors(joints, axis, curves[..., channel, None])
    # The supporting foot stays in place, and the lowest joint touches the floor.
    ankles = joints[:, :, 11:]
    support = (ankles * (-12 * ankles[..., 1:2]).softmax(2)).sum(2) * ~programs.is_periodic[:, None, None]
    height = curves[..., 21].clamp(min=0) - joints[..., 1].amin(2)
    translation = torch.stack([curves[..., 20] - support[..., 0], height, curves[..., 22] - support[..., 2]], 2)
    return mirror_joints(joints + translation[:, :, None], BODY_LAYOUT.mirror_indices, programs.is_mirrored)


def _sample_arm_keyframes(count: int) -> Tensor:
    shape = (count, KEYFRAME_COUNT)
    directions = normalize(torch.randn(*shape, 3) + torch.tensor([0.25, 0, 0.8]), dim=2)
    landmarks = torch.tensor(_ARM_LANDMARKS)[torch.randint(len(_ARM_LANDMARKS), shape)] + 0.12 * torch.randn(*shape, 3)
    wrists = torch.where(sample_mask(0.5, *shape, 1), directions * sample_uniform(0.4, 1.05, *shape, 1), landmarks)
    small_figure = wrists[:, 1:2] + sample_uniform(0.1, 0.35, count, 1, 1) * torch.randn(*shape, 3)
    wrists = torch.where(sample_mask(0.35, count, 1, 1), small_figure, wrists)
    candidates = torch.cat([wrists, 0.45 * torch.randn(*shape, 1) + 0.15], 2)
    initial = torch.where(sample_mask(0.78, count, 1), torch.tensor(_ARM_REST), candidates[:, 0])
    return chain_keyframes(candidates, initial)


def _sample_posture_keyframes(count: int) -> Tensor:
    table = torch.tensor(_POSTURES, dtype=torch.float32)
    shape = (count, KEYFRAME_COUNT)
    angles = table[:, 1:].deg2rad()[torch.multinomial(table[:, 0], math.prod(shape), replacement=True).reshape(shape)]
    mirrored = angles[..., [3, 4, 5, 0, 1, 2, 6, 7, 8, 9, 10]] * torch.tensor([1, 1, 1, 1, 1, 1, 1, -1, -1, 1, -1])
    angles = torch.where(sample_mask(0.5, *shape, 1), angles, mirrored) + 0.1 * torch.randn(*shape, 11)
    initial = angles[:, 0] * sample_mask(0.25, count, 1)
    depth = sample_uniform(0.3, 1.4, count, 1, 1).clamp(max=1)
    return chain_keyframes(torch.lerp(initial[:, None], angles, depth), initial)


def _add_gait(keyframes: Tensor, amplitudes: Tensor, phases: Tensor, is_walking: Tensor) -> None:
    """Make the programs that the (programs, 1) mask selects walk, forwards or on the spot. It works in place."""
    count = len(keyframes)
    distance = sample_uniform(-1.5, 2.5, count, 1).clamp(min=0)
    keyframes[..., 22] += is_walking * distance * torch.linspace(0, 1, KEYFRAME_COUNT)
    swing = (sample_uniform(0.2, 0.65, count, 3) * torch.tensor([1, 0, 1])).repeat(1, 2)
    keyframes[..., 8:14] += (is_walking * swing * torch.tensor([0.5, 0, 1] * 2))[:, None]
    amplitudes[:, 8:14] = torch.where(is_walking, swing, amplitudes[:, 8:14])
    phases[:, 8:14] = torch.where(is_walking, torch.tensor([0, 0, 1, math.pi, 0, 1 + math.pi]), phases[:, 8:14])
    amplitudes[:, [2, 6]] += is_walking * sample_uniform(0, 0.25, count, 1)
    phases[:, [2, 6]] = torch.where(is_walking, torch.tensor([math.pi, 0]), phases[:, [2, 6]])


def _pose_upper_body(curves: Tensor) -> Tensor:
    """Return the head, shoulders, elbows and wrists from the pelvis, by two-bone inverse kinematics."""
    arms = curves[..., :8].unflatten(2, (2, 4))
    reach = arms[..., :3].norm(dim=3, keepdim=True).clamp(0.22, 0.99)
    direction = normalize(arms[..., :3], dim=3)
    pole = torch.tensor([0.3, -0.8, -0.35]) + arms[..., 3:] * torch.tensor([1, 0.5, 0])
    pole = pole + direction[..., 1:2].clamp(min=0) * torch.tensor([0.5, 0, 0.7])
    pole = normalize(pole - (pole * direction).sum(3, keepdim=True) * direction, dim=3)
    wrists = _ARM_METRES * reach * direction
    elbows = (wrists + _ARM_METRES * pole * (1 - reach.square()).sqrt()) / 2
    shoulders = torch.tensor([0.18, 0.48, 0]) + torch.tensor([0, 0.08, 0.08]) * wrists.clamp(min=0)
    head = torch.tensor([0, 0.5, 0]) + rotate_vectors(torch.tensor([0, 0.19, 0.03]), 0, curves[..., 23:])
    joints = torch.cat([head, _reflect_right_side(shoulders, shoulders + elbows, shoulders + wrists)], 2)
    for axis, channel, share in ((1, 16, 1), (2, 15, 0.7), (0, 14, 0.7)):
        joints = rotate_vectors(joints, axis, share * curves[..., channel, None])
    return joints


def _pose_legs(curves: Tensor) -> Tensor:
    """Return the hips, knees and ankles from the pelvis."""
    flexion, abduction, knee_flexion = curves[..., 8:14].unflatten(2, (2, 3)).unbind(3)
    thighs, shins = (
        rotate_vectors(rotate_vectors(torch.tensor([0, -_LEG_BONE_METRES, 0]), 0, -angle), 2, abduction)
        for angle in (flexion, flexion - knee_flexion.abs())
    )
    hips = torch.tensor([0.1, 0, 0]).expand_as(thighs)
    return _reflect_right_side(hips, hips + thighs, hips + thighs + shins)


def _reflect_right_side(*pairs: Tensor) -> Tensor:
    """Concatenate (programs, frames, 2, 3) pairs of joints, which are both computed as if on the left side."""
    return torch.cat(pairs, 2) * torch.tensor([[1, 1, 1], [-1, 1, 1]]).repeat(len(pairs), 1)
