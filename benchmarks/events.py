"""Events, early alarms and the current activity in untrimmed recordings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.data import BenchmarkData
from benchmarks.incremental import SEED_COUNT
from benchmarks.markdown import format_header, format_percent, format_row
from increhar import Clip, Event, Recipe, Recognizer, write_npz
from increhar.datasets.parsers import iter_utkinect_recordings
from increhar.evaluation.event_metrics import MIN_EVENT_IOU
from increhar.progress import iter_without_progress
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.labelled_data import LabelledRecording, extract_takes, read_labelled_recordings
from increhar.readers.options import ReadConfig
from increhar.readers.tables.label_files import write_label_file
from increhar.skeleton.span import Span, compute_iou, count_overlap_frames

# UTKinect numbers its frames at 60 fps, though only every third or fourth has a skeleton.
_UTKINECT_NUMBERING_FPS = 60
_FRAMES_AFTER_IMPACT = 8  # from a fall's impact to the end of its span
# (data set, training mode)
CASES = (
    *((name, mode) for name in ("shrec22", "utkinect", "precog") for mode in ("recordings", "trimmed takes")),
    ("shrec22", "recordings, half of the classes added one at a time"),
    ("shrec22", "recordings, with widened spans"),
)


@dataclass(frozen=True)
class RecordingSplit:
    """`fps_by_source` has the rates of recordings that lack one. They convert results to time, and are not taught."""

    train: list[LabelledRecording]
    test: list[LabelledRecording]
    fps_by_source: dict[str, float]


def read_recording_split(data: BenchmarkData, name: str) -> RecordingSplit:
    """With `data.validate`, test on every third training recording, or on two of UTKinect's training subjects."""
    directory = data.download_directory / name
    if name == "utkinect":
        split = RecordingSplit([], [], {})
        test_subjects = (3, 7) if data.validate else range(2, 11, 2)
        for source, subject, points, frame_numbers, actions in iter_utkinect_recordings(
            directory, "actionLabel_modified", iter_without_progress
        ):
            spans = [Span(start, end, label) for label, start, end in actions]
            recording = LabelledRecording(Clip.from_array(points, "kinect-v1", source=source), spans, Path(source))
            split.fps_by_source[source] = _UTKINECT_NUMBERING_FPS * len(frame_numbers) / float(np.ptp(frame_numbers))
            if subject in test_subjects:
                split.test.append(recording)
            elif subject % 2:
                split.train.append(recording)
        return split
    loader = ClipLoader(ReadConfig.from_options({"layout": "hand21"} if name == "shrec22" else {}))
    train = read_labelled_recordings(directory / "train", loader)
    if data.validate:
        return RecordingSplit([recording for recording in train if recording not in train[2::3]], train[2::3], {})
    return RecordingSplit(train, read_labelled_recordings(directory / "test", loader), {})


def train_model(
    data: BenchmarkData, recordings: list[LabelledRecording], mode: str, recipe: Recipe, device: str, seed: int
) -> Recognizer:
    """Teach a new registry from `recordings`, in a training `mode` of `CASES`."""
    rng = np.random.default_rng(seed)
    if "widened" in mode:
        recordings = [
            replace(recording, spans=[_widen_span(span, recording.clip, rng) for span in recording.spans])
            for recording in recordings
        ]
    takes = extract_takes(recordings)
    gaps = () if mode == "trimmed takes" else tuple(gap for recording in recordings for gap in recording.gaps)
    classes = {
        name: [replace(clip, gaps=gaps and clip.gaps) for clip in clips] for name, clips in takes.classes.items()
    }
    names = [sorted(classes)[index] for index in rng.permutation(len(classes))]
    initial_names = names[: len(names) // 2] if "added" in mode else names
    # One take carries all gaps, so that those of recordings without a take are taught too.
    classes[names[0]][0] = replace(classes[names[0]][0], gaps=gaps)
    initial_classes = {name: classes[name] for name in initial_names}
    model = Recognizer.create(data.create_directory(), initial_classes, recipe=recipe, device=device, seed=seed)
    for name in names[len(initial_names) :]:
        model.add_class(name, classes[name], seed=seed)
    return model


def match_spans(events: Sequence[Event], spans: Sequence[Span]) -> list[tuple[Span, Event]]:
    """Pair spans with events one to one, by label and IoU. An event's repeats are ignored."""
    unmatched_events = list(events)
    matches = []
    for span in spans:
        for event in unmatched_events:
            if event.label == span.label and compute_iou(event, span) >= MIN_EVENT_IOU:
                unmatched_events.remove(event)
                matches.append((span, event))
                break
    return matches


def measure_events(
    data: BenchmarkData,
    recipe: Recipe,
    device: str,
    cases: Sequence[tuple[str, str]] = CASES,
    seed_count: int = SEED_COUNT,
) -> Iterator[str]:
    """The last two columns are SHREC'22's official metric: an event with the span's label covers half of the span."""
    titles = ("F1", "Each seed", "Precision", "Recall", "False per minute", "Median delay", "Detected", "False")
    yield format_header("Set", "Taught from", *titles)
    for name, mode in cases:
        split = read_recording_split(data, name)
        runs = [
            _score_events(train_model(data, split.train, mode, recipe, device, seed), split)
            for seed in range(seed_count)
        ]
        f1, precision, recall, false_per_minute, delay, detection_rate, false_per_span = np.mean(runs, 0)
        official_cells = (f"{detection_rate:.3f}", f"{false_per_span:.3f}") if name == "shrec22" else ("", "")
        yield format_row(
            name,
            mode,
            f"{f1:.3f}",
            ", ".join(f"{run[0]:.2f}" for run in runs),
            f"{precision:.2f}",
            f"{recall:.2f}",
            f"{false_per_minute:.1f}",
            f"{delay:.2f} s",
            *official_cells,
        )


def measure_falls(data: BenchmarkData, recipe: Recipe, device: str, seed_count: int = SEED_COUNT) -> Iterator[str]:
    split = read_recording_split(data, "ur-fall")
    yield format_header(
        "Seed", "Falls found", "False alarms", "`started` after the impact, median", "At most", "Withdrawn"
    )
    for seed in range(seed_count):
        model = train_model(data, split.train, "recordings", recipe, device, seed)
        match_count = 0
        false_count = 0
        withdrawn_count = 0
        delays = []
        for recording in split.test:
            stream = model.stream(fps=recording.clip.fps, early=True)
            updates = [update for frame in recording.clip.points[0] for update in stream.push(frame)] + stream.finish()
            events = [update for update in updates if update.state == "ended"]
            matches = match_spans(events, recording.spans)
            match_count += len(matches)
            false_count += len(events) - len(matches)
            withdrawn_count += sum(update.state == "withdrawn" for update in updates)
            for span, event in matches:
                alarm_frame = next(update.reported for update in updates if update.id == event.id)
                delays.append((alarm_frame - (span.end - _FRAMES_AFTER_IMPACT)) / (recording.clip.fps or 1))
        fall_count = sum(len(recording.spans) for recording in split.test)
        yield format_row(
            seed,
            f"{match_count} of {fall_count}",
            false_count,
            f"{np.median(delays):.2f} s",
            f"{max(delays):.2f} s",
            withdrawn_count,
        )


def measure_current_activity(
    data: BenchmarkData, recipe: Recipe, device: str, seed_count: int = SEED_COUNT
) -> Iterator[str]:
    split = read_recording_split(data, "uw-iom")
    directory = data.create_directory()
    for index, recording in enumerate(split.test):
        write_npz(recording.clip, directory / f"{index}.npz")
        write_label_file(directory / f"{index}.csv", recording.spans)
    yield format_header("Seed", "UW-IOM's frames whose current label is right", "Event F1")
    for seed in range(seed_count):
        events = train_model(data, split.train, "recordings", recipe, device, seed).evaluate(directory).events
        assert events
        yield format_row(seed, format_percent(events.frame_accuracy or 0), f"{events.f1:.2f}")


def _score_events(model: Recognizer, split: RecordingSplit) -> tuple[float, ...]:
    """Return F1, precision, recall, false events per minute, median delay in seconds, and SHREC'22's two metrics."""
    delays = []
    span_count = 0
    event_count = 0
    covered_count = 0
    minutes = 0.0
    for recording in split.test:
        events = model.segment(recording.clip)
        fps = recording.clip.fps or split.fps_by_source[recording.clip.source]
        delays += [(event.reported - span.end) / fps for span, event in match_spans(events, recording.spans)]
        covered_count += sum(any(_is_half_covered(span, event) for event in events) for span in recording.spans)
        span_count += len(recording.spans)
        event_count += len(events)
        minutes += recording.clip.frame_count / fps / 60
    match_count = len(delays)
    return (
        2 * match_count / (span_count + event_count),
        match_count / event_count,
        match_count / span_count,
        (event_count - match_count) / minutes,
        float(np.median(delays)),
        covered_count / span_count,
        (event_count - covered_count) / span_count,
    )


def _is_half_covered(span: Span, event: Event) -> bool:
    return event.label == span.label and 2 * count_overlap_frames(event, span) >= span.end - span.start


def _widen_span(span: Span, recording: Clip, rng: np.random.Generator) -> Span:
    before, after = (rng.uniform(0, 0.5, 2) * (span.end - span.start)).round().astype(int).tolist()
    return Span(max(span.start - before, 0), min(span.end + after, recording.frame_count), span.label)
