from dataclasses import replace

import numpy as np
import pytest

from increhar import Clip, IncreharError, get_layout, read_clips
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.options import ReadConfig
from increhar.readers.stream_frames import parse_frame
from increhar.skeleton.hands import LEFT_HAND, RIGHT_HAND, assign_hand_sides
from increhar.streaming.tracks import StreamTracker


def make_crossing_hands(frames=24):
    """Return (frames, 2, 21, 3) normalised coordinates of a left and a right hand that cross, palms to the camera."""
    fingers = [
        [[0.012 * (2 - finger) * (1 + knuckle / 3), -0.03 - 0.015 * knuckle, -0.004 * knuckle] for knuckle in range(4)]
        for finger in range(5)
    ]
    right = np.vstack([[0, 0, 0], *fingers])
    offsets = np.linspace([0.2, 0.4, 0], [0.8, 0.4, 0], frames)[:, None]
    return np.stack([right * (-1, 1, 1) + offsets[::-1] + (0, 0.2, 0), right + offsets], 1).round(4).astype(np.float32)


CROSSING_HANDS = make_crossing_hands()
# Each hand leaves the image, and then both do.
CROSSING_HANDS[:3, 0] = 0
CROSSING_HANDS[10:13, 1] = 0
CROSSING_HANDS[17] = 0
TWO_HAND_POINTS = CROSSING_HANDS.reshape(-1, 42, 3)


def make_hand_detections(hands=CROSSING_HANDS):
    """Return, per frame, the (side, landmarks) of the visible hands in random order."""
    orders = np.random.default_rng(0).permuted([[0, 1]] * len(hands), axis=1)
    return [
        [(("Left", "Right")[side], frame[side]) for side in order if frame[side].any()]
        for frame, order in zip(hands, orders, strict=True)
    ]


def make_padded_detections(absent=0.0):
    absent_hand = np.full((21, 3), absent, np.float32)
    return np.array([[*(hand for _, hand in frame), absent_hand, absent_hand][:2] for frame in make_hand_detections()])


def get_tracked_points(clip):
    return np.where(clip.tracked_mask[..., None], clip.points, 0)


@pytest.mark.parametrize("absent", [0, -1, np.nan])
def test_hands_in_detection_order_are_assigned_their_sides(tmp_path, absent):
    np.save(tmp_path / "a.npy", make_padded_detections(absent))
    (clip,) = read_clips(tmp_path, "hands42")
    np.testing.assert_array_equal(get_tracked_points(clip), [TWO_HAND_POINTS])


def test_a_few_wrong_labels_are_outvoted_and_labels_overrule_geometry():
    sides = np.tile([RIGHT_HAND, LEFT_HAND], (24, 1))
    sides[[5, 6, 20]] *= -1
    np.testing.assert_array_equal(assign_hand_sides(CROSSING_HANDS, sides), CROSSING_HANDS[:, ::-1].reshape(-1, 42, 3))


def test_stills_are_assigned_sides_independently():
    sides = np.array([[LEFT_HAND], [LEFT_HAND], [RIGHT_HAND], [LEFT_HAND]])
    stills = assign_hand_sides(np.repeat(CROSSING_HANDS[:1, 1:], 4, 0), sides, stills=True)
    assert stills[:, 21:].any((1, 2)).tolist() == [False, False, True, False]


def test_in_2d_the_hand_mostly_on_the_image_left_is_the_right_hand():
    np.testing.assert_array_equal(
        assign_hand_sides(make_padded_detections()[:16, ..., :2]), TWO_HAND_POINTS[:16, :, :2]
    )


def test_swapped_hands_in_an_array_are_corrected():
    swapped = np.where((np.arange(24) % 4 == 1)[:, None, None], np.roll(TWO_HAND_POINTS, 21, 1), TWO_HAND_POINTS)
    np.testing.assert_array_equal(get_tracked_points(read_clips(swapped, "hands42")[0]), [TWO_HAND_POINTS])


@pytest.mark.parametrize("name", ["mediapipe-hands", "body25-hands", "coco-wholebody", "halpe136"])
def test_whole_body_hands_convert_to_any_layout_with_hands(name):
    points = np.random.default_rng(0).uniform(2, 9, (24, len(get_layout(name).joints), 2))
    points[:, -42:] = TWO_HAND_POINTS[..., :2]
    for target in ("hands42", "mediapipe-hands", "coco-wholebody", "halpe136"):
        (clip,) = read_clips(Clip.from_array(points, name), target)
        np.testing.assert_array_equal(get_tracked_points(clip)[0, :, -42:], TWO_HAND_POINTS[..., :2])
    with pytest.raises(IncreharError, match=f"lacks joints that {name} needs: nose"):
        read_clips(Clip.from_array(TWO_HAND_POINTS, "hands42"), name)


def test_a_single_hand_is_assigned_its_side():
    for side in range(2):
        (clip,) = read_clips(Clip.from_array(CROSSING_HANDS[:, side], "hand21"), "hands42")
        np.testing.assert_array_equal(
            get_tracked_points(clip)[0].reshape(CROSSING_HANDS.shape)[:, side], CROSSING_HANDS[:, side]
        )


def test_a_model_of_one_hand_gets_the_one_that_moves():
    hands = make_crossing_hands()
    hands[:, 0] = hands[0, 0] + np.random.default_rng(0).normal(0, 0.002, (24, 21, 3))
    (clip,) = read_clips(Clip.from_array(hands.reshape(24, 42, 3), "hands42"), "hand21")
    np.testing.assert_array_equal(np.abs(clip.to_network_input(1)), [np.abs(hands[:, 1])])


def track_frames(frames, layout):
    """Return the tracks that a stream builds from `frames`, each (frames, joints, 3) in the input axes."""
    loader = ClipLoader(ReadConfig.from_options({"layout": layout}))
    tracks = StreamTracker(30)
    for number, raw_frame in enumerate(frames):
        frame = loader.convert_frame(parse_frame(raw_frame))
        tracks.add_frames(number, frame.clip, frame.person_ids)
    return [np.nan_to_num(track.slice_poses(0, len(frames))[0]) * (-1, -1, 1) for track in tracks.new_tracks]


@pytest.mark.parametrize(
    "format_frame",
    [
        lambda hands: [hand for _, hand in hands],
        lambda hands: dict(enumerate(hand for _, hand in hands)),
        dict,
        lambda hands: np.ravel([hand for _, hand in hands]),
        lambda hands: [{"handedness": side, "landmarks": hand.tolist()} for side, hand in hands],
    ],
    ids=["a list", "by id", "by side", "a row", "labelled"],
)
def test_streamed_hands_form_one_two_hand_track_or_one_track_per_hand(format_frame):
    frames = list(map(format_frame, make_hand_detections()))
    np.testing.assert_array_equal(track_frames(frames, "hands42"), [TWO_HAND_POINTS])
    if not isinstance(frames[0], dict) or 0 not in frames[0]:
        np.testing.assert_array_equal(track_frames(frames, "hand21"), CROSSING_HANDS.swapaxes(0, 1)[::-1])


def test_streamed_hands_keep_their_sides_after_a_permanent_swap():
    points = make_crossing_hands(60).reshape(60, 42, 3)
    np.testing.assert_array_equal(track_frames([*points[:8], *np.roll(points[8:], 21, 1)], "hands42"), [points])


def test_person_ids_in_a_file_override_distance_matching():
    trajectory = make_crossing_hands(7)[[0, 1, 2, 3, 6, 5], 1]
    pair = np.stack([trajectory, trajectory[::-1]])
    tracks = StreamTracker(30)
    tracks.add_frames(0, replace(Clip.from_array(pair, "hand21"), has_person_ids=True))
    np.testing.assert_array_equal([track.slice_poses(0, 6)[0] * (-1, -1, 1) for track in tracks.new_tracks], pair)


def test_three_hands_are_rejected():
    with pytest.raises(IncreharError, match="3 hands"):
        track_frames([[*CROSSING_HANDS[5], CROSSING_HANDS[20, 0]]], "hands42")
