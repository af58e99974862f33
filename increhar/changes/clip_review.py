"""The notes of a change: the clips that `audit` would list, and the classes that lose clips to a new one."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from increhar.changes.draft import VersionDraft
from increhar.changes.replay_set import ReplaySet
from increhar.errors import Command
from increhar.evaluation.audit import list_suspects, score_batches
from increhar.networks.runner import NetworkRunner

_LISTED_CLIPS = 3
_MIN_TAKEN_SHARE = 0.2  # of an earlier class's clips
_MIN_TAKEN_CLIPS = 2


def review_clips(draft: VersionDraft, runner: NetworkRunner, replay_set: ReplaySet) -> list[str]:
    """Return the notes about the classes whose clips the `draft` changes."""
    state = draft.state
    earlier = draft.base_snapshot.state.classes if draft.base_snapshot else {}
    names = state.activity_names
    changed = {name for name in names if name not in earlier or earlier[name].index != state.classes[name].index}
    if not changed or len(names) < 2:
        return []
    examples = replay_set.examples
    indices = np.array([names.index(name) if name in names else -1 for name in state.class_names])[examples.labels]
    rows = np.flatnonzero((indices >= 0) & replay_set.sample_mask)
    labels = indices[rows]
    scores = score_batches(
        runner, draft.load_blob(state.encoder), runner.iter_unaugmented_batches(examples.clips, rows), labels
    )
    # Classes that differ only in speed look the same here.
    groups = examples.speed_groups[[state.class_names.index(name) for name in names]]
    scores = scores._replace(label_scores=scores.label_scores * (groups[scores.suggested_labels] != groups[labels]))
    is_same_movement = groups[scores.predicted_labels] == groups[labels]
    pairs = Counter(
        (names[a], names[b])
        for a, b in zip(labels[~is_same_movement], scores.predicted_labels[~is_same_movement], strict=True)
    )
    notes = _describe_taken_clips(pairs, Counter(names[label] for label in labels), earlier)
    suspects = list_suspects(scores, [replay_set.records[row] for row in rows], labels, names)
    if suspects := [suspect for suspect in suspects if suspect.label in changed]:
        listed = "; ".join(
            f"{suspect.clip} in {suspect.label} ({suspect.problem})" for suspect in suspects[:_LISTED_CLIPS]
        )
        notes.append(f"Clips to check, {len(suspects)} in all: {listed}. {Command('audit')} lists them.")
    return notes


def _describe_taken_clips(
    pairs: Counter[tuple[str, str]], sizes: Counter[str], earlier_classes: Collection[str]
) -> list[str]:
    return [
        f"{label} takes clips from {truth}: {count} of its {sizes[truth]}, each left out in turn, look more like "
        f"{label}. Teach more clips of both, or merge them."
        for (truth, label), count in pairs.most_common()
        if truth in earlier_classes
        and label not in earlier_classes
        and count >= max(_MIN_TAKEN_CLIPS, _MIN_TAKEN_SHARE * sizes[truth])
    ]
