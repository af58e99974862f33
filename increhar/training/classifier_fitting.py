"""The protocol for fitting a classifier, and its default implementation: experts by majority vote, and the arbiter."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from increhar.backends.torch_model import TorchPredictor
from increhar.model.clusters import Mixture
from increhar.model.parameters import ModelParameters
from increhar.networks.runner import NetworkRunner
from increhar.networks.weights import Weights
from increhar.skeleton.arrays import Floats, Indices, Mask
from increhar.training.mirror_pairs import find_mirror_paired_classes
from increhar.training.readout_fitting import ReadoutSet
from increhar.training.trainer import NetworkTrainer
from increhar.training.training_set import TrainingSet

ExpertJob = Callable[[], Weights]


class FittingContext(Protocol):
    """The data that a `ClassifierFitter` may use. Call its methods from the main thread only."""

    runner: NetworkRunner
    examples: TrainingSet
    trainer: NetworkTrainer

    def get_embeddings(self) -> Floats:
        """Return the encoder's (clips, width) embeddings of `examples`."""

    def load_mixture(self) -> Mixture: ...

    def compute_readout_features(self) -> tuple[ReadoutSet, list[Floats]]:
        """Return the readout rows, and their (rows, width) features from the encoder and then from each expert."""


@dataclass(frozen=True)
class DecisionFit:
    """The complete `model`, and the same model fitted without the held-out clips, with its outputs for those."""

    model: ModelParameters
    validation_model: ModelParameters
    validation_labels: Indices
    validation_familiarity: Floats


class ClassifierFitter(Protocol):
    """The training side of a `ClassifierMethod`. It is constructed with a `FittingContext`."""

    def assign_experts(self, majority_clusters: Indices) -> Indices:
        """Return the (clips,) expert that trains on each clip, given the cluster of each clip's class."""

    def create_expert_job(
        self, cluster: int, expert_mask: Mask, initial_weights: Weights | None, new_class_count: int
    ) -> ExpertJob:
        """Return a job, which may run on any thread, that trains one expert. See `NetworkTrainer.train_expert`."""

    def fit_decision(self, model: ModelParameters) -> DecisionFit:
        """Add to `model` whatever combines its trained networks, and classify the held-out clips."""


class CascadeFitter:
    """Trains one expert per cluster on whole classes, then fits the arbiter and the open-set model in closed form."""

    def __init__(self, context: FittingContext) -> None:
        self._context = context

    def assign_experts(self, majority_clusters: Indices) -> Indices:
        return majority_clusters

    def create_expert_job(
        self, cluster: int, expert_mask: Mask, initial_weights: Weights | None, new_class_count: int
    ) -> ExpertJob:
        return partial(self._context.trainer.train_expert, cluster, expert_mask, initial_weights, new_class_count)

    def fit_decision(self, model: ModelParameters) -> DecisionFit:
        readout_set, features = self._context.compute_readout_features()
        class_experts = np.searchsorted(list(model.experts), model.class_clusters)
        fit = readout_set.fit_readouts(features, class_experts, model.background_index)
        predictor = TorchPredictor(self._context.runner, replace(model, arbiter=fit.arbiter, open_set=fit.open_set))
        mirror_paired = find_mirror_paired_classes(predictor, self._context.examples)
        readouts = (fit.arbiter, fit.open_set)
        complete_model, validation_model = (
            replace(model, arbiter=replace(arbiter, mirror_pair_mask=mirror_paired), open_set=open_set)
            for arbiter, open_set in (readouts, fit.validation_models or readouts)
        )
        return DecisionFit(complete_model, validation_model, fit.validation_labels, fit.validation_familiarity)
