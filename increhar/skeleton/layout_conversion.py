"""Convert a clip to another layout by joint name."""

import re
from dataclasses import replace
from functools import cache

import numpy as np

from increhar.errors import IncreharError
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import Clip
from increhar.skeleton.hands import (
    ONE_HAND_LAYOUT,
    TWO_HANDS_LAYOUT,
    assign_hand_sides,
    find_swapped_frames,
    swap_hands,
)
from increhar.skeleton.layout import Layout

_SHOULDERS = ("left_shoulder", "right_shoulder")
_HIPS = ("left_hip", "right_hip")
# A joint that the source layout lacks is the mean of these joints, if it has all of them.
_DERIVED_JOINTS = {
    "neck": _SHOULDERS,
    "pelvis": _HIPS,
    "spine": _SHOULDERS + _HIPS,
    "head": ("nose",),
    "nose": ("head",),
}
# These joints can be substituted by an adjacent major joint. The knuckles of a full hand cannot.
_MINOR_JOINT_PATTERN = re.compile(
    r"upper_neck|spine_chest|.*_clavicle|mouth_.*"
    r"|.*face_.*|(left|right)_(eye.*|ear|pinky|index|thumb|hand|hand_tip|heel|foot|small_toe)"
)


def convert_clip_layout(clip: Clip, layout: Layout, dimensions: int | None = None) -> Clip:
    """Return `clip` in `layout` and, if set, in `dimensions`. Raise IncreharError if it lacks the required data.

    For a one-hand layout, each of two hands becomes a person. For a two-hand layout, swapped hands are corrected.
    """
    if dimensions not in (None, clip.dimensions):
        if clip.dimensions == 2 or clip.up_axis != "-y":
            cause = "depth cannot be inferred" if clip.dimensions == 2 else "its axes are not those of an image"
            raise IncreharError(
                f"{clip.source} is {clip.dimensions}D, and this model is {dimensions}D; {cause}. "
                "Record it with the same tool as the others, or give it a registry of its own."
            )
        clip = replace(clip, points=np.ascontiguousarray(clip.points[..., :2]))
    if clip.layout is None:
        return clip
    if clip.layout.joints == layout.joints:
        return _fix_hand_swaps(clip) if layout.joints == TWO_HANDS_LAYOUT.joints else clip
    if clip.layout.joints == ONE_HAND_LAYOUT.joints and set(layout.joints) <= set(TWO_HANDS_LAYOUT.joints):
        return convert_clip_layout(_pair_hands(clip), layout)
    if set(layout.joints) <= set(ONE_HAND_LAYOUT.joints) and set(TWO_HANDS_LAYOUT.joints) <= set(clip.layout.joints):
        return convert_clip_layout(_split_hands(convert_clip_layout(clip, TWO_HANDS_LAYOUT)), layout)
    source_indices = _map_source_joints(clip.layout, layout)
    if missing_joints := [joint for joint, indices in zip(layout.joints, source_indices, strict=True) if not indices]:
        suffix = f" and {len(missing_joints) - 4} more" if len(missing_joints) > 4 else ""
        raise IncreharError(
            f"{clip.source} is {clip.layout.name}, which lacks joints that {layout.name} needs: "
            f"{', '.join(missing_joints[:4])}{suffix}. "
            "Record it with a tool that has them, or give it a registry of its own."
        )
    tracked_points = _mask_untracked_joints(clip)
    points = np.stack([tracked_points[:, :, indices].mean(2) for indices in source_indices], 2)
    return _replace_points(clip, points, layout)


def _mask_untracked_joints(clip: Clip) -> Floats:
    return np.where(clip.tracked_mask[..., None], clip.points, np.float32("nan"))


def _replace_points(clip: Clip, points: Floats, layout: Layout) -> Clip:
    return replace(clip, points=points, layout=layout, up=clip.up_axis, confidence=None)


def _pair_hands(clip: Clip) -> Clip:
    """Combine up to two single hands into one person with two hands."""
    if clip.person_count > 2:
        raise IncreharError(f"{clip.source} has {clip.person_count} hands at once. Limit the tracker to two hands.")
    return _replace_points(clip, assign_hand_sides(_mask_untracked_joints(clip).swapaxes(0, 1))[None], TWO_HANDS_LAYOUT)


def _split_hands(clip: Clip) -> Clip:
    hands = np.concatenate(np.split(_mask_untracked_joints(clip), 2, 2))
    is_present = np.isfinite(hands).any((1, 2, 3))
    return _replace_points(clip, hands[is_present] if is_present.any() else hands[:1], ONE_HAND_LAYOUT)


def _fix_hand_swaps(clip: Clip) -> Clip:
    if (
        clip.frame_count == 1
        or not (swaps := np.array([find_swapped_frames(person) for person in _mask_untracked_joints(clip)])).any()
    ):
        return clip
    scores = None if clip.confidence is None else np.stack([*map(swap_hands, clip.confidence, swaps)])
    return replace(clip, points=np.stack([*map(swap_hands, clip.points, swaps)]), confidence=scores)


@cache
def _map_source_joints(source: Layout, target: Layout) -> list[list[int]]:
    """Return, per joint of `target`, the indices in `source` to average. A list is empty if there is no source."""
    source_indices = []
    for joint in target.joints:
        parts = _DERIVED_JOINTS.get(joint, ())
        part_indices = source.find_joint_indices(*parts)
        source_indices.append(
            source.find_joint_indices(joint) or (part_indices if len(part_indices) == len(parts) else [])
        )
    for _ in range(12):  # the longest chain of minor joints
        for start, end in (*target.edges, *(edge[::-1] for edge in target.edges)):
            if not source_indices[end] and _MINOR_JOINT_PATTERN.fullmatch(target.joints[end]):
                source_indices[end] = source_indices[start]
    return source_indices
