"""Train the encoder and the experts on one set of labelled clips."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from increhar.networks.runner import NetworkRunner
from increhar.networks.weights import Weights
from increhar.progress import ProgressTracker
from increhar.skeleton.arrays import Floats, Mask
from increhar.training.augmentation import ClipAugmenter
from increhar.training.distributed import RankGroup
from increhar.training.loop import TrainingRun, run_training_loop
from increhar.training.self_supervised import train_self_supervised
from increhar.training.supervised import ClassificationHead, SupervisedObjective
from increhar.training.training_set import BatchGenerator, StratifiedSampler, TrainingSet

_MAX_CLIPS_PER_CENTRE = 16
_EXPERT_EPOCH_RATIO = 1 / 3  # an expert's minimum epochs in a full fit, relative to `encoder_epochs`
_FULL_TRAINING_CLIPS_PER_CLASS = 12
_MIN_STEP_SHARE = 1 / 3
_FIRST_FINE_TUNING_SHARE = 0.6  # the shared weights have just been trained on the same clips


class NetworkTrainer:
    """`initial_weights` are fine-tuned; None means a new network. `from_scratch` marks a fit of the whole model."""

    def __init__(
        self,
        runner: NetworkRunner,
        examples: TrainingSet,
        seed: int,
        progress: ProgressTracker,
        ranks: RankGroup,
        from_scratch: bool = False,
    ) -> None:
        self._runner = runner
        self._recipe = runner.recipe
        self._examples = examples
        self._seed = seed
        self._progress = progress
        self._ranks = ranks
        self._training_mask = ~examples.held_out
        self._from_scratch = from_scratch

    def train_encoder(self, initial_weights: Weights | None) -> Weights:
        """Train the encoder on all ranks together, and return its weights."""
        runner = self._runner
        recipe = self._recipe
        if not recipe.encoder_architecture.is_supervised:
            kind = runner.encoder_kind
            network = (
                runner.load_network(kind, initial_weights)
                if initial_weights
                else runner.create_network(kind, self._seed)
            )
            clips = self._examples.clips[torch.from_numpy(self._training_mask)]
            return train_self_supervised(runner, network, clips, self._seed, self._progress, self._ranks)
        return self.train_shared_weights(initial_weights, "Training the encoder")

    def train_shared_weights(
        self, initial_weights: Weights | None, description: str = "Training the experts"
    ) -> Weights:
        """Train one ST-GCN on all classes and all ranks, and return the weights that the experts start from."""
        recipe = self._recipe
        objective = self._create_supervised_objective(
            initial_weights,
            self._examples.compute_sample_weights(self._training_mask, recipe),
            0,
            motion_weight=recipe.sketch,
        )
        steps = recipe.compute_encoder_steps(
            self._training_mask.sum() / self._ranks.world_size, self._examples.class_count
        )
        run_training_loop(
            objective,
            recipe,
            replace(self.create_run(self._scale_steps(steps), recipe.learning_rate, description, 0), ranks=self._ranks),
        )
        return self._ranks.broadcast_arrays(objective.network.to_weights())

    def train_expert(
        self,
        cluster: int,
        expert_mask: Mask,
        initial_weights: Weights | None,
        new_class_count: int = 0,
        *,
        extra_features: Floats | None = None,
        include_head: bool = False,
    ) -> Weights:
        """Train the expert of `cluster`. Clips in `expert_mask` fill most of each batch, and other classes the
        rest.

        The steps grow with the square root of `new_class_count`. `extra_features` (clips, n) are additional inputs
        to the head. With `include_head`, the result has a "head" entry for the classes in `expert_mask`.
        """
        recipe = self._recipe
        examples = self._examples
        classes = np.unique(examples.labels[expert_mask])
        expert_weights = examples.compute_sample_weights(self._training_mask & expert_mask, recipe)
        other_weights = examples.compute_sample_weights(
            self._training_mask & ~np.isin(examples.labels, classes), recipe
        )
        other_share = min(recipe.other_share, other_weights.sum() / (expert_weights.sum() + other_weights.sum()))
        sample_weights = (1 - other_share) * expert_weights / expert_weights.sum() + other_share * other_weights / max(
            other_weights.sum(), 1
        )
        objective = self._create_supervised_objective(initial_weights, sample_weights, cluster + 1, extra_features)
        min_steps = self._scale_steps(recipe.expert_steps * math.sqrt(max(new_class_count, 1)), self._from_scratch)
        # In a full fit all clips are new to the expert, so its steps grow with their count.
        epochs = max(recipe.expert_epochs, _EXPERT_EPOCH_RATIO * recipe.encoder_epochs * self._from_scratch)
        steps = recipe.compute_step_count(min_steps, epochs, int((expert_weights > 0).sum()))
        run_training_loop(
            objective,
            recipe,
            self.create_run(steps, recipe.expert_learning_rate, f"Training expert {cluster}", cluster + 1),
        )
        if not include_head:
            return objective.network.to_weights()
        columns = np.searchsorted(np.unique(examples.labels[sample_weights > 0]), classes)
        return {**objective.network.to_weights(), "head": objective.head.to_weights()["head"][:, columns]}

    def create_run(self, steps: int, learning_rate: float, description: str, seed_offset: int) -> TrainingRun:
        """Return a run whose seed differs for each `seed_offset` and each training set size."""
        # Each network and each retraining samples different batches from the user's one seed.
        seed = int(
            np.random.SeedSequence([self._seed, seed_offset, int(self._training_mask.sum())]).generate_state(1)[0]
        )
        return TrainingRun(steps, learning_rate, seed, description, self._progress)

    def _scale_steps(self, steps: float, is_first_fine_tuning: bool = False) -> int:
        """Shorten a training beside a bundled encoder: few clips need few steps, and so do experts in a full fit."""
        if not self._recipe.has_bundled_encoder:
            return round(steps)
        clips_per_class = self._training_mask.sum() / self._examples.class_count
        share = np.clip(math.sqrt(clips_per_class / _FULL_TRAINING_CLIPS_PER_CLASS), _MIN_STEP_SHARE, 1)
        return math.ceil(steps * share * (_FIRST_FINE_TUNING_SHARE if is_first_fine_tuning else 1))

    def _create_supervised_objective(
        self,
        initial_weights: Weights | None,
        sample_weights: NDArray[np.float64],
        seed_offset: int,
        extra_features: Floats | None = None,
        motion_weight: float = 0,
    ) -> SupervisedObjective:
        """Return the objective for the classes that have a non-zero sample weight."""
        runner = self._runner
        recipe = self._recipe
        clips = self._examples.clips
        kind = runner.expert_kind
        device = runner.device
        labels = self._examples.targets
        classes = np.unique(labels[sample_weights > 0])
        if initial_weights:
            network = runner.load_network(kind, initial_weights)
            rows = [
                np.flatnonzero((labels == label) & (sample_weights > 0))[:_MAX_CLIPS_PER_CENTRE] for label in classes
            ]
            features = runner.embed_batches(
                runner.load_frozen_network(kind, initial_weights),
                runner.iter_unaugmented_batches(clips, np.concatenate(rows)),
            )
            centres = np.array(
                [class_features.mean(0) for class_features in np.split(features, np.cumsum(list(map(len, rows)))[:-1])]
            )
        else:
            network = runner.create_network(kind, self._seed + seed_offset)
            centres = np.random.default_rng(self._seed + seed_offset).standard_normal((len(classes), network.width))
        extra_tensor = None if extra_features is None else torch.as_tensor(extra_features, device=device)
        centres = np.pad(centres, ((0, 0), (0, 0 if extra_tensor is None else extra_tensor.shape[1])))
        head = ClassificationHead(centres, np.searchsorted(classes, labels), recipe.label_smoothing, device)
        augmenter = ClipAugmenter(recipe, runner.spec.layout, clips)
        return SupervisedObjective(
            network,
            head,
            BatchGenerator(clips, StratifiedSampler(sample_weights, device), augmenter),
            extra_tensor,
            motion_weight,
        )
