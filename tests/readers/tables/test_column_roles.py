"""Inferring joints, frames, people and takes from the column names that users' scripts write."""

import numpy as np
import pytest

from increhar import IncreharError, get_layout, read_clips, read_data_set
from tests.readers.sample_data import (
    COCO_JOINT_NAMES,
    COCO_POINTS,
    append_columns,
    assert_reads_points,
    flatten_frames,
    make_motion,
)
from tests.readers.tables.table_data import COCO_HEADER, COCO_ROWS, prepend_columns

HOLISTIC = make_motion(75)


def test_hands_with_zero_mediapipe_visibility_stay_tracked(write_csv):
    points = append_columns(HOLISTIC, 0, 0.9)
    points[:, 33:, 3] = 0
    assert assert_reads_points(
        write_csv([f"{axis}{joint}" for joint in range(75) for axis in "xyzv"], flatten_frames(points)), HOLISTIC
    ).tracked_mask.all()


@pytest.mark.parametrize(
    "parts", [("right_hand", "pose", "left_hand"), ("face", "rh", "lh", "named"), ("pose", "hand0", "hand1")]
)
def test_holistic_columns_match_by_name_in_any_order(write_csv, parts):
    offsets = {"pose": 0, "named": 0, "left_hand": 33, "lh": 33, "right_hand": 54, "rh": 54, "face": 0}
    offsets |= {"hand0": 33, "hand1": 54}
    sizes = {"pose": 33, "named": 33, "face": 468}
    joints = get_layout("mediapipe33").joints
    columns = {
        joints[number] if part == "named" else f"{part}_{number}": (offsets[part] + number) % 75
        for part in parts
        for number in range(sizes.get(part, 21))
    }
    assert_reads_points(
        write_csv(
            [f"{name}_{axis}" for name in columns for axis in "xy"], flatten_frames(HOLISTIC[:, [*columns.values()]])
        ),
        HOLISTIC,
    )


@pytest.mark.parametrize("convert_case", [str.upper, str.lower])
def test_column_names_need_no_word_separators(write_csv, convert_case):
    assert_reads_points(
        write_csv(
            [convert_case(title.replace("_", "")) for title in COCO_HEADER[::-1]], [row[::-1] for row in COCO_ROWS]
        ),
        COCO_POINTS,
    )


def test_numpy_comment_header_names_the_columns(tmp_path):
    for separator in ", ":
        header = "made by my script\n" + separator.join(COCO_HEADER[::-1])
        np.savetxt(tmp_path / "a.csv", np.array(COCO_ROWS)[:, ::-1], delimiter=separator, header=header)
        assert_reads_points(tmp_path, COCO_POINTS)


@pytest.mark.parametrize("box", [("x1", "y1", "x2", "y2"), ("x", "y", "w", "h"), ("x_center", "y_center", "w", "h")])
def test_bounding_box_columns_are_not_joints(write_csv, box):
    numbered = [f"kp{joint}_{axis}" for joint in range(17) for axis in "xy"]
    assert_reads_points(
        write_csv(*prepend_columns(box, lambda _: (1, 2, 3, 4), numbered)), COCO_POINTS, layout="coco17"
    )


def test_partial_kinect_joints_default_to_y_up(write_csv):
    joints = get_layout("penn13").joints
    path = write_csv(
        [f"{joint}_{axis}" for joint in joints for axis in "xyz"], flatten_frames(append_columns(make_motion(13), 2.5))
    )
    assert [read_clips(path, up=up)[0].up_axis for up in (None, "z")] == ["y", "z"]


@pytest.mark.parametrize(
    ("titles", "make_cells", "fps"),
    [
        (["timestamp"], lambda index: [f"12:00:0{index // 6}"], 6),
        (["time"], lambda index: [f"2026-01-01T10:00:00.{index * 40:03}Z"], 25),
        (["time"], lambda index: [1_700_000_000_000_000 + index * 40_000], 25),
        (["time"], lambda index: [index * 40_000_000], 25),
        (["time"], lambda index: [f"14/03/2026 10:00:00.{index * 40:03}"], 25),
        (["time"], lambda index: ["#DIV/0!" if index == 3 else index / 25], 25),
        (["time"], lambda index: ["n/a" if index in (0, 5, 11) else index / 25], 25),
        (["frame", "time"], lambda index: [index, "" if index == 0 else 35 + index / 25], 25),
        (["time", "cameras"], lambda index: [index / 25, "\"{'a': 1.5, 'b': 2.5}\""], 25),
        (["timestamp"], lambda index: [1_700_000_000 + index // 3], 3),
        (["frame", "time_sec"], lambda index: [index, index / 25], 25),
        (["sample", "pose_id"], lambda index: [index, 0], None),
        (["file"], lambda index: [f"{index}.jpg"], None),
        (["file"], lambda index: [f"{index * 0.15:g}.jpg"], None),
        (["file", "label_path", "time"], lambda index: [f"{-index}", f"{index}.txt", index / 25], 25),
        (["frame", "time"], lambda index: [index, 1_700_000_000 + index / 11], None),
    ],
)
def test_each_row_is_a_frame_with_any_clock_column(write_csv, titles, make_cells, fps):
    clip = assert_reads_points(write_csv(*prepend_columns(titles, make_cells)), COCO_POINTS)
    assert (clip.person_count, clip.fps) == (1, fps)


@pytest.mark.parametrize("header", [["time", *COCO_HEADER], ["frame", *range(34)]])
def test_distant_rows_with_the_same_clock_value_are_two_people(write_csv, header):
    rows = [[number, *np.add(row, shift)] for number, row in enumerate(COCO_ROWS) for shift in (0, 1)]
    np.testing.assert_allclose(
        read_clips(write_csv(header, rows), "coco17")[0].points, [COCO_POINTS, COCO_POINTS + 1], atol=1e-6
    )


@pytest.mark.parametrize(
    ("titles", "make_cells"),
    [
        (["person", "frame"], lambda index: ["ann", index % 4]),
        (["image"], lambda index: [f"{index % 4}.jpg"]),
        (["filename"], lambda index: [f"take{index // 4}.mp4"]),
        (["video_path"], lambda index: [f"take{index // 4}.mp4"]),
        ([""], lambda index: [index % 4]),
        (["take", "timestamp"], lambda index: [index // 4, f"2024-03-0{1 + index // 4}"]),
        (["time"], lambda index: [index % 4 / 30 + index / 1e5]),
    ],
)
def test_takes_in_one_table_are_separate_clips(write_csv, titles, make_cells):
    clips = read_clips(write_csv(*prepend_columns(titles, make_cells)))
    np.testing.assert_allclose([clip.points[0] for clip in clips], COCO_POINTS.reshape(3, 4, 17, 2), atol=1e-6)


@pytest.mark.parametrize("clock", [lambda index, _: index // 4, lambda index, person: index / 30 + person / 1e4, None])
def test_interleaved_people_share_a_frame(write_csv, clock):
    rows = [
        [clock(index, person) if clock else 0, person, *np.add(row, person)]
        for index, row in enumerate(COCO_ROWS)
        for person in (0, 1)
    ]
    (clip,) = read_clips(write_csv(["time" if clock else "camera", "person", *COCO_HEADER], rows))
    np.testing.assert_allclose(clip.points, [COCO_POINTS, COCO_POINTS + 1], atol=1e-6)


def test_fps_option_overrides_the_timestamps(write_csv):
    assert read_clips(write_csv(*prepend_columns(["time"], lambda index: [index / 11])), fps=30)[0].fps == 30


def test_long_table_may_list_only_visible_landmarks(write_csv, tmp_path):
    pose = make_motion(33).round(2)
    visible_joints = [0, *range(11, 25)]
    rows = [
        [index, float(joint_index), *pose[index, joint_index], 0, 1]
        for index in range(12)
        for joint_index in visible_joints
    ]
    write_csv(["frame", "landmark", "x", "y", "z", "visibility"], rows).rename(tmp_path / "a.txt")
    assert_reads_points(tmp_path, pose * np.isin(np.arange(33), visible_joints)[:, None])


def test_sequential_people_who_may_be_takes_are_rejected(write_csv):
    with pytest.raises(IncreharError, match="3 people one after another"):
        read_clips(write_csv(*prepend_columns(["person", "frame"], lambda index: divmod(index, 4))))


def test_class_name_column_takes_precedence_over_class_number(write_csv):
    path = write_csv(
        *prepend_columns(["class_no", "class_name"], lambda index: [index // 6, "ab"[index // 6]], range(34))
    )
    assert list(read_data_set(path, "coco17")) == ["a", "b"]


def test_row_with_only_a_frame_number_is_a_missing_frame(write_csv):
    expected = COCO_POINTS * (np.arange(12) != 5)[:, None, None]
    wide_rows = [[index] if index == 5 else [index, *row] for index, row in enumerate(COCO_ROWS)]
    long_rows = [
        [index, COCO_JOINT_NAMES[joint_index], *COCO_POINTS[index, joint_index]]
        for index in range(12)
        for joint_index in range(17)
        if index != 5
    ] + [[5, "", "", ""]]
    for header, rows in ((["frame", *COCO_HEADER], wide_rows), (["frame", "landmark", "x", "y"], long_rows)):
        np.testing.assert_allclose(np.nan_to_num(read_clips(write_csv(header, rows))[0].points[0]), expected, atol=1e-6)
