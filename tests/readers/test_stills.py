"""Reading stills and stacked arrays, and splitting long clips into windows."""

import json

import numpy as np
import pytest

from increhar import IncreharError, inspect, read_clips, read_data_set
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.options import ReadConfig
from tests.readers.sample_data import OPENPOSE_POINTS, flatten_frames, format_openpose_frame, format_table, make_motion

POSES = np.random.default_rng(0).uniform(0.1, 0.9, (12, 33, 3)).round(4) * (1, 1, 0)
WRIST_RELATIVE_HANDS = POSES[:, :21, :2] - POSES[:, :1, :2]
LABELS = [index // 3 for index in range(12)]


def stack_stills(clips):
    """Assert that `clips` are stills with unique sources, and return their (stills, joints, 2)."""
    assert all(clip.is_still for clip in clips)
    assert len({clip.source for clip in clips}) == len(clips)
    return np.array([clip.points[0, 0, :, :2] for clip in clips])


@pytest.mark.parametrize("number_format", ["%.4f", "%.18e"])
@pytest.mark.parametrize("is_label_first", [True, False])
def test_headerless_rows_have_a_class_id_in_the_first_or_last_column(tmp_path, is_label_first, number_format):
    columns = [np.array(LABELS)[:, None], WRIST_RELATIVE_HANDS.reshape(12, -1)]
    np.savetxt(tmp_path / "keypoint.csv", np.hstack(columns if is_label_first else columns[::-1]), number_format, ",")
    clips = read_clips(tmp_path, stills=True)
    np.testing.assert_allclose(stack_stills(clips), WRIST_RELATIVE_HANDS, atol=1e-6)
    assert [(clip.label, clip.layout.name, clip.tracked_mask.all()) for clip in clips] == [
        (str(label), "hand21", True) for label in LABELS
    ]


@pytest.mark.parametrize("header", [[*range(99), "label"], [*(f"f{index}" for index in range(99)), "asana"], None])
def test_rows_with_alternating_labels_require_stills(tmp_path, header):
    (tmp_path / "a.csv").write_text(
        format_table(header, [[*row, "abc"[index % 3]] for index, row in enumerate(flatten_frames(POSES))])
    )
    with pytest.raises(IncreharError, match="`stills=True`"):
        read_clips(tmp_path)
    classes = read_data_set(tmp_path, stills=True)
    np.testing.assert_allclose(stack_stills(classes["b"]), POSES[1::3, :, :2], atol=1e-6)
    assert classes["b"][0].layout.name == "mediapipe33"


@pytest.mark.parametrize("numbers", [range(12), [30, 27, 127, 115, 89, 48, 33, 16, 129, 88, 59, 105]])
def test_numbered_images_are_not_a_movement_unless_the_format_is_named(tmp_path, numbers):
    header = ["filename", *(f"{axis}{joint}" for joint in range(33) for axis in "xyz"), "class_name"]
    rows = [[f"{number:08d}.jpg", *row, "tree"] for number, row in zip(numbers, flatten_frames(POSES), strict=True)]
    (tmp_path / "a.csv").write_text(format_table(header, rows))
    with pytest.raises(IncreharError, match=r"`stills=True`.*`format='mediapipe-csv'`"):
        read_clips(tmp_path)
    np.testing.assert_allclose(stack_stills(read_clips(tmp_path, stills=True)), POSES[..., :2], atol=1e-6)
    assert read_clips(tmp_path, format="mediapipe-csv")[0].usable_frame_count == 12


def test_empty_and_duplicate_stills_are_read_but_excluded_from_training(tmp_path, caplog):
    rows = [
        ["a", *WRIST_RELATIVE_HANDS[0].ravel()],
        ["a", *[0] * 42],
        ["a", *WRIST_RELATIVE_HANDS[0].ravel()],
        ["b", *WRIST_RELATIVE_HANDS[1].ravel()],
    ]
    (tmp_path / "a.csv").write_text(format_table(None, rows))
    assert [summary.missing for summary in inspect(tmp_path, stills=True)] == [0, 1, 0, 0]
    assert len(read_clips(tmp_path, stills=True)) == 4
    assert [len(clips) for clips in read_data_set(tmp_path, stills=True).values()] == [2, 1]
    loader = ClipLoader(ReadConfig(stills=True))
    assert [len(clips) for _, clips in loader.iter_classes(loader.group_by_class(tmp_path), lambda *_: [])] == [1, 1]
    assert "1 still(s) without a person" in caplog.text and "1 duplicate still(s)" in caplog.text


@pytest.mark.parametrize("shape", [(21, 2), (42,), (1, 21, 2)])
def test_single_pose_requires_stills(tmp_path, shape):
    np.save(tmp_path / "a.npy", array := WRIST_RELATIVE_HANDS[0].reshape(shape))
    for inputs in (array, tmp_path):
        np.testing.assert_allclose(
            stack_stills(read_clips(inputs, "hand21", stills=True)), WRIST_RELATIVE_HANDS[:1], atol=1e-6
        )
    with pytest.raises(IncreharError, match="`stills=True`"):
        read_clips(tmp_path, "hand21")


def test_each_frame_of_an_array_or_directory_is_a_still(tmp_path):
    np.testing.assert_allclose(
        stack_stills(read_clips(WRIST_RELATIVE_HANDS, "hand21", stills=True)), WRIST_RELATIVE_HANDS, atol=1e-6
    )
    people = [[OPENPOSE_POINTS[0], OPENPOSE_POINTS[0] / 3], [], [OPENPOSE_POINTS[1] / 3, OPENPOSE_POINTS[1] + 2]]
    for number, bodies in zip((3, 10, 500), people, strict=True):
        (tmp_path / f"photo_{number}_keypoints.json").write_text(format_openpose_frame(bodies))
    clips = read_clips(tmp_path, stills=True)
    np.testing.assert_allclose(
        stack_stills(clips), [OPENPOSE_POINTS[0], 0 * OPENPOSE_POINTS[0], OPENPOSE_POINTS[1] + 2], atol=1e-6
    )
    assert clips[2].source.endswith("photo_500_keypoints.json")


@pytest.mark.parametrize(
    ("labels", "names"),
    [(LABELS, "0123"), (np.array(LABELS, float), "0123"), (np.eye(4)[LABELS], "0123"), (list("aaabbbcccddd"), "abcd")],
)
@pytest.mark.parametrize("files", [("X.npy", "y.npy"), ("train_data.npy", "train_labels.npy"), None])
def test_stacked_stills_with_a_label_array_are_a_data_set(tmp_path, labels, names, files):
    samples = POSES[:, :21].reshape(12, 63)
    for file, array in zip(files or (), (samples, labels), strict=False):
        np.save(tmp_path / file, array)
    if not files:
        np.savez(tmp_path / "all.npz", X=samples, y=labels)
    with pytest.raises(IncreharError, match="`stills=True`"):
        read_data_set(tmp_path)
    classes = read_data_set(tmp_path, stills=True)
    assert (list(classes), classes[names[1]][0].layout.name) == (list(names), "hand21")
    np.testing.assert_allclose(stack_stills(classes[names[1]]), POSES[3:6, :21, :2], atol=1e-6)


@pytest.mark.parametrize("shape", [(6, 12, 21, 3), (6, 12, 63)])
def test_stacked_clips_are_not_read_as_people(tmp_path, shape):
    clips = np.random.default_rng(0).uniform(0.1, 0.9, (6, 12, 21, 3))
    np.save(tmp_path / "X.npy", clips.reshape(shape))
    if len(shape) == 4:
        with pytest.raises(IncreharError, match=r"`format='stacked-npy'`.*`format='npy'`"):
            read_clips(tmp_path)
        assert read_clips(tmp_path, format="npy")[0].person_count == 6
    assert len(read_clips(tmp_path, format="stacked-npy")) == 6
    np.save(tmp_path / "y.npy", range(6))
    for path in (tmp_path, tmp_path / "X.npy"):
        loaded_clips = read_clips(path)
        assert [(clip.label, clip.layout.name) for clip in loaded_clips] == [
            (str(index), "hand21") for index in range(6)
        ]
        np.testing.assert_allclose([clip.points[0] for clip in loaded_clips], clips, atol=1e-6)
    np.save(tmp_path / "y.npy", range(5))
    with pytest.raises(IncreharError, match="6 samples"):
        read_clips(tmp_path)


def test_stacked_splits_are_not_merged(tmp_path):
    for split in ("train", "test"):
        np.save(tmp_path / f"X_{split}.npy", WRIST_RELATIVE_HANDS)
        np.save(tmp_path / f"y_{split}.npy", LABELS)
    with pytest.raises(IncreharError, match=r"several splits.*X_train\.npy"):
        read_data_set(tmp_path, stills=True)
    assert len(read_data_set(tmp_path / "X_train.npy", stills=True)) == 4


def test_window_splits_each_run_into_takes_without_dropping_frames(tmp_path, cli):
    points = make_motion(33, 75)
    (tmp_path / "a.csv").write_text(
        format_table(None, [["ab"[index >= 35], *row] for index, row in enumerate(flatten_frames(points))])
    )
    classes = read_data_set(tmp_path, window=0.5)
    assert {name: [clip.frame_count for clip in clips] for name, clips in classes.items()} == {
        "a": [15, 20],
        "b": [15, 15, 10],
    }
    np.testing.assert_allclose(np.vstack([clip.points[0] for clip in classes["b"]]), points[35:], atol=1e-6)
    summaries = cli("inspect", "a.csv", "--window", "1", "--fps", "20", "--json").json_lines
    assert [summary["frames"] for summary in summaries] == [20, 15, 20, 20]
    for options in ({"window": 0}, {"window": 0.01}, {"window": 1, "stills": True}):
        with pytest.raises(IncreharError, match=r"\bwindow\b"):
            read_clips(tmp_path, **options)


@pytest.mark.parametrize("names", [("X_data", "y_labels", "classes"), ("X", "y", "labels")])
def test_array_of_class_names_is_not_read_as_the_labels(tmp_path, names):
    clips = np.stack([POSES[:, :21]] * 3)
    arrays = dict(zip(names, (clips, [0, 1, 1], ["a", "b"]), strict=True))
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    assert [clip.label for clip in read_clips(tmp_path)] == ["0", "1", "1"]
    np.savez(tmp_path / "all.npz", **arrays, mean=clips[0, 0])
    assert [clip.label for clip in read_clips(tmp_path / "all.npz")] == ["0", "1", "1"]


def test_archive_with_several_splits_is_rejected(tmp_path):
    np.savez(
        tmp_path / "a.npz", X_train=WRIST_RELATIVE_HANDS, y_train=LABELS, X_test=WRIST_RELATIVE_HANDS, y_test=LABELS
    )
    with pytest.raises(IncreharError, match="several splits"):
        read_clips(tmp_path, stills=True)


def test_stacked_stills_may_have_a_trailing_channel_axis(tmp_path):
    np.savez(tmp_path / "a.npz", X=WRIST_RELATIVE_HANDS.reshape(12, 42, 1), y=LABELS)
    np.testing.assert_allclose(stack_stills(read_clips(tmp_path, stills=True)), WRIST_RELATIVE_HANDS, atol=1e-6)


def to_landmarks(points):
    return [{"x": x, "y": y} for x, y in points.tolist()]


@pytest.mark.parametrize(
    "wrap_landmarks",
    [lambda hand: hand, lambda hand: {"landmarks": hand}, lambda hand: {"hand_landmarks": [hand], "handedness": []}],
)
def test_json_may_contain_a_single_still(tmp_path, wrap_landmarks):
    (tmp_path / "a.json").write_text(json.dumps(wrap_landmarks(to_landmarks(WRIST_RELATIVE_HANDS[0]))))
    np.testing.assert_allclose(stack_stills(read_clips(tmp_path, stills=True)), WRIST_RELATIVE_HANDS[:1], atol=1e-6)


def test_stills_in_json_keep_their_labels(tmp_path):
    entries = [
        {"label": label, "landmarks": to_landmarks(hand)}
        for label, hand in zip(LABELS, WRIST_RELATIVE_HANDS, strict=True)
    ]
    (tmp_path / "a.json").write_text(json.dumps(entries))
    np.testing.assert_allclose(
        stack_stills(read_data_set(tmp_path, stills=True)["1"]), WRIST_RELATIVE_HANDS[3:6], atol=1e-6
    )


@pytest.mark.parametrize(
    "document",
    [
        flatten_frames(POSES[..., :2]),
        {str(index): to_landmarks(pose) for index, pose in enumerate(POSES[..., :2])},
        [{"x": 1, "y": 2, "keypoints": to_landmarks(pose)} for pose in POSES[..., :2]],
        [{"frame": index, "landmarks": row} for index, row in enumerate(flatten_frames(POSES))],
        [
            {"frame": index, "detections": [{"keypoints": to_landmarks(pose)}]}
            for index, pose in enumerate(POSES[..., :2])
        ],
    ],
)
def test_frames_in_json_may_be_flat_or_keyed_by_number(tmp_path, document):
    (tmp_path / "a.json").write_text(json.dumps(document))
    np.testing.assert_allclose(stack_stills(read_clips(tmp_path, stills=True)), POSES[..., :2], atol=1e-6)


@pytest.mark.parametrize("shape", [(42, 3), (1, 126)])
def test_per_frame_files_may_hold_two_hands_in_other_shapes(tmp_path, shape):
    for number in range(3):
        np.save(tmp_path / f"{number}.npy", np.vstack([POSES[number, :21]] * 2).reshape(shape))
    assert [(clip.frame_count, clip.layout.name) for clip in read_clips(tmp_path)] == [(3, "hands42")]
