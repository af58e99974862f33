"""Remove a class, or some of its clips."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePath

from increhar.changes.cascading_removal import (
    drop_background_clips,
    drop_gaps_without_takes,
    drop_overlapping_gaps,
    find_frames_adjacent_to_removed_clips,
)
from increhar.changes.clip_storage import drop_class_clips
from increhar.changes.draft import Change, ChangeConfig, VersionDraft, open_draft
from increhar.class_names import BACKGROUND, GAPS, require_known_class
from increhar.errors import Command, IncreharError, Parameter
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.options import ReadConfig
from increhar.settings_file import format_suggestion
from increhar.skeleton.clip import strip_frame_range
from increhar.store.clip_records import CLIP_ID_LENGTH, ClipRecord, group_origins_by_recording
from increhar.store.state import MIN_CLIPS_PER_CLASS, has_enough_classes
from increhar_registry import Registry


def remove_class(registry: Registry, name: str, config: ChangeConfig) -> Change:
    """Commit a version without the class `name`, its clips and the gaps adjacent to them."""
    with open_draft(registry, config) as draft:
        classes = draft.state.classes
        require_known_class(name, [*draft.state.class_names, *[BACKGROUND] * bool(draft.state.gaps)])
        if not has_enough_classes(classes.keys() - {name}):
            raise IncreharError(f"A model needs two classes, so {name} must stay. Add another class first.")
        draft.update_state(classes={other: stored for other, stored in classes.items() if other != name})
        if name == BACKGROUND:
            drop_gaps_without_takes(draft)
        drop_overlapping_gaps(draft, find_frames_adjacent_to_removed_clips(draft), include_background=True)
        if draft.base_snapshot and draft.state == draft.base_snapshot.state:
            raise IncreharError("There is no background: all stored gaps belong to takes, and are removed with those.")

        from increhar.changes.fitting import fit_incremental_update

        fit_incremental_update(draft)
        return draft.commit_version("remove-class")


def remove_clips(
    registry: Registry, patterns: Sequence[str], name: str | None, subject: str | int | None, config: ChangeConfig
) -> Change:
    """Commit a version without the clips and gaps that match `patterns`, or without all those of `subject`.

    `name` and `subject`, unless None, restrict the search to one class and one person.
    """
    if not patterns and subject is None:
        raise IncreharError(
            f"Pass the name of a clip to remove, or {Parameter('subject')}. {Command('stored_clips')} lists the clips."
        )
    with open_draft(registry, config) as draft:
        classes = draft.state.classes
        if name is not None:
            require_known_class(name, draft.state.class_names)
        stored = [
            (class_name, record)
            for class_name, record in draft.load_records_by_digest().values()
            if name in (None, class_name)
        ]
        stored += [(GAPS, record) for record in draft.load_records(GAPS) if name in (None, BACKGROUND)]
        if subject is not None:
            stored = _match_by_subject(stored, str(subject))
        matches = [entry for pattern in patterns for entry in _match_by_pattern(draft, stored, pattern)]
        removed_by_class: dict[str, dict[str, ClipRecord]] = {}
        for class_name, record in matches if patterns else stored:
            removed_by_class.setdefault(class_name, {})[record.digest] = record
        for class_name in sorted(removed_by_class.keys() - {BACKGROUND, GAPS}):
            if classes[class_name].clips - len(removed_by_class[class_name]) < MIN_CLIPS_PER_CLASS:
                raise IncreharError(
                    f"That would leave the class {class_name} without clips. "
                    f"Add other clips first, or use {Command('remove_class')}."
                )
            drop_class_clips(draft, class_name, removed_by_class[class_name])
        gaps = removed_by_class.pop(GAPS, {})
        windows = removed_by_class.get(BACKGROUND, {})
        drop_background_clips(draft, windows)
        for frames in (
            find_frames_adjacent_to_removed_clips(draft),
            group_origins_by_recording(record.origin for record in (gaps | windows).values()),
        ):
            drop_overlapping_gaps(draft, frames, include_background=True)

        from increhar.changes.fitting import fit_incremental_update

        fit_incremental_update(draft, [classes[class_name].cluster for class_name in removed_by_class])
        removed_sources = sorted(
            record.source for records in removed_by_class.values() or [gaps] for record in records.values()
        )
        return draft.commit_version("remove-clips", removed_clips=removed_sources)


def is_source_match(source: str, pattern: str, is_literal: bool) -> bool:
    """Return whether `pattern` matches the last parts of `source`, with or without its suffix, or of a parent."""
    path = PurePath(source)
    pattern_parts = PurePath(pattern).parts
    if not pattern_parts:
        return False
    file_path = PurePath(strip_frame_range(source))
    candidates = [
        path,
        file_path,
        file_path.parent / file_path.stem,
        path.parent / path.stem,
        *(directory for directory in path.parents if directory.name),
    ]
    if not is_literal:
        return any(candidate.match(pattern) for candidate in candidates)
    # The file may no longer exist, so the paths are not resolved.
    is_same_path = os.path.abspath(source) == os.path.abspath(pattern)  # noqa: PTH100
    return is_same_path or any(candidate.parts[-len(pattern_parts) :] == pattern_parts for candidate in candidates)


def _match_by_subject(stored: Sequence[tuple[str, ClipRecord]], subject: str) -> list[tuple[str, ClipRecord]]:
    """Return the entries of `subject`, which is compared as text because subjects may be numbers. Raise if none."""
    subjects = sorted({str(record.subject) for _, record in stored if record.subject is not None})
    if subject not in subjects:
        advice = (
            format_suggestion(subject, subjects)
            if subjects
            else f"None has a subject, so pass the names of the clips. {Command('stored_clips')} lists them."
        )
        raise IncreharError(f"No stored clip has the subject {subject}. {advice}")
    return [entry for entry in stored if entry[1].subject is not None and str(entry[1].subject) == subject]


def _match_by_pattern(
    draft: VersionDraft, stored: Sequence[tuple[str, ClipRecord]], pattern: str
) -> list[tuple[str, ClipRecord]]:
    if matches := _match_by_name(stored, pattern) or _match_by_content(draft, stored, Path(pattern)):
        return matches
    raise IncreharError(f"No stored clip matches {pattern}. {Command('stored_clips')} lists their names.")


def _match_by_name(stored: Sequence[tuple[str, ClipRecord]], pattern: str) -> list[tuple[str, ClipRecord]]:
    """Match by id, else by literal name, else as a glob, so that a name such as `take[1].npy` is never expanded."""
    by_id = [entry for entry in stored if len(pattern) >= CLIP_ID_LENGTH and entry[1].digest.startswith(pattern)]
    by_literal_name = [entry for entry in stored if is_source_match(entry[1].source, pattern, is_literal=True)]
    return (
        by_id
        or by_literal_name
        or [entry for entry in stored if is_source_match(entry[1].source, pattern, is_literal=False)]
    )


def _match_by_content(
    draft: VersionDraft, stored: Sequence[tuple[str, ClipRecord]], path: Path
) -> list[tuple[str, ClipRecord]]:
    """Match the clips at `path`, or cut from them, by digest. Stored names lack the parents of a full path."""
    if not os.path.exists(path):  # noqa: PTH110 - a pattern need not be a valid path
        return []
    stills_modes = {record.frames == 1 for _, record in stored}  # read `path` as stills, as movements, or both
    digests: set[str] = set()
    for stills in sorted(stills_modes):
        try:
            digests |= {
                clip.digest
                for clip in ClipLoader(ReadConfig(stills=stills), draft.spec).load_clips(path, validate=False)
            }
        except IncreharError:
            if len(stills_modes) == 1:
                raise
    return [
        (class_name, record)
        for class_name, record in stored
        if record.digest in digests or (record.origin and record.origin.recording in digests)
    ]
