"""Comparison of two versions on clips that are in the training data of neither."""

from collections.abc import Sequence
from dataclasses import dataclass

from increhar.backends.loaded_model import LoadedModel
from increhar.evaluation.accuracy import TestSet, build_timelines
from increhar.evaluation.event_metrics import EventEvaluation, score_events
from increhar.evaluation.validation_metrics import (
    ValidationComparison,
    ValidationMetrics,
    ValidationOutcome,
    ValidationOutcomes,
    compute_validation_outcomes,
)
from increhar.progress import ProgressTracker


@dataclass(frozen=True)
class Comparison:
    """Each list has one entry per version in `versions`. A class's metrics are None in a version without it.

    `overall` covers the classes common to both versions. `events` is set for labelled recordings.
    """

    versions: list[int]
    overall: list[ValidationMetrics]
    per_class: dict[str, list[ValidationMetrics | None]]
    taught_clips: int
    events: list[EventEvaluation] | None


def compare_models(models: Sequence[LoadedModel], test_set: TestSet | None, progress: ProgressTracker) -> Comparison:
    """Compare two `models` on `test_set` or, if it is None, on the validation clips that both hold out."""
    classes = [model.snapshot.state.activity_names for model in models]
    outcomes_per_model = [
        _predict_outcomes(model, test_set, progress) if test_set else compute_validation_outcomes(model.snapshot)
        for model in models
    ]
    per_class: dict[str, list[ValidationMetrics | None]] = {}
    for name in sorted({*classes[0], *classes[1]}):
        first_outcomes, second_outcomes = (
            {key: outcome for key, outcome in outcomes.items() if outcome.truth == name}
            for outcomes in outcomes_per_model
        )
        if name in classes[0] and name in classes[1]:
            per_class[name] = [*_compute_paired_metrics(first_outcomes, second_outcomes)]
        else:
            per_class[name] = (
                [ValidationMetrics.from_outcomes(first_outcomes.values()), None]
                if name in classes[0]
                else [None, ValidationMetrics.from_outcomes(second_outcomes.values())]
            )
    events = None
    if test_set and test_set.recordings:
        events = [
            score_events(
                build_timelines(model, test_set.recordings, None, progress), class_names, 1, test_set.taught_recordings
            )
            for model, class_names in zip(models, classes, strict=True)
        ]
    versions = [model.snapshot.version_number for model in models]
    return Comparison(
        versions,
        _compute_paired_metrics(*outcomes_per_model),
        per_class,
        test_set.taught_clips if test_set else 0,
        events,
    )


def _compute_paired_metrics(
    first_outcomes: ValidationOutcomes, second_outcomes: ValidationOutcomes
) -> list[ValidationMetrics]:
    scores = ValidationComparison.compare_outcomes(first_outcomes, second_outcomes, ())
    return [scores.old_before, scores.old_after]


def _predict_outcomes(model: LoadedModel, test_set: TestSet, progress: ProgressTracker) -> ValidationOutcomes:
    class_names = set(model.snapshot.state.activity_names)
    pairs = enumerate(zip(test_set.true_labels, model.predict(test_set.clips, 1, progress), strict=True))
    return {
        str(row): ValidationOutcome(truth, prediction.label, prediction.known and prediction.label == truth, None)
        for row, (truth, prediction) in pairs
        if truth in class_names
    }
