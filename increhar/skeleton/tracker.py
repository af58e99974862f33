"""Associate pose detections with person IDs, frame by frame."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import MIN_CONFIDENCE
from increhar.skeleton.person_selection import has_enough_joints

MAX_DETECTIONS = 100
MAX_BODY_DISPLACEMENT = 0.5
MAX_HAND_DISPLACEMENT = 2.0
TRACK_TIMEOUT_SECONDS = 3.0  # a person who is untracked for longer gets a new ID
_MIN_DUPLICATE_OVERLAP = 0.6
_MAX_DUPLICATE_WEIGHT_RATIO = 0.6
_DISPLACEMENT_PER_FRAME = 0.05
_NO_MATCH_COST = 1e6


@dataclass(frozen=True)
class PoseDetections:
    """One row per detection. `weights` are the product of size and mean confidence."""

    points: NDArray[np.float64]
    tracked_mask: NDArray[np.bool_]
    centroids: NDArray[np.float64]
    sizes: NDArray[np.float64]
    weights: NDArray[np.float64]

    @classmethod
    def from_points(cls, points: Floats, confidence: Floats) -> Self:
        """Build from `points` (detections, joints, coordinates) and `confidence` (detections, joints; NaN is 1)."""
        confidence = np.where(np.isnan(confidence), 1, confidence)
        mask = (confidence >= MIN_CONFIDENCE) & points.any(-1) & np.isfinite(points).all(-1)
        positions = np.where(mask[..., None], points, 0).astype(np.float64)
        centroids = positions.sum(1) / np.maximum(mask.sum(1), 1)[:, None]
        sizes = 2 * (np.linalg.norm(positions - centroids[:, None], axis=-1) * mask).max(1) + 1e-9
        # False detections, such as furniture, have few confident joints.
        return cls(positions, mask, centroids, sizes, sizes * np.where(mask, np.minimum(confidence, 1), 0).mean(1))

    def __getitem__(self, rows: NDArray[np.intp] | int) -> "PoseDetections":
        return PoseDetections(*(column[rows] for column in vars(self).values()))

    def find_distinct_indices(self) -> NDArray[np.intp]:
        """Return the usable rows of one frame, without weak duplicates inside another detection's bounding box."""
        is_usable = has_enough_joints(self.tracked_mask)
        if len(is_usable) < 2:
            return np.flatnonzero(is_usable)
        points = self.points
        mask = self.tracked_mask
        low = np.where(mask[..., None], points, np.inf).min(1)
        high = np.where(mask[..., None], points, -np.inf).max(1)
        margin = 0.1 * (high - low).clip(0).max(1, keepdims=True)
        is_in_box = ((points >= (low - margin)[:, None, None]) & (points <= (high + margin)[:, None, None])).all(-1)
        is_contained = (is_in_box & mask).sum(2) >= _MIN_DUPLICATE_OVERLAP * mask.sum(1)
        is_weaker = self.weights < _MAX_DUPLICATE_WEIGHT_RATIO * self.weights[:, None]
        return np.flatnonzero(is_usable & ~(is_contained & is_weaker & is_usable[:, None]).any(0))


class PersonTracker:
    """Assigns IDs from 0 in order of appearance. A person untracked for `timeout_frames` gets a new ID.

    `max_displacement` is the maximum movement between frames, in units of the person's size.
    """

    def __init__(self, timeout_frames: int = 90) -> None:
        self.timeout_frames = timeout_frames
        self.max_displacement = MAX_BODY_DISPLACEMENT
        self._last_detections: dict[int, tuple[int, PoseDetections]] = {}
        self._next_person_id = 0

    @property
    def person_ids(self) -> tuple[int, ...]:
        """The IDs of the retained tracks."""
        return tuple(self._last_detections)

    def update_last_detection(self, frame: int, detection: PoseDetections) -> None:
        """Record `detection` for the only tracked person, in a `frame` that skipped `assign_person_ids`."""
        self._last_detections = dict.fromkeys(self._last_detections, (frame, detection))

    def assign_person_ids(self, frame: int, detections: PoseDetections, keep_single_person: bool = False) -> list[int]:
        """Return the ID of each of one frame's `detections`: the nearest last pose within `max_displacement`.

        If `keep_single_person` is set, a single detection matches a single track at any distance.
        """
        active_tracks = [
            (person_id, last)
            for person_id, last in self._last_detections.items()
            if frame - last[0] <= self.timeout_frames
        ]
        self._last_detections = dict(active_tracks[-MAX_DETECTIONS:])
        if keep_single_person and len(self._last_detections) == len(detections.sizes) == 1:
            matched = {0: next(iter(self._last_detections))}
        else:
            matched = self._match_detections(frame, detections) if self._last_detections else {}
        person_ids = []
        for row in range(len(detections.sizes)):
            person_ids.append(matched.get(row, self._next_person_id))
            self._next_person_id += row not in matched
            self._last_detections[person_ids[-1]] = frame, detections[row]
        return person_ids

    def _match_detections(self, frame: int, current: PoseDetections) -> dict[int, int]:
        from scipy.optimize import linear_sum_assignment

        person_ids = list(self._last_detections)
        previous = PoseDetections(
            *map(
                np.array,
                zip(*(vars(detection).values() for _, detection in self._last_detections.values()), strict=True),
            )
        )
        common_mask = previous.tracked_mask[:, None] & current.tracked_mask
        distances = (np.linalg.norm(previous.points[:, None] - current.points, axis=-1) * common_mask).sum(
            -1
        ) / common_mask.sum(-1).clip(1)
        distances = np.where(
            common_mask.any(-1), distances, np.linalg.norm(previous.centroids[:, None] - current.centroids, axis=-1)
        )
        distances /= np.maximum(previous.sizes[:, None], current.sizes)
        slack = _DISPLACEMENT_PER_FRAME * np.array(
            [[frame - last_frame] for last_frame, _ in self._last_detections.values()]
        )
        # At equal distance, the most recently detected person has the lowest cost.
        costs = np.where(distances < self.max_displacement + slack, distances + slack / 5, _NO_MATCH_COST)
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        return {
            int(row): person_ids[track_index] for track_index, row in pairs if costs[track_index, row] < _NO_MATCH_COST
        }
