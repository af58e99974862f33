"""The counter of repeats: it finds the swings of one signal away from its resting value and back."""

from collections.abc import Callable

import numpy as np

from increhar.decoding.dialect import FLOAT, Array, Dialect

MIN_RISE_SHARE = 0.35  # of the range that the movement usually has
_MIN_RETURN_SHARE = 0.6  # of a repeat's rise
_POWER_ITERATIONS = 8
_NO_REPEATS = np.zeros((0, 3), np.int64)


def define_repeat_finder(dialect: Dialect) -> Callable[..., Array]:
    op, define, find_indices, get_length, stack = dialect

    @define
    def find_repeats(signal: Array, min_rise: Array) -> Array:
        """Return (repeats, 3) indices into `signal`: each repeat's lowest point before its peak, its peak and its end.

        A repeat rises by more than `min_rise`, and ends at the first local minimum by which it has mostly returned.
        """
        padded = op.Concat(signal[:1], signal, signal[-1:], axis=0)
        extremes = find_indices((signal - padded[:-2]) * (padded[2:] - signal) <= 0)
        repeats = _NO_REPEATS
        low = extremes[0]
        peak = low
        for row in range(get_length(extremes)):
            index = extremes[row]
            rise = signal[peak] - signal[low]
            has_returned = (rise > min_rise) & (signal[peak] - signal[index] > _MIN_RETURN_SHARE * rise)
            if has_returned:
                repeats = op.Concat(repeats, op.Reshape(stack(low, peak, index), [1, 3]), axis=0)
            if has_returned | (signal[index] <= signal[low]):
                low = index
                peak = index
            elif signal[index] > signal[peak]:
                peak = index
        return repeats

    return find_repeats


def define_pose_repeat_finder(dialect: Dialect) -> Callable[..., Array]:
    op, define, _, get_length, stack = dialect
    find_repeats = define_repeat_finder(dialect)

    @define
    def project_on_first_component(poses: Array) -> Array:
        """Project the smoothed `poses` by power iteration; a full decomposition would be slower than the detector."""
        rows = op.Concat(poses[:1], poses, poses[-1:], axis=0)
        rows = rows[:-2] + 2 * rows[1:-1] + rows[2:]
        rows = rows - op.ReduceSum(rows, [0], keepdims=1) / op.Cast(get_length(rows), to=FLOAT)
        signal = rows @ rows[op.ArgMax(op.ReduceSum(rows * rows, [1], keepdims=0), keepdims=0)]
        for _iteration in range(_POWER_ITERATIONS):
            signal = rows @ (signal @ rows / (op.ReduceSum(signal * signal, keepdims=0) + 1e-12))
        return signal

    @define
    def find_pose_repeats(poses: Array) -> Array:
        """Apply `find_repeats` to the main direction of the (samples, values) `poses`, which start at rest."""
        signal = project_on_first_component(poses)
        outlier_count = stack(op.Div(get_length(signal), 20) + 1)
        highest, _highest_rows = op.TopK(signal, outlier_count)
        lowest, _lowest_rows = op.TopK(-signal, outlier_count)
        if 2 * signal[0] > highest[-1] - lowest[-1]:
            signal = -signal
        return find_repeats(signal, MIN_RISE_SHARE * (highest[-1] + lowest[-1]))

    return find_pose_repeats
