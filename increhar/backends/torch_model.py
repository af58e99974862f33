"""Run a model's classifier on poses with torch, a batch at a time."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from increhar.backends.classifier import BatchClassifier, LazyNetwork
from increhar.model.parameters import ModelParameters
from increhar.model.prediction import ClassifierOutputs
from increhar.networks.pretrained_encoder import select_embeddings
from increhar.networks.runner import InferenceBatch, NetworkRunner, compute_duration_scales
from increhar.skeleton.arrays import Floats, Indices, Mask

IndexedBatches = Iterable[tuple[list[int] | Indices, InferenceBatch]]  # each batch with the indices of its clips


class TorchPredictor:
    """A model loaded on one device. `poses` are results of `Clip.to_network_input`."""

    def __init__(self, runner: NetworkRunner, model: ModelParameters) -> None:
        self.network_runner = runner
        self.parameters = model
        self._encoder = LazyNetwork(runner, runner.encoder_kind, model.encoder)
        experts = {
            cluster: LazyNetwork(runner, runner.expert_kind, weights) for cluster, weights in model.experts.items()
        }
        self.classifier: BatchClassifier = runner.recipe.method.create_classifier(runner, model, self._encoder, experts)

    def __call__(
        self,
        poses: Sequence[Floats],
        rates: Sequence[float | None] | None = None,
        mirror: bool = True,
        routes: Indices | None = None,
    ) -> ClassifierOutputs:
        """Classify `poses`, whose frame rates are `rates`. With `mirror`, an unfamiliar clip is also tried mirrored.

        `routes` overrides the cluster model. It is for diagnosis only, because it comes from the true labels.
        """
        scales = compute_duration_scales(rates or [None] * len(poses), self.parameters.fps)
        return self.classify_poses(poses, scales, self.parameters.get_mirrorable_mask(mirror), routes)

    def classify_poses(
        self, poses: Sequence[Floats], duration_scales: Floats | float, mirrorable: Mask, routes: Indices | None = None
    ) -> ClassifierOutputs:
        """Like a call, given the training frames that one frame of each pose lasts, and the mirrorable classes."""
        durations = np.ones(len(poses), np.float32)  # only speed groups depend on durations
        if self.parameters.has_speed_groups:
            durations = self.network_runner.measure_durations(poses) * np.float32(duration_scales)
        return self.classify_batches(durations, self.network_runner.iter_pose_batches(poses), mirrorable, routes)

    def embed_clips(self, clips: Tensor) -> Tensor:
        """Return a bundled encoder's unit-length embeddings of normalised `clips`. Both are on the CPU."""
        return select_embeddings(self._encoder(clips.to(self.network_runner.device))).cpu()

    def embed_poses(self, poses: Sequence[Floats]) -> Floats:
        """Return the encoder's (clips, width) embeddings."""
        return self.network_runner.embed_poses(self._encoder.load_network(), poses)

    def extract_embeddings(self, features: Floats) -> Floats:
        """Return the part of the result of `embed_poses` that users get."""
        return self._encoder.load_network().extract_embeddings(features)

    @torch.inference_mode()
    def classify_batches(
        self, durations: Floats, batches: IndexedBatches, mirrorable: Mask | None, routes: Indices | None = None
    ) -> ClassifierOutputs:
        """Apply `BatchClassifier.classify_batch` to all `batches`. `mirrorable=None` disables mirroring."""
        clip_count = len(durations)
        mirrorable = np.zeros(len(self.parameters.class_clusters), bool) if mirrorable is None else mirrorable
        probabilities = np.empty((clip_count, len(mirrorable)), np.float32)
        familiarity = np.empty(clip_count, np.float32)
        clusters = np.empty(clip_count, np.int64)
        mirrored = np.empty(clip_count, bool)
        for rows, batch in batches:
            probabilities[rows], familiarity[rows], clusters[rows], mirrored[rows] = self.classifier.classify_batch(
                batch, durations[rows], mirrorable, None if routes is None else routes[rows]
            )
        return ClassifierOutputs(probabilities, familiarity, clusters, mirrored)
