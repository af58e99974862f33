"""Reject a reader's result if its poses show that a row of numbers was grouped into the wrong joints."""

from collections.abc import Sequence

import numpy as np

from increhar.errors import IncreharError, Parameter
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import Clip
from increhar.skeleton.layout import Layout

_MAX_SAMPLE_COUNT = 8  # of clips, and of frames in each
_MIN_BONE_COUNT = 12
# Measured on public data: real poses reach 0.86 in single hand shapes, and wrong groupings start at 1.03.
_MAX_BONE_TO_SPREAD_RATIO = 0.95
_MIN_PERIOD_TO_BONE_RATIO = 0.35  # wrong groupings reach 0.29


def validate_joint_grouping(clips: Sequence[Clip], expected_layout: Layout | None, source: str) -> None:
    """Raise `IncreharError` if the `clips` of the file `source` cannot be skeletons of their layout.

    Grouping x, y, z in pairs, for example, mixes the axes. Bones then span the whole pose, while joints two to four
    indices apart, whose axes agree again, are close. Noise alone, as from a poor tracker, has only the first effect.
    """
    layout = clips[0].layout or expected_layout
    if not layout or len(layout.joints) != clips[0].joint_count or len(layout.bones) < _MIN_BONE_COUNT:
        return
    shape = clips[0].points.shape[2:]
    samples = [clip for clip in clips[:: len(clips) // _MAX_SAMPLE_COUNT + 1] if clip.points.shape[2:] == shape]
    poses = np.concatenate([_sample_poses(clip) for clip in samples])
    poses -= np.nansum(poses, 1, keepdims=True) / np.isfinite(poses).sum(1, keepdims=True).clip(1)
    starts, ends = np.transpose(layout.edges)
    bone_length = _compute_median_length(poses[:, starts] - poses[:, ends])
    if not bone_length > _MAX_BONE_TO_SPREAD_RATIO * np.sqrt(2) * _compute_median_length(poses):
        return
    period_length = min(_compute_median_length(poses[:, period:] - poses[:, :-period]) for period in (2, 3, 4))
    if period_length < _MIN_PERIOD_TO_BONE_RATIO * bone_length:
        raise IncreharError(
            f"{source} was read as {shape[0]} joints of {layout.name}, but its bones are then as long as the whole "
            f"pose, so its numbers describe other joints. Pass their layout as {Parameter('layout')}, or pass "
            f"{Parameter('format', clips[0].format)} to skip this check."
        )


def _sample_poses(clip: Clip) -> Floats:
    """Return (poses, joints, coordinates) of the first person, with NaN for missing joints."""
    frames = slice(None, None, clip.frame_count // _MAX_SAMPLE_COUNT + 1)
    return np.where(clip.tracked_mask[0, frames, :, None], clip.points[0, frames], np.float32("nan"))


def _compute_median_length(vectors: Floats) -> float:
    """Return NaN if fewer than `_MIN_BONE_COUNT` of `vectors` are finite."""
    lengths = np.sqrt(np.square(vectors).sum(-1))
    lengths = np.sort(lengths[np.isfinite(lengths)])
    return float(lengths[len(lengths) // 2]) if len(lengths) >= _MIN_BONE_COUNT else np.nan
