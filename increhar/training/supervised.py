"""Supervised objectives: classification, and an auxiliary reconstruction loss."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from increhar.networks.embedding_network import EmbeddingNetwork, to_numpy_arrays
from increhar.networks.weights import Weights
from increhar.training.training_set import BatchGenerator

_INITIAL_LOGIT_SCALE = 3.0
_SEGMENT_COUNT = 4  # of a clip, in `MotionReconstructionLoss`


class ClassificationHead(nn.Module):
    """A linear layer with cross-entropy loss. `centres` (classes, features) estimates each class's mean.

    It is initialised as a nearest-centre classifier, because a random head's gradients would damage trained
    features.
    """

    def __init__(
        self, centres: NDArray[np.floating], labels: NDArray[np.int64], smoothing: float, device: torch.device
    ) -> None:
        super().__init__()
        self.labels = torch.as_tensor(labels, device=device)
        self.smoothing = smoothing
        offsets = torch.tensor(centres, dtype=torch.float32, device=device)
        mean_centre = offsets.mean(0)
        offsets -= mean_centre
        weight = _INITIAL_LOGIT_SCALE * nn.functional.normalize(offsets) / offsets.norm(dim=1).mean().clamp(min=1.0)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(-weight @ mean_centre)

    def forward(self, features: Tensor, rows: Tensor) -> Tensor:
        logits = nn.functional.linear(features, self.weight, self.bias)
        return nn.functional.cross_entropy(logits, self.labels[rows], label_smoothing=self.smoothing)

    def to_weights(self) -> Weights:
        """Return the layer as one (features + 1, classes) matrix, with the bias in the last row."""
        return to_numpy_arrays({"head": torch.cat([self.weight.T, self.bias[None]])})


class SupervisedObjective(nn.Module):
    """The loss of `network` and `head` on augmented clips.

    `extra_features` (clips, n) are appended to the network's features. `motion_weight` scales the
    `MotionReconstructionLoss`.
    """

    def __init__(
        self,
        network: EmbeddingNetwork,
        head: ClassificationHead,
        batches: BatchGenerator,
        extra_features: Tensor | None = None,
        motion_weight: float = 0,
    ) -> None:
        super().__init__()
        self.network = network.train()
        self.head = head
        self.extra_features = extra_features
        self.draw_count = batches.draw_count
        self.batches = batches
        self.motion_weight = motion_weight
        if motion_weight:
            joints, channels = batches.clips.shape[3:]
            self.motion = MotionReconstructionLoss(
                network.width, batches.augmenter.frame_count, joints, channels - 1
            ).to(head.weight.device)

    def forward(self, uniform: Tensor) -> Tensor:
        rows, clips = self.batches(uniform)
        features = self.network(clips)
        loss = self.head(
            features if self.extra_features is None else torch.cat([features, self.extra_features[rows]], 1), rows
        )
        return loss + self.motion_weight * self.motion(features, clips) if self.motion_weight else loss


class MotionReconstructionLoss(nn.Module):
    """The squared error of a linear prediction of each joint's position and speed in each quarter of the clip.

    Labels alone preserve only what separates the current classes. With this loss, the features also describe
    movements that are taught later, or never.
    """

    def __init__(self, width: int, frames: int, joints: int, dimensions: int) -> None:
        super().__init__()
        segment_mask = torch.arange(frames) * _SEGMENT_COUNT // frames == torch.arange(_SEGMENT_COUNT)[:, None]
        self.means = nn.Buffer(segment_mask / segment_mask.sum(1, keepdim=True), persistent=False)
        self.weight = nn.Parameter(torch.zeros(2 * _SEGMENT_COUNT * joints * dimensions, width))

    def forward(self, features: Tensor, clips: Tensor) -> Tensor:
        tracks = clips[..., :-1].mean(1).flatten(2)
        trajectory = (self.means @ (tracks - tracks.mean(1, keepdim=True))).flatten(1).float()
        # Normalised, so that a small gesture has the same weight as a large one.
        trajectory = trajectory / (trajectory.square().mean(1, keepdim=True).sqrt() + 0.01)
        steps = nn.functional.pad((tracks[:, 2:] - tracks[:, :-2]).abs(), (0, 0, 1, 1))
        speed = ((self.means @ steps).flatten(1).float() + 1e-3).sqrt()
        centred = [values - values.mean(0) for values in (trajectory, speed)]
        targets = torch.cat([values / (values.std() + 1e-6) for values in centred], 1)
        return (nn.functional.linear(features - features.mean(0), self.weight) - targets).square().mean()
