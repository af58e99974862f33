import numpy as np
import pytest

from increhar.decoding.dialect import NUMPY_DIALECT
from increhar.decoding.repeats import define_pose_repeat_finder, define_repeat_finder


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("cycles", [0.5, 1, 7])
def test_each_whole_cycle_is_one_repeat_despite_jitter(cycles, sign):
    rng = np.random.default_rng(0)
    trajectory = sign * np.cos(np.linspace(0, 2 * np.pi * cycles, 210))[:, None] * rng.normal(size=30)
    poses = (trajectory + rng.normal(0, 0.1, trajectory.shape)).astype(np.float32)
    assert len(define_pose_repeat_finder(NUMPY_DIALECT)(poses)) == int(cycles)


def test_a_small_rise_and_a_dip_at_the_peak_are_no_repeats():
    signal = np.array([0, 0.2, 0, 1, 0.7, 1.1, 0.1, 0.5, 1, 0], np.float32)
    assert define_repeat_finder(NUMPY_DIALECT)(signal, 0.3).tolist() == [[2, 5, 6], [6, 8, 9]]
