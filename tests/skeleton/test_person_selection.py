import numpy as np
import pytest

from increhar import Clip
from increhar.skeleton.figure import generate

WAVE, BOW = (generate(name, 1)[0].points[0, :40] for name in ("wave", "bow"))
X_OFFSET = np.array([0.8, 0, 0], np.float32)


def build_network_input(people):
    return Clip.from_array(people).to_network_input()


@pytest.mark.parametrize("untracked_people", [[], [0], [1], [0, 1]])
def test_person_swaps_are_corrected_across_untracked_frames(untracked_people):
    pair = np.stack([WAVE, BOW + X_OFFSET])
    pair[untracked_people, 9:12] = np.nan
    swapped = pair.copy()
    swapped[:, 9:25] = pair[::-1, 9:25]
    np.testing.assert_array_equal(build_network_input(swapped), pair)


def test_intermittently_tracked_joints_do_not_count_as_motion():
    bystander = np.repeat(BOW[:1], len(WAVE), 0) + 4 * X_OFFSET
    bystander[::3, 13:] = np.nan
    np.testing.assert_array_equal(build_network_input([bystander, WAVE]), [WAVE])


def test_a_briefly_tracked_person_is_excluded():
    briefly_tracked = BOW + X_OFFSET
    briefly_tracked[3:] = np.nan
    np.testing.assert_array_equal(build_network_input([WAVE, briefly_tracked]), [WAVE])
