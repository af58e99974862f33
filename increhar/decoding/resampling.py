"""Resample a stream with dropped frames and missing joints into complete samples at a constant rate."""

from collections.abc import Callable

import numpy as np

from increhar.decoding.dialect import FLOAT, INT64, NUMPY_DIALECT, Array, Dialect
from increhar.skeleton.arrays import Floats, Indices
from increhar.skeleton.person_selection import find_tracked_frames

TICKS_PER_FRAME = 1_000_000  # integer times stay exact in a stream of any length


def create_absent_frame(people: int, joints: int, coordinates: int) -> Floats:
    """Return a (1, people, joints, coordinates + 1) frame in which every joint is absent."""
    return np.tile(np.array([np.nan] * coordinates + [1], np.float32), (1, people, joints, 1))


def define_sample_counter(dialect: Dialect) -> Callable[..., Array]:
    op = dialect.op

    @dialect.define
    def count_samples_through(frame: Array, period: Array) -> Array:
        """Return the number of samples at or before `frame`. Sample k is at k * `period` ticks."""
        return op.Div(op.Max(frame * TICKS_PER_FRAME + period, 0), period)

    return count_samples_through


def define_resampler(dialect: Dialect, people: int, joints: int, coordinates: int) -> Callable[..., Array]:
    op, define, find_indices, get_length, stack = dialect
    count_samples_through = define_sample_counter(dialect)
    tracks_shape = [-1, people * joints, coordinates]
    by_track_shape = [people * joints, -1, coordinates]
    frames_shape = [-1, people, joints, coordinates]
    rows_shape = [-1, coordinates]
    first_frame_rows = np.zeros((people * joints, 1), np.int64)

    @define
    def fill_missing_joints(points: Array) -> tuple[Array, Array]:
        """Return `points` with each joint at its last observed position, and that with the others' mean for NaN."""
        tracks = op.Transpose(op.Reshape(points, tracks_shape), perm=[1, 0, 2])
        is_first = first_frame_rows == op.Range(0, get_length(points), 1)
        is_source = op.Reshape(is_first | (op.Cast(op.IsNaN(tracks[:, :, 0]), to=INT64) == 0), [-1])
        sources = find_indices(is_source)[op.CumSum(op.Cast(is_source, to=INT64), 0) - 1]
        rows = op.Reshape(tracks, rows_shape)
        filled = op.Reshape(op.Transpose(op.Reshape(rows[sources], by_track_shape), perm=[1, 0, 2]), frames_shape)
        is_unobserved = op.IsNaN(filled)
        observed_count = op.ReduceSum(1 - op.Cast(is_unobserved, to=FLOAT), [2], keepdims=1)
        total = op.ReduceSum(op.Where(is_unobserved, 0, filled), [2], keepdims=1)
        return filled, op.Where(is_unobserved, total / op.Max(observed_count, 1), filled)

    @define
    def resample_frames(
        previous_frame: Array, frame_numbers: Array, poses: Array, period: Array
    ) -> tuple[Array, Array]:
        """Return the (samples, people, joints, coordinates + 1) samples that `poses` complete, and the last frame.

        `poses` is (frames, people, joints, coordinates), with NaN for a missing joint. `frame_numbers` is increasing,
        and starts with the number of `previous_frame`. A stream starts with `create_absent_frame` as frame -1. The
        resampling is causal, so the samples do not depend on how the stream is split into calls.
        """
        absence = op.Concat(previous_frame[:, :, :, -1:], op.Cast(op.IsNaN(poses[:, :, :, :1]), to=FLOAT), axis=0)
        filled = op.Concat(previous_frame[:, :, :, :-1], poses, axis=0)
        complete = filled
        if op.IsNaN(op.ReduceSum(filled, keepdims=0)):
            filled, complete = fill_missing_joints(filled)
        complete = op.Concat(complete, absence, axis=3)
        first_sample = count_samples_through(frame_numbers[0], period)
        sample_numbers = op.Range(first_sample, count_samples_through(frame_numbers[-1], period), 1)
        times = sample_numbers * period - frame_numbers[0] * TICKS_PER_FRAME
        frames = frame_numbers - frame_numbers[0]
        is_received = op.ScatterElements(op.Expand(0, stack(frames[-1] + 1)), frames, 0 * frames + 1)
        after = op.CumSum(is_received, 0)[op.Div(times - 1, TICKS_PER_FRAME)]
        before = after - 1
        elapsed = op.Cast(times - frames[before] * TICKS_PER_FRAME, to=FLOAT)
        fraction = elapsed / op.Cast((frames[after] - frames[before]) * TICKS_PER_FRAME, to=FLOAT)
        samples = complete[before] + op.Reshape(fraction, [-1, 1, 1, 1]) * (complete[after] - complete[before])
        return samples, op.Concat(filled[-1:], absence[-1:], axis=3)

    return resample_frames


def resample_pose(pose: Floats, frames_per_sample: float) -> tuple[Floats, Indices]:
    """Resample `pose`, (people, frames, joints, coordinates), to one sample every `frames_per_sample` frames.

    Returns:
        The samples, (samples, people, joints, coordinates + absence), and the frame index of each.
    """
    frames = find_tracked_frames(pose)
    poses = pose.swapaxes(0, 1)[frames].astype(np.float32)
    samples, _ = define_resampler(NUMPY_DIALECT, *poses.shape[1:])(
        create_absent_frame(*poses.shape[1:]),
        np.append(-1, frames - frames[0]),
        poses,
        round(frames_per_sample * TICKS_PER_FRAME),
    )
    return samples, frames[0] + (np.arange(len(samples)) * frames_per_sample).round().astype(np.int64)
