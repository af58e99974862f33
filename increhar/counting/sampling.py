"""Convert the frames of one person, as they arrive, to smoothed bone directions at a constant rate."""

import numpy as np

from increhar.config.detector_constants import SAMPLES_PER_SECOND
from increhar.counting.bones import BoneSet
from increhar.decoding.dialect import NUMPY_DIALECT
from increhar.decoding.resampling import TICKS_PER_FRAME, create_absent_frame, define_resampler
from increhar.skeleton.arrays import Floats
from increhar.skeleton.person_selection import has_enough_joints
from increhar.skeleton.pose_arrays import compute_moving_average


class DirectionSampler:
    """Each sample is the mean of the last `window` ones. The result does not depend on how frames are split."""

    def __init__(self, bones: BoneSet, fps: float, window: int) -> None:
        self._bones = bones
        self._window = window
        self._frames_per_sample = fps / SAMPLES_PER_SECOND
        self._first_frame = -1
        self._last_frame = -1
        self._last_pose: Floats | None = None
        self._recent_directions: Floats | None = None

    def to_frame(self, sample_index: int) -> int:
        """Return the frame in the middle of a sample's window."""
        return self._first_frame + round(max(sample_index - (self._window - 1) / 2, 0) * self._frames_per_sample)

    def add_frames(self, first_frame: int, points: Floats) -> Floats:
        """Return the (samples, bones, coordinates) that the (frames, joints, coordinates) `points` complete."""
        rows = np.flatnonzero(has_enough_joints(np.isfinite(points[..., 0])))
        if not len(rows):
            return np.empty((0, len(self._bones.weights), points.shape[2]), np.float32)
        if self._last_pose is None:
            self._first_frame = first_frame + int(rows[0])
            self._last_pose = create_absent_frame(1, *points.shape[1:])
        frame_numbers = np.append(self._last_frame, rows + first_frame - self._first_frame)
        samples, last_pose = define_resampler(NUMPY_DIALECT, 1, *points.shape[1:])(
            self._last_pose, frame_numbers, points[rows, None], round(self._frames_per_sample * TICKS_PER_FRAME)
        )
        # A joint that is lost keeps its last position, but one that has never been seen has none.
        was_seen = np.isfinite(self._last_pose[..., :1])[0] | np.logical_or.accumulate(samples[:, 0, :, -1:] == 0)
        directions = self._bones.measure_directions(np.where(was_seen, samples[:, 0, :, :-1], np.float32("nan")))
        self._last_frame = int(frame_numbers[-1])
        self._last_pose = last_pose
        if self._recent_directions is None:
            self._recent_directions = np.repeat(directions[:1], self._window - 1, 0)
        padded = np.concatenate([self._recent_directions, directions])
        self._recent_directions = padded[len(directions) :]
        return compute_moving_average(padded, self._window)
