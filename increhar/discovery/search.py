"""Find the spans of recordings that resemble a clip."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack
from weakref import WeakKeyDictionary

import numpy as np

from increhar.backends.tracks import PersonId, TrackBuffer
from increhar.config.detector_constants import SAMPLES_PER_SECOND
from increhar.decoding.resampling import resample_pose
from increhar.discovery.context import DiscoveryContext
from increhar.errors import IncreharError, Parameter
from increhar.progress import ProgressTracker, iter_without_progress
from increhar.readers.clip_loader import ClipInputs
from increhar.readers.options import ReadConfig, ReadOptions
from increhar.skeleton.arrays import Floats, Indices
from increhar.skeleton.clip import DEFAULT_FPS, Clip
from increhar.skeleton.input_spec import InputSpec
from increhar.skeleton.span import count_overlap_frames
from increhar.streaming.footage import Footage, iter_footage

if TYPE_CHECKING:
    from increhar.discovery.descriptors import SpanDescriber

MAX_MATCHES = 10_000
MAX_QUERY_SECONDS = 60
_COARSE_LENGTHS = (0.6, 1.0, 1.6)  # relative to the query
_COARSE_STRIDE = 1 / 3  # of a window's length
_MIN_STRIDE_SAMPLES = 6
_FINE_LENGTHS = (0.8, 1.0, 1.25)  # relative to a coarse window
_FINE_SHIFTS = (-1 / 3, 0, 1 / 3)  # of its stride
_MIN_WINDOW_SAMPLES = 4
_REFINEMENT_GAIN = 0.08  # the most that the similarity of a coarse window is expected to rise
_SPEED_COST = 0.1  # per squared log ratio of the lengths
_MIRROR_COST = 0.15  # so that matches on the query's side come first
_MAX_OVERLAP = 0.25  # of the shorter of two matches


@dataclass(frozen=True)
class Match:
    """The frames `start` to `end`, exclusive, of `person` in the recording `source`. `similarity` is at most 1."""

    source: str
    start: int
    end: int
    similarity: float
    person: PersonId
    mirrored: bool
    start_seconds: float | None
    end_seconds: float | None


def search(
    recordings: ClipInputs,
    like: ClipInputs,
    *,
    top: int = 10,
    device: str = "auto",
    progress: ProgressTracker = iter_without_progress,
    **read_options: Unpack[ReadOptions],
) -> list[Match]:
    """Return the `top` spans of `recordings` that are most like the clip `like`, the best first. It needs no registry.

    A match may have half to twice the clip's speed, and be on the other side. `like` may also be several clips of one
    movement. The other arguments are those of `count_repeats`.
    """
    return search_recordings(
        DiscoveryContext(ReadConfig.from_options(read_options), device, progress), recordings, like, top
    )


def search_recordings(context: DiscoveryContext, recordings: ClipInputs, like: ClipInputs, top: int) -> list[Match]:
    if not 1 <= top <= MAX_MATCHES:
        raise IncreharError(f"{Parameter('top')} must be between 1 and {MAX_MATCHES:,}, got {top}.")
    queries = context.create_loader().load_demonstrations(like)
    spec = context.model.spec if context.model else InputSpec.from_clips(queries)
    searcher = _Searcher(context.create_describer(spec), queries, top)
    for footage in iter_footage(recordings, context.create_loader(spec).with_multi_person(), "Searching"):
        searcher.search_footage(footage)
    return searcher.matches


class _Searcher:
    """Scores coarse windows of each part of a track, refines the promising ones, and keeps the `top` matches."""

    def __init__(self, describer: "SpanDescriber", queries: list[Clip], top: int) -> None:
        poses = [clip.to_network_input(1) for clip in queries]
        self._query_frames = float(np.median([pose.shape[1] for pose in poses]))
        self._query_fps = queries[0].fps
        if self._query_frames > MAX_QUERY_SECONDS * (self._query_fps or DEFAULT_FPS):
            raise IncreharError(f"{queries[0].source} lasts over {MAX_QUERY_SECONDS} s. Pass a clip of one movement.")
        centres = np.stack([describer.describe_poses(poses, mirrored).mean(0) for mirrored in (False, True)])
        self._queries = centres / np.linalg.norm(centres, axis=1, keepdims=True)
        self._describer = describer
        self._top = top
        self.matches = list[Match]()

    def search_footage(self, footage: Footage) -> None:
        fps = footage.fps or self._query_fps or DEFAULT_FPS
        query_samples = SAMPLES_PER_SECOND * self._query_frames / (self._query_fps or fps)
        overlap_frames = round(_COARSE_LENGTHS[-1] * query_samples * fps / SAMPLES_PER_SECOND) + 1
        tails = WeakKeyDictionary[TrackBuffer, Floats]()  # the frames before those that a track still has
        for track in footage.iter_tracks():
            end = track.frame_indices[-1] + 1
            points = track.slice_poses(track.frame_indices[0], end)
            points = np.concatenate([tails[track], points], 1) if track in tails else points
            tails[track] = points[:, -overlap_frames:-1]
            samples, frames = resample_pose(points, fps / SAMPLES_PER_SECOND)
            frames = frames + end - points.shape[1]
            matches = []
            for last, length, similarity, mirrored in self._find_windows(samples, query_samples):
                start, stop = int(frames[last - length]), min(int(frames[last - 1]) + 1, end)
                seconds = [round(frame / footage.fps, 3) if footage.fps else None for frame in (start, stop)]
                person = track.person_ids[0]
                matches.append(Match(footage.source, start, stop, round(similarity, 4), person, mirrored, *seconds))
            self._add_matches(matches)

    def _find_windows(self, samples: Floats, query_samples: float) -> list[tuple[int, int, float, bool]]:
        """Return the end, length, similarity and view of the windows that may be among the best."""
        if len(samples) < _MIN_WINDOW_SAMPLES:
            return []
        coarse_lengths = np.multiply(_COARSE_LENGTHS, query_samples).clip(_MIN_WINDOW_SAMPLES, len(samples)).round()
        windows = [
            (end, length, stride)
            for length in sorted({*coarse_lengths.astype(int).tolist()})
            for stride in [max(round(_COARSE_STRIDE * length), _MIN_STRIDE_SAMPLES)]
            for end in range(len(samples), length - 1, -stride)
        ]
        ends, lengths, strides = np.array(windows).T
        scores = self._score_windows(samples, ends, lengths, query_samples).max(1)
        is_open = np.ones(len(scores), bool)
        if len(self.matches) == self._top:
            is_open = scores > self.matches[-1].similarity - _REFINEMENT_GAIN
        rows = list[int]()
        while is_open.any() and len(rows) < 2 * self._top:
            rows.append(row := int(np.where(is_open, scores, -np.inf).argmax()))
            overlaps = np.minimum(ends, ends[row]) - np.maximum(ends - lengths, ends[row] - lengths[row])
            is_open &= overlaps <= np.maximum(lengths, lengths[row]) / 2
        if not rows:
            return []
        factors, shifts = (grid.ravel() for grid in np.meshgrid(_FINE_LENGTHS, _FINE_SHIFTS))
        centres = (ends - lengths / 2)[rows, None] + shifts * strides[rows, None]
        lengths = (lengths[rows, None] * factors).round().astype(int).clip(_MIN_WINDOW_SAMPLES, len(samples)).ravel()
        ends = (centres.ravel() + lengths / 2).round().astype(int).clip(lengths, len(samples))
        scores = self._score_windows(samples, ends, lengths, query_samples)
        return list(
            zip(*(column.tolist() for column in (ends, lengths, scores.max(1), scores.argmax(1) > 0)), strict=True)
        )

    def _score_windows(self, samples: Floats, ends: Indices, lengths: Indices, query_samples: float) -> Floats:
        """Return the (windows, 2) similarities to the query and to its mirror image."""
        similarities = self._describer.describe_windows(samples, ends, lengths) @ self._queries.T
        return similarities - [0, _MIRROR_COST] - _SPEED_COST * np.log(lengths / query_samples)[:, None] ** 2

    def _add_matches(self, matches: list[Match]) -> None:
        by_track: dict[tuple[str, PersonId], list[Match]] = {}
        selected = list[Match]()
        for match in sorted(self.matches + matches, key=lambda match: -match.similarity):
            others = by_track.setdefault((match.source, match.person), [])
            if len(selected) < self._top and not any(
                count_overlap_frames(match, other)
                > _MAX_OVERLAP * min(match.end - match.start, other.end - other.start)
                for other in others
            ):
                others.append(match)
                selected.append(match)
        self.matches = selected
