"""JSON, arrays and pickles whose structure no single tool defines."""

import json
import pickle

import numpy as np
import pytest

from increhar import IncreharError, get_layout, read_clips, read_data_set
from increhar.skeleton.figure import generate
from increhar.skeleton.layout_conversion import convert_clip_layout
from tests.readers.sample_data import COCO_JOINT_NAMES, COCO_POINTS, TouchOnUnpickle, append_columns, make_motion

SCORED_FRAMES = append_columns(COCO_POINTS, 0.9).tolist()
BODY_CLIP = generate("wave", 1)[0]
BODY_POINTS = BODY_CLIP.points[0, :12] + (0, 0, 3)
FRAME_BUILDERS = {
    "rows": lambda joints: joints,
    "rows under a key": lambda joints: {"image": "a.jpg", "keypoints": joints},
    "flat": lambda joints: {"keypoints": np.ravel(joints).tolist()},
    "unknown keys": lambda joints: {"size": [640, 480], "people": [{"box": [[0, 1]] * 8, "body": joints}]},
    "names": lambda joints: {"time": 0.5} | dict(zip(COCO_JOINT_NAMES, joints, strict=False)),
    "posenet": lambda joints: {
        "score": 0.1,
        "keypoints": [
            {"part": name, "score": score, "position": {"x": x, "y": y}}
            for name, (x, y, score) in zip(COCO_JOINT_NAMES, joints, strict=False)
        ][::-1],
    },
    "ids": lambda joints: {"pose": [{"id": index, "x": x, "y": y} for index, (x, y, _) in enumerate(joints)][::-1]},
    "mediapipe's z": lambda joints: {
        name: {"x": x, "y": y, "z": -0.2} for name, (x, y, _) in zip(COCO_JOINT_NAMES, joints, strict=False)
    },
}


def read_document(directory, document, **read_options):
    (directory / "a.json").write_text(json.dumps(document))
    return read_clips(directory / "a.json", **read_options)


@pytest.mark.parametrize(
    "wrap_frames",
    [
        list,
        lambda frames: {f"frame_{index}": frame for index, frame in enumerate(frames)},
        lambda frames: {"fps": 30, "results": frames},
    ],
)
@pytest.mark.parametrize("variant", FRAME_BUILDERS)
def test_json_with_empty_frames_is_2d_in_any_structure(tmp_path, variant, wrap_frames):
    frames = [FRAME_BUILDERS[variant](joints) for joints in [[], *SCORED_FRAMES[1:]]]
    (clip,) = read_document(tmp_path, wrap_frames(frames), layout="coco17")
    assert clip.points.shape == (1, 12, 17, 2)
    assert clip.tracked_mask.sum(2).tolist() == [[0] + [17] * 11]
    np.testing.assert_allclose(clip.points[0, 1:], COCO_POINTS[1:], atol=1e-6)


@pytest.mark.parametrize("variant", ["names", "posenet", "ids"])
def test_omitted_joints_are_missing(tmp_path, variant):
    frames = [FRAME_BUILDERS[variant](joints) for joints in [SCORED_FRAMES[0][:13], *SCORED_FRAMES[1:]]]
    (clip,) = read_document(tmp_path, frames, layout="coco17")
    assert clip.tracked_mask[0, 0].tolist() == [True] * 13 + [False] * 4


@pytest.mark.parametrize("key", ["frames", "landmarks"])
def test_json_may_list_labelled_clips(tmp_path, key):
    clips = read_document(tmp_path, [{"label": label, key: SCORED_FRAMES} for label in "ab"], layout="coco17")
    assert [(clip.label, clip.points.shape) for clip in clips] == [(label, (1, 12, 17, 2)) for label in "ab"]


@pytest.mark.parametrize("joint_count", [18, 34, 38])
@pytest.mark.parametrize(("up", "signs"), [("y", (1, 1, 1)), ("-y", (1, -1, -1))])
def test_zed_bodies_have_their_layout_up_axis_and_rate(tmp_path, joint_count, up, signs):
    layout = get_layout(f"zed{joint_count}")
    points = append_columns(make_motion(joint_count), -2)
    points[:, layout.joints.index("neck"), 1] += 1
    document = {
        1763484441965 + 40 * frame: {
            "body_list": [{"keypoint": joints, "keypoint_confidence": [5] + [90] * (joint_count - 1)}]
        }
        for frame, joints in enumerate((points * signs).tolist())
    }
    (clip,) = read_document(tmp_path, document)
    assert (clip.layout, clip.up_axis, clip.fps, clip.points.shape) == (layout, up, 25, (1, 12, joint_count, 3))
    assert clip.tracked_mask[0, 0, :2].tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"accuracy": [0.5, 0.6]}', "is not JSON of landmarks.*accuracy"),
        (json.dumps({"wave": SCORED_FRAMES, "clap": SCORED_FRAMES}), "one list of frames.*wave, clap"),
        ("[[1, 2]]\n[[1, 2]]", r"rename it to \.jsonl"),
        ("[{'x': 1}]", "is not JSON"),
        (json.dumps(SCORED_FRAMES)[:-30], "is truncated"),
    ],
    ids=["no poses", "two lists", "lines", "single quotes", "truncated"],
)
def test_only_incomplete_json_is_called_truncated(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(IncreharError, match=cause) as error:
        read_clips(tmp_path / "a.json")
    assert ("is truncated" in str(error.value)) == (cause == "is truncated")


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize(("person_count", "dimensions"), [(1, 2), (1, 3), (2, 2), (2, 3)])
def test_stacked_clips_may_have_stgcn_axis_order(tmp_path, person_count, dimensions, channels_first):
    people = np.stack([BODY_POINTS, np.add(BODY_POINTS[::-1], (1, 0, 0))])[:person_count, ..., :dimensions]
    samples = np.stack([people] * 3)
    np.save(tmp_path / "val_data.npy", samples.swapaxes(1, 4) if channels_first else samples)
    (tmp_path / "val_label.pkl").write_bytes(pickle.dumps((["a", "b", "c"], [0, 1, 1])))
    clips = read_clips(tmp_path, BODY_CLIP.layout)
    assert [clip.label for clip in clips] == ["0", "1", "1"]
    np.testing.assert_allclose(clips[0].points, people, atol=1e-6)


@pytest.mark.parametrize("convert", [list, np.array])
def test_pickled_samples_and_labels_are_a_data_set(tmp_path, convert):
    rows = make_motion(21).reshape(12, 42).tolist()
    (tmp_path / "data.pickle").write_bytes(pickle.dumps({"data": convert(rows), "labels": convert(["a", "b"] * 6)}))
    classes = read_data_set(tmp_path, stills=True)
    assert {name: (len(clips), clips[0].layout.name) for name, clips in classes.items()} == dict.fromkeys(
        "ab", (6, "hand21")
    )


def test_pickled_labels_never_run_code(tmp_path):
    np.save(tmp_path / "data.npy", np.stack([BODY_POINTS] * 3))
    (tmp_path / "labels.pkl").write_bytes(pickle.dumps([TouchOnUnpickle(tmp_path / "ran")]))
    with pytest.raises(IncreharError, match=r"holds more than arrays.*asks to run"):
        read_clips(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_rows_that_are_grouped_into_the_wrong_joints_are_rejected(tmp_path):
    points = convert_clip_layout(BODY_CLIP, get_layout("sbu15")).points[0, :12, :14] + (0, 0, 3)
    np.save(tmp_path / "a.npy", points.reshape(12, 42))
    with pytest.raises(IncreharError, match=r"21 joints of hand21.*`layout=`"):
        read_clips(tmp_path)
    assert read_clips(tmp_path, format="mediapipe-npy")[0].layout.name == "hand21"
