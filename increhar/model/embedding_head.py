"""Closed-form class models on a bundled encoder's features: class scores, and the limits that decide `known`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from increhar.model.clusters import normalise_rows
from increhar.model.open_set import MIN_SQUARED_DISTANCE, ClassGaussians, compute_class_centres
from increhar.skeleton.arrays import Floats, Indices, Mask

_SHRINKAGE = 1.0  # added to the within-class covariance, as a multiple of its mean variance
# A class's limit on the log squared distance is linear in three terms. The weights are those of a logistic regression
# on validation splits of five data sets, adjusted on the same splits to reject more where the classes are few.
_LIMIT_INTERCEPT = -0.5
_NEIGHBOUR_WEIGHT = 0.6  # of the log squared distance to the nearest class
_VARIANCE_WEIGHT = 1.5  # of the variance of its clips
_UNCERTAINTY_WEIGHT = 0.6  # of 1 / its clip count
_NEIGHBOUR_DISTANCE_FLOOR = 0.1
_MAX_NEIGHBOUR_DISTANCE = 1.0
_MIN_ACCEPTED_SHARE = 0.9  # of a class's own clips
# The experts' scores weigh this much against the encoder's 1 up to two clips a class, and then grow with the count.
_MIN_EXPERT_RATIO = 0.35
_MAX_EXPERT_RATIO = 1.5


class ScoreBalance(NamedTuple):
    encoder_weight: float
    expert_weight: float
    lead_scale: float  # a factor on the recipe's `sure_lead`


def balance_scores(class_sizes: Indices) -> ScoreBalance:
    """Trust the experts more, and consult them more often, the more clips the classes have.

    The two weights have a constant sum, so that one calibration prior suits every balance.
    """
    ratio = min(_MIN_EXPERT_RATIO * max(float(np.median(class_sizes)) / 2, 1), _MAX_EXPERT_RATIO)
    encoder_weight = (1 + _MIN_EXPERT_RATIO) / (1 + ratio)
    return ScoreBalance(encoder_weight, encoder_weight * ratio, 1 + (ratio - _MIN_EXPERT_RATIO) / 2)


def fit_cosine_readout(features: Floats, labels: Indices, sample_weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return (width + 1, classes) weights, the bias last, whose scores are about the cosine to each class centre.

    The cosine is taken after whitening by the within-class covariance of the (clips, width) `features`.
    """
    centres = compute_class_centres(features, labels, sample_weights)
    residuals = (features - centres[labels]) * np.sqrt(sample_weights)[:, None]
    covariance = residuals.T @ residuals
    covariance[np.diag_indices_from(covariance)] += _SHRINKAGE * covariance.diagonal().mean() + 1e-9
    # Centring on the mean of few classes would make their centres opposite, however similar they are.
    origin = centres.mean(0) / 2
    directions = np.linalg.solve(covariance, (centres - origin).T)
    norms = np.sqrt(((centres - origin).T * directions).sum(0)) + 1e-9
    weights = directions / (norms * norms.mean())
    return np.vstack([weights, -origin @ weights])


def fit_embedding_gaussians(
    embeddings: Floats,
    labels: Indices,
    sample_weights: NDArray[np.float64],
    is_copy: Mask,
    background_index: int | None,
) -> ClassGaussians:
    """Return unit-length class centres among (clips, width) `embeddings`, which pretraining has already whitened.

    A limit is tighter for a class with a near neighbour, because the user then distinguishes finer differences. It is
    wider for varied or few clips, and always includes most of the class's own clips.
    """
    rows = normalise_rows(embeddings)
    centres = normalise_rows(compute_class_centres(rows, labels, sample_weights).astype(np.float32))
    classes = np.arange(len(centres))
    is_neighbour = (classes[:, None] != classes) & (classes != background_index)
    neighbour_distances = np.min(2 - 2 * centres @ centres.T, 1, initial=_MAX_NEIGHBOUR_DISTANCE, where=is_neighbour)
    class_masks = [(labels == label) & ~is_copy for label in classes]
    limits = (
        _LIMIT_INTERCEPT
        + _NEIGHBOUR_WEIGHT * np.log(neighbour_distances + _NEIGHBOUR_DISTANCE_FLOOR)
        + _VARIANCE_WEIGHT * np.array([rows[mask].var(0).sum() for mask in class_masks])
        + _UNCERTAINTY_WEIGHT / np.sum(class_masks, 1)
    )
    distances = np.log(np.square(rows - centres[labels]).sum(1) + MIN_SQUARED_DISTANCE)
    class_radii = [np.quantile(distances[mask], _MIN_ACCEPTED_SHARE) for mask in class_masks]
    arrays = (np.eye(rows.shape[1]), centres, np.maximum(limits, class_radii))
    return ClassGaussians(*(array.astype(np.float32) for array in arrays))
