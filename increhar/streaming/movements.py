"""Find where a person moves, with no model: the spans between pauses."""

from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from increhar.backends.tracks import TrackBuffer
from increhar.config.detector_constants import SAMPLES_PER_SECOND
from increhar.decoding.resampling import resample_pose
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import Clip
from increhar.skeleton.layout import Layout
from increhar.skeleton.pose_arrays import compute_moving_average

# Lengths are in samples. Distances are in sizes: the joints' RMS distance from their centre, about 0.5 m for a body.
_SMOOTHING = 5
_MOVING_JOINT_SHARE = 0.15  # the fastest joints, whose mean speed is the person's
_MIN_SPEED = 0.5  # sizes a second
_NOISE_FACTOR = 2.0  # on the speed of the calmest tenth of the time
_MIN_DISPLACEMENT = 0.35
_MAX_PAUSE = 7
_MAX_HOLD = 40  # a pause away from the starting pose, such as at the bottom of a squat
_MIN_LENGTH = 8
_MAX_LENGTH = 8 * SAMPLES_PER_SECOND
_PADDING = 4
_SETTLING_SECONDS = 2.2  # after a movement, in which it may continue, or be reported as an event
_SEARCH_INTERVAL_SECONDS = 0.5
_MAX_BUFFER_SECONDS = 20.0


class Movement(NamedTuple):
    """The frames `start` to `end`, exclusive, as (1, frames, joints, coordinates) `points`: y up, NaN if missing."""

    start: int
    end: int
    points: Floats

    def to_clip(self, layout: Layout, fps: float | None, source: str = "movement") -> Clip:
        return Clip(self.points, layout, "y", np.isfinite(self.points[..., 0]).astype(np.float32), fps, source)


def find_movements(points: Floats, fps: float) -> list[tuple[int, int]]:
    """Return the start and end frames of the movements in (1, frames, joints, coordinates) `points`."""
    if np.isfinite(points[..., 0]).any(2).sum() < 2:
        return []
    samples, frames = resample_pose(points, fps / SAMPLES_PER_SECOND)
    padded = np.pad(samples[:, 0, :, :-1], [(_SMOOTHING // 2,) * 2, (0, 0), (0, 0)], "edge")
    poses = compute_moving_average(padded, _SMOOTHING)
    poses /= max(np.median(np.sqrt(poses.var(1).sum(1))), np.float32(1e-9))
    rows = np.arange(len(poses))
    speeds = _measure_distances(poses[(rows + 2).clip(max=rows[-1])], poses[(rows - 2).clip(min=0)])
    speeds *= SAMPLES_PER_SECOND / 4
    is_moving = speeds > np.clip(_NOISE_FACTOR * np.quantile(speeds, 0.1), _MIN_SPEED, 2 * _MIN_SPEED)
    spans: list[list[int]] = []
    for start, end in np.flatnonzero(np.diff(is_moving, prepend=False, append=False)).reshape(-1, 2).tolist():
        pause = start - spans[-1][1] if spans else np.inf
        is_held = pause < _MAX_HOLD and _measure_distances(poses[start], poses[spans[-1][0]]) > 2 * _MIN_DISPLACEMENT
        if pause < _MAX_PAUSE or is_held:
            spans[-1][1] = end
        else:
            spans.append([start, end])
    return [
        (
            int(frames[max(start - _PADDING, 0)]),
            min(int(frames[min(end + _PADDING, len(poses) - 1)]) + 1, points.shape[1]),
        )
        for span in spans
        for start, end in pairwise(_split_long_span(speeds, *span))
        if end - start >= _MIN_LENGTH and _measure_distances(poses[start:end], poses[start]).max() > _MIN_DISPLACEMENT
    ]


def _measure_distances(poses: Floats, other_poses: Floats) -> Floats:
    distances = np.sort(np.linalg.norm(poses - other_poses, axis=-1))
    return distances[..., -max(round(_MOVING_JOINT_SHARE * distances.shape[-1]), 1) :].mean(-1)


def _split_long_span(speeds: Floats, start: int, end: int) -> list[int]:
    """Return the edges of parts of at most `_MAX_LENGTH`, which meet where the person is slowest."""
    edges = [start]
    while end - edges[-1] > _MAX_LENGTH:
        first = edges[-1] + _MAX_LENGTH // 8
        edges.append(first + int(speeds[first : edges[-1] + _MAX_LENGTH].argmin()))
    return [*edges, end]


class _Buffer(NamedTuple):
    first_frame: int
    points: Floats
    searched_frame: int


class MovementFinder:
    """Applies `find_movements` to tracks as they grow, in bounded memory."""

    def __init__(self) -> None:
        self._buffers = WeakKeyDictionary[TrackBuffer, _Buffer]()

    def find_new_movements(self, track: TrackBuffer, fps: float) -> list[Movement]:
        """Return the movements of one person's `track` that have ended since the last call."""
        first = track.frame_indices[0]
        first, points, searched = self._buffers.get(track) or _Buffer(first, track.slice_poses(first, first), first)
        end = track.frame_indices[-1] + 1
        points = np.concatenate([points, track.slice_poses(first + points.shape[1], end)], 1)
        has_ended = track.timeout_frame is not None
        movements = []
        if has_ended or end - searched >= _SEARCH_INTERVAL_SECONDS * fps:
            searched = end
            spans = find_movements(points, fps)
            limit = points.shape[1] - (0 if has_ended else _SETTLING_SECONDS * fps)
            movements = [Movement(first + a, first + b, points[:, a:b].copy()) for a, b in spans if b <= limit]
            last_end = movements[-1].end - first if movements else 0
            discard_count = max(last_end, points.shape[1] - round(_MAX_BUFFER_SECONDS * fps))
            first += discard_count
            points = points[:, discard_count:]
        self._buffers[track] = _Buffer(first, points, searched)
        return movements
