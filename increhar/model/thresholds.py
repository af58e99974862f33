"""Familiarity thresholds, which a clip must reach to be accepted as its best class."""

from collections.abc import Mapping
from typing import Protocol

from increhar.class_names import require_known_class
from increhar.errors import IncreharError

DEFAULT_THRESHOLD = 0.5
FALLBACK_THRESHOLD_KEY = ""
# One value for all classes, or values by class name, where FALLBACK_THRESHOLD_KEY covers the unlisted classes.
Threshold = float | Mapping[str, float] | None


class ClassMetadata(Protocol):
    """A model's class names with and without background, its training frame rate, and its stored thresholds."""

    @property
    def class_names(self) -> list[str]: ...
    @property
    def activity_names(self) -> list[str]: ...
    @property
    def fps(self) -> float | None: ...
    @property
    def thresholds(self) -> Mapping[str, float]: ...


def validate_thresholds(threshold: Threshold, classes: ClassMetadata) -> dict[str, float]:
    """Return `threshold` as a dict by class name. Raise for an unknown class or a value outside [0, 1]."""
    thresholds = (
        {}
        if threshold is None
        else dict(threshold)
        if isinstance(threshold, Mapping)
        else {FALLBACK_THRESHOLD_KEY: threshold}
    )
    for name, value in thresholds.items():
        if name != FALLBACK_THRESHOLD_KEY:
            require_known_class(name, classes.activity_names)
        if not 0 <= value <= 1:
            raise IncreharError(f"A threshold must be between 0, which rejects nothing, and 1, got {value}.")
    return {name: float(value) for name, value in thresholds.items()}


def resolve_class_thresholds(overrides: Mapping[str, float], classes: ClassMetadata) -> dict[str, float]:
    """Return every class's threshold. `overrides` replace stored entries; a class entry precedes the fallback."""
    thresholds = {**classes.thresholds, **overrides}
    return {
        name: thresholds.get(name, thresholds.get(FALLBACK_THRESHOLD_KEY, DEFAULT_THRESHOLD))
        for name in classes.class_names
    }
