"""Operations on NumPy arrays of poses."""

from collections.abc import Sequence

import numpy as np

from increhar.skeleton.arrays import Floats


def mirror_points(points: Floats, mirror_indices: Sequence[int]) -> Floats:
    """Swap left and right in (..., joints, coordinates) `points`: permute the joints, and negate x."""
    return points[..., mirror_indices, :] * np.array([-1, 1, 1], np.float32)[: points.shape[-1]]


def compute_moving_average(rows: Floats, window: int) -> Floats:
    """Return the mean of every `window` consecutive `rows`, which gives `window` - 1 fewer rows."""
    row_count = max(len(rows) - window + 1, 0)
    return np.mean([rows[offset : offset + row_count] for offset in range(window)], 0)
