import numpy as np
import pytest

from increhar import Clip, IncreharError


def make_random_points(*shape):
    return np.random.default_rng(0).normal(5, 1, shape).astype(np.float32)


def test_zeros_and_nan_are_missing_and_empty_ends_are_trimmed():
    array = make_random_points(6, 20, 3)
    array[0] = 0
    array[2] = np.nan
    array[5] = np.inf
    array[3, 7] = 0
    pose = Clip.from_array(array, "kinect-v1").to_network_input()[0]
    assert np.isnan(pose).any(-1).sum(1).tolist() == [0, 20, 1, 0]
    np.testing.assert_array_equal(pose[0], array[1])


def test_the_digest_ignores_how_a_missing_joint_was_written():
    zeros = make_random_points(4, 20, 3)
    nans = make_random_points(4, 20, 3).astype(np.float64)
    zeros[1] = 0
    nans[1] = np.nan
    assert Clip.from_array(zeros).digest == Clip.from_array(np.asfortranarray(nans)).digest
    assert Clip.from_array(zeros).digest != Clip.from_array(make_random_points(4, 20, 3)).digest


def test_from_array_copies_its_input():
    array = make_random_points(4, 20, 3)
    clip = Clip.from_array(array)
    array[:] = 1
    np.testing.assert_array_equal(clip.points[0], make_random_points(4, 20, 3))


def test_a_third_column_of_scores_is_confidence_in_an_image_layout_only():
    array = make_random_points(5, 17, 3)
    array[..., 2] = 0.9
    array[1, 4, 2] = 0.05
    clip = Clip.from_array(array, "coco17")
    assert clip.dimensions == 2
    assert np.argwhere(~clip.tracked_mask).tolist() == [[0, 1, 4]]
    assert Clip.from_array(make_random_points(5, 17, 3), "coco17").dimensions == 3
    assert Clip.from_array(np.full((5, 20, 3), 0.5), "kinect-v1").dimensions == 3


def test_mediapipe_is_3d_only_in_world_landmarks():
    world = make_random_points(5, 33, 4) - (5, 5, 5, 4)
    world[:, 24, :3] = -world[:, 23, :3]
    image = world * (0.1, 0.1, 1, 1) + (0.5, 0.6, 0, 0)
    assert [Clip.from_array(landmarks, "mediapipe33").dimensions for landmarks in (world, image)] == [3, 2]


@pytest.mark.parametrize(("up", "vector"), [("y", [0, 1, 0]), ("-y", [0, -1, 0]), ("z", [0, 0, 1]), ("-z", [0, 0, -1])])
def test_every_up_axis_is_rotated_to_y_without_reflection(up, vector):
    array = np.ones((2, 20, 3))
    array[:, :3] = np.eye(3)
    array[:, 3] = vector
    pose = Clip.from_array(array, "kinect-v1", up=up).to_network_input()[0, 0]
    assert pose[3].tolist() == [0, 1, 0]
    assert np.linalg.det(pose[:3]) == 1


def test_the_people_who_move_most_are_kept():
    array = make_random_points(4, 9, 20, 3) * np.array([0.01, 1, 0, 2])[:, None, None, None]
    clip = Clip.from_array(array, "kinect-v1")
    np.testing.assert_array_equal(clip.to_network_input(), clip.points[[3, 1]])
    np.testing.assert_array_equal(clip.to_network_input(max_people=1), clip.points[[3]])


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((9, 20, 3)), "contains no person"),
        (make_random_points(1, 20, 3), "one usable frame"),
        (make_random_points(9, 60), r"shaped \(9, 60\)"),
        (make_random_points(9, 17, 3), "17 joints.*coco17 or h36m17"),
        (make_random_points(9, 20, 3) * 1e12, "beyond"),
        (np.broadcast_to(np.float32(1), (10**9, 20, 3)), "limit is 100,000"),
        (np.full((9, 20, 3), "a"), "not numbers"),
        ([[[1, 2]], [[1]]], "regular"),
    ],
)
def test_an_invalid_array_is_rejected_with_its_source_and_cause(array, cause):
    with pytest.raises(IncreharError, match=f"^take-3 .*{cause}"):
        Clip.from_array(array, "kinect-v1", source="take-3")


@pytest.mark.parametrize("marker", [(-1, -1), (-1, -1, 0), (-1, -1, -1)])
def test_minus_one_marks_a_missing_joint(marker):
    array = np.random.default_rng(0).uniform(0.3, 1, (5, 17, len(marker))).astype(np.float32)
    array[1, 3] = marker
    array[2, 4, 0] = -1
    clip = Clip.from_array(array, "coco17", copy=False).to_pixels((640, 360))
    assert np.argwhere(~clip.tracked_mask[0]).tolist() == [[1, 3]]
    assert clip.dimensions == 2
    assert array[1, 3, 0] == -1


def make_hand(frames=3, wrist=(0, 0)):
    """Return (frames, 21, 2) points with the fingers above and left of `wrist`, within one unit of it."""
    return np.tile(np.linspace(0, -0.9, 21)[:, None] * (1, 0.9) + wrist, (frames, 1, 1))


def test_a_single_frame_is_repeated_for_the_network_and_fails_validation():
    array = make_random_points(1, 20, 3)
    array[0, 3] = 0
    clip = Clip.from_array(array, "kinect-v1", check=False)
    assert (clip.is_usable, clip.is_still) == (True, False)  # only reading with stills=True sets is_still
    np.testing.assert_array_equal(clip.to_network_input()[0], np.where(array == 0, np.nan, array)[[0, 0]])
    assert np.isnan(Clip.from_array(0 * array, check=False).to_network_input()).all()
    with pytest.raises(IncreharError, match="stills=True"):
        clip.validate_content()


def test_a_wrist_at_the_origin_is_missing_only_if_its_hand_is_elsewhere():
    relative = make_hand()
    distant = make_hand(wrist=(300, 200))
    relative[2] = 0
    distant[:, 0] = 0
    clip = Clip.from_array(relative, "hand21")
    assert clip.tracked_mask[0].sum(1).tolist() == [21, 21, 0]
    assert Clip(clip.points, clip.layout).to_network_input()[0, 0, 0].tolist() == [0, 0]
    assert not Clip.from_array(distant, "hand21").tracked_mask[..., 0].any()


def test_a_normalised_fingertip_may_lie_at_minus_one():
    array = make_hand()
    array[:, 20] = -1
    assert Clip.from_array(array, "hand21").tracked_mask.all()


def test_hands_need_no_visibility():
    assert Clip.from_array(np.dstack([make_random_points(3, 21, 3), np.zeros((3, 21))]), "hand21").tracked_mask.all()


def test_two_hands_in_detection_order_are_tracked():
    pair = np.stack([make_hand(9, (5, 2)), make_hand(9, (2, 2))], 1)
    shuffled = np.where((np.arange(9) % 3 == 1)[:, None, None, None], pair[:, ::-1], pair)
    shuffled[4, 1] = -1
    clip = Clip.from_array(shuffled.astype(np.float16))
    assert (clip.layout.name, clip.points.shape) == ("hands42", (1, 9, 42, 2))
    np.testing.assert_array_equal(clip.points[0, :, [0, 21], 0], [[5] * 4 + [np.nan] + [5] * 4, [2] * 9])


def test_a_hands_depth_is_scaled_like_its_x():
    array = np.dstack([make_hand(wrist=(1, 1)), np.full((3, 21), 0.1)])
    np.testing.assert_allclose(Clip.from_array(array, "hand21").to_pixels((640, 360)).points[0, 0, 0], [640, 360, 64])
