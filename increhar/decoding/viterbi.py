"""Online Viterbi decoding of the detector's outputs, one step at a time.

A path traverses the stages of a class in order and pays `entry_cost` to enter it. One traversal is a pass, so half a
movement gives no pass and two consecutive movements give two. Consecutive passes of one class form a run.

The trellis holds the best path into each stage of each class:

- `scores`: (stages * classes,), stage-major, relative to the best idle path, which is in no class.
- `ages`: the same shape, the steps since the path entered the class.
- `pointers`: (retained steps + 1, 4), the last pass on the best idle path at each retained step and at the step before
  them. The columns are its class, start and end, and the start of the last pass before its run.
- `step`: the number of decoded steps.
- `min_start`: earlier steps are final, so no new pass can start in them.

Passes are returned as (passes, 4) integers: the step at which the run was finalised (-1 while it is open), the class
index, the start step and the end step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from increhar.config.detector_constants import STAGE_COUNT
from increhar.decoding.dialect import INT64, Array, Dialect

UNREACHABLE_SCORE = -1e30
NO_PASSES = np.zeros((0, 4), np.int64)
_MAX_REPEAT_GAP_STEPS = 3  # passes of one class with at most this gap belong to one run


class Viterbi(NamedTuple):
    decode_step: Callable[..., Array]
    flush_open_runs: Callable[..., Array]
    get_open_run: Callable[..., Array]
    find_run_boundaries: Callable[..., Array]


def create_trellis(class_count: int) -> tuple[Array, Array, Array, Array, Array]:
    """Return the `scores`, `ages`, `pointers`, `step` and `min_start` of a track with no steps."""
    state_count = STAGE_COUNT * class_count
    scores = np.full(state_count, UNREACHABLE_SCORE, np.float32)
    return scores, np.zeros(state_count, np.int64), np.full((1, 4), -1), 0, 0


def define_viterbi(dialect: Dialect, class_count: int, entry_cost: float) -> Viterbi:
    op, define, find_indices, get_length, stack = dialect
    entry_scores = np.full(class_count, -entry_cost, np.float32)
    entry_ages = np.zeros(class_count, np.int64)
    stage_offsets = class_count * np.arange(STAGE_COUNT)
    last_stage_offset = class_count * (STAGE_COUNT - 1)

    @define
    def get_pass_before(pointers: Array, step: Array, earlier_step: Array) -> Array:
        return pointers[op.Max(earlier_step - step + get_length(pointers), 0)]

    @define
    def build_exit_pointer(ages: Array, pointers: Array, step: Array, state: Array) -> Array:
        """Return the pointer that the path in `state` would have if it left its class at this step."""
        label = state % class_count
        start = step - ages[state]
        previous = get_pass_before(pointers, step, start)
        continues_run = (previous[0] == label) & (start - previous[2] <= _MAX_REPEAT_GAP_STEPS)
        return stack(label, start, step, op.Where(continues_run, previous[3], previous[1]))

    @define
    def backtrack_passes(pointers: Array, step: Array, min_start: Array, last_pass: Array, final_step: Array) -> Array:
        """Return the passes up to `last_pass` that are not yet final, clipped to the retained steps."""
        passes = NO_PASSES
        first_step = step + 1 - get_length(pointers)
        is_open = (last_pass[1] >= min_start) & (last_pass[2] > first_step)
        while is_open:
            row = stack(final_step, last_pass[0], op.Max(last_pass[1], first_step), last_pass[2])
            passes = op.Concat(op.Reshape(row, [1, 4]), passes, axis=0)
            last_pass = get_pass_before(pointers, step, last_pass[1])
            is_open = (last_pass[1] >= min_start) & (last_pass[2] > first_step)
        return passes

    @define
    def can_run_continue(scores: Array, ages: Array, step: Array, last_pass: Array) -> Array:
        """Return whether the gap since `last_pass` is still too short, or a competitive path continues in its class."""
        gap_steps = step - last_pass[2]
        states = stage_offsets + last_pass[0]
        is_within_gap = op.Abs(ages[states] - gap_steps) <= _MAX_REPEAT_GAP_STEPS
        is_competitive = scores[states] > op.Max(op.ReduceMax(scores, keepdims=0), 0) - entry_cost
        return (gap_steps < _MAX_REPEAT_GAP_STEPS) | (get_length(find_indices(is_within_gap & is_competitive)) > 0)

    @define
    def decode_step(
        scores: Array, ages: Array, pointers: Array, step: Array, min_start: Array, log_odds: Array
    ) -> tuple[Array, Array, Array, Array, Array, Array]:
        """Return the trellis after one step's `log_odds` against idle, and the passes of the runs that it finalises."""
        last_pass = pointers[-1]
        state = last_stage_offset + op.ArgMax(scores[last_stage_offset:], keepdims=0)
        if scores[state] > 0:
            scores = scores - scores[state]
            last_pass = build_exit_pointer(ages, pointers, step, state)
        previous_scores = op.Concat(entry_scores, scores[:last_stage_offset], axis=0)
        ages = op.Where(previous_scores > scores, op.Concat(entry_ages, ages[:last_stage_offset], axis=0), ages) + 1
        pointers = op.Concat(pointers, op.Reshape(last_pass, [1, 4]), axis=0)
        scores = op.Max(previous_scores, scores) + log_odds
        step = step + 1

        state = op.ArgMax(scores, keepdims=0)
        if scores[state] > 0:
            last_pass = get_pass_before(pointers, step, step - ages[state])
        passes = NO_PASSES
        if last_pass[1] >= min_start:
            max_final_start = op.Where(can_run_continue(scores, ages, step, last_pass), last_pass[3], last_pass[1])
            if max_final_start >= min_start:
                passes = backtrack_passes(pointers, step, min_start, last_pass, step)
                passes = passes[find_indices(passes[:, 2] <= max_final_start)]
                min_start = op.Concat(stack(max_final_start + 1), passes[:, 3], axis=0)[-1]
                scores = op.Where(ages > step - min_start, UNREACHABLE_SCORE, scores)
        return scores, ages, pointers, step, min_start, passes

    @define
    def flush_open_runs(scores: Array, ages: Array, pointers: Array, step: Array, min_start: Array) -> Array:
        """Return the passes of the open runs, for the end of a track.

        A pass that has reached only its middle stage counts, because its end was not observed, unless it would extend
        an existing run.
        """
        state = class_count + op.ArgMax(scores[class_count:], keepdims=0)
        last_pass = pointers[-1]
        if scores[state] > 0:
            last_pass = build_exit_pointer(ages, pointers, step, state)
            previous = get_pass_before(pointers, step, last_pass[1])
            extends_run = (previous[1] >= min_start) & (previous[1] != last_pass[3])
            last_pass = op.Where((state < last_stage_offset) & extends_run, previous, last_pass)
        return backtrack_passes(pointers, step, min_start, last_pass, step)

    @define
    def get_open_run(
        scores: Array, ages: Array, pointers: Array, step: Array, min_start: Array, min_stage: Array
    ) -> Array:
        """Return the passes of the best path's last run, including the current pass if it has reached `min_stage`."""
        state = op.ArgMax(scores, keepdims=0)
        last_pass = pointers[-1]
        if scores[state] > 0:
            last_pass = build_exit_pointer(ages, pointers, step, state)
            if state < min_stage * class_count:
                last_pass = get_pass_before(pointers, step, last_pass[1])
        passes = backtrack_passes(pointers, step, min_start, last_pass, -1)
        return passes[find_indices(passes[:, 2] > last_pass[3])]

    @define
    def find_run_boundaries(passes: Array) -> Array:
        """Return the (runs + 1,) row offsets of the runs in `passes`: each first row, then the row count."""
        differs = op.ReduceSum(op.Cast(passes[1:, :2] != passes[:-1, :2], to=INT64), [1], keepdims=0) > 0
        breaks = find_indices(differs | (passes[1:, 2] - passes[:-1, 3] > _MAX_REPEAT_GAP_STEPS)) + 1
        rows = op.Range(0, get_length(passes) + 1, 1)
        return op.Concat(rows[:1], breaks, rows[1:][-1:], axis=0)

    return Viterbi(decode_step, flush_open_runs, get_open_run, find_run_boundaries)
