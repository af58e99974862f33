"""Multi-person pose estimation on top of a single-person estimator.

Each person has a separate estimator. An idle estimator searches for new people in an image in which all tracked
people are masked out. With one person in view, the result therefore equals that of a single estimator.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from increhar.skeleton.arrays import Floats
from increhar.skeleton.tracker import TRACK_TIMEOUT_SECONDS, PersonTracker, PoseDetections

_SEARCH_INTERVAL_SECONDS = 0.5
_CONFIRMATION_FRAMES = 2  # an additional person is withheld for this long, because most false detections are brief
# MediaPipe's joints.
_BODY_JOINT_COUNT = 33
_HEAD_INDEX = 0
_TORSO_INDICES = [11, 12, 23, 24]
_MASK_MARGIN = 0.3  # around a person's joints, in torso lengths
_MAX_DUPLICATE_DISTANCE = 0.3  # between two estimates of one person's head and shoulders, in torso lengths
_MASK_GREY_LEVEL = 128
_THUMBNAIL_SIZE = 64  # pixels per side
_PIXEL_CHANGE_THRESHOLD = 20  # of 255, for a pixel of the thumbnail
_MIN_CHANGED_FRACTION = 0.005  # of the thumbnail's pixels, to count as motion

# Maps an RGB image and its time in seconds to (joints, columns): x and y in pixels first, visibility last.
SinglePersonEstimator = Callable[[Any, float], Floats]


@dataclass
class _TrackedPerson:
    estimator: SinglePersonEstimator
    pose: Floats
    frames_until_confirmed: int = 0


class MultiPersonEstimator:
    """Estimates and tracks the poses of several people in consecutive images.

    Args:
        estimator_factory: Creates one single-person estimator per call.
        max_people: The maximum number of people to track at once.
        fps: The frame rate of the images.
    """

    def __init__(self, estimator_factory: Callable[[], SinglePersonEstimator], max_people: int, fps: float) -> None:
        self._estimator_factory = estimator_factory
        self._max_people = max_people
        self._fps = fps
        self._people = list[_TrackedPerson]()
        self._idle_estimators = [estimator_factory()]
        self._tracker = PersonTracker(round(TRACK_TIMEOUT_SECONDS * fps))
        self._next_search_time = 0.0
        self._last_search: tuple[Any, list[Floats]] | None = None  # its thumbnail and poses

    def __call__(self, image: Any, frame: int) -> dict[int, Floats]:
        """Return the poses, each (joints, columns), by person ID for the RGB `image` with the frame number `frame`."""
        seconds = frame / self._fps
        # An estimator rejects a repeated timestamp, so one that was just released cannot search in this frame.
        if lost_people := self._update_people(image, seconds):
            self._idle_estimators += [person.estimator for person in lost_people]
            if not all(person.frames_until_confirmed for person in lost_people):
                self._next_search_time = 0
                self._last_search = None
        elif not self._people or (seconds >= self._next_search_time and self._detect_motion(image, seconds)):
            self._search_for_people(image, seconds)
        if not (poses := [person.pose for person in self._people if not person.frames_until_confirmed]):
            return {}
        bodies = np.stack(poses)[:, :_BODY_JOINT_COUNT]
        person_ids = self._tracker.assign_person_ids(
            frame, PoseDetections.from_points(bodies[..., :2], bodies[..., -1]), keep_single_person=True
        )
        return dict(zip(person_ids, poses, strict=True))

    @property
    def _poses(self) -> list[Floats]:
        return [person.pose for person in self._people]

    def _update_people(self, image: Any, seconds: float) -> list[_TrackedPerson]:
        """Return the people whose estimator detects no pose, or has switched to another tracked person."""
        previous_people = self._people
        self._people = []
        lost_people = []
        for person in previous_people:
            other_poses = [
                other.pose for other in previous_people if other is not person and not other.frames_until_confirmed
            ]
            masked_image = _mask_people(image, other_poses, visible_pose=person.pose)
            if not self._try_tracking(person.estimator, masked_image, seconds, person.frames_until_confirmed - 1):
                lost_people.append(person)
        return lost_people

    def _search_for_people(self, image: Any, seconds: float) -> None:
        while len(self._people) < self._max_people:
            estimator = self._idle_estimators.pop() if self._idle_estimators else self._estimator_factory()
            if not self._try_tracking(estimator, _mask_people(image, self._poses), seconds, _CONFIRMATION_FRAMES):
                self._idle_estimators.append(estimator)
                break
            self._next_search_time = seconds + _SEARCH_INTERVAL_SECONDS
            self._last_search = (_make_thumbnail(image), self._poses)

    def _try_tracking(
        self, estimator: SinglePersonEstimator, image: Any, seconds: float, frames_until_confirmed: int
    ) -> bool:
        """Track the person that `estimator` detects. Return False if there is none, or they are already tracked."""
        pose = estimator(image, seconds)
        if not pose.any():
            return False
        if any(_is_same_person(pose, other_pose) for other_pose in self._poses):
            estimator(np.zeros_like(image), seconds + 0.001)  # only an image without the person resets its tracking
            return False
        self._people.append(_TrackedPerson(estimator, pose, max(0, frames_until_confirmed) if self._people else 0))
        return True

    def _detect_motion(self, image: Any, seconds: float) -> bool:
        """Return whether `image` has changed outside the tracked people since the last search; schedule the next."""
        self._next_search_time = seconds + _SEARCH_INTERVAL_SECONDS
        thumbnail = _make_thumbnail(image)
        if self._last_search:
            previous_thumbnail, previous_poses = self._last_search
            scale = _THUMBNAIL_SIZE / np.array(image.shape[1::-1])
            outlines = [_compute_outline(pose) * scale for pose in (*previous_poses, *self._poses)]
            is_background = _draw_mask(thumbnail.shape[:2], outlines) == 0
            has_changed = np.abs(thumbnail - previous_thumbnail).max(-1) > _PIXEL_CHANGE_THRESHOLD
            if (has_changed & is_background).mean() < _MIN_CHANGED_FRACTION:
                return False
        self._last_search = thumbnail, self._poses
        return True


def _mask_people(image: Any, poses: Sequence[Floats], visible_pose: Floats | None = None) -> Any:
    """Return `image` with the regions of `poses` filled with grey, except where they overlap `visible_pose`."""
    import cv2

    if not poses:
        return image
    mask = _draw_mask(image.shape[:2], [_compute_outline(pose) for pose in poses])
    if visible_pose is not None:
        mask &= ~_draw_mask(image.shape[:2], [_compute_outline(visible_pose)])
    return cv2.copyTo(np.full_like(image, _MASK_GREY_LEVEL), mask, image.copy())


def _draw_mask(shape: tuple[int, ...], outlines: Sequence[Any]) -> Any:
    import cv2

    mask = np.zeros(shape, np.uint8)
    for outline in outlines:
        cv2.fillConvexPoly(mask, cv2.convexHull(outline.round().astype(np.int32)), 255)
    return mask


def _compute_outline(pose: Floats) -> Any:
    """Return points whose convex hull contains the person. Occluded joints count, as their estimates are usable."""
    unit_circle = np.exp(2j * np.pi * np.arange(8) / 8)[:, None].view(np.float64)
    return (pose[:_BODY_JOINT_COUNT, None, :2] + _MASK_MARGIN * _measure_torso(pose) * unit_circle).reshape(-1, 2)


def _measure_torso(pose: Floats) -> float:
    """Return the torso's longest side or diagonal, which varies little with the direction that the person faces."""
    corners = pose[_TORSO_INDICES, :2]
    return float(np.linalg.norm(corners[:, None] - corners, axis=-1).max())


def _is_same_person(pose: Floats, other_pose: Floats) -> bool:
    """Compare the head and the shoulders' midpoint; two estimates may differ in left and right, and in the legs."""
    head, left_shoulder, right_shoulder = (pose - other_pose)[[_HEAD_INDEX, *_TORSO_INDICES[:2]], :2]
    distance = (np.linalg.norm(head) + np.linalg.norm((left_shoulder + right_shoulder) / 2)) / 2
    return bool(distance < _MAX_DUPLICATE_DISTANCE * max(_measure_torso(pose), _measure_torso(other_pose)))


def _make_thumbnail(image: Any) -> Any:
    import cv2

    return cv2.resize(image, (_THUMBNAIL_SIZE, _THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA).astype(np.int16)
