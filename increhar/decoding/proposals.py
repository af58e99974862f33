"""Propose events: decode the detector's steps, and add the windows that match a class where it proposes nothing.

A row of the `history` holds one decoded step: the detector's probability of each class, then the best window that
ends `LOOKAHEAD_STEPS` later, as its probability, class index and length in steps.
"""

from collections.abc import Callable

from increhar.config.detector_constants import LOOKAHEAD_STEPS, MATCH_INTERVAL_STEPS, STEPS_PER_SECOND
from increhar.decoding.dialect import INT64, Array, Dialect
from increhar.decoding.viterbi import NO_PASSES, UNREACHABLE_SCORE, Viterbi

_MAX_RUN_STEPS = 600 * STEPS_PER_SECOND  # a longer run is reported in parts, which bounds memory
_MATCH_WAIT_STEPS = 2 * MATCH_INTERVAL_STEPS  # for a better window, and for the detector
_MIN_MATCH_PROBABILITY = 0.5


def define_proposer(dialect: Dialect, viterbi: Viterbi, class_count: int) -> Callable[..., Array]:
    op, define, find_indices, get_length, stack = dialect
    decode_step, flush_open_runs, get_open_run, _ = viterbi

    @define
    def find_matched_pass(history: Array, row: Array, wait_steps: Array, step: Array, min_start: Array) -> Array:
        """Return the best window up to the history's `row` as a pass, once it has been the best for `wait_steps`."""
        first_row = op.Max(row - _MATCH_WAIT_STEPS, 0)
        matches = history[first_row : row + 1, class_count:]
        best_row = op.ArgMax(matches[:, 0], keepdims=0)
        match = matches[best_row]
        age = row - first_row - best_row
        passes = NO_PASSES
        if (match[0] > _MIN_MATCH_PROBABILITY) & (age >= wait_steps):
            end = op.Min(step - age + LOOKAHEAD_STEPS, step)
            start = end - op.Cast(match[2], to=INT64)
            if start + end > 2 * min_start:  # no event covers most of it
                row_values = stack(step, op.Cast(match[1], to=INT64), op.Max(start, min_start), end)
                passes = op.Reshape(row_values, [1, 4])
        return passes

    @define
    def decode_steps(
        scores: Array,
        ages: Array,
        pointers: Array,
        step: Array,
        min_start: Array,
        log_odds: Array,
        history: Array,
        is_ending: Array,
    ) -> tuple[Array, Array, Array, Array, Array, Array]:
        """Return the trellis after the (steps, states) `log_odds`, and the finalised passes.

        The last rows of `history` are those of the new steps. With `is_ending`, the last step closes the open runs.
        """
        final_passes = NO_PASSES
        step_count = get_length(log_odds)
        first_row = get_length(history) - step_count
        for row in range(step_count):
            scores, ages, pointers, step, min_start, passes = decode_step(
                scores, ages, pointers, step, min_start, log_odds[row]
            )
            is_last = is_ending & (row == step_count - 1)
            if is_last | (step % MATCH_INTERVAL_STEPS == 0):
                open_run = get_open_run(scores, ages, pointers, step, min_start, 1)
                if is_last | (get_length(find_indices(open_run[:, 2] < step - _MAX_RUN_STEPS)) > 0):
                    passes = op.Concat(passes, flush_open_runs(scores, ages, pointers, step, min_start), axis=0)
                    scores = 0 * scores + UNREACHABLE_SCORE
                    min_start = op.Where(get_length(passes) > 0, step, min_start)
                if get_length(open_run) + get_length(passes) == 0:
                    wait_steps = op.Where(is_last, 0, _MATCH_WAIT_STEPS)
                    passes = find_matched_pass(history, first_row + row, wait_steps, step, min_start)
                    min_start = op.Concat(stack(min_start), passes[:, 3], axis=0)[-1]
                    if get_length(passes) > 0:
                        scores = op.Where(ages > step - min_start, UNREACHABLE_SCORE, scores)
            final_passes = op.Concat(final_passes, passes, axis=0)
        return scores, ages, pointers, step, min_start, final_passes

    return decode_steps
