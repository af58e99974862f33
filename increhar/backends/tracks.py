"""The buffered frames of one track, and the candidate events that are decoded from them."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from increhar.decoding.dialect import NUMPY_DIALECT
from increhar.decoding.stream_step import define_track_timeout
from increhar.skeleton.arrays import Floats

PersonId = int | str


@dataclass(frozen=True)
class Repeat:
    """One repetition of the movement in a take, from frame `start` to frame `end`, exclusive."""

    start: int
    end: int


def compute_track_timeout_frames(fps: float) -> int:
    return int(define_track_timeout(NUMPY_DIALECT)(np.float32(fps)))


@dataclass(eq=False)
class TrackBuffer:
    """The frames in which one person or one pair was detected.

    Each pose is (people, joints, coordinates), with y up and NaN for a missing joint. `timeout_frame` is the frame at
    which the track timed out, or None while it is active.
    """

    person_ids: tuple[PersonId, ...]
    frame_indices: list[int] = field(default_factory=list)
    poses: list[Floats] = field(default_factory=list)
    timeout_frame: int | None = None

    def slice_poses(self, start: int, end: int) -> Floats:
        """Return the frames [start, end) as (people, frames, joints, coordinates), NaN where lost or discarded."""
        rows = slice(bisect_left(self.frame_indices, start), bisect_left(self.frame_indices, end))
        poses = np.full((end - start, *self.poses[0].shape), np.nan, np.float32)
        if frame_indices := self.frame_indices[rows]:
            poses[np.subtract(frame_indices, start)] = self.poses[rows]
        return poses.swapaxes(0, 1)

    def get_report_frame(self, frame: int) -> int:
        """Return the frame count at which a frame-by-frame stream reports a result that is decided at `frame`."""
        index = bisect_left(self.frame_indices, frame)
        return self.frame_indices[index] + 1 if index < len(self.frame_indices) else self.timeout_frame or 0

    def discard_frames_before(self, frame: int) -> None:
        """Delete the frames before `frame`, but always keep the last one."""
        discard_count = min(bisect_left(self.frame_indices, frame), len(self.frame_indices) - 1)
        del self.frame_indices[:discard_count], self.poses[:discard_count]


class CandidateScores(NamedTuple):
    label: str
    confidence: float
    familiarity: float
    mirrored: bool


@dataclass(frozen=True)
class EventCandidate:
    """An event before thresholding."""

    scores: CandidateScores
    start: int
    end: int
    repeats: tuple[Repeat, ...]
    reported_frame: int
