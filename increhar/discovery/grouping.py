"""Group movements by their descriptors, without being told how many groups there are."""

import numpy as np

from increhar.skeleton.arrays import Floats, Indices

MIN_GROUP_SIZE = 3
_MAX_WARD_DISTANCE = 1.3
_MIN_CENTRE_DISTANCE = 0.4  # Ward's criterion alone would split a frequent movement into ever more groups
_MIN_SIMILARITY = 0.72  # the mean between a member and its group
_MAX_CLUSTERED_ROWS = 3000  # the distances between them take 36 MB
_MAX_ONLINE_GROUPS = 100


def group_descriptors(descriptors: Floats) -> list[Indices]:
    """Return the rows of each group of at least `MIN_GROUP_SIZE`. Large groups and typical rows come first."""
    from sklearn.cluster import AgglomerativeClustering
    from sklearn.metrics import pairwise_distances_argmin

    if len(descriptors) < MIN_GROUP_SIZE:
        return []
    stride = -(-len(descriptors) // _MAX_CLUSTERED_ROWS)
    sample = descriptors[::stride]
    labels = AgglomerativeClustering(None, distance_threshold=_MAX_WARD_DISTANCE).fit_predict(sample)
    if labels.any():
        merging = AgglomerativeClustering(None, linkage="average", distance_threshold=_MIN_CENTRE_DISTANCE)
        labels = merging.fit_predict(_compute_centres(sample, labels))[labels]
    centres = _compute_centres(sample, labels)
    if stride > 1:
        labels = pairwise_distances_argmin(descriptors, centres)
    groups = [np.flatnonzero(labels == label) for label in range(len(centres))]
    groups = [rows[descriptors[rows] @ centre > _MIN_SIMILARITY] for rows, centre in zip(groups, centres, strict=True)]
    groups = sorted((rows for rows in groups if len(rows) >= MIN_GROUP_SIZE), key=lambda rows: (-len(rows), rows[0]))
    return [rows[np.argsort(-descriptors[rows] @ descriptors[rows].mean(0), kind="stable")] for rows in groups]


def _compute_centres(descriptors: Floats, labels: Indices) -> Floats:
    return np.stack([descriptors[labels == label].mean(0) for label in range(labels.max() + 1)])


class OnlineGrouping:
    """Assigns each descriptor, as it arrives, to the most similar of the recent groups or to a new one."""

    def __init__(self) -> None:
        self._members: dict[int, tuple[Floats, int]] = {}  # each group's sum and count, least recently extended first
        self._group_count = 0

    def assign_group(self, descriptor: Floats) -> int:
        similarities = {group: descriptor @ total / count for group, (total, count) in self._members.items()}
        group = max(similarities, key=similarities.__getitem__, default=-1)
        if similarities.get(group, 0) < _MIN_SIMILARITY:
            self._group_count += 1
            group = self._group_count
        total, count = self._members.pop(group, (0 * descriptor, 0))
        self._members[group] = total + descriptor, count + 1
        if len(self._members) > _MAX_ONLINE_GROUPS:
            del self._members[next(iter(self._members))]
        return group
