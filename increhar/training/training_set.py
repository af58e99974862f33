"""Labelled training clips, their sample weights, and the batches drawn from them."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from increhar.config.setting_groups import TrainingSettings
from increhar.skeleton.arrays import Floats, Indices, Mask
from increhar.training.augmentation import ClipAugmenter


@dataclass(frozen=True)
class TrainingSet:
    """`clips` come from `NetworkRunner.prepare_training_clips` and are sorted by `labels`, which start at 0.

    No network trains on a `held_out` clip. `adaptation_mask` marks each class's clips from its latest `adapt`.
    `durations` are in frames. `speed_groups` is (classes,), from `find_speed_groups`.
    """

    clips: Tensor
    labels: Indices
    held_out: Mask
    adaptation_mask: Mask
    durations: Floats
    speed_groups: Indices

    @property
    def targets(self) -> Indices:
        """The (clips,) labels that the networks learn. The classes of one speed group share a label."""
        return self.speed_groups[self.labels]

    @property
    def class_count(self) -> int:
        return int(self.labels[-1]) + 1

    def compute_sample_weights(self, row_mask: Mask, recipe: TrainingSettings) -> NDArray[np.float64]:
        """Return (clips,) weights, 0 outside `row_mask`. They sum to 1 per class, or with `balance: clips` to its
        size.

        Within a class, the clips in `adaptation_mask` together get at least `recipe.new_place_share` of the weight.
        """
        class_size, adaptation_count = (
            np.bincount(self.labels, mask)[self.labels] for mask in (row_mask, row_mask & self.adaptation_mask)
        )
        adaptation_share = np.maximum(
            adaptation_count / np.maximum(class_size, 1), recipe.new_place_share * (adaptation_count > 0)
        )
        sample_weights = row_mask * np.where(
            self.adaptation_mask,
            adaptation_share / np.maximum(adaptation_count, 1),
            (1 - adaptation_share) / np.maximum(class_size - adaptation_count, 1),
        )
        return sample_weights if recipe.balance == "classes" else sample_weights * class_size


class StratifiedSampler:
    """Samples rows in proportion to `sample_weights`. A row with weight 0 is never sampled."""

    def __init__(self, sample_weights: NDArray[np.float64], device: torch.device) -> None:
        rows = np.flatnonzero(sample_weights)
        self.row_count = len(rows)
        self._rows = torch.as_tensor(rows, device=device)
        self._bounds = torch.tensor(
            sample_weights[rows].cumsum()[:-1] / sample_weights.sum(), dtype=torch.float32, device=device
        )

    def __call__(self, uniform: Tensor) -> Tensor:
        """Return one row from each stratum of equal weight. Clips are sorted by class, so every batch is balanced."""
        strata = torch.arange(len(uniform), device=uniform.device)
        return self._rows[torch.searchsorted(self._bounds, (strata + uniform) / len(uniform))]


@dataclass(frozen=True)
class BatchGenerator:
    """Samples and augments `clips`, which are normalised and on the training device."""

    clips: Tensor
    sampler: StratifiedSampler
    augmenter: ClipAugmenter

    @property
    def draw_count(self) -> int:
        return 1 + self.augmenter.draw_count

    def __call__(self, uniform: Tensor) -> tuple[Tensor, Tensor]:
        """Return the sampled row indices and their augmented clips. `uniform` is (batch, `draw_count`)."""
        rows = self.sampler(uniform[:, 0])
        return rows, self.augmenter(self.clips[rows], uniform[:, 1:])
