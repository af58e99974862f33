"""An exercise, learned from demonstrations: the direction in which it moves the bones, and what a repeat looks like."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from increhar.config.detector_constants import SAMPLES_PER_SECOND
from increhar.counting.bones import BoneSet
from increhar.counting.sampling import DirectionSampler
from increhar.decoding.dialect import NUMPY_DIALECT
from increhar.decoding.repeats import MIN_RISE_SHARE, define_repeat_finder
from increhar.errors import IncreharError
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import DEFAULT_FPS, Clip
from increhar.skeleton.input_spec import InputSpec
from increhar.skeleton.pose_arrays import mirror_points

MAX_DEMONSTRATIONS = 40
_MAX_SMOOTHING_SAMPLES = 5
_SAMPLES_PER_SMOOTHING = 4  # a demonstration lasts at least this many smoothing windows
_MIN_RANGE = 0.15  # of a demonstration, about in radians of one bone
_MAX_VIEW_CORRELATION = -0.5  # below it, one repeat already includes both sides, as in marching
_PATH_POINTS = 24
_MAX_PATH_SHIFT = 5
_HALF_SIMILARITY_DISTANCE = 0.5
_RANGE_EXPONENT = 0.25
_DEVIATION_COUNT = 3

find_repeats = define_repeat_finder(NUMPY_DIALECT)


@dataclass(frozen=True)
class Deviation:
    """At the furthest point of a repeat, `angle` is bent by `degrees` more than in the demonstration."""

    angle: str
    degrees: float


class ExerciseView(NamedTuple):
    """The demonstrations as they are, or their mirror images."""

    axis: Floats  # (bones * coordinates,), of unit length, from rest towards the furthest point
    paths: Floats  # (repeats, _PATH_POINTS, bones, coordinates)
    peaks: Floats  # (repeats, bones, coordinates), the furthest poses


class Exercise:
    """Learned from `clips`, each with one repeat or several and starting at rest. Errors refer to them as `name`.

    Attributes:
        spec: What recordings are converted to; by default that of the clips.
        range: The demonstrations' median extent along an axis.
        smoothing: The samples over which directions are averaged.
        sample_count: The median length of a demonstration.
    """

    def __init__(self, clips: Sequence[Clip], name: str | None = None, spec: InputSpec | None = None) -> None:
        self.spec = spec or InputSpec.from_clips(clips)
        self.bones = BoneSet.from_layout(self.spec.layout)
        clips = clips[:: -(-len(clips) // MAX_DEMONSTRATIONS)]
        tracks = [(clip.to_network_input(1)[0], clip.fps or DEFAULT_FPS) for clip in clips]
        self.sample_count = round(float(np.median([len(points) / fps for points, fps in tracks])) * SAMPLES_PER_SECOND)
        self.smoothing = min(max(self.sample_count // _SAMPLES_PER_SMOOTHING, 1), _MAX_SMOOTHING_SAMPLES)
        originals, mirror_images = (
            [DirectionSampler(self.bones, fps, self.smoothing).add_frames(0, convert(points)) for points, fps in tracks]
            for convert in (np.asarray, partial(mirror_points, mirror_indices=self.spec.layout.mirror_indices))
        )
        axis = _find_axis(originals)
        signals = [project_directions(directions, axis) for directions in originals]
        self.range = float(np.median([np.ptp(signal) for signal in signals]))
        if self.range < _MIN_RANGE:
            raise IncreharError(
                f"{name or clips[0].source} barely moves any limb, so its repeats cannot be counted. "
                "Use a demonstration that shows one whole repeat."
            )
        self.views = [self._build_view(originals, axis)]
        crossed = [project_directions(directions, axis) for directions in mirror_images]
        first, second = (np.concatenate([signal - signal.mean() for signal in group]) for group in (signals, crossed))
        if first @ second > _MAX_VIEW_CORRELATION * (first @ first):
            self.views.append(self._build_view(mirror_images, _find_axis(mirror_images)))

    def compare_repeat(
        self, directions: Floats, peak: int, view: ExerciseView, extent: float
    ) -> tuple[float, tuple[Deviation, ...]]:
        """Return one repeat's similarity to the nearest demonstration, and the angles that differ most at `peak`.

        `extent` is the repeat's share of the demonstrations' range.
        """
        # Each pose is compared with the nearest one at about the same point of the other path.
        differences = view.paths[:, :, None] - _trace_path(directions)
        distances = np.linalg.norm(differences, axis=4) @ self.bones.weights
        points = np.arange(_PATH_POINTS)
        distances[:, abs(points[:, None] - points) > _MAX_PATH_SHIFT] = np.inf
        totals = distances.min(1).mean(1) + distances.min(2).mean(1)
        expected = self.bones.measure_angles(view.peaks[totals.argmin()])
        deviations = [
            Deviation(name, round(degrees - expected[name], 1))
            for name, degrees in self.bones.measure_angles(directions[peak]).items()
            if name in expected
        ]
        deviations.sort(key=lambda deviation: -abs(deviation.degrees))
        similarity = 0.5 ** (totals.min() / _HALF_SIMILARITY_DISTANCE) * min(extent, 1) ** _RANGE_EXPONENT
        return float(similarity), tuple(deviations[:_DEVIATION_COUNT])

    def _build_view(self, demonstrations: Sequence[Floats], axis: Floats) -> ExerciseView:
        paths = []
        peaks = []
        for directions in demonstrations:
            signal = project_directions(directions, axis)
            repeats = find_repeats(signal, MIN_RISE_SHARE * np.ptp(signal)).tolist()
            for low, peak, end in repeats or [(0, int(signal.argmax()), len(signal) - 1)]:
                paths.append(_trace_path(directions[low : end + 1]))
                peaks.append(directions[peak])
        return ExerciseView(axis, np.array(paths[:MAX_DEMONSTRATIONS]), np.array(peaks[:MAX_DEMONSTRATIONS]))


def project_directions(directions: Floats, axis: Floats) -> Floats:
    return directions.reshape(len(directions), len(axis)) @ axis


def _find_axis(demonstrations: Sequence[Floats]) -> Floats:
    """Return the first principal component, pointing away from the poses that the demonstrations start in."""
    centred = [(directions - directions.mean(0)).reshape(len(directions), -1) for directions in demonstrations]
    rows = np.concatenate(centred)
    axis: Floats = np.linalg.eigh(rows.T @ rows)[1][:, -1]
    return -axis if sum(rows[0] @ axis for rows in centred) > 0 else axis


def _trace_path(directions: Floats) -> Floats:
    """Resample mostly by arc length, and subtract the pose at rest, which differs between people and trackers."""
    steps = np.linalg.norm(np.diff(directions, axis=0, prepend=directions[:1]), axis=(1, 2))
    progress = np.cumsum(steps + steps.mean() / 4 + 1e-9)
    rows = np.interp(np.linspace(progress[0], progress[-1], _PATH_POINTS), progress, np.arange(len(directions)))
    return directions[rows.round().astype(int)] - (directions[0] + directions[-1]) / 2
