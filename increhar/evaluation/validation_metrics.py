"""Metrics on held-out validation clips, and their change between two versions."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from increhar.model.clusters import normalise_rows
from increhar.model.thresholds import resolve_class_thresholds
from increhar.skeleton.arrays import Floats, Indices, Mask
from increhar.store.snapshot import StoredModel

MIN_CLIPS_PER_METRIC = 3
_METRIC_DESCRIPTIONS = {"accuracy": "accuracy", "known": "clips that are right and known", "found": "events found"}


class ValidationOutcome(NamedTuple):
    """A validation clip's result under a version's thresholds. `known` and `found` are None if not tested."""

    truth: str
    label: str
    known: bool | None
    found: bool | None


ValidationOutcomes = dict[str, ValidationOutcome]  # by digest


def compute_validation_outcomes(model: StoredModel) -> ValidationOutcomes:
    """Apply the current thresholds of `model` to its stored validation predictions."""
    thresholds = resolve_class_thresholds({}, model.state)
    return {
        digest: ValidationOutcome(
            truth,
            label,
            None if familiarity is None else label == truth and familiarity >= thresholds[truth],
            None if event is None else event >= thresholds[truth],
        )
        for digest, (truth, label, familiarity, event) in model.load_validation_predictions().items()
    }


@dataclass(frozen=True)
class ValidationMetrics:
    """Rates in [0, 1] over `clips` validation clips. A rate is None below `MIN_CLIPS_PER_METRIC` clips.

    `accuracy` counts the correct labels, `known` the correct labels that are not rejected, and `found` the clips that
    produce an event of their class when streamed.
    """

    clips: int
    accuracy: float | None
    known: float | None = None
    found: float | None = None

    @classmethod
    def from_outcomes(cls, outcomes: Collection[ValidationOutcome]) -> Self:
        accuracy = _compute_rate([outcome.truth == outcome.label for outcome in outcomes])
        return cls(
            len(outcomes),
            accuracy,
            _compute_rate([outcome.known for outcome in outcomes]),
            _compute_rate([outcome.found for outcome in outcomes]),
        )


@dataclass(frozen=True)
class ClassValidationMetrics:
    """`confused_with` lists the classes confused with this one in either direction, most frequent first."""

    name: str
    score: ValidationMetrics
    before: ValidationMetrics
    confused_with: list[str]


@dataclass(frozen=True)
class RecordingEventCounts:
    """Of `tested` activities that were excluded from background recordings, how many give their event.

    `lost` is the decrease from `before` to `after` the change, for each class that has one.
    """

    tested: int
    before: int
    after: int
    lost: dict[str, int]


@dataclass(frozen=True)
class ValidationComparison:
    """`old_before` and `old_after` cover the same clips: those held out both before and after the change.

    `worse_classes` lists the classes with a lower metric on those clips, which gains of others can hide in the totals.
    `recording_events` is None unless the change excluded taught activities from its background recordings.
    `leave_one_out` covers the classes with too few clips to hold any out. The bundled encoder alone labels each of
    their clips from the other clips, so it shows whether the takes are consistent, not how other people will fare.
    """

    overall: ValidationMetrics
    taught: list[ClassValidationMetrics]
    old_before: ValidationMetrics
    old_after: ValidationMetrics
    worse_classes: list[str] = field(default_factory=list)
    recording_events: RecordingEventCounts | None = None
    leave_one_out: ValidationMetrics | None = None

    @classmethod
    def compare_outcomes(cls, before: ValidationOutcomes, after: ValidationOutcomes, taught: Sequence[str]) -> Self:
        """Compare the outcomes `before` and `after` a change, with per-class metrics for the classes in `taught`."""
        pairs = [(before[key], new) for key, new in after.items() if key in before and before[key].truth == new.truth]
        old_outcomes = [_mask_untested_fields(old, new) for old, new in pairs]
        new_outcomes = [_mask_untested_fields(new, old) for old, new in pairs]
        return cls(
            ValidationMetrics.from_outcomes(after.values()),
            [_compute_class_metrics(name, before, after) for name in taught],
            ValidationMetrics.from_outcomes(old_outcomes),
            ValidationMetrics.from_outcomes(new_outcomes),
            sorted({name for name, _ in _count_successes(old_outcomes) - _count_successes(new_outcomes)}),
        )

    @property
    def worst_metric(self) -> tuple[str, float, float, str] | None:
        """The (description, value before, value after, test data) of the old classes' metric that dropped most."""
        test_data = f"{self.old_after.clips} held-out clips"
        metrics = [
            (description, getattr(self.old_before, key), getattr(self.old_after, key), test_data)
            for key, description in _METRIC_DESCRIPTIONS.items()
        ]
        if (events := self.recording_events) and events.tested >= MIN_CLIPS_PER_METRIC:
            rates = events.before / events.tested, events.after / events.tested
            metrics.append((_METRIC_DESCRIPTIONS["found"], *rates, f"{events.tested} activities in the recordings"))
        return max(
            (metric for metric in metrics if None not in metric), key=lambda metric: metric[1] - metric[2], default=None
        )

    @property
    def drop_points(self) -> float | None:
        """The drop of `worst_metric` in percentage points, or None if there is no metric."""
        return round(100 * (worst[1] - worst[2]), 9) if (worst := self.worst_metric) else None

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Decode the scores that a version file stores."""
        return msgspec.convert(data, cls)


def compute_leave_one_out_metrics(embeddings: Floats, labels: Indices, test_mask: Mask) -> ValidationMetrics | None:
    """Label each clip in `test_mask` by the nearest class mean of the other (clips, width) unit `embeddings`.

    Clips that are alone in their class are not tested. Returns None if no clip is.
    """
    rows = np.flatnonzero(test_mask & (np.bincount(labels)[labels] > 1))
    sums = np.eye(labels.max() + 1, dtype=np.float32)[labels].T @ embeddings
    cosines = embeddings[rows] @ normalise_rows(sums).T
    remainders = normalise_rows(sums[labels[rows]] - embeddings[rows])
    cosines[np.arange(len(rows)), labels[rows]] = (embeddings[rows] * remainders).sum(1)
    is_correct = (cosines.argmax(1) == labels[rows]).tolist()
    return ValidationMetrics(len(rows), _compute_rate(is_correct)) if len(rows) else None


def _compute_rate(results: Sequence[bool | None]) -> float | None:
    tested = [result for result in results if result is not None]
    return sum(tested) / len(tested) if len(tested) >= MIN_CLIPS_PER_METRIC else None


def _count_successes(outcomes: Sequence[ValidationOutcome]) -> Counter[tuple[str, str]]:
    """Count the clips that pass each metric, by class and metric."""
    return Counter(
        (truth, metric)
        for truth, label, known, found in outcomes
        for metric, has_passed in zip(_METRIC_DESCRIPTIONS, (label == truth, known, found), strict=True)
        if has_passed
    )


def _mask_untested_fields(outcome: ValidationOutcome, other: ValidationOutcome) -> ValidationOutcome:
    """Return `outcome` with None in each field that was not tested in `other`."""
    return outcome._replace(
        known=None if other.known is None else outcome.known, found=None if other.found is None else outcome.found
    )


def _compute_class_metrics(name: str, before: ValidationOutcomes, after: ValidationOutcomes) -> ClassValidationMetrics:
    confusion_counts = Counter(
        label if truth == name else truth
        for truth, label, *_ in after.values()
        if truth != label and name in (truth, label)
    )
    new, old = (
        ValidationMetrics.from_outcomes([outcome for outcome in outcomes.values() if outcome.truth == name])
        for outcomes in (after, before)
    )
    return ClassValidationMetrics(name, new, old, [other for other, _ in confusion_counts.most_common()])
