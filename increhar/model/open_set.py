"""Open-set recognition: one Gaussian per class, used to reject movements that were never taught."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from increhar.model.arbiter import MAX_DENSE_EXPERTS
from increhar.model.clusters import normalise_rows
from increhar.skeleton.arrays import Floats, Indices

MIN_SQUARED_DISTANCE = 1e-3
_SHRINKAGE = 0.1
_OVERFIT_MIN_SEPARATION = 1.5
_OVERFIT_MARGIN = 0.5
_CLEAR_MARGIN_RATIO = 2.0  # ratio of squared distances: nearest other class to true class
# The encoder rejects untaught movements best, so a first-stage expert must separate this much larger a fraction.
_ENCODER_PREFERENCE = 0.03
_BUNDLED_ENCODER_WEIGHT = 8.0


@dataclass(frozen=True)
class ClassGaussians:
    """The class distributions in one network's L2-normalised feature space.

    The distance of a clip from a class is the logarithm of its squared Mahalanobis distance.
    """

    whitening: Floats  # (width, width), from the shared within-class covariance; it takes the last `width` features
    centres: Floats  # (classes, width), whitened
    limits: Floats  # (classes,), the distance at which familiarity is 0.5


@dataclass(frozen=True)
class OpenSetModel:
    # By network index: 0 is the encoder. Above MAX_DENSE_EXPERTS, only the encoder and the first stage have an entry.
    gaussians: dict[int, ClassGaussians]
    min_movement: Floats  # (classes,), the log movement below which a clip loses familiarity
    first_stage: int  # index of the network that runs first and can exit early
    background_features: Floats  # (windows, width), whitened first-stage features of the background windows
    encoder_weight: float = 1.0  # of the encoder's distance in the mean with two experts, which have 1 each
    lead_scale: float = 1.0  # a factor on the lead that an early exit needs

    def expand_speed_groups(self, speed_groups: Indices) -> Self:
        """Convert a model that was fitted on groups to one Gaussian per class. `speed_groups` is (classes,)."""
        gaussians = {
            network: replace(gaussian, centres=gaussian.centres[speed_groups], limits=gaussian.limits[speed_groups])
            for network, gaussian in self.gaussians.items()
        }
        return replace(self, gaussians=gaussians, min_movement=self.min_movement[speed_groups])


def fit_open_set(
    features: Sequence[Floats],
    movements: Floats,
    labels: Indices,
    sample_weights: NDArray[np.float64],
    is_copy: NDArray[np.bool_],
    background_index: int | None,
    first_stage: int | None = None,
    embedding_gaussians: ClassGaussians | None = None,
) -> OpenSetModel:
    """Fit the class Gaussians. Every class must have both original clips and augmented copies.

    Args:
        features: One (clips, width) array per network: the encoder, then each expert.
        movements: (clips,) log movement.
        labels: (clips,) class indices.
        sample_weights: (clips,) weights.
        is_copy: (clips,) mask of the augmented copies.
        background_index: The index of the background class, or None.
        first_stage: Index of the first-stage network. None selects the one that separates the copies best.
        embedding_gaussians: Those of a bundled encoder, which is then the first stage and dominates the distance.
    """
    min_movement = [np.quantile(movements[labels == label], 0.1) for label in range(labels.max() + 1)]

    @cache
    def fit_network_gaussians(network: int) -> ClassGaussians:
        if network == 0 and embedding_gaussians:
            return embedding_gaussians
        return _fit_gaussians(features[network], labels, sample_weights, is_copy)

    if embedding_gaussians:
        first_stage = 0
    elif first_stage is None:
        test_mask = is_copy & (labels != background_index)
        separated_fractions = [
            _compute_separated_fraction(fit_network_gaussians(index), matrix[test_mask], labels[test_mask])
            for index, matrix in enumerate(features)
        ]
        first_stage = (
            int(np.argmax(separated_fractions))
            if max(separated_fractions) > separated_fractions[0] + _ENCODER_PREFERENCE
            else 0
        )
    gaussians = {
        index: fit_network_gaussians(index)
        for index in (range(len(features)) if len(features) <= 1 + MAX_DENSE_EXPERTS else (0, first_stage))
    }
    # Background is multimodal, so it is scored by its nearest neighbour.
    whitening = gaussians[first_stage].whitening
    windows = normalise_rows(features[first_stage][(labels == background_index) & ~is_copy, -len(whitening) :])
    return OpenSetModel(
        gaussians,
        np.array(min_movement, np.float32),
        first_stage,
        (windows @ whitening).astype(np.float32),
        _BUNDLED_ENCODER_WEIGHT if embedding_gaussians else 1.0,
    )


def compute_class_centres(
    rows: NDArray[np.floating], labels: Indices, sample_weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the (classes, width) weighted means of the (clips, width) `rows`."""
    weights = sample_weights / np.bincount(labels, sample_weights)[labels]
    return np.stack([weights[labels == label] @ rows[labels == label] for label in range(labels.max() + 1)])


def _compute_separated_fraction(gaussians: ClassGaussians, features: Floats, labels: Indices) -> float:
    """Return the fraction of clips that are `_CLEAR_MARGIN_RATIO` times nearer to their class than to any other."""
    whitened = normalise_rows(features) @ gaussians.whitening
    squared_distances = (
        np.square(whitened).sum(1)[:, None] + np.square(gaussians.centres).sum(1) - 2 * whitened @ gaussians.centres.T
    )
    label_mask = labels[:, None] == np.arange(len(gaussians.centres))
    return float(
        (
            np.where(label_mask, np.inf, squared_distances).min(1) > _CLEAR_MARGIN_RATIO * squared_distances[label_mask]
        ).mean()
    )


def _fit_gaussians(
    features: Floats, labels: Indices, sample_weights: NDArray[np.float64], is_copy: NDArray[np.bool_]
) -> ClassGaussians:
    def compute_class_means(values: NDArray[np.float64], weights: NDArray[Any]) -> NDArray[np.float64]:
        return np.bincount(labels, weights * values) / np.bincount(labels, weights)

    rows = normalise_rows(features)
    class_weights = sample_weights / np.bincount(labels, sample_weights)[labels]
    centres = compute_class_centres(rows, labels, sample_weights)
    rows -= centres[labels]
    covariance = (rows * class_weights[:, None]).T @ rows / len(centres)
    # Overfitting shrinks the training distances and raises the class separation, so the limit grows with the latter.
    separation = np.log(centres.var(0).sum() / (covariance.trace() + 1e-12) + 1e-12)
    overfit_margin = _OVERFIT_MARGIN * max(separation - _OVERFIT_MIN_SEPARATION, 0)
    covariance[np.diag_indices_from(covariance)] += _SHRINKAGE * covariance.diagonal().mean() + 1e-9
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
    distances = np.log(np.square(rows @ whitening).sum(1) + MIN_SQUARED_DISTANCE)
    augmentation_gap = compute_class_means(distances, is_copy) - compute_class_means(distances, ~is_copy)
    limits = (
        compute_class_means(distances, class_weights)
        + _compute_subject_margin(augmentation_gap, np.bincount(labels, ~is_copy))
        + overfit_margin
    )
    return ClassGaussians(*(np.array(array, np.float32) for array in (whitening, centres @ whitening, limits)))


def _compute_subject_margin(augmentation_gap: NDArray[np.float64], class_sizes: NDArray[Any]) -> NDArray[np.float64]:
    """Return the margin beyond the mean training distance that accepts 90% of the clips of unseen subjects.

    `augmentation_gap` is the mean distance of the augmented copies minus that of the originals. A large gap indicates
    few subjects, and an unseen subject is then farther away. Small `class_sizes` have the same effect. The coefficients
    were fitted on subject and view splits of four training sets.
    """
    return 0.55 + 0.85 * augmentation_gap.clip(0, 0.8) + 1.5 / class_sizes
