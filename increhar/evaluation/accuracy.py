"""Accuracy on labelled clips and recordings that are not in the model's training data."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Self

from increhar.backends.loaded_model import LoadedModel
from increhar.class_names import normalise_class_name
from increhar.errors import Command, IncreharError, Parameter
from increhar.evaluation.diagnosis import Diagnosis, diagnose_model
from increhar.evaluation.event_metrics import (
    EventEvaluation,
    Timeline,
    count_correct_frames,
    match_events,
    score_events,
)
from increhar.evaluation.validation_metrics import ValidationMetrics, compute_validation_outcomes
from increhar.model.thresholds import Threshold, resolve_class_thresholds, validate_thresholds
from increhar.progress import ProgressTracker, iter_without_progress
from increhar.readers.clip_loader import ClipLoader, DataSetInput
from increhar.readers.labelled_data import LabelledRecording, open_data_set
from increhar.readers.options import ReadConfig
from increhar.skeleton.clip import Clip
from increhar.streaming.model_reload import load_event_backend
from increhar.streaming.stream import Stream
from increhar.streaming.updates import CurrentActivity


@dataclass(frozen=True)
class Confusion:
    """The number of `clips` of the class `truth` that were predicted as `label`."""

    truth: str
    label: str
    clips: int


@dataclass(frozen=True)
class ClassificationMetrics:
    """Accuracies are in [0, 1], or None without clips. `confusions` are sorted by descending count."""

    clips: int
    accuracy: float | None
    per_class: dict[str, float]
    clips_per_class: dict[str, int]
    confusions: list[Confusion]

    @classmethod
    def from_label_pairs(cls, label_pairs: Collection[tuple[str, str]], **subclass_fields: object) -> Self:
        """Compute the metrics from one (true label, predicted label) pair per clip."""
        pair_counts = Counter(label_pairs)
        totals = dict(sorted(Counter(truth for truth, _ in label_pairs).items()))
        correct_counts = {name: pair_counts[name, name] for name in totals}
        return cls(
            len(label_pairs),
            sum(correct_counts.values()) / len(label_pairs) if label_pairs else None,
            {name: correct_counts[name] / total for name, total in totals.items()},
            totals,
            [Confusion(truth, label, count) for (truth, label), count in pair_counts.most_common() if truth != label],
            **subclass_fields,
        )


@dataclass(frozen=True)
class Evaluation(ClassificationMetrics):
    """The result of `Recognizer.evaluate`.

    `taught_clips` counts the training clips that were excluded, and `unknown_classes` names the excluded directories.
    Accuracy uses the most probable class, even if it is not `known`. `refused` is the fraction of each class's clips
    that are not `known`; `untaught_refused` is the same for the unknown classes, if requested.

    If no clip remains, `held_out` has the version's validation metrics, provided it holds out enough clips. `events` is
    set for labelled recordings, whose labelled segments also serve as the clips.
    """

    version: int
    taught_clips: int
    unknown_classes: list[str]
    refused: dict[str, float]
    untaught_refused: dict[str, float]
    held_out: ClassificationMetrics | None
    diagnosis: Diagnosis | None
    events: EventEvaluation | None


@dataclass(frozen=True)
class TestSet:
    """Test clips with their true labels, and counts of the excluded training data."""

    clips: list[Clip] = field(default_factory=list)
    true_labels: list[str] = field(default_factory=list)
    taught_clips: int = 0
    unknown_classes: list[str] = field(default_factory=list)
    untaught_clips: dict[str, list[Clip]] = field(default_factory=dict)
    recordings: list[LabelledRecording] = field(default_factory=list)
    taught_recordings: int = 0


def load_test_set(
    models: Sequence[LoadedModel], data: DataSetInput, read_config: ReadConfig, progress: ProgressTracker
) -> TestSet:
    """Return all parts of `iter_test_set_parts` merged into one test set."""
    header, *batches = iter_test_set_parts(models, data, read_config, progress)
    return replace(
        header,
        clips=[clip for batch in batches for clip in batch.clips],
        true_labels=[truth for batch in batches for truth in batch.true_labels],
        taught_clips=sum(batch.taught_clips for batch in batches),
    )


def iter_test_set_parts(
    models: Sequence[LoadedModel],
    data: DataSetInput,
    read_config: ReadConfig,
    progress: ProgressTracker,
    include_taught: bool = False,
    untaught: bool = False,
) -> Iterator[TestSet]:
    """Yield the test set for the classes of any of the `models`, in parts.

    The first part has the recordings and the unknown classes; each later part has one batch of one class's clips.
    Training data of any model is excluded unless `include_taught` is set. `untaught` also yields the clips of unknown
    classes.
    """
    snapshots = [model.snapshot for model in models]
    loader = ClipLoader(read_config, models[0].spec, progress)
    names_by_key = {
        normalise_class_name(name): name for snapshot in snapshots for name in snapshot.state.activity_names
    }
    data_set = open_data_set(data, loader, names_by_key.values())
    all_classes = data_set.classes
    known_classes = {name: clips for name, clips in all_classes.items() if normalise_class_name(name) in names_by_key}
    if not known_classes and not untaught and (all_classes or not data_set.recordings):
        raise IncreharError(
            f"None of these is a class of the model: {', '.join(all_classes)}. "
            f"Name each directory after a class; {Command('show')} lists them."
        )
    training_snapshots = [] if include_taught else snapshots
    training_digests = {
        digest
        for snapshot in training_snapshots
        for digest in (*snapshot.load_records_by_digest(), *snapshot.load_retired_digests())
    }
    stored_records = [
        record
        for snapshot in training_snapshots
        if data_set.recordings
        for name in snapshot.state.clip_sets
        for record in snapshot.load_records(name)
    ]
    training_recording_ids = {record.origin.recording for record in stored_records if record.origin}
    recordings = [recording for recording in data_set.recordings if recording.clip.digest not in training_recording_ids]
    yield TestSet(
        unknown_classes=[name for name in all_classes if name not in known_classes],
        recordings=recordings,
        taught_recordings=len(data_set.recordings) - len(recordings),
    )
    for name, clips in loader.iter_classes(all_classes if untaught else known_classes, batched=True):
        if name in known_classes:
            test_clips = [clip for clip in clips if clip.digest not in training_digests]
            yield TestSet(
                test_clips, [names_by_key[normalise_class_name(name)]] * len(test_clips), len(clips) - len(test_clips)
            )
        else:
            yield TestSet(untaught_clips={name: clips})


def evaluate_model(
    model: LoadedModel,
    parts: Iterator[TestSet],
    with_diagnosis: bool,
    threshold: Threshold,
    max_false_per_hour: float,
    progress: ProgressTracker,
    mirror: bool = True,
) -> Evaluation:
    """Score `model` on `parts`, the output of `iter_test_set_parts`.

    Clips stay in memory only if `with_diagnosis` is set. `max_false_per_hour` is the false event rate for which a
    threshold is recommended. `mirror` enables the evaluation of mirrored clips.
    """
    if not 0 <= max_false_per_hour < math.inf:
        raise IncreharError(f"{Parameter('false_per_hour')} must be finite and >= 0, got {max_false_per_hour}.")
    header = next(parts)
    taught_clips = 0
    diagnosis_clips = list[Clip]()
    label_pairs = list[tuple[str, str]]()
    refused = defaultdict[str, list[bool]](list)
    untaught_refused = defaultdict[str, list[bool]](list)
    for part in parts:
        taught_clips += part.taught_clips
        diagnosis_clips += part.clips if with_diagnosis else []
        for truth, prediction in zip(
            part.true_labels, model.predict(part.clips, 1, iter_without_progress, threshold, mirror), strict=True
        ):
            label_pairs.append((truth, prediction.label))
            refused[truth].append(not prediction.known)
        for name, clips in part.untaught_clips.items():
            for prediction in model.predict(clips, 1, iter_without_progress, threshold, mirror):
                untaught_refused[name].append(not prediction.known)
    events = None
    if header.recordings or header.taught_recordings:
        timelines = build_timelines(model, header.recordings, threshold, progress, mirror)
        events = score_events(
            timelines, model.snapshot.state.activity_names, max_false_per_hour, header.taught_recordings
        )
    validation_outcomes = [] if label_pairs else list(compute_validation_outcomes(model.snapshot).values())
    return Evaluation.from_label_pairs(
        label_pairs,
        version=model.snapshot.version_number,
        taught_clips=taught_clips,
        unknown_classes=header.unknown_classes,
        refused={name: fmean(refused[name]) for name in sorted(refused)},
        untaught_refused={name: fmean(flags) for name, flags in untaught_refused.items()},
        held_out=None
        if ValidationMetrics.from_outcomes(validation_outcomes).accuracy is None
        else ClassificationMetrics.from_label_pairs([outcome[:2] for outcome in validation_outcomes]),
        diagnosis=diagnose_model(model, diagnosis_clips, [truth for truth, _ in label_pairs])
        if diagnosis_clips
        else None,
        events=events,
    )


def build_timelines(
    model: LoadedModel,
    recordings: Sequence[LabelledRecording],
    threshold: Threshold,
    progress: ProgressTracker,
    mirror: bool = True,
) -> list[Timeline]:
    """Detect events in `recordings` at threshold 0, and match them to the labelled spans."""
    if not recordings:
        return []
    state = model.snapshot.state
    event_backend = load_event_backend(model, progress, mirror=mirror)
    loader = ClipLoader(ReadConfig(), model.spec)
    class_thresholds = resolve_class_thresholds(validate_thresholds(threshold, state), state)
    names_by_key = {normalise_class_name(name): name for name in state.activity_names}
    timelines = []
    for recording in progress(recordings, "Finding activities"):
        clip = recording.clip
        labels = [names_by_key.get(normalise_class_name(label), label) for label in recording.labels]
        true_spans = [replace(span, label=label) for span, label in zip(recording.spans, labels, strict=True)]
        stream = Stream(
            event_backend, loader, clip.fps, dict.fromkeys(state.activity_names, 0), clip.source, current=True
        )
        matches = match_events(stream.process_recording(clip), true_spans)
        changes = [update for update in stream.pop_updates() if isinstance(update, CurrentActivity)]
        taught_spans = [span for span in true_spans if span.label in state.activity_names]
        correct_frames = count_correct_frames(changes, taught_spans, clip.frame_count)
        timelines.append(
            Timeline(clip.name, clip.frame_count, clip.fps, true_spans, matches, class_thresholds, correct_frames)
        )
    return timelines
