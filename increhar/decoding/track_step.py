"""Advance one track by its new frames: resample them, run the networks, decode, and report.

The state holds counters, the trellis, the last frame and the detector's cache. From the first retained step on, it also
holds the `history` of the decoded steps, the normalised `poses`, and the `samples` with `WARM_UP_SAMPLES` before them.
"""

from collections.abc import Callable

import numpy as np

from increhar.config.detector_constants import (
    HISTORY_SAMPLES,
    LOOKAHEAD_STEPS,
    MATCH_INTERVAL_STEPS,
    SAMPLES_PER_STEP,
    STEPS_PER_SECOND,
    WARM_UP_SAMPLES,
)
from increhar.decoding.current_activity import CONFIDENCE_UNITS, NO_CURRENT_ROWS, define_activity_follower
from increhar.decoding.dialect import INT64, NUMPY_DIALECT, Array, Dialect
from increhar.decoding.event_rows import (
    NO_EVENTS,
    NO_REPEATS,
    NO_SCORES,
    define_decision_frame_getter,
    define_event_builder,
)
from increhar.decoding.proposals import define_proposer
from increhar.decoding.resampling import TICKS_PER_FRAME, create_absent_frame, define_resampler, define_sample_counter
from increhar.decoding.state_packing import define_state_packer
from increhar.decoding.stream_model import StreamModel
from increhar.decoding.viterbi import NO_PASSES, create_trellis, define_viterbi

_RETAINED_STEPS = 10 * STEPS_PER_SECOND  # before the open run, because the best path can change
_END_PADDING_STEPS = LOOKAHEAD_STEPS + 4  # the last pose is repeated for these steps
# The last frame of the track, the trellis's `step` and `min_start`, and the current class and its confidence.
_INITIAL_COUNTERS = np.array([-1, 0, 0, -1, CONFIDENCE_UNITS])
_NO_MATCH = np.zeros((1, 3), np.float32)


def create_track_state(model: StreamModel) -> Array:
    """Return the packed state of a track without frames."""
    pack_state, _ = define_state_packer(NUMPY_DIALECT, model, len(_INITIAL_COUNTERS))
    last_pose = create_absent_frame(*model.pose_shape)
    empty = last_pose[:0]
    trellis = create_trellis(len(model.class_mask))[:3]
    return pack_state(_INITIAL_COUNTERS, *trellis, last_pose, empty, model.empty_cache, empty, empty)


def define_track_step(dialect: Dialect, model: StreamModel) -> Callable[..., Array]:
    op, define, find_indices, get_length, stack = dialect
    class_count = len(model.class_mask)
    viterbi = define_viterbi(dialect, class_count, model.recipe.event_cost)
    get_open_run = viterbi.get_open_run
    pack_state, unpack_state = define_state_packer(dialect, model, len(_INITIAL_COUNTERS))
    resample_frames = define_resampler(dialect, *model.pose_shape)
    count_samples_through = define_sample_counter(dialect)
    get_decision_frame = define_decision_frame_getter(dialect)
    decode_steps = define_proposer(dialect, viterbi, class_count)
    build_events = define_event_builder(dialect, model, viterbi)
    follow_activity = define_activity_follower(dialect, class_count)
    detect = model.detect
    match_windows = model.match_windows
    has_matcher = match_windows is not None
    warm_up_shape = [WARM_UP_SAMPLES, 1, 1, 1]
    end_padding_shape = [_END_PADDING_STEPS * SAMPLES_PER_STEP, 1, 1, 1]

    @define
    def take_last_rows(rows: Array, count: Array) -> Array:
        return rows[get_length(rows) - count :]

    @define
    def match_steps(samples: Array, steps: Array, first_step: Array) -> Array:
        """Return the (steps, 3) columns of the history that hold the best window. Most steps have none."""
        is_due = (steps + 1) % MATCH_INTERVAL_STEPS == 0
        matches = _NO_MATCH
        rows = 0 * steps
        if has_matcher:  # noqa: SIM102 - ONNX Script resolves only a constant condition by itself
            if get_length(find_indices(is_due)) > 0:
                ends = (steps[find_indices(is_due)] + 1 + LOOKAHEAD_STEPS - first_step) * SAMPLES_PER_STEP
                matches = op.Concat(matches, match_windows(samples, WARM_UP_SAMPLES + ends), axis=0)  # type: ignore[misc]
                rows = op.Cast(is_due, to=INT64) * op.CumSum(op.Cast(is_due, to=INT64), 0)
        return matches[rows]

    @define
    def advance_track(
        state: Array,
        frame_numbers: Array,
        frames: Array,
        first_frame: Array,
        period: Array,
        is_ending: Array,
        settings: Array,
    ) -> Array:
        """Process (frames, people, joints, coordinates) `frames`, which have NaN for a missing joint.

        `frame_numbers` are increasing, and count from the stream's frame `first_frame`. `period` is the ticks between
        samples, and `settings` are those of `advance_stream`.

        Returns:
            The next state; the rows of the events, scores, repeats and current activity; and a vector of the frame
            that completes the next step, the oldest frame that an event can include, the current class and its
            confidence.
        """
        counters, scores, ages, pointers, last_pose, samples, cache, history, poses = unpack_state(state)
        step = counters[1]
        min_start = counters[2]
        first_step = step + 1 - get_length(pointers)
        frame_numbers = op.Concat(counters[:1], frame_numbers, axis=0)
        last_frame = frame_numbers[-1]
        new_samples, last_pose = resample_frames(last_pose, frame_numbers, frames, period)
        old_step_count = op.Div(count_samples_through(counters[0], period), SAMPLES_PER_STEP)
        step_count = op.Div(count_samples_through(last_frame, period), SAMPLES_PER_STEP)
        input_start = WARM_UP_SAMPLES - HISTORY_SAMPLES + (old_step_count - first_step) * SAMPLES_PER_STEP
        if counters[0] < 0:
            samples = op.Expand(new_samples[:1], warm_up_shape)
            input_start = 0 * input_start
        samples = op.Concat(samples, new_samples, axis=0)
        padded_step_count = step_count
        if is_ending:
            samples = op.Concat(samples, op.Expand(samples[-1:], end_padding_shape), axis=0)
            padded_step_count = step_count + _END_PADDING_STEPS

        passes = NO_PASSES
        current_rows = NO_CURRENT_ROWS
        input_end = WARM_UP_SAMPLES + (padded_step_count - first_step) * SAMPLES_PER_STEP
        if input_end - input_start > HISTORY_SAMPLES:
            log_odds, probabilities, present, new_poses, cache = detect(samples[input_start:input_end], cache)
            new_step_count = padded_step_count - old_step_count
            poses = op.Concat(poses, take_last_rows(new_poses, new_step_count * SAMPLES_PER_STEP), axis=0)
            present_frames = get_decision_frame(op.Range(old_step_count, step_count, 1) + 1 - LOOKAHEAD_STEPS, period)
            current_rows = follow_activity(
                counters[3], first_frame + present_frames, take_last_rows(present, new_step_count)
            )
            steps = op.Range(step, padded_step_count - LOOKAHEAD_STEPS, 1)
            probabilities = take_last_rows(probabilities, get_length(steps))
            new_history = op.Concat(probabilities, match_steps(samples, steps, first_step), axis=1)
            history = op.Concat(history, new_history, axis=0)
            scores, ages, pointers, step, min_start, passes = decode_steps(
                scores, ages, pointers, step, min_start, take_last_rows(log_odds, get_length(steps)), history, is_ending
            )
        if settings[1] > 0:
            passes = op.Concat(passes, get_open_run(scores, ages, pointers, step, min_start, 1), axis=0)
        events = NO_EVENTS
        event_scores = NO_SCORES
        repeats = NO_REPEATS
        if get_length(passes) > 0:
            events, event_scores, repeats = build_events(
                passes, first_step, samples, history, poses, period, first_frame, first_frame + last_frame, settings[2]
            )

        if get_length(pointers) > _RETAINED_STEPS + STEPS_PER_SECOND:
            open_run = get_open_run(scores, ages, pointers, step, min_start, 0)
            first_required_step = op.Concat(open_run[:, 2], stack(step), axis=0)[0]
            discard_count = op.Max(first_required_step - _RETAINED_STEPS - first_step, 0)
            first_step = first_step + discard_count
            pointers = pointers[discard_count:]
            history = history[discard_count:]
            samples = samples[discard_count * SAMPLES_PER_STEP :]
            poses = poses[discard_count * SAMPLES_PER_STEP :]
        current = op.Concat(counters[3:], op.Reshape(current_rows[-1:, 1:], [-1]), axis=0)[-2:]
        counters = op.Concat(stack(last_frame, step, min_start), current, axis=0)
        due_frame = get_decision_frame(step_count + 1 - LOOKAHEAD_STEPS, period)
        oldest_frame = op.Div(first_step * SAMPLES_PER_STEP * period, TICKS_PER_FRAME)
        status = op.Concat(first_frame + stack(due_frame, oldest_frame), current, axis=0)
        next_state = pack_state(counters, scores, ages, pointers, last_pose, samples, cache, history, poses)
        return next_state, events, event_scores, repeats, current_rows, status

    return advance_track
