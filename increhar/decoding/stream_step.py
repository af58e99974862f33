"""One call on the frames of one person or pair: it splits them into tracks, and advances each."""

from collections.abc import Callable

import numpy as np

from increhar.config.detector_constants import SAMPLES_PER_SECOND
from increhar.decoding.current_activity import CONFIDENCE_UNITS, NO_CURRENT_ROWS
from increhar.decoding.dialect import FLOAT, INT64, NUMPY_DIALECT, Array, Dialect
from increhar.decoding.event_rows import NO_EVENTS, NO_REPEATS, NO_SCORES
from increhar.decoding.resampling import TICKS_PER_FRAME
from increhar.decoding.state_packing import define_integer_codec
from increhar.decoding.stream_model import StreamModel
from increhar.decoding.track_step import create_track_state, define_track_step

# The outputs that have one value per event, and all outputs of `advance_stream`.
EVENT_OUTPUT_NAMES = ("index", "start", "end", "count", "confidence", "familiarity", "mirrored", "ended", "known_by")
CURRENT_OUTPUT_NAMES = ("current_index", "current_confidence", "step_frame", "step_index", "step_confidence")
OUTPUT_NAMES = ("next_state", *EVENT_OUTPUT_NAMES, "repeats", "due", "oldest", *CURRENT_OUTPUT_NAMES)

_DEFAULT_SETTINGS = np.array([0, 0, -1], np.float32)
_NO_ACTIVITY = np.array([-1, CONFIDENCE_UNITS])
_TRACK_STATE_OFFSET = 3 + 2 * 7  # after the settings and the encoded counters


def define_track_timeout(dialect: Dialect) -> Callable[..., Array]:
    op = dialect.op

    @dialect.define
    def compute_track_timeout_frames(fps: Array) -> Array:
        """Return the frames without a detection after which a track ends and its events are reported: one second."""
        return op.Max(op.Cast(fps + 0.5, to=INT64), 2)

    return compute_track_timeout_frames


def define_stream_step(dialect: Dialect, model: StreamModel) -> Callable[..., Array]:
    op, define, find_indices, get_length, stack = dialect
    compute_track_timeout_frames = define_track_timeout(dialect)
    encode_integers, decode_integers = define_integer_codec(dialect)
    advance_track = define_track_step(dialect, model)
    empty_track_state = create_track_state(model)
    initial_counters = define_integer_codec(NUMPY_DIALECT).encode_integers([0, -1, 0, 0, 0, *_NO_ACTIVITY])
    initial_state = np.concatenate([_DEFAULT_SETTINGS, initial_counters, empty_track_state])
    default_fps = np.array(model.default_fps, np.float32)
    fps_is_known = np.array(model.fps_is_known)
    joints_shape = [-1, model.pose_shape[0] * model.pose_shape[1]]
    joint_count = joints_shape[1]
    ticks_per_sample = TICKS_PER_FRAME // SAMPLES_PER_SECOND

    @define
    def advance_stream(frames: Array, state: Array) -> Array:
        """Process new frames, and return the outputs of `OUTPUT_NAMES`, which docs/deploying.md describes.

        Args:
            frames: (frames, people, joints, coordinates), y up. A missing joint is NaN, as are all of a lost frame.
            state: The previous call's next state. For the first call, up to three settings: the frame rate, whether to
                also output open runs, and one threshold for all classes.
        """
        if op.Size(state) <= 3:
            state = op.Concat(state, initial_state[op.Size(state) :], axis=0)
        settings = state[:3]
        counters = decode_integers(state[3:_TRACK_STATE_OFFSET])
        track_state = state[_TRACK_STATE_OFFSET:]
        start = counters[0]
        first_frame = counters[1]  # of the active track, or -1
        last_frame = counters[2]
        status = counters[3:]
        end = start + get_length(frames)
        fps = op.Where(settings[0] > 0, settings[0], default_fps)
        timeout_frames = compute_track_timeout_frames(fps)
        period = op.Cast(op.Round(op.Where(fps_is_known, fps, default_fps) * ticks_per_sample), to=INT64)
        missing = op.Cast(op.IsNaN(op.Reshape(frames[:, :, :, 0], joints_shape)), to=INT64)
        visible = start + find_indices(op.ReduceSum(missing, [1], keepdims=0) < joint_count)
        events = NO_EVENTS
        scores = NO_SCORES
        repeats = NO_REPEATS
        current_rows = NO_CURRENT_ROWS
        has_track = (first_frame >= 0) | (get_length(visible) > 0)
        while has_track:  # one iteration, plus one for each track that starts after another has ended
            if first_frame < 0:
                first_frame = visible[0]
                last_frame = visible[0]
            edges = op.Concat(stack(last_frame), visible, stack(end), axis=0)
            gaps = find_indices(edges[1:] - edges[:-1] > timeout_frames)
            is_ending = get_length(gaps) > 0
            track_length = op.Concat(gaps, stack(get_length(visible)), axis=0)[0]
            last_frame = edges[track_length]
            numbers = visible[:track_length]
            track_state, new_events, new_scores, new_repeats, new_rows, status = advance_track(
                track_state, numbers - first_frame, frames[numbers - start], first_frame, period, is_ending, settings
            )
            events = op.Concat(events, new_events, axis=0)
            scores = op.Concat(scores, new_scores, axis=0)
            repeats = op.Concat(repeats, new_repeats, axis=0)
            current_rows = op.Concat(current_rows, new_rows, axis=0)
            if is_ending:
                track_state = empty_track_state
                first_frame = 0 * first_frame - 1
                status = op.Concat(status[:2], _NO_ACTIVITY, axis=0)
            visible = visible[track_length:]
            has_track = get_length(visible) > 0
        counters = op.Concat(stack(end, first_frame, last_frame), status, axis=0)
        return (
            op.Concat(settings, encode_integers(counters), track_state, axis=0),
            events[:, 0], events[:, 1], events[:, 2], events[:, 3], scores[:, 0], scores[:, 1],
            events[:, 4] > 0, events[:, 5] > 0, events[:, 6], repeats, status[0], status[1],
            status[2], op.Cast(status[3], to=FLOAT) / CONFIDENCE_UNITS,
            current_rows[:, 0], current_rows[:, 1], op.Cast(current_rows[:, 2], to=FLOAT) / CONFIDENCE_UNITS,
        )  # fmt: skip

    return advance_stream
