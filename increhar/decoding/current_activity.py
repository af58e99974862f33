"""Follow the activity of the present moment, from the detector's outputs that have no lookahead."""

from collections.abc import Callable

import numpy as np

from increhar.decoding.dialect import INT64, Array, Dialect

CONFIDENCE_UNITS = 1_000_000  # a confidence is kept among integers, in millionths
NO_CURRENT_ROWS = np.zeros((0, 3), np.int64)  # the frame, the class or -1 for none, and the confidence
_SWITCH_RATIO = 1.25  # by which another class must be more probable than the current one, so that it does not flicker


def define_activity_follower(dialect: Dialect, class_count: int) -> Callable[..., Array]:
    op, define, _, get_length, stack = dialect
    preferences = 1 + (_SWITCH_RATIO - 1) * np.eye(1 + class_count, dtype=np.float32)
    scale = np.array(CONFIDENCE_UNITS, np.float32)

    @define
    def follow_activity(label: Array, frames: Array, probabilities: Array) -> Array:
        """Return a row per frame, given the previous `label` and (frames, 1 + classes) `probabilities`."""
        rows = NO_CURRENT_ROWS
        for step in range(get_length(frames)):
            index = op.ArgMax(probabilities[step] * preferences[label + 1], keepdims=0)
            label = index - 1
            confidence = op.Cast(op.Round(probabilities[step][index] * scale), to=INT64)
            rows = op.Concat(rows, op.Reshape(stack(frames[step], label, confidence), [1, 3]), axis=0)
        return rows

    return follow_activity
