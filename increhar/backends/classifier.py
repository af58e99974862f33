"""The protocol for classifying a batch of clips, and its default implementation: the early-exit cascade."""

from collections.abc import Mapping
from functools import cache
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from increhar.model.cascade import Cascade, ExpertBank
from increhar.model.decision_head import DecisionHead
from increhar.model.parameters import ModelParameters
from increhar.model.prediction import ClassifierOutputs
from increhar.networks.runner import InferenceBatch, NetworkRunner
from increhar.networks.weights import Weights
from increhar.skeleton.arrays import Floats, Indices, Mask


class LazyNetwork(nn.Module):
    """A frozen network that is built on first use."""

    def __init__(self, runner: NetworkRunner, kind: str, weights: Weights) -> None:
        super().__init__()
        self._runner = runner
        self.load_network = cache(lambda: runner.load_frozen_network(kind, weights))

    def forward(self, clips: Tensor) -> Tensor:
        return self._runner.create_batch(clips).compute_embeddings(self.load_network())


class BatchClassifier(Protocol):
    """The prediction side of a `ClassifierMethod`. It is constructed with the arguments of `CascadeClassifier`."""

    def classify_batch(
        self, batch: InferenceBatch, durations: Floats, mirrorable: Mask, routes: Indices | None
    ) -> ClassifierOutputs:
        """Classify normalised clips.

        `durations` is (clips,), in frames. `mirrorable` is (classes,): the classes that a mirrored clip may be
        assigned to. `routes` is (clips,), and overrides the cluster model where that alone selects the expert.
        """

    def can_route_to(self, clusters: Indices) -> Mask:
        """Return whether each of `clusters` is valid in `routes`."""


class CascadeClassifier:
    """The first stage, then two experts and the arbiter for the clips that it cannot decide."""

    def __init__(
        self, runner: NetworkRunner, model: ModelParameters, encoder: LazyNetwork, experts: Mapping[int, LazyNetwork]
    ) -> None:
        self._device = runner.device
        self._class_clusters = model.class_clusters
        head = DecisionHead.from_parameters(model, runner.recipe)
        expert_bank = ExpertBank(head, list(experts.values()))
        self._cascade = Cascade(head, encoder, expert_bank, runner.spec.layout.mirror_indices).to(runner.device)

    def classify_batch(
        self, batch: InferenceBatch, durations: Floats, mirrorable: Mask, routes: Indices | None
    ) -> ClassifierOutputs:
        outputs = self._cascade(batch.clips, self._to_tensor(durations), self._to_tensor(mirrorable))
        probabilities, familiarity, mirrored = (output.cpu().numpy() for output in outputs)
        return ClassifierOutputs(probabilities, familiarity, self._class_clusters[probabilities.argmax(1)], mirrored)

    def can_route_to(self, clusters: Indices) -> Mask:
        return np.zeros(len(clusters), bool)  # the cascade selects experts by class score, not by cluster

    def _to_tensor(self, array: Floats | Mask) -> Tensor:
        return torch.as_tensor(array, device=self._device)
