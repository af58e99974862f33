"""Store a familiarity threshold in the registry."""

from increhar.changes.draft import Change, ChangeConfig, open_draft
from increhar.errors import Command, IncreharError
from increhar.model.thresholds import DEFAULT_THRESHOLD, FALLBACK_THRESHOLD_KEY, validate_thresholds
from increhar_registry import Registry


def update_threshold(registry: Registry, value: float | None, name: str | None, config: ChangeConfig) -> Change:
    """Commit `value` as the threshold of the class `name`, or as the fallback if `name` is None. None deletes it."""
    with open_draft(registry, config) as draft:
        key = name or FALLBACK_THRESHOLD_KEY
        current = draft.state.thresholds
        validated = validate_thresholds({key: DEFAULT_THRESHOLD if value is None else value}, draft.state)
        updated = {other: kept for other, kept in current.items() if other != key} | (
            {} if value is None else validated
        )
        if updated == current:
            raise IncreharError(f"The threshold already has that value. {Command('show')} lists the thresholds.")
        draft.update_state(thresholds=updated)
        return draft.commit_version("set-threshold")
