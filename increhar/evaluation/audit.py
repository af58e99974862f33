"""List the stored clips that are probably under the wrong class, or badly tracked."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from increhar.backends.loaded_model import LoadedModel
from increhar.networks.weights import Weights
from increhar.progress import ProgressTracker
from increhar.skeleton.arrays import Indices
from increhar.store.clip_records import CLIP_ID_LENGTH, ClipRecord, sample_records

if TYPE_CHECKING:
    from increhar.evaluation.suspects import SuspectScores
    from increhar.networks.runner import InferenceBatch, NetworkRunner

MAX_AUDITED_CLIPS = 30_000


@dataclass(frozen=True)
class SuspectClip:
    """The stored `clip` of the class `label`, which `remove_clips` also finds by its `id`.

    `suggested_label` is None if it is badly tracked. `score` is from 0 to 1, and higher for a likelier fault.
    """

    clip: str
    id: str
    label: str
    suggested_label: str | None
    score: float

    @property
    def problem(self) -> str:
        return "badly tracked" if self.suggested_label is None else f"looks like {self.suggested_label}"


def audit_model(model: LoadedModel, progress: ProgressTracker) -> list[SuspectClip]:
    """Audit up to `MAX_AUDITED_CLIPS` clips of the model's activities, divided equally among them."""
    snapshot = model.snapshot
    names = snapshot.state.activity_names
    runner = model.predictor.network_runner
    groups = [sample_records(snapshot.load_records(name), MAX_AUDITED_CLIPS // len(names)) for name in names]

    def iter_batches() -> Iterator["InferenceBatch"]:
        for records in progress(groups, "Checking clips"):
            clips = runner.allocate_training_clips(len(records), snapshot.state.person_count)
            runner.prepare_training_clips(model.extract_poses(snapshot.load_clips(records)), clips)
            yield from runner.iter_unaugmented_batches(clips, np.arange(len(records)))

    labels = np.repeat(np.arange(len(names)), list(map(len, groups)))
    scores = score_batches(runner, model.parameters.encoder, iter_batches(), labels)
    return list_suspects(scores, [record for records in groups for record in records], labels, names)


def score_batches(
    runner: "NetworkRunner", encoder_weights: Weights, batches: Iterable["InferenceBatch"], labels: Indices
) -> "SuspectScores":
    """Apply `score_suspects` to normalised clips, whose classes are the `labels`."""
    from increhar.evaluation.suspects import ClipEvidence, collect_evidence, score_suspects

    is_bundled = runner.recipe.has_bundled_encoder
    encoder = runner.load_frozen_network(runner.encoder_kind, encoder_weights) if is_bundled else None
    parts = [collect_evidence(batch, encoder) for batch in batches]
    return score_suspects(ClipEvidence(*map(np.concatenate, zip(*parts, strict=True))), labels)


def list_suspects(
    scores: "SuspectScores", records: Sequence[ClipRecord], labels: Indices, names: Sequence[str]
) -> list[SuspectClip]:
    """Return the clips with a positive score, the highest first. Bad tracking explains a wrong label."""
    suspects = [
        SuspectClip(
            record.source,
            record.digest[:CLIP_ID_LENGTH],
            names[label],
            None if tracking_score > 0 else names[suggested_label],
            round(float(max(label_score, tracking_score)), 3),
        )
        for record, label, _, suggested_label, label_score, tracking_score in zip(records, labels, *scores, strict=True)
        if max(label_score, tracking_score) > 0
    ]
    return sorted(suspects, key=lambda suspect: -suspect.score)
