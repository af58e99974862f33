"""Match detected events to the spans of labelled recordings, and compute detection metrics."""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from increhar.backends.tracks import PersonId
from increhar.skeleton.arrays import Mask
from increhar.skeleton.span import FrameInterval, Span, compute_iou
from increhar.streaming.events import Event
from increhar.streaming.updates import CurrentActivity

MIN_EVENT_IOU = 0.5


@dataclass(frozen=True)
class EventMatch:
    """An event, or one of its repeats. `truth` is the matched span, or None for a false positive."""

    event: Event
    start: int
    end: int
    truth: Span | None


@dataclass(frozen=True)
class Timeline:
    """The true spans and detections of one recording. `detections` are not yet filtered by the class `thresholds`.

    `correct_frames` counts the frames whose current activity is right.
    """

    source: str
    frames: int
    fps: float | None
    truths: list[Span]
    detections: list[EventMatch]
    thresholds: Mapping[str, float]
    correct_frames: int = 0

    @property
    def reported(self) -> list[EventMatch]:
        """The detections whose familiarity reaches the threshold of their class."""
        return [match for match in self.detections if match.event.familiarity >= self.thresholds[match.event.label]]


@dataclass(frozen=True)
class EventMetrics:
    """Detection metrics. `f1`, `precision` and the recalls are in [0, 1].

    `spans` counts the true spans, `found` the true positives and `false` the false positives. `median_delay` is the
    time in seconds from a span's end to its report. `threshold` is the lowest one that keeps false positives within the
    requested rate, and `recall_at_threshold` is the recall there. Metrics that depend on time are None if a recording
    has no frame rate.
    """

    spans: int
    found: int
    false: int
    f1: float | None
    precision: float | None
    recall: float | None
    false_per_hour: float | None
    median_delay: float | None
    threshold: float | None
    recall_at_threshold: float | None

    @classmethod
    def from_timelines(
        cls,
        timelines: Sequence[Timeline],
        labels: Collection[str],
        max_false_per_hour: float,
        **subclass_fields: object,
    ) -> Self:
        """Compute the metrics over the classes in `labels`. `max_false_per_hour` determines `threshold`."""
        span_count = sum(span.label in labels for timeline in timelines for span in timeline.truths)
        reported = [
            (timeline, match) for timeline in timelines for match in timeline.reported if match.event.label in labels
        ]
        true_positive_count = sum(match.truth is not None for _, match in reported)
        false_positive_count = len(reported) - true_positive_count
        hours = _compute_total_hours(timelines)
        delays = [
            (match.event.reported - match.truth.end) / timeline.fps
            for timeline, match in reported
            if match.truth and timeline.fps
        ]
        threshold = None
        recall = None
        if hours:
            detections = [
                match for timeline in timelines for match in timeline.detections if match.event.label in labels
            ]
            threshold = _compute_min_threshold(
                [match.event.familiarity for match in detections if not match.truth], int(max_false_per_hour * hours)
            )
            recall = _divide_or_none(
                sum(bool(match.truth) and match.event.familiarity >= threshold for match in detections), span_count
            )
        return cls(
            spans=span_count,
            found=true_positive_count,
            false=false_positive_count,
            f1=_divide_or_none(2 * true_positive_count, span_count + len(reported)),
            precision=_divide_or_none(true_positive_count, len(reported)),
            recall=_divide_or_none(true_positive_count, span_count),
            false_per_hour=_divide_or_none(false_positive_count, hours),
            median_delay=statistics.median(delays) if delays else None,
            threshold=threshold,
            recall_at_threshold=recall,
            **subclass_fields,
        )


@dataclass(frozen=True)
class EventEvaluation(EventMetrics):
    """Metrics over all classes and `per_class`. `taught_recordings` counts the excluded training recordings.

    `frame_accuracy` is the share of frames whose current activity is right.
    """

    frame_accuracy: float | None
    per_class: dict[str, EventMetrics]
    recordings: int
    hours: float | None
    false_per_hour_wanted: float
    taught_recordings: int


def score_events(
    timelines: Sequence[Timeline], classes: Sequence[str], max_false_per_hour: float, taught_recording_count: int
) -> EventEvaluation:
    """Compute the overall and per-class detection metrics of `classes` on `timelines`."""
    return EventEvaluation.from_timelines(
        timelines,
        classes,
        max_false_per_hour,
        frame_accuracy=_divide_or_none(
            sum(timeline.correct_frames for timeline in timelines), sum(timeline.frames for timeline in timelines)
        ),
        per_class={name: EventMetrics.from_timelines(timelines, [name], max_false_per_hour) for name in classes},
        recordings=len(timelines),
        hours=_compute_total_hours(timelines),
        false_per_hour_wanted=max_false_per_hour,
        taught_recordings=taught_recording_count,
    )


def match_events(events: Iterable[Event], true_spans: Iterable[Span]) -> list[EventMatch]:
    """Greedily match `events` to `true_spans` in descending familiarity, and return the matches by start frame.

    A label file may have one span per event or one per repeat. An event is split into its repeats if that matches more
    spans.
    """
    unmatched_spans = list(true_spans)
    detections = []

    def match_interval(event: Event, interval: FrameInterval) -> EventMatch:
        candidates = [
            span
            for span in unmatched_spans
            if span.label == event.label and compute_iou(span, interval) >= MIN_EVENT_IOU
        ]
        if truth := max(candidates, key=lambda span: compute_iou(span, interval), default=None):
            unmatched_spans.remove(truth)
        return EventMatch(event, interval.start, interval.end, truth)

    for event in sorted(events, key=lambda event: -event.familiarity):
        overlapping_spans = [
            span for span in unmatched_spans if span.label == event.label and compute_iou(span, event) > 0
        ]
        segmentations: list[list[FrameInterval]] = [[event], list(event.repeats)]
        intervals = max(
            segmentations,
            key=lambda segmentation: sum(
                compute_iou(span, interval) >= MIN_EVENT_IOU for span in overlapping_spans for interval in segmentation
            ),
        )
        detections += [match_interval(event, interval) for interval in intervals]
    return sorted(detections, key=lambda match: match.start)


def count_correct_frames(changes: Sequence[CurrentActivity], true_spans: Iterable[Span], frame_count: int) -> int:
    """Count the frames in which someone's activity is that of a span, or in which there is neither of the two.

    `changes` are in order, and `true_spans` are those of taught classes.
    """
    predicted = defaultdict[str | None, Mask](lambda: np.zeros(frame_count, bool))
    ends: dict[PersonId, int] = {}
    for change in reversed(changes):
        predicted[change.label][change.frame : ends.get(change.person, frame_count)] = True
        ends[change.person] = change.frame
    predicted.pop(None, None)
    is_correct = ~np.any([np.zeros(frame_count, bool), *predicted.values()], 0)
    is_detected = np.zeros(frame_count, bool)
    for span in true_spans:
        is_correct[span.start : span.end] = False
        is_detected[span.start : span.end] |= predicted[span.label][span.start : span.end]
    return int((is_correct | is_detected).sum())


def _compute_min_threshold(false_familiarities: list[float], max_false_count: int) -> float:
    """Return the lowest threshold, to three decimals, that passes at most `max_false_count` false positives."""
    if len(false_familiarities) <= max_false_count:
        return 0.0
    return min(math.floor(1000 * sorted(false_familiarities)[-1 - max_false_count] + 1) / 1000, 1)


def _compute_total_hours(timelines: Sequence[Timeline]) -> float | None:
    if not all(timeline.fps for timeline in timelines):
        return None
    return sum(timeline.frames / timeline.fps for timeline in timelines if timeline.fps) / 3600


def _divide_or_none(numerator: float, denominator: float | None) -> float | None:
    return numerator / denominator if denominator else None
