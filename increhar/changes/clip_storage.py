"""Add clips and gaps to a draft, remove them, and select the validation split."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from increhar.changes.draft import VersionDraft
from increhar.class_names import GAPS
from increhar.skeleton.clip import Clip
from increhar.skeleton.span import iter_uncovered_spans
from increhar.store.clip_records import (
    CLIPS_PER_SHARD,
    ClipRecord,
    ClipShard,
    OriginsByRecording,
    encode_clip_index,
    encode_shard,
    group_origins_by_recording,
    has_frame_overlap,
    sample_records,
)
from increhar.store.state import MIN_CLIPS_PER_CLASS, UNASSIGNED_CLUSTER, StoredClass, StoredGaps
from increhar_registry import blobs

MIN_CLIPS_FOR_VALIDATION_SPLIT = 10
MAX_HELD_OUT_CLIPS = 40
MAX_GAP_FRAMES = 100_000


def store_class_clips(
    draft: VersionDraft, name: str, clips: Sequence[Clip], retired_digests: Collection[str] = ()
) -> None:
    """Add `clips` to the new or existing class `name`. None of the `retired_digests` is held out."""
    old_records = draft.load_records(name)
    clips = sorted(clips, key=lambda clip: clip.digest)
    # Each domain has a separate quota, so that a few clips from a new domain are all trained on.
    domain_records = [record for record in old_records if record.domain_index == draft.state.domain_index]
    shortfall = _compute_held_out_quota(draft, len(domain_records) + len(clips)) - sum(
        record.held_out for record in domain_records
    )
    # Only new clips can be held out, and at least half of them must be trained on: they may be corrections.
    count = min(shortfall, len(clips) // 2)
    new_records = stage_clip_shards(draft, name, clips)
    held_out_digests = _select_held_out_digests(draft, new_records, count, retired_digests, domain_records)
    _stage_class_index(
        draft,
        name,
        old_records + [replace(record, held_out=record.digest in held_out_digests) for record in new_records],
    )


def drop_class_clips(draft: VersionDraft, name: str, digests: Collection[str]) -> None:
    """Remove the clips with these `digests` from the class `name`."""
    kept_records = stage_shards_without_clips(draft, name, draft.load_records(name), digests)
    held_out_count = sum(record.held_out for record in kept_records)
    if len(kept_records) - held_out_count < max(held_out_count, MIN_CLIPS_PER_CLASS):  # too few training clips
        kept_records = [replace(record, held_out=False) for record in kept_records]
    _stage_class_index(draft, name, kept_records)


def resample_validation_split(draft: VersionDraft, name: str, trained_digests: Collection[str]) -> None:
    """Hold out the recipe's share of the class `name`, avoiding the `trained_digests` of a pretrained encoder.

    This is valid only if every other network is then trained from scratch.
    """
    records = draft.load_records(name)
    held_out_digests = set()
    for domain_index in {record.domain_index for record in records}:
        domain_records = sorted(
            (record for record in records if record.domain_index == domain_index),
            key=lambda record: (not record.held_out, record.digest),
        )
        held_out_digests |= _select_held_out_digests(
            draft, domain_records, _compute_held_out_quota(draft, len(domain_records)), trained_digests
        )
    _stage_class_index(draft, name, [replace(record, held_out=record.digest in held_out_digests) for record in records])


def store_gaps(draft: VersionDraft, gaps: Sequence[Clip]) -> None:
    """Add `gaps`, from which the detector learns what is no activity.

    They replace older gaps at the same frames, and are trimmed so that they overlap no stored take. Beyond
    MAX_GAP_FRAMES in total, each import keeps an equal share.
    """
    if not gaps and not draft.state.gaps:
        return
    take_origins = load_take_origins(draft)
    old_records = draft.load_records(GAPS)
    pieces = {piece.digest: piece for piece in exclude_take_frames(take_origins, gaps)}
    draft.spec.validate_clips(list(pieces.values()))
    new_origins = group_origins_by_recording(piece.origin for piece in pieces.values())
    stored_digests = {record.digest for record in old_records}
    outdated = {
        record.digest
        for record in old_records
        if record.digest not in pieces
        and (has_frame_overlap(record, new_origins) or has_frame_overlap(record, take_origins))
    }
    records = old_records + stage_clip_shards(
        draft, GAPS, [pieces[digest] for digest in sorted(pieces.keys() - stored_digests)]
    )
    interleaved = sample_records([record for record in records if record.digest not in outdated], None)
    totals = accumulate(record.frames for record in interleaved)
    excess = {record.digest for record, total in zip(interleaved, totals, strict=True) if total > MAX_GAP_FRAMES}
    _stage_gap_index(draft, stage_shards_without_clips(draft, GAPS, records, outdated | excess))


def exclude_take_frames(take_origins: OriginsByRecording, gaps: Sequence[Clip]) -> list[Clip]:
    """Return the segments of `gaps` that overlap none of `take_origins` and have at least two usable frames."""
    pieces = []
    for gap in gaps:
        assert gap.origin
        offset = gap.origin.start
        pieces += [
            gap.extract_segment(span.start - offset, span.end - offset)
            for span in iter_uncovered_spans(take_origins.get(gap.origin.recording, ()), gap.origin)
        ]
    return [piece for piece in pieces if piece.usable_frame_count >= 2]


def drop_gaps(draft: VersionDraft, digests: Collection[str]) -> None:
    _stage_gap_index(draft, stage_shards_without_clips(draft, GAPS, draft.load_records(GAPS), digests))


def load_take_origins(draft: VersionDraft) -> OriginsByRecording:
    """Return the frame ranges that the stored clips of the activities were cut from."""
    return group_origins_by_recording(
        record.origin for name in draft.state.activity_names for record in draft.load_records(name)
    )


def stage_clip_shards(draft: VersionDraft, name: str, clips: Sequence[Clip]) -> list[ClipRecord]:
    """Stage `clips` in new shards, as the next import of `name`, and return their records. None is held out."""
    import_index = max((record.import_index + 1 for record in draft.load_records(name)), default=0)
    domain_index = draft.state.domain_index
    records = []
    for start in range(0, len(clips), CLIPS_PER_SHARD):
        shard_clips = {clip.digest: clip for clip in clips[start : start + CLIPS_PER_SHARD]}
        shard = draft.staged_blobs.add_blob(encode_shard(ClipShard(name, draft.spec, shard_clips)))
        for digest, clip in shard_clips.items():
            people, frames = clip.to_network_input()[:, : clip.frame_count].shape[:2]  # a still has one frame
            records.append(
                ClipRecord(
                    source=clip.name,
                    digest=digest,
                    people=people,
                    frames=frames,
                    held_out=False,
                    import_index=import_index,
                    shard=shard,
                    domain_index=domain_index,
                    fps=clip.fps,
                    origin=clip.origin,
                    subject=clip.subject,
                )
            )
    return records


def stage_shards_without_clips(
    draft: VersionDraft, name: str, records: Sequence[ClipRecord], digests: Collection[str]
) -> list[ClipRecord]:
    """Return `records` without `digests`. The affected shards are rewritten, so that gc can erase those clips."""
    kept_records = [record for record in records if record.digest not in digests]
    affected_shards = {record.shard for record in records if record.digest in digests}
    records_by_shard = defaultdict[str, list[ClipRecord]](list)
    for record in kept_records:
        if record.shard in affected_shards:
            records_by_shard[record.shard].append(record)
    new_shards = {}
    for old_shard, remaining in records_by_shard.items():
        shard_clips = {record.digest: clip for record, clip in zip(remaining, draft.load_clips(remaining), strict=True)}
        new_shards[old_shard] = draft.staged_blobs.add_blob(encode_shard(ClipShard(name, draft.spec, shard_clips)))
    return [
        replace(record, shard=new_shards[record.shard]) if record.shard in new_shards else record
        for record in kept_records
    ]


def _select_held_out_digests(
    draft: VersionDraft,
    records: Sequence[ClipRecord],
    count: int,
    trained_digests: Collection[str],
    stored: Sequence[ClipRecord] = (),
) -> set[str]:
    """Select about `count` of `records` that are not in `trained_digests`.

    These are all the clips of some subjects if every clip has a subject and there are enough subjects, and otherwise
    the first records. `stored` are the class's existing records in the same domain.
    """
    subjects = {record.subject for record in (*stored, *records)}
    first_digests = set([record.digest for record in records if record.digest not in trained_digests][: max(count, 0)])
    if None in subjects or len(subjects) * draft.state.recipe.held_out_share < 1:
        return first_digests
    trained_subjects = {record.subject for record in stored if not record.held_out} | {
        record.subject for record in records if record.digest in trained_digests
    }
    digests_by_subject = defaultdict[str | int | None, set[str]](set)
    for record in records:
        digests_by_subject[record.subject].add(record.digest)
    held_out_digests: set[str] = set()
    # The order of subjects is the same for every class, so that the same subjects are held out of all classes.
    for subject in sorted(subjects - trained_subjects, key=lambda subject: blobs.compute_sha256(str(subject).encode())):
        digests = digests_by_subject[subject]
        if len(held_out_digests) < count and 2 * (len(held_out_digests) + len(digests)) <= len(records):
            held_out_digests |= digests
    return held_out_digests or (set() if any(record.held_out for record in stored) else first_digests)


def _compute_held_out_quota(draft: VersionDraft, clip_count: int) -> int:
    has_enough_clips = clip_count >= MIN_CLIPS_FOR_VALIDATION_SPLIT
    return min(round(clip_count * draft.state.recipe.held_out_share), MAX_HELD_OUT_CLIPS) if has_enough_clips else 0


def _stage_class_index(draft: VersionDraft, name: str, records: Sequence[ClipRecord]) -> None:
    classes = draft.state.classes
    rates = [record.fps for record in records if record.fps]
    fps = statistics.median(rates) if rates else None
    lengths = [
        record.frames * (fps / record.fps if fps and record.fps and record.frames > 1 else 1) for record in records
    ]
    min_length, max_length = np.quantile(lengths, (0.05, 0.95)).round(1).tolist()
    stored = StoredClass(
        cluster=classes[name].cluster if name in classes else UNASSIGNED_CLUSTER,
        clips=len(records),
        held_out=sum(record.held_out for record in records),
        index=draft.staged_blobs.add_blob(encode_clip_index(records)),
        shards=tuple(dict.fromkeys(record.shard for record in records)),
        frames=(min_length, max_length),
        fps=fps,
        people=statistics.median_low(record.people for record in records),
        either_side=name in classes and classes[name].either_side,
    )
    draft.update_state(classes=classes | {name: stored})


def _stage_gap_index(draft: VersionDraft, records: Sequence[ClipRecord]) -> None:
    if not records:
        draft.update_state(gaps=None)
        return
    index = draft.staged_blobs.add_blob(encode_clip_index(records))
    shards = dict.fromkeys(record.shard for record in records)
    draft.update_state(gaps=StoredGaps(sum(record.frames for record in records), index, tuple(shards)))
