"""Hands, alone and with a body, in the formats of the pose tools."""

import io
import json

import numpy as np
import pytest

from increhar import IncreharError, get_layout, read_clips, record
from increhar.skeleton.figure import generate
from increhar.skeleton.layout_conversion import convert_clip_layout
from tests.readers.sample_data import MEDIAPIPE_POINTS, append_columns, flatten_frames, make_motion
from tests.skeleton.test_hands import (
    CROSSING_HANDS,
    TWO_HAND_POINTS,
    get_tracked_points,
    make_hand_detections,
    make_padded_detections,
)
from tests.skeleton.test_layout_conversion import generate_image_clips


def make_landmarks(points, **extra_fields):
    return [dict(zip("xyz", joint, strict=False)) | extra_fields for joint in points.tolist()]


def write_json_frames(directory, frames, suffix):
    path = directory / f"a{suffix}"
    path.write_text(json.dumps(frames) if suffix == ".json" else "\n".join(map(json.dumps, frames)))
    return path


def test_frame_files_of_63_numbers_are_one_hand(tmp_path):
    hand = CROSSING_HANDS[:, 1] - CROSSING_HANDS[0, 1, 0] + (0.5223, 0.6766, 0)
    for number, frame in enumerate(hand):
        np.save(tmp_path / f"{number}.npy", frame.ravel())
    (clip,) = read_clips(tmp_path)
    assert (clip.layout.name, clip.points.shape) == ("hand21", (1, 24, 21, 3))
    assert clip.points[0, 0, 0, :2].tolist() == pytest.approx([0.5223, 0.6766])


@pytest.mark.parametrize(
    ("rows", "layout"),
    [
        (make_padded_detections(), None),
        ([[hand for _, hand in frame] for frame in make_hand_detections()], None),
        (np.pad(make_padded_detections(), ((0, 0), (0, 0), (0, 0), (0, 1))), "hands42"),
        (np.c_[np.ones((24, 132)), flatten_frames(TWO_HAND_POINTS)], "hands42"),
    ],
    ids=["126 numbers", "only detected hands", "with a visibility of 0", "after a body"],
)
def test_frame_files_may_hold_two_hands(tmp_path, rows, layout):
    for number, row in enumerate(rows):
        np.save(tmp_path / f"{number}.npy", np.ravel(row))
    np.testing.assert_array_equal(get_tracked_points(read_clips(tmp_path, layout)[0]), [TWO_HAND_POINTS])


def test_rows_of_42_numbers_require_a_layout(tmp_path):
    for number, frame in enumerate(CROSSING_HANDS[:, 1, :, :2]):
        np.save(tmp_path / f"{number}.npy", frame.ravel())
    with pytest.raises(IncreharError, match=r"42 numbers.*`layout=`"):
        read_clips(tmp_path)
    np.testing.assert_array_equal(read_clips(tmp_path, "hand21")[0].points, [CROSSING_HANDS[:, 1, :, :2]])


RESULT_BUILDERS = {
    "tasks": lambda hands: {
        "handedness": [[{"index": 0, "score": 0.9, "category_name": side}] for side, _ in hands],
        "hand_landmarks": [make_landmarks(hand, visibility=0.0, presence=0.0, name=None) for _, hand in hands],
        "hand_world_landmarks": [make_landmarks(hand - hand[9]) for _, hand in hands],
    },
    "tasks in javascript": lambda hands: {
        "landmarks": [make_landmarks(hand, visibility=0) for _, hand in hands],
        "worldLandmarks": [make_landmarks(hand - hand[9]) for _, hand in hands],
        "handednesses": [[{"categoryName": side}] for side, _ in hands],
    },
    "protobuf": lambda hands: {
        "multi_hand_landmarks": [{"landmark": make_landmarks(hand)} for _, hand in hands] or None,
        "multi_handedness": [{"classification": [{"label": side}]} for side, _ in hands] or None,
    },
    "listed": lambda hands: {"hands": [{"label": side, "landmarks": hand.tolist()} for side, hand in hands]},
    "by side": lambda hands: {f"{side.lower()}_hand": make_landmarks(hand) for side, hand in hands},
    "unlabelled": lambda hands: [make_landmarks(hand) for _, hand in hands],
}


@pytest.mark.parametrize("suffix", [".json", ".jsonl"])
@pytest.mark.parametrize("variant", RESULT_BUILDERS)
def test_mediapipe_hands_results_become_two_tracked_hands(tmp_path, variant, suffix):
    (clip,) = read_clips(
        write_json_frames(tmp_path, list(map(RESULT_BUILDERS[variant], make_hand_detections())), suffix)
    )
    assert clip.layout.name == "hands42"
    np.testing.assert_array_equal(get_tracked_points(clip), [TWO_HAND_POINTS])


@pytest.mark.parametrize("variant", sorted(RESULT_BUILDERS.keys() - {"unlabelled"}))
def test_handedness_label_determines_the_side(tmp_path, variant):
    (clip,) = read_clips(
        write_json_frames(
            tmp_path, list(map(RESULT_BUILDERS[variant], make_hand_detections(CROSSING_HANDS[:, ::-1]))), ".json"
        )
    )
    np.testing.assert_array_equal(get_tracked_points(clip), [np.roll(TWO_HAND_POINTS, 21, 1)])


def test_class_label_left_is_not_a_side_and_joint_names_set_the_order(tmp_path):
    knuckles = {"THUMB": "CMC MCP IP TIP"} | dict.fromkeys(
        ("INDEX_FINGER", "MIDDLE_FINGER", "RING_FINGER", "PINKY"), "MCP PIP DIP TIP"
    )
    names = ["WRIST", *(f"{finger}_{part}" for finger, parts in knuckles.items() for part in parts.split())]
    named_hands = [dict(sorted(zip(names, make_landmarks(hand), strict=True))) for hand in CROSSING_HANDS[:9, 1]]
    (clip,) = read_clips(
        write_json_frames(tmp_path, [{"label": "left", "landmarks": hand} for hand in named_hands], ".json")
    )
    np.testing.assert_array_equal(clip.points, [CROSSING_HANDS[:9, 1]])


@pytest.mark.parametrize("suffix", [".json", ".jsonl"])
@pytest.mark.parametrize("nested", [False, True])
def test_javascript_holistic_keeps_hands(tmp_path, nested, suffix):
    frames = [
        {"poseLandmarks": make_landmarks(pose, visibility=0.9)}
        | {f"{side.lower()}HandLandmarks": make_landmarks(hand, visibility=0) for side, hand in hands}
        for pose, hands in zip(append_columns(make_motion(33, 24), 0), make_hand_detections(), strict=True)
    ]
    frames = [{key: [value] for key, value in frame.items()} for frame in frames] if nested else frames
    (clip,) = read_clips(path := write_json_frames(tmp_path, frames, suffix))
    assert (clip.layout.name, clip.tracked_mask[..., :33].all()) == ("mediapipe-hands", True)
    np.testing.assert_array_equal(get_tracked_points(clip)[0, :, 33:], TWO_HAND_POINTS[..., :2])
    np.testing.assert_array_equal(get_tracked_points(read_clips(path, "hands42")[0]), [TWO_HAND_POINTS])


def test_separately_detected_hands_attach_to_the_nearer_wrist(tmp_path):
    poses = append_columns(MEDIAPIPE_POINTS, 0)
    hands = np.repeat(CROSSING_HANDS[5:6], 12, 0)
    poses[:, 15:17] = hands[:, :, 0]
    frames = [
        {"pose_landmarks": make_landmarks(pose)} | RESULT_BUILDERS["protobuf"](detections)
        for pose, detections in zip(poses, make_hand_detections(hands[:, ::-1]), strict=True)
    ]
    (clip,) = read_clips(write_json_frames(tmp_path, frames, ".json"))
    np.testing.assert_array_equal(clip.points[0, :, 33:], hands.reshape(12, 42, 3)[..., :2])


@pytest.mark.parametrize(
    ("layout", "expected"), [("hands42", [TWO_HAND_POINTS]), ("hand21", CROSSING_HANDS.swapaxes(0, 1))]
)
def test_hands_are_tracked_through_a_recorded_take(tmp_path, layout, expected):
    lines = write_json_frames(
        tmp_path, [[hand.tolist() for _, hand in frame] for frame in make_hand_detections()], ".jsonl"
    ).read_bytes()
    (take,) = record("cross", tmp_path, io.BytesIO(lines), takes=1, seconds=1, countdown=0, fps=24, layout=layout)
    np.testing.assert_array_equal(get_tracked_points(read_clips(take.clip)[0]), expected)


def make_body_points(layout):
    """Return (frames, joints, 2) in pixels."""
    return generate_image_clips("wave", layout, 0, 1)[0].points[0, :12]


def write_openpose_frames(directory, bodies, hands=()):
    for number, body in enumerate(flatten_frames(append_columns(bodies, 0.9))):
        person = {"pose_keypoints_2d": body, "face_keypoints_2d": [9] * 210}
        person |= {f"hand_{side}_keypoints_2d": [] for side in ("left", "right")}
        for side, hand in zip(("left", "right"), hands, strict=False):
            person[f"hand_{side}_keypoints_2d"] = flatten_frames(append_columns(hand, 0.5))[number]
        (directory / f"a_{number:012}_keypoints.json").write_text(json.dumps({"people": [person]}))


@pytest.mark.parametrize("upper_body", [False, True])
@pytest.mark.parametrize("name", ["body25", "body25b"])
def test_body25_and_body25b_are_distinguished_for_any_expected_layout(tmp_path, name, upper_body):
    layout = get_layout(name)
    bodies = make_body_points(name)
    bodies += (521.038, 494.789) - bodies[0, layout.find_joint_indices("left_shoulder")]
    visible_joints = ("nose", "neck", "head", "eye", "ear", "shoulder", "elbow", "wrist") if upper_body else ""
    write_openpose_frames(tmp_path, bodies * [[joint.endswith(visible_joints)] for joint in layout.joints])
    assert read_clips(tmp_path)[0].layout == layout
    for expected_layout in (None, "body25", "body25b"):
        (clip,) = read_clips(tmp_path, expected_layout)
        assert clip.points[0, 0, clip.layout.joints.index("left_shoulder")] == pytest.approx([521.038, 494.789])


@pytest.mark.parametrize("name", ["openpose18", "body25", "body25b"])
def test_openpose_keeps_hands_and_converts_to_a_body_layout(tmp_path, name):
    hands = (make_motion(42) - make_motion(42)[0, 21]) * 100 + (530.913, 463.253)
    write_openpose_frames(tmp_path, make_body_points(name), (hands[:, :21], hands[:, 21:]))
    (clip,) = read_clips(tmp_path)
    assert clip.layout.name == f"{name}-hands"
    assert clip.points[0, 0, clip.layout.joints.index("right_hand_base")] == pytest.approx([530.913, 463.253])
    np.testing.assert_allclose(clip.points[0, :, -42:], hands, rtol=1e-6)
    np.testing.assert_allclose(read_clips(tmp_path, name)[0].points[0], make_body_points(name))


def make_alphapose_document(people, scores):
    return [
        {"image_id": f"{number}.png", "keypoints": np.c_[body[number], person_scores].ravel().tolist()}
        for number in range(12)
        for body, person_scores in zip(people, scores, strict=True)
    ]


@pytest.mark.parametrize(
    ("name", "body"), [("halpe136", "halpe26"), ("halpe68", "halpe26"), ("coco-wholebody", "coco17")]
)
def test_alphapose_keeps_hands_with_low_scores(tmp_path, name, body):
    joints = len(get_layout(name).joints)
    points = (make_motion(joints) - make_motion(joints)[0, -42]) * 100 + (600.5121, 278.5087)
    scores = np.where(np.arange(joints) < 26, 0.9, 0.08)
    (clip,) = read_clips(write_json_frames(tmp_path, make_alphapose_document([points], [scores]), ".json"))
    assert (clip.layout.name, clip.tracked_mask.all()) == (name, True)
    assert clip.points[0, 0, clip.layout.joints.index("left_hand_base")] == pytest.approx([600.5121, 278.5087])
    (body_clip,) = read_clips(tmp_path, body)
    np.testing.assert_array_equal(body_clip.points, clip.points[:, :, : body_clip.joint_count])


def test_second_person_with_occluded_face_is_kept(tmp_path):
    points = make_motion(136) * 100
    scores = [np.full(136, 0.9), np.where(np.arange(136) < 26, 0.9, 0)]
    assert (
        read_clips(write_json_frames(tmp_path, make_alphapose_document([points, points + 50], scores), ".json"))[
            0
        ].person_count
        == 2
    )


def make_mmpose_frames(points):
    return [
        {"frame_id": number, "instances": [{"keypoints": frame, "keypoint_scores": [0.9] * len(frame)}]}
        for number, frame in enumerate(points.tolist())
    ]


def test_mmpose_133_joints_are_coco_wholebody_unless_a_custom_layout_matches(tmp_path):
    points = (make_motion(133) - make_motion(133)[0, 0]) * 100 + (161.2208, 60.2099)
    (clip,) = read_clips(path := write_json_frames(tmp_path, make_mmpose_frames(points), ".json"))
    assert (clip.layout.name, clip.frame_count) == ("coco-wholebody", 12)
    assert clip.points[0, 0, 0] == pytest.approx([161.2208, 60.2099])
    (tmp_path / "custom.yaml").write_text(f"joints: {[f'j{joint}' for joint in range(133)]}\nbones: []")
    np.testing.assert_array_equal(read_clips(path, tmp_path / "custom.yaml")[0].points, clip.points)


def test_mmpose_hand_joints_are_matched_by_name(tmp_path):
    fingers = ("thumb", "forefinger", "middle_finger", "ring_finger", "pinky_finger")
    names = ["wrist", *(f"{finger}{knuckle}" for finger in fingers for knuckle in range(1, 5))]
    metadata = {"keypoint_id2name": dict(enumerate(names[::-1]))}
    document = {"meta_info": metadata, "instance_info": make_mmpose_frames(CROSSING_HANDS[:9, 1, ::-1, :2])}
    (clip,) = read_clips(write_json_frames(tmp_path, document, ".json"))
    assert clip.layout.name == "hand21"
    np.testing.assert_array_equal(clip.points, [CROSSING_HANDS[:9, 1, :, :2]])


def test_mmpose_lifted_pose_is_not_mirrored(tmp_path):
    expected = convert_clip_layout(generate("wave", 1)[0], get_layout("h36m17")).to_network_input()[0]
    x, y, z = np.moveaxis(expected * (1, -1, -1), -1, 0)  # a camera's axes
    (clip,) = read_clips(write_json_frames(tmp_path, make_mmpose_frames(np.stack([-x, z, -y], -1)), ".json"), "h36m17")
    np.testing.assert_allclose(clip.to_network_input()[0], expected, atol=1e-6)
