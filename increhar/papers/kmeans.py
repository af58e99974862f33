"""K-Means as the cluster model."""

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from increhar.config.setting_groups import ClusteringSettings
from increhar.model.clusters import Mixture


def fit_kmeans(settings: ClusteringSettings, embeddings: NDArray[np.float64], cluster_count: int, seed: int) -> Mixture:
    """Cluster unit-length `embeddings` (clips, width). The result is a mixture with equal weights and variances."""
    centres = KMeans(cluster_count, n_init=10, random_state=seed).fit(embeddings).cluster_centers_
    return Mixture(np.full(cluster_count, 1 / cluster_count), centres, np.ones_like(centres))
