"""Diagnostic metrics. Some use the true labels as input, so they must not be reported as accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from increhar.backends.loaded_model import LoadedModel
from increhar.class_names import BACKGROUND
from increhar.model.clusters import normalise_rows
from increhar.skeleton.clip import Clip
from increhar.store.clip_records import sample_records

_QUERY_BATCH_SIZE = 512


@dataclass(frozen=True)
class Diagnosis:
    """Diagnostic metrics, each in [0, 1].

    `nearest_neighbour` is the accuracy of giving each clip the class of the stored clip whose embedding is nearest
    in angle. `routing` is the fraction of clips that the cluster model routes to their class's majority cluster.
    `true_routing` is the accuracy if every clip were routed there, or None for a model with an arbiter.
    """

    nearest_neighbour: float
    routing: float
    true_routing: float | None


def diagnose_model(loaded: LoadedModel, clips: Sequence[Clip], true_labels: Sequence[str]) -> Diagnosis:
    """Compute the diagnostic metrics of the model `loaded` on `clips`, which have one true label each."""
    snapshot = loaded.snapshot
    predictor = loaded.predictor
    poses = loaded.extract_poses(clips)
    names = snapshot.state.class_names
    labels = np.array([names.index(name) for name in true_labels])
    true_clusters = loaded.parameters.class_clusters[labels]
    embeddings = predictor.embed_poses(poses)

    records = [
        sample_records(snapshot.load_records(name), snapshot.state.recipe.clips_per_class * (name != BACKGROUND))
        for name in names
    ]
    stored_embeddings = np.vstack(
        [
            normalise_rows(predictor.embed_poses(loaded.extract_poses(snapshot.load_clips(class_records))))
            for class_records in records
        ]
    )
    stored_labels = np.repeat(np.arange(len(names)), [len(class_records) for class_records in records])
    batches = np.split(embeddings, range(_QUERY_BATCH_SIZE, len(embeddings), _QUERY_BATCH_SIZE))
    neighbour_labels = np.concatenate([stored_labels[(batch @ stored_embeddings.T).argmax(1)] for batch in batches])

    predicted_clusters = (
        loaded.parameters.mixture.assign_clusters(embeddings)
        if loaded.parameters.arbiter
        else predictor(poses).clusters
    )
    oracle_accuracy = None
    if not loaded.parameters.arbiter:
        has_expert = predictor.classifier.can_route_to(true_clusters)
        routes = np.where(has_expert, true_clusters, predicted_clusters)
        predicted_labels = predictor(poses, routes=routes).probabilities.argmax(1)
        oracle_accuracy = float(((predicted_labels == labels) & has_expert).mean())
    return Diagnosis(
        nearest_neighbour=float((neighbour_labels == labels).mean()),
        routing=float((predicted_clusters == true_clusters).mean()),
        true_routing=oracle_accuracy,
    )
