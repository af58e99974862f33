"""Real files from the pose tools. The expected coordinates were copied from the files."""

import numpy as np
import pytest

from increhar import IncreharError, inspect, read_clips, read_data_set
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.options import ReadConfig
from tests.support import require_format_sample

pytestmark = pytest.mark.integration

FIRST_NOSE_INDEX = (0, 0, 0)
# sample: layout, (people, frames, joints, coordinates), (person, frame, joint), its coordinates
SAMPLES = {
    "alphapose/upfall-coco17": ("coco17", (1, 150, 17, 2), FIRST_NOSE_INDEX, [425.7439, 198.3779]),
    "kinect-v2-csv/labanotation": ("kinect-v2", (1, 154, 25, 3), (0, 1, 2), [-0.0098024, 0.242255, 2.65989]),
    "kinetics-skeleton/user-made": ("openpose18", (1, 150, 18, 2), (0, 0, 1), [0.30625, 0.641667]),
    "mediapipe-csv/class-x1y1z1v1": ("mediapipe33", (1, 300, 33, 2), (0, 1, 1), [0.534335, 0.432315]),
    "mediapipe-csv/long-world": ("mediapipe33", (1, 340, 33, 3), (0, 339, 32), [-0.194403, 0.873148, 0.002017]),
    "mediapipe-csv/named-subset": ("mediapipe33-part", (1, 145, 9, 2), (0, 0, 1), [0.579393, 0.231487]),
    "mediapipe-csv/pandas-index-txt": ("mediapipe33", (1, 58, 33, 2), (0, 1, 0), [0.338335, 0.543026]),
    "mediapipe-json/pushup": ("mediapipe33", (1, 61, 33, 2), (0, 60, 32), [0.086017, 0.933837]),
    "movenet-json/pushup": ("coco17", (1, 61, 17, 2), FIRST_NOSE_INDEX, [456.438, 199.8632]),
    "openpose-body25/two-clips-one-folder": ("body25", (1, 91, 25, 2), None, None),
    "openpose-body25/soccer-kick": ("body25", (1, 90, 25, 2), FIRST_NOSE_INDEX, [0, 0]),
    "yolo-csv/x0y0": (None, (1, 1692, 17, 2), (0, 0, 4), [0.380898, 0.295911]),
    "misread/hand-npy-per-frame/A/0": ("hand21", (1, 30, 21, 3), (0, 0, 0, slice(2)), [0.5223, 0.6766]),
    "misread/coco-wholebody.json": ("coco-wholebody", (1, 10, 133, 2), FIRST_NOSE_INDEX, [161.2208, 60.2099]),
    "misread/openpose-with-hands": ("body25-hands", (1, 9, 67, 2), (0, 0, 46), [530.913, 463.253]),
    "misread/openpose-body25b": ("body25b", (1, 30, 25, 2), (0, 0, 5), [521.038, 494.789]),
    "mmpose/video-h36m-3d": ("h36m17", (None, 5, 17, 3), None, None),
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_sample_has_expected_shape_and_coordinates(sample):
    layout, shape, index, coordinates = SAMPLES[sample]
    clip = read_clips(require_format_sample(sample))[0]
    assert (clip.layout and clip.layout.name, clip.points.shape) == (
        layout,
        (shape[0] or clip.person_count, *shape[1:]),
    )
    if index:
        assert clip.points[index].tolist() == pytest.approx(coordinates, abs=1e-4)


def test_halpe136_keeps_hand_joints():
    (clip,) = ClipLoader(ReadConfig()).load_clips(require_format_sample("misread/halpe136.json"), validate=False)
    assert clip.layout.joints[94] == "left_hand_base"
    assert any(root == pytest.approx([600.5121, 278.5087]) for root in clip.points[:, 0, 94].tolist())


def test_holistic_frames_are_in_numeric_order_with_hands_and_without_face():
    directory = require_format_sample("mediapipe-npy/holistic-1662/MP_Data")
    (clip,) = read_data_set(directory)["thanks"]
    assert (clip.layout.name, clip.points.shape) == ("mediapipe-hands", (1, 30, 75, 2))
    for frame in (2, 10):
        row = np.load(directory / f"thanks/0/{frame}.npy")
        np.testing.assert_allclose(clip.points[0, frame, [0, 33, 74]], [row[:2], row[1536:1538], row[-3:-1]], atol=1e-6)
    assert not clip.tracked_mask[..., 25:33].any()  # the legs are off-screen and extrapolated


def test_two_openpose_sequences_in_one_directory_are_two_clips():
    first_clip, second_clip = read_clips(require_format_sample("openpose-body25/two-clips-one-folder"))
    assert (first_clip.source[-6:], second_clip.source[-7:], second_clip.frame_count) == ("Kick 1", "Kick 10", 91)
    assert second_clip.points[0, 0, 0].tolist() == pytest.approx([173.182, 796.599])


def test_lifted_mmpose_clip_is_upright():
    (clip,) = read_clips(require_format_sample("mmpose/video-h36m-3d"))
    assert np.subtract(*clip.to_network_input()[0, 0, clip.layout.find_joint_indices("head", "left_ankle"), 1]) > 1


def test_label_runs_become_the_clips_of_a_data_set():
    path = require_format_sample("mediapipe-csv/named-subset/test.csv")
    frames = {name: [clip.frame_count for clip in clips] for name, clips in read_data_set(path).items()}
    assert frames == {"up": [145, 64, 151, 3, 60], "down": [129, 89, 58, 65, 89]}


def test_single_yolo_frame_is_inspectable_but_too_short_for_a_clip():
    path = require_format_sample("yolo-txt/xyconf-56/image0.txt")
    (inspected,) = inspect(path)
    assert (inspected.layout, inspected.frames, inspected.joints) == ("coco17", 1, 17)
    (clip,) = ClipLoader(ReadConfig()).load_clips(path, validate=False)
    lines = np.loadtxt(path)[:, 5:].reshape(12, 17, 3)
    assert any(np.allclose(clip.points[0, 0], line[:, :2]) for line in lines)
    assert not clip.tracked_mask[(clip.points == 0).all(-1)].any()
    with pytest.raises(IncreharError, match="one usable frame"):
        read_clips(path)


def test_pickle_without_keypoints_is_rejected():
    with pytest.raises(IncreharError, match="holds no keypoints"):
        read_clips(require_format_sample("pyskl-pkl/k400-index-no-keypoints"))


KINECT_V2 = {"layout": "kinect-v2"}
COCO17 = {"layout": "coco17"}
STGCN_RESULT = ("kinect-v2", 4, 2, (2, 20, 25, 3), [-0.0135, 0.1556, 2.5488])
# sample: read options, then layout, clip count, label count, shape of the first clip, its first joint
MISREAD_SAMPLES = {
    "stgcn-arrays/npy-labels": (KINECT_V2, *STGCN_RESULT),
    "stgcn-arrays/pkl-labels": (KINECT_V2, *STGCN_RESULT),
    "stgcn-arrays/rows-of-150.npz": (KINECT_V2, *STGCN_RESULT),
    "json-lost-frame": (COCO17, "coco17", 1, 1, (1, 19, 17, 2), [0, 0]),
    "json-mediapipe-subset": ({}, "coco17", 1, 1, (1, 30, 17, 2), [0.5078, 0.2821]),
    "hand-pickle": ({"stills": True}, "hand21", 90, 3, (1, 1, 21, 2), [0.1971, 0.7440]),
    "ml5-data": (COCO17 | {"stills": True}, "coco17", 69, 4, (1, 1, 17, 2), [300.7779, 271.5962]),
    "posenet-json": ({}, "coco17", 1, 1, (1, 30, 17, 2), [455.918, 585.4504]),
    "json-joints-by-id": (COCO17, "coco17", 1, 1, (1, 40, 17, 2), [315, 184]),
    "json-name-to-list": ({}, "mediapipe33", 1, 1, (1, 30, 33, 3), [0.0153, -0.6729, -0.2935]),
    "zed-json": ({}, "zed18", 1, 1, (1, 9, 18, 3), [0.1303, 0.5344, -0.8014]),  # 8 bodies, and one lost frame
}


@pytest.mark.parametrize("sample", MISREAD_SAMPLES)
def test_json_array_and_pickle_samples_have_expected_clips(sample):
    read_options, *expected, first_joint = MISREAD_SAMPLES[sample]
    clips = read_clips(require_format_sample(f"misread/{sample}"), **read_options)
    assert [clips[0].layout.name, len(clips), len({clip.label for clip in clips}), clips[0].points.shape] == expected
    assert clips[0].points[0, 0, 0].tolist() == pytest.approx(first_joint, abs=1e-4)


def test_rows_of_two_people_without_a_layout_are_rejected():
    with pytest.raises(IncreharError, match="`layout=`"):
        read_clips(require_format_sample("misread/stgcn-arrays/rows-of-150.npz"))
