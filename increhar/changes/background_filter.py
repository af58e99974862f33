"""Exclude taught activities from data that is taught as no activity, so that the model does not unlearn them."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from increhar.backends.event_backend import EventBackend
from increhar.backends.loaded_model import LoadedModel
from increhar.changes.detector_migration import load_or_train_detector
from increhar.changes.draft import VersionDraft
from increhar.class_names import GAPS
from increhar.errors import Command
from increhar.evaluation.validation_metrics import RecordingEventCounts
from increhar.model.thresholds import DEFAULT_THRESHOLD, resolve_class_thresholds
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.options import ReadConfig
from increhar.skeleton.clip import DEFAULT_FPS, Clip, strip_frame_range
from increhar.skeleton.span import FrameInterval, Span, count_overlap_frames, iter_uncovered_spans
from increhar.streaming.events import Event, format_timestamp
from increhar.streaming.model_reload import load_event_backend
from increhar.streaming.stream import Stream

_EXCLUSION_MARGIN = 0.15  # an event or a window is excluded if its familiarity exceeds the threshold by this much
_MAX_LISTED_EVENTS = 20
_MAX_COMPARED_EVENTS = 100
_PADDING_SECONDS = 0.5  # on each side of an excluded event

_EventEntry = tuple[float, str, int, str]  # familiarity, recording name, start frame, and a line for the notes


class RecognisedSpan(NamedTuple):
    """The frame range [`start`, `end`) of a recording, with the classifier's result for it."""

    start: int
    end: int
    label: str
    familiarity: float


class BackgroundFilter:
    """Recognises activities with the draft's base version. `notes` lists the events that it has classified."""

    def __init__(self, draft: VersionDraft) -> None:
        self._draft = draft
        self._excluded_events = list[_EventEntry]()
        self._excluded_clips = list[tuple[str, Clip]]()  # each with its label
        self._false_alarms = list[tuple[str, Event, _EventEntry]]()  # each with the digest of its recording

    @cached_property
    def model(self) -> LoadedModel:
        assert self._draft.base_snapshot
        return LoadedModel(self._draft.base_snapshot, self._draft.options.device, load_or_train_detector)

    def detect_events(self, recording: Clip) -> list[Event]:
        """Return every event that the detector proposes in `recording`, at threshold 0."""
        return self._process_recording(self._load_base_backend(), recording, 0)

    def classify_windows(self, windows: Sequence[tuple[FrameInterval, Clip]]) -> list[RecognisedSpan]:
        """Return the classifier's result for each window, which is given as its span in a recording and its clip."""
        if not windows:
            return []
        outputs = self.model.compute_outputs([clip for _, clip in windows])
        class_names = self.model.classes.class_names
        labels = outputs.probabilities.argmax(1).tolist()
        familiarities = np.nan_to_num(outputs.familiarity).tolist()
        return [
            RecognisedSpan(span.start, span.end, class_names[label], familiarity)
            for (span, _), label, familiarity in zip(windows, labels, familiarities, strict=True)
        ]

    def select_excluded_spans(self, recording: Clip, events: Sequence[Event]) -> list[Span]:
        """Return the padded spans of the `events` with high familiarity. The others count as false alarms."""
        spans = []
        for event in events:
            if self._is_confident(event):
                spans.append(self._exclude_span(recording, event))
            elif event.familiarity >= self._thresholds[event.label]:
                self._false_alarms.append((recording.digest, event, _describe_span(recording, event)))
        return spans

    def select_excluded_windows(self, recording: Clip, windows: Sequence[RecognisedSpan]) -> list[Span]:
        """Return the padded spans of the `windows` with high familiarity: activities that the detector missed.

        Of windows that overlap, only the most familiar one is returned.
        """
        spans = list[Span]()
        for window in sorted(filter(self._is_confident, windows), key=lambda window: -window.familiarity):
            if not any(count_overlap_frames(window, span) for span in spans):
                spans.append(self._exclude_span(recording, window))
        self._false_alarms = [
            (digest, event, entry)
            for digest, event, entry in self._false_alarms
            if digest != recording.digest or not any(count_overlap_frames(event, span) for span in spans)
        ]
        return spans

    def compare_excluded_events(self) -> RecordingEventCounts | None:
        """Count the excluded activities that give their event before and after the change, once the draft is trained.

        They are performed by the people in the recordings, so a harmful background affects them before it affects the
        held-out clips. Return None if nothing was excluded.
        """
        if not self._excluded_clips:
            return None

        from increhar.changes.event_validation import load_draft_backend

        before, after = (
            Counter(
                label
                for label, clip in self._excluded_clips
                if any(event.label == label for event in self._process_recording(backend, clip))
            )
            for backend in (self._load_base_backend(), load_draft_backend(self._draft))
        )
        return RecordingEventCounts(len(self._excluded_clips), before.total(), after.total(), dict(before - after))

    def filter_gaps(self, gaps: Sequence[Clip], labelled_classes: Collection[str]) -> list[Clip]:
        """Cut the taught activities out of `gaps`, except the `labelled_classes`, which the user has marked."""
        base = self._draft.base_snapshot
        if not (base and base.state.recipe.has_detector and {*base.state.activity_names} - {*labelled_classes}):
            return list(gaps)
        stored_digests = {record.digest for record in base.load_records(GAPS)}
        kept = [gap for gap in gaps if gap.digest in stored_digests]
        for pieces in _group_contiguous_gaps([gap for gap in gaps if gap.digest not in stored_digests]):
            joined = _concatenate_gaps(pieces)
            start = 0
            events = [event for event in self.detect_events(joined) if event.label not in labelled_classes]
            spans = self.select_excluded_spans(joined, events)
            for piece in pieces:
                free_spans = iter_uncovered_spans(spans, Span(start, start + piece.frame_count))
                kept += [piece.extract_segment(span.start - start, span.end - start) for span in free_spans]
                start += piece.frame_count
        return kept

    @property
    def notes(self) -> list[str]:
        notes = []
        if self._excluded_events:
            title = "These look like taught activities, so they were not taught as background:"
            advice = (
                "If they are false alarms, put a label file of the same name beside the recording. It lists the real "
                f"events, or has only the header start,end,label. Then repeat with {Command('add_background')}."
            )
            notes.append("\n".join([title, *_format_event_list(self._excluded_events), advice]))
        if self._false_alarms:
            title = "These less familiar events were taught as false alarms. If one was real, roll back:"
            notes.append("\n".join([title, *_format_event_list([entry for *_, entry in self._false_alarms])]))
        return notes

    @cached_property
    def _thresholds(self) -> dict[str, float]:
        return resolve_class_thresholds({}, self.model.classes)

    def _is_confident(self, span: Event | RecognisedSpan) -> bool:
        return span.familiarity >= min(self._thresholds[span.label], DEFAULT_THRESHOLD) + _EXCLUSION_MARGIN

    def _exclude_span(self, recording: Clip, span: Event | RecognisedSpan) -> Span:
        """Record `span` for the notes and the scores, and return it with padding."""
        padding = round(_PADDING_SECONDS * (recording.fps or DEFAULT_FPS))
        padded = Span(max(span.start - padding, 0), span.end + padding)
        self._excluded_events.append(_describe_span(recording, span))
        if len(self._excluded_clips) < _MAX_COMPARED_EVENTS:
            self._excluded_clips.append((span.label, recording.extract_segment(padded.start, padded.end)))
        return padded

    def _load_base_backend(self) -> EventBackend:
        return load_event_backend(self.model, self._draft.options.progress)

    def _process_recording(self, backend: EventBackend, recording: Clip, threshold: float | None = None) -> list[Event]:
        """Return the events of `recording`. `threshold`, unless None, replaces that of every class."""
        loader = ClipLoader(ReadConfig(), self.model.spec)
        thresholds = {} if threshold is None else dict.fromkeys(backend.classes.activity_names, threshold)
        return Stream(backend, loader, recording.fps, thresholds).process_recording(recording)


def _describe_span(recording: Clip, span: Event | RecognisedSpan) -> _EventEntry:
    fps = recording.fps
    frame_offset = recording.origin.start if recording.origin else 0
    name = strip_frame_range(recording.name) if recording.origin else recording.name
    frames = frame_offset + span.start, frame_offset + span.end
    time_range = " to ".join(format_timestamp(frame, frame / fps if fps else None) for frame in frames)
    return span.familiarity, name, frames[0], f"  {span.label} in {name}, {time_range}"


def _format_event_list(entries: Sequence[_EventEntry]) -> list[str]:
    """Return the lines of the _MAX_LISTED_EVENTS most familiar `entries`, sorted by recording and start frame."""
    listed = sorted(entries, reverse=True)[:_MAX_LISTED_EVENTS]
    lines = [line for *_, line in sorted(listed, key=lambda entry: entry[1:])]
    return lines + [f"  and {len(entries) - len(listed)} more"] * (len(entries) > len(listed))


def _group_contiguous_gaps(gaps: Sequence[Clip]) -> Iterator[list[Clip]]:
    """Yield runs of gaps that are adjacent in one recording and have the same person count."""
    group = list[Clip]()
    previous_end = None
    for origin, gap in sorted(
        ((gap.origin, gap) for gap in gaps if gap.origin), key=lambda pair: (pair[0].recording, pair[0].start)
    ):
        if group and previous_end != (origin.recording, origin.start, gap.person_count):
            yield group
            group = []
        group.append(gap)
        previous_end = origin.recording, origin.end, gap.person_count
    yield from filter(None, [group])


def _concatenate_gaps(pieces: Sequence[Clip]) -> Clip:
    points = [np.where(piece.tracked_mask[..., None], piece.points, np.float32("nan")) for piece in pieces]
    return replace(pieces[0], points=np.concatenate(points, 1), confidence=None)
