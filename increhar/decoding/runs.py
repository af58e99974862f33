"""Turn a run of passes into an event's boundaries, repeats and evidence. Indices count from the retained history."""

from collections.abc import Callable

import numpy as np

from increhar.config.detector_constants import LOOKAHEAD_STEPS, SAMPLES_PER_STEP
from increhar.decoding.dialect import FLOAT, Array, Dialect
from increhar.decoding.repeats import define_pose_repeat_finder
from increhar.decoding.stream_model import StreamModel


def define_run_summariser(dialect: Dialect, model: StreamModel) -> Callable[..., Array]:
    op, define, find_indices, get_length, stack = dialect
    find_pose_repeats = define_pose_repeat_finder(dialect)
    class_count = len(model.class_mask)
    class_indices = np.arange(class_count, dtype=np.float32)
    trim_ratio = model.recipe.event_trim
    cyclic = model.cyclic
    lasting = model.lasting

    @define
    def pair_edges(starts: Array, ends: Array) -> Array:
        return op.Concat(op.Reshape(starts, [-1, 1]), op.Reshape(ends, [-1, 1]), axis=1)

    @define
    def measure_match(history: Array, start: Array, end: Array) -> Array:
        """Return (classes,): the probability of the best window of each class whose middle is in the steps."""
        matches = history[start:, class_count:]
        offsets = op.Cast(op.Range(0, get_length(matches), 1) + LOOKAHEAD_STEPS + 1, to=FLOAT) - matches[:, 2] / 2
        is_inside = (offsets >= 0) & (offsets <= op.Cast(end - start, to=FLOAT))
        probabilities = op.Reshape(matches[:, 0] * op.Cast(is_inside, to=FLOAT), [-1, 1])
        return op.ReduceMax(probabilities * op.Cast(matches[:, 1:2] == class_indices, to=FLOAT), [0], keepdims=0)

    @define
    def select_confident_steps(activity: Array, start: Array, end: Array) -> Array:
        """Return the steps of a pass whose `activity` is at least `event_trim` times its median.

        Training takes that start early or end late make the detector extend a pass with low-probability steps.
        """
        values = activity[start:end]
        upper_half, _rows = op.TopK(values, stack(op.Div(end - start, 2) + 1))
        median = (upper_half[-1] + upper_half[op.Div(end - start - 1, 2)]) / 2
        return start + find_indices(values >= trim_ratio * median)

    @define
    def summarize_run(run: Array, first_step: Array, history: Array, poses: Array) -> tuple[Array, Array, Array]:
        """Return the (classes,) probabilities of the (passes, 4) `run`, and the samples of its passes and repeats.

        `history` and the normalised `poses` start at `first_step`. Passes and repeats are (rows, 2) starts and ends.
        """
        label = run[0][1]
        starts = run[:, 2] - first_step
        ends = run[:, 3] - first_step
        probabilities = history[:, :class_count]
        activity = op.ReduceSum(probabilities, [1], keepdims=0)
        match = measure_match(history, starts[0], ends[-1])
        if op.ReduceMax(activity[starts[0] : ends[-1]], keepdims=0) < match[label]:  # the detector gives no boundaries
            activity = 0 * activity
        first_start = select_confident_steps(activity, starts[0], ends[0])[:1]
        ends = op.Concat(ends[:-1], select_confident_steps(activity, starts[-1], ends[-1])[-1:] + 1, axis=0)
        starts = op.Concat(first_start, starts[1:], axis=0)
        passes = pair_edges(starts, ends)
        steps = op.Range(starts[0], ends[-1], 1)
        weights = op.Cast((steps >= passes[:, :1]) & (steps < passes[:, 1:]), to=FLOAT)
        means = weights @ probabilities[starts[0] : ends[-1]] / op.ReduceSum(weights, [1], keepdims=1)
        mean_probabilities = op.ReduceSum(means, [0], keepdims=0) / op.Cast(get_length(means), to=FLOAT)

        passes = passes * SAMPLES_PER_STEP
        start = passes[0][0]
        end = passes[-1][1]
        repeats = passes
        if lasting[label]:
            repeats = pair_edges(start, end)
        elif cyclic[label]:  # the passes skip or merge some repeats of a long set
            inner_edges = start + find_pose_repeats(poses[start:end])[:-1, 2]
            edges = op.Concat(stack(start), inner_edges, stack(end), axis=0)
            repeats = pair_edges(edges[:-1], edges[1:])
        missing_share = op.Max(1 - op.ReduceSum(mean_probabilities, keepdims=0), 0)
        return mean_probabilities + missing_share * match, passes, repeats

    return summarize_run
