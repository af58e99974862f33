"""The papers' `ClassifierFitter`s. Each stores a trained head with its experts, and fits no arbiter."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from increhar.backends.torch_model import TorchPredictor
from increhar.model.parameters import ModelParameters
from increhar.networks.runner import NetworkRunner
from increhar.networks.weights import Weights
from increhar.skeleton.arrays import Floats, Indices, Mask
from increhar.training.classifier_fitting import CascadeFitter, DecisionFit, ExpertJob
from increhar.training.loop import run_training_loop
from increhar.training.supervised import ClassificationHead
from increhar.training.trainer import NetworkTrainer
from increhar.training.training_set import StratifiedSampler, TrainingSet


class MajorityFitter(CascadeFitter):
    """One expert per cluster, trained on the classes that have most of their clips in that cluster."""

    def create_expert_job(
        self, cluster: int, expert_mask: Mask, initial_weights: Weights | None, new_class_count: int
    ) -> ExpertJob:
        return partial(
            self._context.trainer.train_expert,
            cluster,
            expert_mask,
            initial_weights,
            new_class_count,
            extra_features=self._compute_extra_features(),
            include_head=True,
        )

    def fit_decision(self, model: ModelParameters) -> DecisionFit:
        runner = self._context.runner
        examples = self._context.examples
        rows = np.flatnonzero(examples.held_out)
        batches = zip(
            runner.split_rows(np.arange(len(rows))), runner.iter_unaugmented_batches(examples.clips, rows), strict=True
        )
        outputs = TorchPredictor(runner, model).classify_batches(examples.durations[rows], batches, None)
        return DecisionFit(model, model, outputs.probabilities.argmax(1), outputs.familiarity)

    def _compute_extra_features(self) -> Floats | None:
        return None


class BySampleFitter(MajorityFitter):
    """One expert per cluster, trained on the clips in that cluster, whatever their classes."""

    def assign_experts(self, majority_clusters: Indices) -> Indices:
        return self._context.load_mixture().assign_clusters(self._context.get_embeddings())


class SingleFitter(MajorityFitter):
    """One network, stored as expert 0, whose head also receives each clip's one-hot cluster."""

    def assign_experts(self, majority_clusters: Indices) -> Indices:
        return np.zeros_like(majority_clusters)

    def _compute_extra_features(self) -> Floats:
        mixture = self._context.load_mixture()
        return np.eye(len(mixture.weights), dtype=np.float32)[mixture.assign_clusters(self._context.get_embeddings())]


class LinearFitter(MajorityFitter):
    """One linear head for all classes on the frozen encoder, stored as expert 0."""

    def assign_experts(self, majority_clusters: Indices) -> Indices:
        return np.zeros_like(majority_clusters)

    def create_expert_job(
        self, cluster: int, expert_mask: Mask, initial_weights: Weights | None, new_class_count: int
    ) -> ExpertJob:
        context = self._context
        return partial(train_linear_head, context.runner, context.trainer, context.examples, context.get_embeddings())


def train_linear_head(
    runner: NetworkRunner, trainer: NetworkTrainer, examples: TrainingSet, embeddings: Floats
) -> Weights:
    """Train one linear layer for all classes on the (clips, width) `embeddings` of `examples`."""
    recipe = runner.recipe
    device = runner.device
    sample_weights = examples.compute_sample_weights(~examples.held_out, recipe)
    # Standardised features converge far faster. The scaling is folded into the head afterwards.
    mean = embeddings[sample_weights > 0].mean(0)
    deviation = embeddings[sample_weights > 0].std(0)
    deviation += 0.01 * deviation.mean() + 1e-6
    centres = np.zeros((examples.class_count, len(mean)))
    head = ClassificationHead(centres, examples.labels, recipe.label_smoothing, device)
    features = torch.as_tensor((embeddings - mean) / deviation, device=device)
    objective = _LinearProbeObjective(head, features, StratifiedSampler(sample_weights, device))
    steps = recipe.compute_step_count(recipe.expert_steps, recipe.expert_epochs, int((sample_weights > 0).sum()))
    run = trainer.create_run(steps, recipe.expert_learning_rate, "Training the head", 1)
    run_training_loop(objective, recipe, run)
    readout = head.to_weights()["head"]
    weight = readout[:-1] / deviation[:, None]
    return {"head": np.vstack([weight, readout[-1] - mean @ weight])}


class _LinearProbeObjective(nn.Module):
    """The loss of `head` on a frozen encoder's (clips, width) `features`."""

    draw_count = 1

    def __init__(self, head: ClassificationHead, features: Tensor, sampler: StratifiedSampler) -> None:
        super().__init__()
        self.head = head
        self.features = features
        self.sampler = sampler

    def forward(self, uniform: Tensor) -> Tensor:
        rows = self.sampler(uniform[:, 0])
        return self.head(self.features[rows], rows)
