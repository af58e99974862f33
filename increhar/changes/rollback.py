"""Roll back the whole model or one expert, by committing a new version that references old blobs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from increhar.changes.cascading_removal import (
    drop_overlapping_gaps,
    find_frames_adjacent_to_removed_clips,
    restore_gaps,
)
from increhar.changes.draft import Change, ChangeConfig, VersionDraft, acquire_writer, open_draft
from increhar.class_names import GAPS, normalise_class_name
from increhar.errors import Command, IncreharError, Parameter
from increhar.skeleton.span import iter_uncovered_spans
from increhar.store.clip_records import group_origins_by_recording
from increhar.store.snapshot import Snapshot, StoredModel
from increhar.store.state import ModelState, has_enough_classes
from increhar_registry import DamagedError, NoSuchVersionError, Registry

_EXPERT_ROLLBACK_ACTION = "rollback-expert"


def roll_back_model(registry: Registry, to: int | None, config: ChangeConfig) -> Change:
    """Restore version `to`, by default the parent of the latest version."""
    with acquire_writer(registry, config) as writer:
        try:
            current = Snapshot(registry)
        except DamagedError:
            if to is None:
                raise
            current = None
        if current and to is None and (to := current.version.parent) is None:
            raise IncreharError(f"There is no earlier change to undo. Pass {Parameter('to')} to restore any version.")
        target = Snapshot(registry, to)
        registry.verify_blobs(target.version.blobs)
        if current and current.version_number == target.version_number:
            raise IncreharError(f"Version {to} is the current one. {Command('versions')} lists the others.")
        draft = VersionDraft(registry, target.state, current, writer, config)
        draft.blob_source = target
        # With the target's parent, the next rollback goes further back instead of undoing this one.
        draft.parent_version_number = target.version.parent
        notes = [] if current else ["The previous version is damaged, so its scores cannot be compared."]
        return draft.commit_version("rollback", restored=target.version_number, notes=notes)


def roll_back_expert(registry: Registry, cluster: int, to: int | None, config: ChangeConfig) -> Change:
    """Restore the expert of `cluster` and its classes to version `to`, by default to before its last change."""
    with open_draft(registry, config) as draft:
        current_state = draft.state
        validate_cluster_index(cluster, current_state)
        target = Snapshot(registry, _find_version_before_expert_change(registry, cluster) if to is None else to)
        target_state = target.state
        advice = f"Restore the whole model with {Command('rollback', to=target.version_number)}."
        if (target_state.encoder, target_state.clusters) != (current_state.encoder, current_state.clusters):
            raise IncreharError(
                f"Version {target.version_number} has another encoder or cluster model, and an expert works only with "
                f"its own. {advice}"
            )
        if not current_state.recipe.method.has_class_experts or target_state.recipe != current_state.recipe:
            raise IncreharError(
                f"Version {target.version_number} and the current version must have the same recipe, in which each "
                f"class belongs to one expert. {advice}"
            )
        if target_state.experts.get(cluster) == current_state.experts.get(cluster):
            raise IncreharError(
                f"Expert {cluster} is already as it was in version {target.version_number}. "
                f"{Command('versions', expert=cluster)} lists its changes."
            )
        other_classes = {name: stored for name, stored in current_state.classes.items() if stored.cluster != cluster}
        restored_classes = {name: target_state.classes[name] for name in target_state.get_cluster_classes(cluster)}
        experts = {index: expert for index, expert in current_state.experts.items() if index != cluster}
        draft.update_state(classes=other_classes)
        _validate_restored_classes(draft, target, cluster)
        restored_names = restored_classes.keys() - current_state.classes
        thresholds = {name: value for name, value in target_state.thresholds.items() if name in restored_names}
        draft.update_state(
            classes=other_classes | restored_classes,
            thresholds=thresholds | current_state.thresholds,
            experts=experts | {cluster: target_state.experts[cluster]} if restored_classes else experts,
        )
        # Background windows stay, because dropping them would change the background's expert.
        drop_overlapping_gaps(draft, find_frames_adjacent_to_removed_clips(draft), include_background=False)
        restore_gaps(draft, target)
        if earlier := _find_equivalent_state(registry, draft):
            draft.state = replace(earlier, thresholds=draft.state.thresholds)
            registry.verify_blobs(earlier.iter_blob_hashes())
        else:
            from increhar.changes.fitting import fit_incremental_update

            registry.verify_blobs(
                blob_hash for blob_hash in draft.state.iter_clip_blob_hashes() if blob_hash not in draft.staged_blobs
            )
            fit_incremental_update(draft, expert_source=target)
        return draft.commit_version(_EXPERT_ROLLBACK_ACTION, restored=target.version_number)


def validate_cluster_index(cluster: int, state: ModelState) -> None:
    if not 0 <= cluster < state.cluster_count:
        raise IncreharError(
            f"There is no expert {cluster}: the clusters are numbered 0 to {state.cluster_count - 1}. "
            f"{Command('show')} lists them."
        )


def _find_version_before_expert_change(registry: Registry, cluster: int) -> int:
    snapshot = Snapshot(registry)
    if expert := snapshot.state.experts.get(cluster):
        if expert.version > 1:
            return expert.version - 1
    else:
        # The expert may have been removed with its last class. Skip its rollbacks, so that a repeat never redoes one.
        while (parent := snapshot.version.parent) is not None:
            change = snapshot.version.content["change"]
            if snapshot.version.action == _EXPERT_ROLLBACK_ACTION and cluster in change["experts"]:
                parent = change["restored"]
            snapshot = Snapshot(registry, parent)
            if cluster in snapshot.state.experts:
                return parent
    raise IncreharError(
        f"Expert {cluster} has no earlier change to undo. {Command('versions', expert=cluster)} lists its history."
    )


def _validate_restored_classes(draft: VersionDraft, target: Snapshot, cluster: int) -> None:
    """Raise IncreharError if the classes of `cluster` in `target` conflict with the other classes, in `draft`."""
    restored_classes = target.state.get_cluster_classes(cluster)
    error_prefix = f"Expert {cluster} cannot be restored to version {target.version_number}"
    if not has_enough_classes({*restored_classes, *draft.state.classes}):
        raise IncreharError(f"{error_prefix}: fewer than two classes would remain. Add another class first.")
    name_by_normalised_name = {normalise_class_name(name): name for name in draft.state.classes}
    stored_records = draft.load_records_by_digest()
    for name in restored_classes:
        if colliding_name := name_by_normalised_name.get(normalise_class_name(name)):
            raise IncreharError(
                f"{error_prefix}: the class {name} would exist twice, as expert "
                f"{draft.state.classes[colliding_name].cluster} has it now. "
                "Remove that one first, or roll back the whole model."
            )
        for record in target.load_records(name):
            if record.digest in stored_records:
                raise IncreharError(
                    f"{error_prefix}: {record.source} would be in both {name} and {stored_records[record.digest][0]}. "
                    "Remove it from the second first, or roll back the whole model."
                )


def _find_equivalent_state(registry: Registry, draft: VersionDraft) -> ModelState | None:
    """Return an earlier state with the draft's networks and clips, and with no gap that was removed since.

    Reusing it reproduces that version's predictions and events on any device, which refitting would not.
    """
    assert draft.base_snapshot
    state = draft.state
    min_version = max(expert.version for expert in state.experts.values())
    for version_number in reversed(registry.list_version_numbers()):
        if version_number >= min_version:
            with suppress(ValueError, NoSuchVersionError):
                other = ModelState.from_version(registry.parse_version(version_number))
                is_equivalent = (other.encoder, other.experts, other.classes) == (
                    state.encoder,
                    state.experts,
                    state.classes,
                )
                if is_equivalent and _has_all_gap_frames(
                    [draft, draft.base_snapshot], Snapshot(registry, version_number)
                ):
                    return other
    return None


def _has_all_gap_frames(models: Sequence[StoredModel], earlier: StoredModel) -> bool:
    """Return whether `models` together store every frame of the `earlier` gaps."""
    stored = group_origins_by_recording(
        record.origin for model in models for name in model.state.clip_sets for record in model.load_records(name)
    )
    origins = filter(None, (record.origin for record in earlier.load_records(GAPS)))
    return not any(any(iter_uncovered_spans(stored.get(origin.recording, ()), origin)) for origin in origins)
