"""The replay set: a draft's stored clips, normalised for training."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from increhar.changes.draft import VersionDraft
from increhar.class_names import BACKGROUND
from increhar.model.speed_groups import find_speed_groups
from increhar.networks.runner import NetworkRunner, compute_duration_scales
from increhar.skeleton.arrays import Mask
from increhar.store.clip_records import ClipRecord, sample_records
from increhar.training.training_set import TrainingSet

_BACKGROUND_SAMPLE_FACTOR = 10  # the background's sample size, as a multiple of `clips_per_class`
_MAX_HELD_OUT_PER_CLASS = 100  # there can be many if all clips of one person are held out


@dataclass(frozen=True)
class ReplaySet:
    """All fields have one row per clip. `sample_mask` marks the bounded sample of each class."""

    examples: TrainingSet
    records: list[ClipRecord]
    cache_keys: list[str]  # each identifies everything that its row's pose depends on
    sample_mask: Mask


def build_replay_set(
    draft: VersionDraft, runner: NetworkRunner, include_all: bool, trained_digests: frozenset[str]
) -> ReplaySet:
    """Load each class's held-out clips and a sample of its training clips, or all of those if `include_all`.

    A clip in `trained_digests` is not treated as held out. Clips are read one class at a time, and only their
    normalised form is kept.
    """
    state = draft.state
    rows: list[tuple[int, ClipRecord, bool, bool]] = []
    for label, name in enumerate(state.class_names):
        class_records = draft.load_records(name)
        sample_size = state.recipe.clips_per_class * (_BACKGROUND_SAMPLE_FACTOR if name == BACKGROUND else 1)
        latest_domain = max(record.domain_index for record in class_records)
        training_records = sample_records(
            [record for record in class_records if not record.held_out], None if include_all else sample_size
        )
        selected = [(record, index < sample_size) for index, record in enumerate(training_records)]
        selected += [
            (record, True)
            for record in sample_records(
                [record for record in class_records if record.held_out], _MAX_HELD_OUT_PER_CLASS
            )
        ]
        rows += [(label, record, record.domain_index == latest_domain > 0, sampled) for record, sampled in selected]
    labels, records, adaptation_mask, sample_mask = zip(*rows, strict=True)
    clips = runner.allocate_training_clips(len(rows), state.person_count)
    start = 0
    held_out = np.array([record.held_out and record.digest not in trained_digests for record in records])
    cache_keys = []
    speed_group_candidates = []
    durations = []
    training_fps = state.fps
    for label, group in groupby(labels):
        class_rows = slice(start, start := start + len(list(group)))
        class_clips = draft.load_clips(records[class_rows])
        cache_keys += [
            f"{record.digest}{clip.up_axis}" for record, clip in zip(records[class_rows], class_clips, strict=True)
        ]
        poses = [clip.to_network_input(state.person_count) for clip in class_clips]
        runner.prepare_training_clips(poses, clips[class_rows])
        scales = compute_duration_scales([clip.fps for clip in class_clips], training_fps)
        durations.append(scales * runner.measure_durations(poses))
        allows_speed_group = state.recipe.method.rejects_unknown and state.class_names[label] != BACKGROUND
        speed_group_candidates.append(class_rows.start + np.flatnonzero(~held_out[class_rows] & allows_speed_group))
    all_durations = np.concatenate(durations)
    speed_groups = find_speed_groups(clips, speed_group_candidates, all_durations, state.recipe.tempo_deviation)
    examples = TrainingSet(clips, np.array(labels), held_out, np.array(adaptation_mask), all_durations, speed_groups)
    return ReplaySet(examples, list(records), cache_keys, np.array(sample_mask))
