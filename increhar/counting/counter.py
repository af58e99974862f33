"""Count one person's repeats of an exercise as the frames arrive. A recording goes through the same code."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from increhar.config.detector_constants import SAMPLES_PER_SECOND
from increhar.counting.exercise import Deviation, Exercise, find_repeats, project_directions
from increhar.counting.sampling import DirectionSampler
from increhar.decoding.repeats import MIN_RISE_SHARE
from increhar.skeleton.arrays import Floats

_MIN_RISE = 0.2  # about in radians of one bone; an idle person and a tracker's jitter stay below it
_MIN_ALIGNMENT = 0.25  # the cosine between a repeat's movement and the demonstration's
_MIN_VIEW_SHARE = 0.4  # of the other view's range during the repeat
_RECENT_REPEATS = 5
_EDGE_SHARE = 0.1  # of its rise, within which a repeat is at rest
_MIN_BUFFER_SAMPLES = 20 * SAMPLES_PER_SECOND
_BUFFER_DEMONSTRATIONS = 4


@dataclass(frozen=True)
class CountedRepeat:
    """One repeat, from frame `start` to frame `end`, exclusive.

    `range` is 1 for the demonstration's range of motion, and `similarity` is from 0 to 1. `deviations` are the angles
    that differ most from the demonstration's, the largest first.
    """

    start: int
    end: int
    seconds: float
    range: float
    similarity: float
    deviations: tuple[Deviation, ...]


class _Candidate(NamedTuple):
    end: int
    negative_rise: float
    view: int
    low: int
    peak: int


class RepeatCounter:
    """A repeat must rise by a share of the person's recent repeats, so a whole set of shallow ones counts too."""

    def __init__(self, exercise: Exercise, fps: float) -> None:
        self._exercise = exercise
        self._fps = fps
        self._sampler = DirectionSampler(exercise.bones, fps, exercise.smoothing)
        self._directions = exercise.views[0].peaks[:0]  # since the last repeat
        self._first_sample = 0
        self._recent_rises = deque[float](maxlen=_RECENT_REPEATS)
        self._max_samples = max(_MIN_BUFFER_SAMPLES, _BUFFER_DEMONSTRATIONS * exercise.sample_count)

    def add_frames(self, first_frame: int, points: Floats, is_ending: bool = False) -> list[CountedRepeat]:
        """Return the repeats that end in the (frames, joints, coordinates) `points`: y up, NaN where missing."""
        directions = self._sampler.add_frames(first_frame, points)
        repeats = []
        for start in range(0, len(directions) + 1, _MIN_BUFFER_SAMPLES // 2):
            end = start + _MIN_BUFFER_SAMPLES // 2
            self._directions = np.concatenate([self._directions, directions[start:end]])
            while candidate := self._find_candidate(is_ending and end > len(directions)):
                repeats.append(self._describe_repeat(candidate))
                self._recent_rises.append(-candidate.negative_rise)
                self._discard_samples(candidate.end)
            if len(self._directions) > self._max_samples:
                self._discard_samples(len(self._directions) - self._max_samples)
                self._recent_rises.clear()  # the next set may be shallower
        return repeats

    def _discard_samples(self, count: int) -> None:
        self._directions = self._directions[count:]
        self._first_sample += count

    def _find_candidate(self, is_ending: bool) -> _Candidate | None:
        """Return the first repeat to end in any view. The last sample is a minimum only at the end of a track."""
        min_rise = max(
            min(_MIN_RISE, MIN_RISE_SHARE * self._exercise.range),
            MIN_RISE_SHARE * float(np.median(self._recent_rises or 0)),
        )
        directions = self._directions
        signals = np.stack([project_directions(directions, view.axis) for view in self._exercise.views])
        candidates = []
        for view, signal in enumerate(signals):
            if len(signal) and np.ptp(signal) > min_rise:
                for low, peak, end in find_repeats(signal, min_rise).tolist():
                    rise = float(signal[peak] - signal[low])
                    if (
                        (is_ending or end < len(signal) - 1)
                        and rise > _MIN_ALIGNMENT * np.linalg.norm(directions[peak] - directions[low])
                        and rise > _MIN_VIEW_SHARE * np.ptp(signals[:, low : end + 1], axis=1).max()
                    ):
                        candidates.append(_Candidate(end, -rise, view, low, peak))
        return min(candidates, default=None)

    def _describe_repeat(self, candidate: _Candidate) -> CountedRepeat:
        """Compare with the more similar view, because either may have counted a symmetric exercise."""
        end, negative_rise, view_index, low, peak = candidate
        exercise = self._exercise
        directions = self._directions[low : end + 1]
        peak -= low
        signal = project_directions(directions, exercise.views[view_index].axis)
        margin = -_EDGE_SHARE * negative_rise
        first = int(np.flatnonzero(signal[:peak] <= signal[0] + margin)[-1])
        last = peak + int(np.flatnonzero(signal[peak:] <= signal[-1] + margin)[0])
        start_frame, end_frame = (self._sampler.to_frame(self._first_sample + low + row) for row in (first, last))
        extent = -negative_rise / exercise.range
        comparisons = (exercise.compare_repeat(directions, peak, view, extent) for view in exercise.views)
        similarity, deviations = max(comparisons, key=lambda comparison: comparison[0])
        seconds = (end_frame + 1 - start_frame) / self._fps
        return CountedRepeat(
            start_frame, end_frame + 1, round(seconds, 3), round(extent, 3),
            round(similarity, 3), deviations,
        )  # fmt: skip
