"""Files in the format of each pose tool, generated from one known motion."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

from increhar import IncreharError, read_clips, read_data_set
from increhar.readers.file_discovery import discover_sources
from increhar.readers.options import ReadConfig
from tests.readers.sample_data import (
    COCO_JOINT_NAMES,
    COCO_POINTS,
    MEDIAPIPE_POINTS,
    OPENPOSE_POINTS,
    TABLES,
    TEXT_TRANSFORMS,
    TouchOnUnpickle,
    append_columns,
    assert_reads_points,
    flatten_frames,
    format_openpose_frame,
    format_table,
)
from tests.support import build_corruption_strategy

DOCUMENTS = {
    "mediapipe": (
        [
            [dict(zip(("x", "y", "z", "visibility"), joint, strict=True)) for joint in frame]
            for frame in append_columns(MEDIAPIPE_POINTS, 0, 1)
        ],
        MEDIAPIPE_POINTS,
    ),
    "mediapipe tasks": (
        [
            {"pose_landmarks": [[{"x": x, "y": y, "z": 0, "visibility": 0, "name": None} for x, y in frame]]}
            for frame in MEDIAPIPE_POINTS
        ],
        MEDIAPIPE_POINTS,
    ),
    "mmskeleton": (
        {
            "info": {"resolution": [340, 256], "num_frame": 12, "keypoint_channels": ["x", "y", "score"]},
            "annotations": [
                {"frame_index": frame_index, "keypoints": frame}
                for frame_index, frame in enumerate(append_columns(COCO_POINTS, 0.8).tolist())
            ],
            "category_id": 0,
        },
        COCO_POINTS,
    ),
    "movenet": (
        [{"keypoints": [{"x": x, "y": y, "score": 0.8} for x, y in frame]} for frame in COCO_POINTS],
        COCO_POINTS,
    ),
    "ultralytics": (
        [[{"name": "person", "keypoints": {"x": [*frame[:, 0]], "y": [*frame[:, 1]]}}] for frame in COCO_POINTS],
        COCO_POINTS,
    ),
    "alphapose": (
        [
            {"image_id": f"{frame_index}.jpg", "keypoints": keypoints}
            for frame_index, keypoints in enumerate(flatten_frames(append_columns(COCO_POINTS, 0.8)))
        ][::-1],
        COCO_POINTS,
    ),
    "mmpose": (
        {
            "meta_info": {"keypoint_id2name": dict(enumerate(COCO_JOINT_NAMES))},
            "instance_info": [
                {"frame_id": frame_index, "instances": [{"keypoints": frame, "keypoint_scores": [1] * 17}]}
                for frame_index, frame in enumerate(COCO_POINTS.tolist())
            ],
        },
        COCO_POINTS,
    ),
    "kinetics": (
        {
            "data": [
                {"frame_index": frame_index, "skeleton": [{"pose": pose, "score": [1] * 18}]}
                for frame_index, pose in enumerate(flatten_frames(OPENPOSE_POINTS))
            ]
        },
        OPENPOSE_POINTS,
    ),
}


def make_pyskl_pickle(protocol=4, **extra_fields):
    entry = {"frame_dir": "a", "label": np.int64(7), "keypoint": COCO_POINTS[None].astype("f4"), "total_frames": 12}
    return pickle.dumps({"annotations": [entry, entry | {"frame_dir": "b", "label": 8}], **extra_fields}, protocol)


def format_yolo_line(body):
    return " ".join(map(str, [0, 0.5, 0.5, 0.2, 0.2, *append_columns(body[None], 0.9).ravel()])) + "\n"


@pytest.mark.parametrize("transform_name", TEXT_TRANSFORMS)
@pytest.mark.parametrize("variant", TABLES)
def test_table_tolerates_delimiter_case_and_title_changes(tmp_path, variant, transform_name):
    text, expected = TABLES[variant]
    for name in ("a.csv", "a.TXT"):
        (tmp_path / name).write_bytes(TEXT_TRANSFORMS[transform_name](text).encode())
        assert_reads_points(tmp_path, expected)
        (tmp_path / name).unlink()


@pytest.mark.parametrize(
    ("corrupt_text", "cause"),
    [
        (lambda text: text[:-30], "line 13, has"),
        (lambda text: text.replace(".", ","), "commas both"),
        (lambda text: text.replace("\n0.", "\nO.", 1), "line 2: 'O"),
        (lambda text: text.replace("nose_y", "nose_w"), "no column for y of nose"),
        (lambda text: text.splitlines()[0], "no rows"),
        (lambda text: "label," + text.rstrip().replace("\n", "\nup,").replace("up,", "Up,", 1), "line 2, differs"),
    ],
)
def test_invalid_table_error_names_the_cause(tmp_path, corrupt_text, cause):
    (tmp_path / "a.csv").write_text(corrupt_text(TABLES["named"][0]))
    with pytest.raises(IncreharError, match=cause):
        read_clips(tmp_path)


def test_seventeen_numbered_joints_have_no_layout_and_headerless_columns_require_one(tmp_path):
    (tmp_path / "a.csv").write_text(
        format_table([f"{axis}{joint}" for joint in range(17) for axis in "xy"], flatten_frames(COCO_POINTS))
    )
    assert read_clips(tmp_path)[0].layout is None
    (tmp_path / "a.csv").write_text(format_table(None, flatten_frames(append_columns(COCO_POINTS, 0.9))))
    with pytest.raises(IncreharError, match="`layout=`"):
        read_clips(tmp_path)
    assert assert_reads_points(tmp_path, COCO_POINTS, layout="coco17").dimensions == 2


@pytest.mark.parametrize("variant", DOCUMENTS)
def test_json_tolerates_indentation_and_byte_order_mark(tmp_path, variant):
    document, expected = DOCUMENTS[variant]
    for text in (json.dumps(document), "\ufeff" + json.dumps(document, indent=2).replace("\n", "\r\n")):
        (tmp_path / "a.json").write_bytes(text.encode())
        assert assert_reads_points(tmp_path, expected).dimensions == 2


@pytest.mark.parametrize("key", ["pose_keypoints", "pose_keypoints_2d"])
def test_openpose_people_keep_their_slots_and_bystanders_are_dropped(tmp_path, key):
    partner = OPENPOSE_POINTS + np.array([0.35, 0])
    for frame in range(12):
        people = [OPENPOSE_POINTS[frame], partner[frame], 0.2 * OPENPOSE_POINTS[frame]] + [
            2 * OPENPOSE_POINTS[frame] + 2
        ] * (frame in (4, 5))
        (tmp_path / f"take_{frame:012d}_keypoints.json").write_text(
            format_openpose_frame(people[:: 1 if frame % 3 else -1], key)
        )
    (clip,) = read_clips(tmp_path)
    np.testing.assert_allclose(sorted(clip.points, key=np.sum), [OPENPOSE_POINTS, partner], atol=1e-6)


def test_missing_yolo_file_is_a_missing_frame_and_unrelated_files_are_skipped(tmp_path):
    (tmp_path / "labels").mkdir()
    for frame in {*range(12)} - {5}:
        (tmp_path / "labels" / f"video_{frame + 1}.txt").write_text(format_yolo_line(COCO_POINTS[frame]))
    for name, text in {
        "classes.txt": "person\n",
        "settings.json": '{"fps": 30}',
        "list.csv": "file,label\na,b\n",
    }.items():
        (tmp_path / name).write_text(text)
    clip = assert_reads_points(tmp_path, COCO_POINTS * (np.arange(12) != 5)[:, None, None])
    assert clip.source == str(tmp_path)


def test_video_is_skipped_only_if_frame_files_share_its_name(tmp_path):
    (tmp_path / "labels").mkdir()
    for take in ("a", "b"):
        (tmp_path / f"{take}.avi").touch()
        for frame in range(3):
            (tmp_path / "labels" / f"{take}_{frame}.txt").write_text(format_yolo_line(COCO_POINTS[frame]))
    (tmp_path / "c.avi").touch()
    assert [source.path.name for source in discover_sources(tmp_path, ReadConfig(), single_class=True)] == [
        "a",
        "b",
        "c.avi",
    ]


def test_nested_json_lists_are_read_as_an_array(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(append_columns(COCO_POINTS, 0.9).tolist()))
    assert assert_reads_points(tmp_path, COCO_POINTS, layout="coco17").dimensions == 2


def test_json_allows_empty_frames_but_rejects_restarting_frame_numbers(tmp_path):
    frames = [{"frame": number, **entry} for number, entry in enumerate(DOCUMENTS["movenet"][0])]
    (tmp_path / "a.json").write_text(json.dumps([*frames[:5], {"frame": 5}, *frames[6:]]))
    assert_reads_points(tmp_path, COCO_POINTS * (np.arange(12) != 5)[:, None, None])
    (tmp_path / "a.json").write_text(json.dumps(frames * 2))
    with pytest.raises(IncreharError, match="start again"):
        read_clips(tmp_path)


def test_portrait_and_landscape_fractions_give_the_same_pose(tmp_path):
    for width, height in ((720, 1280), (1280, 720)):
        np.save(tmp_path / "a.npy", 1000 * COCO_POINTS / (width, height))
        (clip,) = read_clips(tmp_path, "coco17", frame_size=f"{width}x{height}")
        np.testing.assert_allclose(clip.points[0], 1000 * COCO_POINTS, rtol=1e-5)
    np.testing.assert_array_equal(read_clips(clip, frame_size=(9, 16))[0].points, clip.points)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_pyskl_pickle_is_a_data_set_with_separate_splits(tmp_path, protocol):
    path = tmp_path / "a.pkl"
    path.write_bytes(make_pyskl_pickle(protocol, split={"train": ["a"], "val": ["b"]}))
    with pytest.raises(IncreharError, match=r"a\.pkl#train, a\.pkl#val"):
        read_clips(path)
    assert assert_reads_points(f"{path}#val", COCO_POINTS).label == "8"
    assert list(read_data_set(f"{path}#train")) == ["7"]


@pytest.mark.parametrize("protocol", [4, 5])
def test_pickle_may_hold_a_transposed_array(tmp_path, protocol):
    keypoint = np.ascontiguousarray(COCO_POINTS[None].transpose(3, 1, 2, 0)).transpose(3, 1, 2, 0)
    (tmp_path / "a.pkl").write_bytes(pickle.dumps([{"keypoint": keypoint}], protocol))
    assert_reads_points(tmp_path, COCO_POINTS)


@pytest.mark.parametrize("extra_fields", [{}, {"track_id": 3}])
def test_ultralytics_summaries_are_read_from_json_lines(tmp_path, extra_fields):
    frames = [[person | extra_fields for person in frame] for frame in DOCUMENTS["ultralytics"][0]]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, frames)))
    assert assert_reads_points(tmp_path, COCO_POINTS).layout.name == "coco17"


def test_pickle_never_runs_code(tmp_path):
    (tmp_path / "a.pkl").write_bytes(make_pyskl_pickle(extra=TouchOnUnpickle(tmp_path / "ran")))
    with pytest.raises(IncreharError, match="asks to run"):
        read_clips(tmp_path)
    assert not (tmp_path / "ran").exists()


VALID_FILES = {
    **{f"{variant}.csv": text.encode() for variant, (text, _) in TABLES.items()},
    **{f"{variant}.json": json.dumps(document).encode() for variant, (document, _) in DOCUMENTS.items()},
    "pyskl.pkl": make_pyskl_pickle(),
    "log.jsonl": "\n".join(
        json.dumps({"frame": frame_index, "people": [COCO_POINTS[frame_index].tolist()]}) for frame_index in (0, 1)
    ).encode(),
    "a_1_keypoints.json": format_openpose_frame([OPENPOSE_POINTS[0], OPENPOSE_POINTS[1] + 1]).encode(),
    "a_1.txt": (format_yolo_line(COCO_POINTS[0]) + format_yolo_line(COCO_POINTS[1] + 1)).encode(),
}


@pytest.mark.parametrize("name", VALID_FILES)
def test_corrupt_file_gives_clips_or_an_error_with_its_name(tmp_path, name):
    valid_content = VALID_FILES[name]
    path = tmp_path / name
    if "_1" in name:
        (tmp_path / name.replace("_1", "_2")).write_bytes(valid_content)

    @settings(max_examples=40)
    @given(build_corruption_strategy(valid_content))
    def check_content(content):
        path.write_bytes(content)
        try:
            assert all(clip.frame_count >= 2 for clip in read_clips(tmp_path))
        except IncreharError as error:
            assert Path(tmp_path).name in str(error)

    check_content()
