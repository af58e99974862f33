"""Learn from its takes whether a class is a lasting state, is symmetric, and is one movement out and back."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial.distance import cdist

from increhar.decoding.dialect import NUMPY_DIALECT
from increhar.decoding.repeats import define_pose_repeat_finder
from increhar.networks.stream_normalisation import StreamNormaliser
from increhar.skeleton.arrays import Floats
from increhar.skeleton.pose_arrays import mirror_points
from increhar.training.detector_streams import TrainingSegment

_MAX_TAKES = 15
_PART_COUNT = 5
_JITTER = 0.08  # torso lengths that a joint of a motionless person drifts
_MAX_PROGRESS_RATIO = 0.6
_MAX_MIRROR_DISTANCE_RATIO = 1.3

find_pose_repeats = define_pose_repeat_finder(NUMPY_DIALECT)


def normalise_takes(takes: Sequence[TrainingSegment], normaliser: StreamNormaliser) -> list[Floats]:
    """Return the first `takes` as (samples, people, joints + 2, coordinates) normalised poses."""
    return [normaliser(torch.from_numpy(take.samples))[..., :-1].numpy() for take in takes[:_MAX_TAKES]]


def measure_progress(takes: Sequence[Floats]) -> float:
    """Return how far the pose depends on the position within a take, relative to its variation at one position.

    It is the largest value of any joint. Sitting down progresses through poses, whereas any part of sitting or walking
    resembles any other.
    """
    progress = []
    variation = []
    for take in takes:
        poses = take[np.linspace(0, len(take) - 1, 8 * _PART_COUNT).round().astype(int), :, :-2]
        parts = (poses - poses.mean(0)).reshape(_PART_COUNT, 8, -1, poses.shape[-1])
        progress.append(parts.mean(1))
        variation.append(parts.var(1).sum(2).mean(0))
    deviations = np.square(np.mean(progress, 0)).sum(2).mean(0)
    return float(np.sqrt(deviations / (np.mean(variation, 0) + _JITTER**2)).max())


def is_lasting(takes: Sequence[Floats]) -> bool:
    """Return whether the `takes` have no beginning or end, as those of reading, sitting and walking."""
    return measure_progress(takes) < _MAX_PROGRESS_RATIO


def is_symmetric(takes: Sequence[Floats], mirror_indices: Sequence[int]) -> bool:
    """Return whether the mirror images of the `takes` resemble the other takes about as much as they themselves do."""
    paths = np.stack([take[np.linspace(0, len(take) - 1, 2 * _PART_COUNT).round().astype(int)] for take in takes])
    mirrored = mirror_points(paths, mirror_indices)
    distance, mirror_distance = (
        np.median((cdist(view.reshape(len(view), -1), paths.reshape(len(paths), -1)) + 1e9 * np.eye(len(paths))).min(1))
        for view in (paths, mirrored)
    )
    return len(takes) > 1 and bool(mirror_distance < _MAX_MIRROR_DISTANCE_RATIO * distance)


def is_cyclic(takes: Sequence[Floats]) -> bool:
    """Return whether most `takes` are one repeat, which ends in their last third."""
    repeat_ends = [find_pose_repeats(take.reshape(len(take), -1))[:, 2] / len(take) for take in takes]
    return 2 * sum(len(ends) == 1 and ends[0] > 0.6 for ends in repeat_ends) > len(takes)
