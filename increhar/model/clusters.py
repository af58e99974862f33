"""The frozen cluster model, and the majority vote that assigns a class to one expert."""

import math
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from increhar.config.components import CLUSTER_FITTERS
from increhar.config.setting_groups import MAX_CLUSTERS, ClusteringSettings


def compute_default_cluster_count(class_count: int) -> int:
    """Return the square root of `class_count`, but at least 3, so that a small model has capacity for more classes."""
    return min(max(3, round(math.sqrt(class_count))), MAX_CLUSTERS)


@dataclass(frozen=True)
class Mixture:
    """A Gaussian mixture with diagonal covariances over the encoder's L2-normalised embeddings.

    K-Means is the special case with equal weights and equal variances.
    """

    weights: NDArray[np.float64]
    means: NDArray[np.float64]
    variances: NDArray[np.float64]

    def compute_log_odds(self, embeddings: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return (clips, clusters) log posteriors of (clips, width) `embeddings`, up to an additive constant."""
        rows = normalise_rows(embeddings)
        deviances = [
            ((rows - mean) ** 2 / variance + np.log(variance)).sum(1)
            for mean, variance in zip(self.means, self.variances, strict=True)
        ]
        return np.log(self.weights) - np.stack(deviances, 1) / 2

    def assign_clusters(self, embeddings: NDArray[np.float32]) -> NDArray[np.intp]:
        """Return the (clips,) index of the most probable cluster for (clips, width) `embeddings`."""
        return self.compute_log_odds(embeddings).argmax(1)

    def count_votes(self, embeddings: NDArray[np.float32]) -> dict[int, int]:
        """Return the clip count per cluster for one class, largest first. Ties go to the lowest cluster index."""
        return dict(Counter(sorted(self.assign_clusters(embeddings).tolist())).most_common())


def fit_clusters(
    settings: ClusteringSettings, embeddings: NDArray[np.float32], cluster_count: int, seed: int
) -> Mixture:
    """Fit `settings.cluster_model` with `cluster_count` components to (clips, width) `embeddings`."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the experts work with any partition
        return CLUSTER_FITTERS[settings.cluster_model](settings, normalise_rows(embeddings), cluster_count, seed)


def fit_gaussian_mixture(
    settings: ClusteringSettings, embeddings: NDArray[np.float64], cluster_count: int, seed: int
) -> Mixture:
    """Fit the default cluster model to unit-length `embeddings` (clips, width)."""
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(
        cluster_count, covariance_type="diag", reg_covar=settings.variance_floor, random_state=seed
    )
    mixture.fit(embeddings)
    return Mixture(mixture.weights_, mixture.means_, mixture.covariances_)


def normalise_rows(embeddings: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return (clips, width) `embeddings` with each row scaled to unit L2 norm."""
    rows = embeddings.astype(np.float64)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
