"""Cascade the removal of clips to the adjacent gaps, and to the background windows that were cut from those."""

from collections.abc import Collection

from increhar.changes.clip_storage import drop_class_clips, drop_gaps, load_take_origins, store_gaps
from increhar.changes.draft import VersionDraft
from increhar.class_names import BACKGROUND, GAPS
from increhar.errors import Command, IncreharError
from increhar.skeleton.clip import ClipOrigin
from increhar.store.clip_records import OriginsByRecording, group_origins_by_recording, has_frame_overlap
from increhar.store.snapshot import StoredModel
from increhar.store.state import MIN_BACKGROUND_WINDOWS, has_enough_classes

_MAX_ADJACENT_FRAMES = 4  # a camera may drop frames between a gap and its take
_UNBOUNDED_END = 2**62


def find_frames_adjacent_to_removed_clips(
    draft: VersionDraft, earlier: StoredModel | None = None
) -> OriginsByRecording:
    """Return the frames around each take that is in `earlier` but not in `draft`.

    For a recording that has no take left, that is all of its frames. `earlier` defaults to the draft's base version.
    """
    earlier = earlier or draft.base_snapshot
    assert earlier
    remaining = draft.load_records_by_digest()
    take_origins = load_take_origins(draft)
    removed = [
        (name, record) for digest, (name, record) in earlier.load_records_by_digest().items() if digest not in remaining
    ]
    frames = group_origins_by_recording(record.origin for name, record in removed if name != BACKGROUND)
    for recording, origins in frames.items():
        padded = [
            ClipOrigin(recording, origin.start - _MAX_ADJACENT_FRAMES, origin.end + _MAX_ADJACENT_FRAMES)
            for origin in origins
        ]
        frames[recording] = padded if recording in take_origins else [ClipOrigin(recording, 0, _UNBOUNDED_END)]
    used_recordings = group_origins_by_recording(record.origin for _, record in remaining.values())
    unused_recordings = (
        group_origins_by_recording(record.origin for name, record in removed if name == BACKGROUND).keys()
        - used_recordings.keys()
    )
    return frames | {recording: [ClipOrigin(recording, 0, _UNBOUNDED_END)] for recording in unused_recordings}


def drop_overlapping_gaps(draft: VersionDraft, frames: OriginsByRecording, include_background: bool) -> None:
    """Drop the gaps that overlap `frames` and, with `include_background`, the windows that overlap either."""
    gaps = [record for record in draft.load_records(GAPS) if has_frame_overlap(record, frames)]
    drop_gaps(draft, {record.digest for record in gaps})
    if include_background:
        gap_origins = group_origins_by_recording(record.origin for record in gaps)
        drop_background_clips(
            draft,
            {
                record.digest
                for record in draft.load_records(BACKGROUND)
                if has_frame_overlap(record, gap_origins) or has_frame_overlap(record, frames)
            },
        )


def restore_gaps(draft: VersionDraft, earlier: StoredModel) -> None:
    """Restore the `earlier` gaps of recordings whose clips were restored, except those next to removed takes."""
    assert draft.base_snapshot
    base_records = draft.base_snapshot.load_records_by_digest()
    removed = find_frames_adjacent_to_removed_clips(draft, earlier)
    restored_origins = group_origins_by_recording(
        record.origin for digest, (_, record) in draft.load_records_by_digest().items() if digest not in base_records
    )
    gaps = [
        record
        for record in earlier.load_records(GAPS)
        if record.origin and record.origin.recording in restored_origins and not has_frame_overlap(record, removed)
    ]
    store_gaps(draft, earlier.load_clips(gaps))


def drop_gaps_without_takes(draft: VersionDraft) -> None:
    """Drop the gaps of every recording that has no stored take."""
    take_origins = load_take_origins(draft)
    drop_gaps(
        draft,
        {
            record.digest
            for record in draft.load_records(GAPS)
            if record.origin and record.origin.recording not in take_origins
        },
    )


def drop_background_clips(draft: VersionDraft, digests: Collection[str]) -> None:
    """Drop the background windows with these `digests`, or the whole class if too few would remain."""
    if not digests:
        return
    if draft.state.classes[BACKGROUND].clips - len(digests) >= MIN_BACKGROUND_WINDOWS:
        drop_class_clips(draft, BACKGROUND, digests)
    elif has_enough_classes(draft.state.activity_names):
        draft.update_state(classes={name: draft.state.classes[name] for name in draft.state.activity_names})
    else:
        raise IncreharError(
            "That would leave one class and no background, and a model needs two classes. "
            f"First add another class, or run {Command('add_background')}."
        )
