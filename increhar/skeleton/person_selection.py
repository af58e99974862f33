"""Select the active people in arrays shaped (people, frames, joints, coordinates). Missing joints are NaN."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAX_SWAP_DISTANCE_RATIO = 0.25
_MAX_WRIST_DISTANCE = 5  # from the fingers' centroid, in units of their RMS distance from it
_MIN_FRAME_FRACTION = 0.25  # relative to the person with the most tracked frames
_MIN_MOTION_RATIO = 0.1  # relative to the other person's motion, which is a sum of squares


def has_enough_joints(tracked_mask: Any) -> Any:
    """Return whether enough joints are tracked to form a pose, for an array or tensor shaped (..., joints)."""
    return tracked_mask.sum(-1) >= 2


def is_wrist_at_origin(fingers: Any) -> Any:
    """Return whether the origin is a plausible wrist for `fingers` (..., joints, coordinates).

    `fingers` is an array or tensor with 0 for missing joints. Hand coordinates are often relative to the wrist, which
    then looks like a missing joint.
    """
    count = (abs(fingers).sum(-1) > 0).sum(-1)
    sums = (fingers.sum(-2) ** 2).sum(-1)
    return sums < _MAX_WRIST_DISTANCE**2 * (count * (fingers**2).sum(-1).sum(-1) - sums)


def find_tracked_frames(points: NDArray[np.float32]) -> NDArray[np.intp]:
    """Return the indices of the frames in which any person has a usable pose."""
    return np.flatnonzero(has_enough_joints(np.isfinite(points[..., 0])).any(0))


def select_active_people(points: NDArray[np.float32], max_people: int, is_hands_only: bool = False) -> list[int]:
    """Return the indices of up to `max_people` people with the most motion, excluding briefly tracked ones.

    Of two distant people, a nearly stationary one is dropped as a bystander. If `is_hands_only` is set, translation
    also counts as motion.
    """
    is_visible = has_enough_joints(np.isfinite(points[..., 0]))
    frame_counts = is_visible.sum(1)
    selected = np.flatnonzero(frame_counts >= max(2, _MIN_FRAME_FRACTION * frame_counts.max())).tolist()
    motion_metric = _compute_absolute_motion if is_hands_only else _compute_relative_motion
    measure_motion = cache(lambda person: motion_metric(points[person, is_visible[person]]))
    if len(selected) > max_people:
        selected = sorted(selected, key=measure_motion, reverse=True)[:max_people]
    if len(selected) == 2 and _are_separated(points[selected]):
        return [
            person
            for person in selected
            if measure_motion(person) >= _MIN_MOTION_RATIO * max(map(measure_motion, selected))
        ]
    return selected


def _compute_relative_motion(track: NDArray[np.float32]) -> float:
    """Return the motion of `track` (frames, joints, coordinates) relative to its centroid, so without translation."""
    # Integrate the joints' mean displacement, because their mean position jumps whenever a joint is lost.
    centroid_steps = np.nan_to_num(_compute_nanmean(np.diff(track, axis=0, prepend=track[:1]), 1))
    return _compute_absolute_motion(track - centroid_steps.cumsum(0)[:, None])


def _compute_absolute_motion(track: NDArray[np.float32]) -> float:
    return float(np.nansum(np.square(track - _compute_nanmean(track, 0))))


def _are_separated(pair: NDArray[np.float32]) -> bool:
    """Return whether the gap between two people's motion bounding boxes exceeds half the longest side of either."""
    axes = np.ascontiguousarray(pair.reshape(2, -1, pair.shape[3]).swapaxes(1, 2))
    low = np.fmin.reduce(axes, 2)
    high = np.fmax.reduce(axes, 2)
    return bool(np.linalg.norm((low.max(0) - high.min(0)).clip(0)) > (high - low).max() / 2)


def fix_person_swaps(pair: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return `pair` (2, frames, joints, coordinates) with swaps of the two people's indices undone."""
    frames = np.flatnonzero(np.isfinite(pair[..., 0]).any((0, 2)))
    before = pair[:, frames[:-1]]
    after = pair[:, frames[1:]]
    kept_distance, swapped_distance = (
        _compute_nanmean(np.abs(candidate - before), (0, 2, 3)) for candidate in (after, after[::-1])
    )
    changes = np.bincount(frames[1:], swapped_distance < _MAX_SWAP_DISTANCE_RATIO * kept_distance, pair.shape[1])
    return np.where((changes.cumsum() % 2 == 1)[:, None, None], pair[::-1], pair) if changes.any() else pair


def _compute_nanmean(values: NDArray[np.float32], axis: int | tuple[int, ...]) -> NDArray[np.float32]:
    """Like `np.nanmean`, but without a warning if all values are NaN."""
    is_valid = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(is_valid, values, 0).sum(axis) / is_valid.sum(axis, np.float32)
