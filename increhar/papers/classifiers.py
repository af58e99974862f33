"""The papers' `BatchClassifier`s. Each returns the softmax of a trained head, and never rejects a clip as unknown."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from increhar.backends.classifier import LazyNetwork
from increhar.model.parameters import ModelParameters
from increhar.model.prediction import ClassifierOutputs
from increhar.networks.clip_normalisation import mirror_clips
from increhar.networks.runner import InferenceBatch, NetworkRunner
from increhar.skeleton.arrays import Floats, Indices, Mask


class _HeadClassifier(ABC):
    """Embeds a clip, assigns it to a cluster, and applies a head."""

    def __init__(
        self, runner: NetworkRunner, model: ModelParameters, encoder: LazyNetwork, experts: Mapping[int, LazyNetwork]
    ) -> None:
        self._runner = runner
        self._model = model
        self._encoder = encoder
        self._experts = experts
        self._mirror_indices = torch.tensor(runner.spec.layout.mirror_indices, device=runner.device)

    def classify_batch(
        self, batch: InferenceBatch, durations: Floats, mirrorable: Mask, routes: Indices | None
    ) -> ClassifierOutputs:
        probabilities, clusters = self._classify_view(batch, routes)
        mirrored = np.zeros(len(probabilities), bool)
        if mirrorable.any():  # there is no familiarity score, so the view with the higher confidence is selected
            mirrored_batch = self._runner.create_batch(mirror_clips(batch.clips, self._mirror_indices))
            mirrored_probabilities, mirrored_clusters = self._classify_view(mirrored_batch, None)
            is_more_confident = mirrored_probabilities.max(1) > probabilities.max(1)
            mirrored = mirrorable[mirrored_probabilities.argmax(1)] & is_more_confident
            probabilities = np.where(mirrored[:, None], mirrored_probabilities, probabilities)
            clusters = np.where(mirrored, mirrored_clusters, clusters)
        return ClassifierOutputs(probabilities, np.ones(len(probabilities), np.float32), clusters, mirrored)

    def can_route_to(self, clusters: Indices) -> Mask:
        return np.ones(len(clusters), bool)

    def _classify_view(self, batch: InferenceBatch, routes: Indices | None) -> tuple[Floats, Indices]:
        embeddings = batch.compute_embeddings(self._encoder.load_network()).cpu()
        clusters = self._assign_clusters(embeddings.numpy()) if routes is None else routes
        return self._compute_logits(batch, embeddings, clusters).softmax(1).numpy(), clusters

    def _assign_clusters(self, embeddings: Floats) -> Indices:
        return self._model.mixture.assign_clusters(embeddings)

    def _apply_head(self, cluster: int, features: Tensor) -> Tensor:
        weights = torch.tensor(self._model.experts[cluster]["head"], dtype=torch.float32)
        return torch.addmm(weights[-1], features, weights[:-1])

    @abstractmethod
    def _compute_logits(self, batch: InferenceBatch, embeddings: Tensor, clusters: Indices) -> Tensor:
        """Return (clips, classes) logits on the CPU."""


class RoutedClassifier(_HeadClassifier):
    """The expert of the most likely cluster decides alone. `majority` and `by-sample` differ only in training."""

    def can_route_to(self, clusters: Indices) -> Mask:
        return np.isin(clusters, list(self._experts))  # under `by-sample`, a class's majority cluster may have none

    def _assign_clusters(self, embeddings: Floats) -> Indices:
        candidates = np.array(list(self._experts))
        return candidates[self._model.mixture.compute_log_odds(embeddings)[:, candidates].argmax(1)]

    def _compute_logits(self, batch: InferenceBatch, embeddings: Tensor, clusters: Indices) -> Tensor:
        logits = torch.full((len(clusters), len(self._model.class_clusters)), -torch.inf)
        for cluster in set(clusters.tolist()):
            rows = torch.from_numpy(np.flatnonzero(clusters == cluster))
            features = batch.compute_embeddings(self._experts[cluster].load_network(), rows.to(self._runner.device))
            logits[rows[:, None], list(self._model.expert_classes[cluster])] = self._apply_head(cluster, features.cpu())
        return logits


class SingleClassifier(_HeadClassifier):
    """One network for all classes, whose head also receives the one-hot cluster."""

    def _compute_logits(self, batch: InferenceBatch, embeddings: Tensor, clusters: Indices) -> Tensor:
        one_hot_clusters = torch.eye(len(self._model.mixture.weights))[clusters]
        features = batch.compute_embeddings(self._experts[0].load_network()).cpu()
        return self._apply_head(0, torch.cat([features, one_hot_clusters], 1))


class LinearClassifier(_HeadClassifier):
    """One linear head on the encoder's embeddings."""

    def _compute_logits(self, batch: InferenceBatch, embeddings: Tensor, clusters: Indices) -> Tensor:
        return self._apply_head(0, embeddings)
