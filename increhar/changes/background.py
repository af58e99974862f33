"""Teach the background class from recordings that should give no event."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from increhar.changes.background_filter import BackgroundFilter
from increhar.changes.clip_storage import store_class_clips, store_gaps
from increhar.changes.draft import Change, ChangeConfig, VersionDraft, open_draft
from increhar.class_names import BACKGROUND, GAPS
from increhar.errors import IncreharError
from increhar.readers.clip_loader import ClipInputs, ClipLike, ClipLoader, to_clip_inputs
from increhar.readers.labelled_data import (
    extract_gaps,
    extract_span_clip,
    iter_recordings,
    load_single_recording,
    read_labelled_recordings,
)
from increhar.readers.options import PathLike, ReadConfig
from increhar.readers.tables.label_files import read_label_file
from increhar.skeleton.clip import Clip, ClipOrigin
from increhar.skeleton.span import FrameInterval, Span, compute_iou, count_overlap_frames, iter_uncovered_spans
from increhar.store.clip_records import group_origins_by_recording, sample_records
from increhar.store.state import MIN_BACKGROUND_WINDOWS, UNASSIGNED_CLUSTER, ModelState
from increhar_registry import Registry

_MAX_CANDIDATE_WINDOWS = 2000  # per recording
# For each pass: whether windows are ordered by score or at random, the IoU above which two are duplicates, and the
# total selected by the end of the pass. The last lets a short recording fill its quota around its false alarms.
_SELECTION_PASSES = ((True, 0.6, 130), (False, 0.6, 200), (True, 0.9, 200))
# No frame is in more windows than this, so that one movement in a recording cannot dominate the background.
MAX_WINDOWS_PER_FRAME = 3
_COMPARISON_FRAMES = 8  # windows and takes are resampled to this length to measure their distance
_NO_NEW_BACKGROUND = (
    "There is no new background: it was taught already, or too little of it is free of taught activities. "
    "Pass a longer recording."
)

type _ScoredWindow = tuple[Clip, float]


class BackgroundRecording(NamedTuple):
    """A recording to teach as background, except for `excluded_spans`.

    Unless it `is_fully_labelled`, so are events and windows that the model confidently recognises as a taught activity.
    """

    recording: Clip
    excluded_spans: Sequence[FrameInterval]
    is_fully_labelled: bool


def add_background(
    registry: Registry, inputs: ClipInputs, times: PathLike | None, read_config: ReadConfig, config: ChangeConfig
) -> Change:
    """Commit a version with `inputs` as background. The label file `times` lists spans of one recording to exclude."""
    with open_draft(registry, config) as draft:
        loader = ClipLoader(read_config, draft.spec, config.progress)
        if times:
            recording = load_single_recording(inputs, loader)
            spans = read_label_file(Path(times), recording)
            return teach_background(draft, [BackgroundRecording(recording, spans, is_fully_labelled=False)])
        recordings = (recording for item in to_clip_inputs(inputs) for recording in _read_recordings(item, loader))
        return teach_background(draft, recordings)


def teach_background(draft: VersionDraft, recordings: Iterable[BackgroundRecording]) -> Change:
    """Store `recordings` in `draft`, retrain the background's expert, and commit."""
    background_filter = BackgroundFilter(draft)
    if not store_background(draft, recordings, background_filter):
        raise IncreharError(" ".join([_NO_NEW_BACKGROUND, *background_filter.notes]))

    from increhar.changes.fitting import fit_incremental_update

    fit_incremental_update(draft, {draft.state.classes[BACKGROUND].cluster} - {UNASSIGNED_CLUSTER})
    return draft.commit_version(
        "add-background", recording_events=background_filter.compare_excluded_events(), notes=background_filter.notes
    )


def store_background(
    draft: VersionDraft, recordings: Iterable[BackgroundRecording], background_filter: BackgroundFilter
) -> int:
    """Store all non-excluded frames as gaps for the detector, and a selection of windows as clips for the experts.

    The selection is the windows with the highest familiarity, and some random ones. Return the number of new windows.
    """
    generator = np.random.default_rng(draft.options.seed)
    gaps = list[Clip]()
    selected: list[_ScoredWindow] = []
    background_filter.model.require_arbiter("Background")
    take_origins = [
        record.origin for name in draft.state.activity_names for record in draft.load_records(name) if record.origin
    ]
    stored_origins = [record.origin for record in draft.load_records(BACKGROUND) if record.origin]
    for recording, excluded, is_fully_labelled in recordings:
        excluded = [*excluded, *(origin for origin in take_origins if origin.recording == recording.digest)]
        events = [event for event in background_filter.detect_events(recording) if not _has_overlap(event, excluded)]
        excluded += [] if is_fully_labelled else background_filter.select_excluded_spans(recording, events)
        # The window of a false alarm gets the event's familiarity as a bonus, so that it outranks random windows.
        windows = [(span, 0.0) for span in _sample_windows(draft.state, recording, excluded, generator)]
        windows += [
            (repeat, event.familiarity)
            for event in events
            for repeat in event.repeats
            if not _has_overlap(repeat, excluded)
        ]
        usable = [
            (span, clip, bonus) for span, bonus in windows if (clip := extract_span_clip(recording, span)).is_usable
        ]
        results = background_filter.classify_windows([(span, clip) for span, clip, _ in usable])
        excluded += [] if is_fully_labelled else background_filter.select_excluded_windows(recording, results)
        scored = [
            (clip, bonus + result.familiarity)
            for (span, clip, bonus), result in zip(usable, results, strict=True)
            if not _has_overlap(span, excluded)
        ]
        selected = _select_windows(selected + scored, generator, stored_origins)
        gaps += extract_gaps(recording, excluded)
    store_gaps(draft, gaps)
    return _store_windows(draft, [clip for clip, _ in selected])


def generate_background_from_gaps(draft: VersionDraft) -> None:
    """Give a draft with a single activity a second class: background windows cut from its gaps.

    Only the half of the windows farthest from the takes is used, because people rehearse between takes.
    """
    import torch

    from increhar.networks.clip_normalisation import ClipNormaliser

    state = draft.state
    generator = np.random.default_rng(draft.options.seed)
    gaps = draft.load_clips(draft.load_records(GAPS))
    (name,) = state.activity_names
    windows_per_gap = -(-_MAX_CANDIDATE_WINDOWS // max(len(gaps), 1))
    windows = [
        gap.extract_segment(span.start, span.end)
        for gap in gaps
        for span in _sample_windows(state, gap, [], generator, windows_per_gap, min_length_ratio=0)
    ]
    if windows := [clip for clip in windows if clip.is_usable]:
        normaliser = ClipNormaliser(draft.spec.layout, state.recipe)
        takes = draft.load_clips(sample_records(draft.load_records(name), _MAX_CANDIDATE_WINDOWS))
        window_rows, take_rows = (
            normaliser.normalise_poses([clip.to_network_input(1) for clip in clips], _COMPARISON_FRAMES, 1).flatten(1)
            for clips in (windows, takes)
        )
        farthest_first = torch.cdist(window_rows, take_rows).amin(1).argsort(descending=True, stable=True).tolist()
        windows = [windows[row] for row in farthest_first[: max(len(windows) // 2, MIN_BACKGROUND_WINDOWS)]]
    selected = _select_windows([(clip, generator.random()) for clip in windows], generator)
    if not _store_windows(draft, [clip for clip, _ in selected]):
        raise IncreharError(
            "One class is enough only if a person is in view between its takes. Add clips of a second class."
        )


def _read_recordings(source: ClipLike, loader: ClipLoader) -> Iterable[BackgroundRecording]:
    if isinstance(source, str | os.PathLike) and (labelled := read_labelled_recordings(Path(source), loader)):
        return [BackgroundRecording(recording.clip, recording.spans, is_fully_labelled=True) for recording in labelled]
    return (BackgroundRecording(clip, [], is_fully_labelled=False) for clip in iter_recordings([source], loader))


def _has_overlap(interval: FrameInterval, spans: Sequence[FrameInterval]) -> bool:
    return any(count_overlap_frames(interval, span) for span in spans)


def _store_windows(draft: VersionDraft, windows: Sequence[Clip]) -> int:
    """Store the new `windows` as background clips and return their count, or 0 if they are too few for a class."""
    stored = draft.load_records_by_digest()
    clips = {clip.digest: clip for clip in windows if clip.digest not in stored}
    if not clips or len(clips) + len(draft.load_records(BACKGROUND)) < MIN_BACKGROUND_WINDOWS:
        return 0
    retired_digests = draft.load_retired_digests() if draft.base_snapshot else ()
    store_class_clips(draft, BACKGROUND, list(clips.values()), retired_digests)
    return len(clips)


def _sample_windows(
    state: ModelState,
    recording: Clip,
    excluded: Sequence[FrameInterval],
    generator: np.random.Generator,
    max_windows: int = _MAX_CANDIDATE_WINDOWS,
    min_length_ratio: float = 0.5,
) -> list[FrameInterval]:
    """Sample windows outside `excluded` that are as long as the taught clips.

    A window that does not fit its free span is shortened, to no less than `min_length_ratio` of its target length.
    """
    free_spans = list(iter_uncovered_spans(excluded, Span(0, recording.frame_count)))
    if not free_spans:
        return []
    span_lengths = np.array([span.end - span.start for span in free_spans])
    classes = [state.classes[name] for name in state.activity_names]
    window_count = min(max_windows, -(-int(span_lengths.sum()) // 2))
    windows = set[Span]()
    for index in generator.choice(len(free_spans), window_count, p=span_lengths / span_lengths.sum()):
        stored = classes[generator.integers(len(classes))]
        fps_ratio = recording.fps / stored.fps if recording.fps and stored.fps else 1
        target_length = generator.uniform(*stored.frames) * fps_ratio
        if (length := min(round(target_length), int(span_lengths[index]))) >= min_length_ratio * target_length:
            start = free_spans[index].start + int(generator.integers(span_lengths[index] - length + 1))
            windows.add(Span(start, start + length))
    return sorted(windows, key=lambda span: (span.start, span.end))


def _select_windows(
    windows: list[_ScoredWindow], generator: np.random.Generator, stored_origins: Sequence[ClipOrigin] = ()
) -> list[_ScoredWindow]:
    """Select windows greedily in the _SELECTION_PASSES, up to MAX_WINDOWS_PER_FRAME with those at `stored_origins`."""
    selected: list[_ScoredWindow] = []
    origins_by_recording = group_origins_by_recording(stored_origins)
    for is_by_score, max_iou, max_count in _SELECTION_PASSES:
        sort_keys = [-score for _, score in windows] if is_by_score else generator.random(len(windows))
        for index in np.argsort(sort_keys, kind="stable").tolist():
            clip, score = windows[index]
            assert clip.origin
            origins = origins_by_recording.setdefault(clip.origin.recording, [])
            if len(selected) < max_count and _can_add_window(clip.origin, origins, max_iou):
                selected.append((clip, score))
                origins.append(clip.origin)
    return selected


def _can_add_window(window: FrameInterval, selected: Sequence[FrameInterval], max_iou: float) -> bool:
    """Return whether `window` duplicates none of `selected`, and has no frame that is in too many of them."""
    overlapping = [span for span in selected if count_overlap_frames(window, span)]
    # The number of windows that contain a frame increases only at the start of a window.
    start_frames = {max(span.start, window.start) for span in overlapping}
    return all(compute_iou(window, span) <= max_iou for span in overlapping) and all(
        sum(span.start <= frame < span.end for span in overlapping) < MAX_WINDOWS_PER_FRAME for frame in start_frames
    )
