"""The baselines: the published ST-GCN, MiniRocket, and increhar's compact network without experts."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from increhar import Clip, Recipe
from increhar.networks.clip_normalisation import ClipNormaliser
from increhar.networks.embedding_network import EmbeddingNetwork
from increhar.networks.runner import NetworkRunner
from increhar.networks.weights import Weights
from increhar.papers.classifier_fitting import train_linear_head
from increhar.papers.published_stgcn import PublishedSTGCN
from increhar.progress import iter_without_progress
from increhar.skeleton.arrays import Floats, Indices
from increhar.skeleton.input_spec import InputSpec
from increhar.training.augmentation import ClipAugmenter
from increhar.training.distributed import RankGroup
from increhar.training.loop import TrainingRun, run_training_loop
from increhar.training.supervised import ClassificationHead, SupervisedObjective
from increhar.training.trainer import NetworkTrainer
from increhar.training.training_set import BatchGenerator, StratifiedSampler, TrainingSet

# The network of the ST-GCN authors' code, with about 3.1 million parameters. It runs in plain float32.
PUBLISHED_RECIPE = Recipe(
    frames=50,
    channels=(64, 64, 64, 64, 128, 128, 128, 256, 256, 256),
    strides=(1, 1, 1, 1, 2, 1, 1, 2, 1, 1),
    first_kernel=9,
    kernel=9,
)
ClipsByLabel = Sequence[Sequence[Clip]]


def flatten_classes(classes: ClipsByLabel) -> tuple[list[Floats], Indices]:
    """Return every clip's poses, and its class index."""
    poses = [clip.to_network_input() for clip in chain(*classes)]
    return poses, np.repeat(np.arange(len(classes)), list(map(len, classes)))


def compute_dtw_accuracy(train: ClipsByLabel, test: ClipsByLabel, recipe: Recipe) -> float:
    """Return the accuracy of the nearest training clip by dynamic time warping, on clips that increhar normalised."""
    from aeon.distances import dtw_pairwise_distance

    normaliser = ClipNormaliser(InputSpec.from_clips(train[0]).layout, recipe)
    train_poses, train_labels = flatten_classes(train)
    test_poses, test_labels = flatten_classes(test)
    series = (
        normaliser.normalise_poses(poses, recipe.frames, 1)[:, 0, :, :, :-1].flatten(2).mT.contiguous().numpy()
        for poses in (test_poses, train_poses)
    )
    return float((train_labels[dtw_pairwise_distance(*series).argmin(1)] == test_labels).mean())


class PublishedBaseline:
    """The published ST-GCN, untrained and for timing only. Its inputs are normalised beforehand, which favours it."""

    def __init__(self, clips: Sequence[Clip], class_count: int, device: torch.device) -> None:
        spec = InputSpec.from_clips(clips)
        self.inputs = ClipNormaliser(spec.layout, PUBLISHED_RECIPE).normalise_poses(
            [clip.to_network_input() for clip in clips], PUBLISHED_RECIPE.frames, 1
        )
        network = PublishedSTGCN(spec.layout, spec.dimensions, PUBLISHED_RECIPE)
        self._model = nn.Sequential(network, nn.Linear(network.width, class_count)).to(device)
        self._device = device

    def run_training_step(self, batch_size: int) -> None:
        """Run one forward and backward pass. Omitting the optimiser and data loading favours this baseline."""
        self._model.train().zero_grad()
        logits = self._model(self.inputs[:batch_size].to(self._device))
        loss = nn.functional.cross_entropy(logits, torch.arange(len(logits), device=self._device) % 2)
        loss.backward()
        loss.item()

    @torch.inference_mode()
    def predict(self, inputs: Tensor, batch_size: int) -> None:
        if self._model.training:
            self._model.eval()
        for batch in inputs.split(batch_size):
            self._model(batch.to(self._device)).argmax(1).cpu()


class MiniRocket:
    """aeon's MiniRocket with its usual scaler and ridge regression, on clips that increhar has normalised."""

    def __init__(self, classes: ClipsByLabel, recipe: Recipe, thread_count: int = 1) -> None:
        from aeon.classification.convolution_based import MiniRocketClassifier

        poses, labels = flatten_classes(classes)
        self._normaliser = ClipNormaliser(InputSpec.from_clips(classes[0]).layout, recipe)
        self._frame_count = recipe.frames
        self._person_count = max(map(len, poses))
        torch_thread_count = torch.get_num_threads()
        self._model = MiniRocketClassifier(n_jobs=thread_count, random_state=0).fit(self.to_series(poses), labels)
        torch.set_num_threads(torch_thread_count)  # numba changes the OpenMP thread count that it shares with torch

    def to_series(self, poses: Sequence[Floats]) -> Floats:
        """Return (clips, channels, frames), with a tiny perturbation because aeon rejects constant channels."""
        joints = self._normaliser.normalise_poses(poses, self._frame_count, self._person_count)[..., :-1]
        series = joints.permute(0, 1, 3, 4, 2).flatten(1, 3)
        return (series + 1e-4 * torch.arange(self._frame_count).cos()).contiguous().numpy()

    def predict(self, series: Floats) -> Indices:
        return self._model.predict(series)

    def compute_accuracy(self, classes: ClipsByLabel) -> float:
        poses, labels = flatten_classes(classes)
        return float((self.predict(self.to_series(poses)) == labels).mean())


class SingleNetwork:
    """One compact network with a linear head, trained on all of `classes` at once.

    It trains from scratch, or from `initial_weights`. With `frozen`, only the head trains.
    """

    def __init__(
        self,
        classes: ClipsByLabel,
        recipe: Recipe,
        device: str,
        seed: int = 0,
        initial_weights: Weights | None = None,
        frozen: bool = False,
    ) -> None:
        runner = NetworkRunner(InputSpec.from_clips(classes[0]), replace(recipe, routing="cluster"), device)
        self._runner = runner
        poses, labels = flatten_classes(classes)
        empty_mask = np.zeros(len(poses), bool)
        training_set = TrainingSet(
            runner.prepare_training_clips(poses),
            labels,
            empty_mask,
            empty_mask,
            np.ones(len(labels), "f"),
            np.unique(labels),
        )
        trainer = NetworkTrainer(runner, training_set, seed, iter_without_progress, RankGroup())
        if initial_weights and frozen:
            self.weights = {
                **initial_weights,
                **train_linear_head(
                    runner,
                    trainer,
                    training_set,
                    runner.embed_poses(runner.load_frozen_network(runner.expert_kind, initial_weights), poses),
                ),
            }
        else:
            self.weights = dict(trainer.train_expert(0, ~empty_mask, initial_weights))

    def train_new_class(self, clips: Sequence[Clip], recipe: Recipe) -> "SingleNetwork":
        """Return a copy with one more output, with all weights fine-tuned on only the new class's `clips`."""
        runner = self._runner
        head_weights = np.pad(self.weights["head"], ((0, 0), (0, 1)))
        inputs = runner.prepare_training_clips([clip.to_network_input() for clip in clips])
        class_count = head_weights.shape[1]
        head = ClassificationHead(
            np.zeros(head_weights[:-1].T.shape),
            np.full(len(clips), class_count - 1),
            recipe.label_smoothing,
            runner.device,
        )
        head.load_state_dict({"weight": torch.tensor(head_weights[:-1].T), "bias": torch.tensor(head_weights[-1])})
        batches = BatchGenerator(
            inputs,
            StratifiedSampler(np.ones(len(clips)), runner.device),
            ClipAugmenter(recipe, runner.spec.layout, inputs),
        )
        objective = SupervisedObjective(runner.load_network(runner.expert_kind, self.weights), head, batches)
        run_training_loop(objective, recipe, TrainingRun(recipe.expert_steps, recipe.expert_learning_rate))
        fine_tuned = copy.copy(self)
        fine_tuned.weights = {**objective.network.to_weights(), **head.to_weights()}
        vars(fine_tuned).pop("_frozen_network", None)
        return fine_tuned

    def compute_accuracy(self, classes: ClipsByLabel) -> float:
        poses, labels = flatten_classes(classes)
        return float((self.predict(poses) == labels).mean())

    def predict(self, poses: Sequence[Floats]) -> Indices:
        # Multiply in torch, because NumPy's busy-waiting threads would compete with the network's.
        head = torch.tensor(self.weights["head"])
        features = torch.from_numpy(self._runner.embed_poses(self._frozen_network, poses))
        return torch.addmm(head[-1].float(), features, head[:-1].float()).argmax(1).numpy()

    @cached_property
    def _frozen_network(self) -> EmbeddingNetwork:
        return self._runner.load_frozen_network(self._runner.expert_kind, self.weights)
