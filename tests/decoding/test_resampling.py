import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from increhar.decoding.dialect import NUMPY_DIALECT
from increhar.decoding.resampling import TICKS_PER_FRAME, create_absent_frame, define_resampler


def resample_in_chunks(frame_numbers, poses, frames_per_sample, cuts=()):
    frame_numbers = np.array([-1, *(frame_numbers - frame_numbers[0])])
    previous_frame = create_absent_frame(*poses.shape[1:])
    resample_frames = define_resampler(NUMPY_DIALECT, *poses.shape[1:])
    chunks = []
    for start, end in zip([0, *cuts], [*cuts, len(poses)], strict=True):
        period = round(frames_per_sample * TICKS_PER_FRAME)
        samples, previous_frame = resample_frames(
            previous_frame, frame_numbers[start : end + 1], poses[start:end], period
        )
        chunks.append(samples)
    return np.concatenate(chunks)


def test_dropped_frames_are_interpolated_and_a_missing_joint_is_forward_filled_and_marked():
    poses = np.array([0, 2, 8], np.float32)[:, None, None, None] * np.ones((1, 1, 2, 2), np.float32)
    poses[2, 0, 1] = np.nan
    samples = resample_in_chunks(np.array([10, 12, 18]), poses, 2)
    assert samples[:, 0, :, 0].T.tolist() == [[0, 2, 4, 6, 8], [0, 2, 2, 2, 2]]
    assert samples[-1, 0, :, 2].tolist() == [0, 1]


@given(st.integers(0, 99), st.sampled_from([0.5, 0.95, 1.5, 6]), st.lists(st.integers(1, 39), unique=True))
def test_the_samples_do_not_depend_on_chunk_boundaries(seed, step, cuts):
    rng = np.random.default_rng(seed)
    frame_numbers = rng.integers(1, 4, 40).cumsum()
    poses = np.where(rng.random((40, 2, 5, 1)) < 0.4, np.nan, rng.random((40, 2, 5, 3))).astype(np.float32)
    expected = resample_in_chunks(frame_numbers, poses, step)
    np.testing.assert_allclose(resample_in_chunks(frame_numbers, poses, step, sorted(cuts)), expected, atol=1e-6)
