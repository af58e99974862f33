"""The detector's training streams: recordings rebuilt from their takes and gaps, and one stitched stream."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from random import Random

import numpy as np
import torch
from numpy.typing import NDArray

from increhar.config.detector_constants import NORMALISER_HISTORY_SAMPLES
from increhar.decoding.resampling import resample_pose
from increhar.networks.stream_normalisation import StreamNormaliser
from increhar.skeleton.arrays import Floats, Indices
from increhar.skeleton.clip import ClipOrigin
from increhar.training.stream_stitching import StreamStitcher, compute_stage_targets

GAP_LABEL = -1
IGNORED_TARGET = -100  # excluded from the loss
_MAX_MISSING_FRAMES = 3  # between two segments that still count as contiguous
_GAP_ANCHOR_INTERVAL = 40  # samples
_CHUNK_SAMPLES = 4096
_PADDING_SAMPLES = 20  # at both ends of a rebuilt recording
_ANCHORED_CROP_FRACTION = 0.75  # Uniformly sampled crops would mostly contain no activity.
_NEW_SEGMENT_WEIGHT = 4.0  # relative to the segments that were stored before this change
_MIN_SAMPLES_FOR_HALF_BATCH = 8000  # Fewer recorded samples fill less than half of a batch, to prevent overfitting.


@dataclass(frozen=True)
class TrainingSegment:
    """A take or a gap to train on.

    Attributes:
        pose: (people, frames, joints, coordinates).
        frames_per_sample: The frames of `pose` per sample of the detector's input.
        label: The class index, or `GAP_LABEL`.
        origin: The segment's location in its recording, if it was extracted from one.
        is_new: Whether the current change added it.
        is_hard_negative: A gap that resembles an activity. It is sampled as often as a take.
        is_still: Whether it is a single pose.
    """

    pose: Floats
    frames_per_sample: float
    label: int
    origin: ClipOrigin | None
    is_new: bool
    is_hard_negative: bool = False
    is_still: bool = False

    @cached_property
    def samples(self) -> Floats:
        """The detector's input, (samples, people, joints, coordinates + absence)."""
        return resample_pose(self.pose[:, :1] if self.is_still else self.pose, self.frames_per_sample)[0]


@dataclass(frozen=True)
class DetectorStreams:
    """All training streams, concatenated.

    Attributes:
        samples: Normalised float16 input, (samples, people, joints, coordinates + absence).
        targets: The output index of each sample, or `IGNORED_TARGET`, (samples,).
        sampling_weights: The probability that a crop is taken around each sample, (samples,).
    """

    samples: torch.Tensor
    targets: Indices
    sampling_weights: NDArray[np.float64]


@dataclass(frozen=True)
class _Stream:
    samples: torch.Tensor
    targets: Indices
    weights: NDArray[np.float64]
    anchors: list[tuple[int, int, float]]  # (index, label, weight) of samples to crop around, mostly the ends of takes


class _LazySegmentSamples(Sequence[Floats]):
    """The samples of `segments`, at one scale and orientation so that different people can be concatenated.

    They are computed on first access, because a stitched stream may use only some of them.
    """

    def __init__(self, segments: Sequence[TrainingSegment], normaliser: StreamNormaliser) -> None:
        self._segments = segments
        self._normaliser = normaliser
        self._cache = dict[int, Floats]()

    def __len__(self) -> int:
        return len(self._segments)

    def __getitem__(self, index: int) -> Floats:  # type: ignore[override]
        if index not in self._cache:
            segment = self._segments[index]
            normaliser = self._normaliser
            samples = torch.tensor(segment.samples)
            _, lateral_axis, size = (measure[:, 0].mean(0) for measure in normaliser.measure_body(samples[..., :-1]))
            samples[..., :-1] = normaliser.rotate_to_face_forwards(
                samples[..., :-1] / size.clamp(min=1e-6), lateral_axis
            )
            self._cache[index] = samples.numpy()
        return self._cache[index]


def build_detector_streams(
    segments: Sequence[TrainingSegment],
    lasting_labels: Collection[int],
    normaliser: StreamNormaliser,
    stitched_take_count: int,
    seed: int,
) -> DetectorStreams:
    """Build the training streams.

    Args:
        segments: The takes and gaps. Those that are contiguous in a recording are also joined as recorded.
        lasting_labels: The classes that have no stages.
        normaliser: The normalisation that the detector uses at inference.
        stitched_take_count: The number of takes to sample for the stitched stream.
        seed: Seeds the stitching.
    """
    recorded_streams = [
        _rebuild_recording(group, lasting_labels, normaliser)
        for group in _group_contiguous_segments([segment for segment in segments if not segment.is_still])
        if any(segment.label == GAP_LABEL for segment in group) or len(group) > 1
    ]
    takes_by_label: dict[int, list[TrainingSegment]] = {}
    for segment in segments:
        takes_by_label.setdefault(segment.label, []).append(segment)
    gaps = takes_by_label.pop(GAP_LABEL, [])
    class_weights = {
        label: sum(_NEW_SEGMENT_WEIGHT if take.is_new else 1 for take in takes) / len(takes)
        for label, takes in takes_by_label.items()
    }
    stitcher = StreamStitcher(Random(seed), lasting_labels)
    samples, targets, take_ends = stitcher.stitch_takes(
        {label: _LazySegmentSamples(takes, normaliser) for label, takes in takes_by_label.items()},
        class_weights,
        _LazySegmentSamples(gaps, normaliser),
        stitched_take_count,
    )
    streams = [
        _Stream(
            _normalise_samples(samples, normaliser), targets, np.ones(len(targets)), [(end, 0, 1) for end in take_ends]
        )
    ]
    recorded_weight = sum(stream.weights.sum() for stream in recorded_streams)
    recorded_fraction = min(recorded_weight / _MIN_SAMPLES_FOR_HALF_BATCH, 1) / 2
    weights = [
        (1 - recorded_fraction) * _compute_sampling_weights(streams),
        *([recorded_fraction * _compute_sampling_weights(recorded_streams)] if recorded_streams else []),
    ]
    streams += recorded_streams
    return DetectorStreams(
        torch.cat([stream.samples for stream in streams]),
        np.concatenate([stream.targets for stream in streams]),
        np.concatenate(weights),
    )


def _normalise_samples(samples: Floats, normaliser: StreamNormaliser) -> torch.Tensor:
    """Normalise in chunks, to bound the memory use."""
    chunks = [(max(start - NORMALISER_HISTORY_SAMPLES, 0), start) for start in range(0, len(samples), _CHUNK_SAMPLES)]
    return torch.cat(
        [
            normaliser(torch.from_numpy(samples[history_start : start + _CHUNK_SAMPLES]))[
                start - history_start :
            ].half()
            for history_start, start in chunks
        ]
    )


def _compute_sampling_weights(streams: Sequence[_Stream]) -> NDArray[np.float64]:
    """Return weights that sum to 1. Among the anchors, all classes have equal weight, except for new segments."""
    weights = np.concatenate([stream.weights for stream in streams])
    weights /= weights.sum()
    offsets = np.cumsum([0, *(len(stream.targets) for stream in streams)]).tolist()
    anchors = [
        (offset + index, label + 1, weight)
        for offset, stream in zip(offsets, streams, strict=False)
        for index, label, weight in stream.anchors
    ]
    if not anchors:
        return weights
    indices, labels, anchor_weights = map(np.array, zip(*anchors, strict=True))
    anchor_weights = anchor_weights / np.bincount(labels)[labels]
    anchor_distribution = np.bincount(indices, anchor_weights / anchor_weights.sum(), len(weights))
    return (1 - _ANCHORED_CROP_FRACTION) * weights + _ANCHORED_CROP_FRACTION * anchor_distribution


def _group_contiguous_segments(segments: Sequence[TrainingSegment]) -> Iterator[list[TrainingSegment]]:
    """Yield the segments that are contiguous in a recording. A segment without an origin is a group by itself."""
    yield from ([segment] for segment in segments if segment.origin is None)
    sorted_pairs = sorted(
        ((segment.origin, segment) for segment in segments if segment.origin),
        key=lambda pair: (pair[0].recording, pair[0].start),
    )
    for _, recording_pairs in groupby(sorted_pairs, lambda pair: pair[0].recording):
        group = list[TrainingSegment]()
        end = 0
        for origin, segment in recording_pairs:
            if group and origin.start > end + _MAX_MISSING_FRAMES:
                yield group
                group = []
            group.append(segment)
            end = max(end, origin.end)
        yield group


def _rebuild_recording(
    segments: Sequence[TrainingSegment], lasting_labels: Collection[int], normaliser: StreamNormaliser
) -> _Stream:
    """Join contiguous `segments` at their original frame offsets."""
    starts = np.array([segment.origin.start if segment.origin else 0 for segment in segments])
    starts -= starts[0]
    stops = starts + [segment.pose.shape[1] for segment in segments]
    person_count, _, *body_shape = segments[0].pose.shape
    pose = np.full((person_count, stops.max(), *body_shape), np.nan, np.float32)
    for segment, start, stop in zip(segments, starts, stops, strict=True):
        pose[:, start:stop] = segment.pose
    samples, frames = resample_pose(pose, segments[0].frames_per_sample)
    targets = np.zeros(len(samples), np.int64)
    weights = np.ones(len(samples))
    anchors = []
    for segment, start, stop in zip(
        segments, np.searchsorted(frames, starts), np.searchsorted(frames, stops), strict=True
    ):
        weight = _NEW_SEGMENT_WEIGHT if segment.is_new else 1
        weights[start:stop] = weight
        if segment.label != GAP_LABEL:
            targets[start:stop] = compute_stage_targets(segment.label, stop - start, segment.label in lasting_labels)
        if segment.label != GAP_LABEL or segment.is_hard_negative:
            anchors.append((_PADDING_SAMPLES + stop - 1, segment.label, weight))
        elif segment.is_new:  # A new gap may correct a false alarm, so the older gaps must not outweigh it.
            anchors += [
                (_PADDING_SAMPLES + index, GAP_LABEL, weight) for index in range(stop - 1, start, -_GAP_ANCHOR_INTERVAL)
            ]
    padded_rows = np.arange(-_PADDING_SAMPLES, len(samples) + _PADDING_SAMPLES).clip(0, len(samples) - 1)
    normalised = _normalise_samples(samples, normaliser)[torch.from_numpy(padded_rows)]
    return _Stream(
        normalised,
        np.pad(targets, _PADDING_SAMPLES, constant_values=IGNORED_TARGET),
        np.pad(weights, _PADDING_SAMPLES),
        anchors,
    )
