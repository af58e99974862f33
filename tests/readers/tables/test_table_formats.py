"""Table variants: hands, holistic parts, list cells, DeepLabCut, Parquet and Excel."""

import re

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from pyarrow import parquet

from increhar import IncreharError, Layout, get_layout, inspect, read_clips, read_data_set
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.labelled_data import extract_span_clip, load_single_recording
from increhar.readers.options import ReadConfig
from increhar.readers.tables import cells, clip_splitter
from increhar.skeleton.span import Span
from tests.readers.sample_data import (
    COCO_POINTS,
    MEDIAPIPE_POINTS,
    OPENPOSE_POINTS,
    TABLES,
    TEXT_TRANSFORMS,
    append_columns,
    assert_reads_points,
    flatten_frames,
    make_motion,
)
from tests.readers.tables.table_data import (
    COCO_HEADER,
    COCO_ROWS,
    HAND_JOINT_NAMES,
    ONE_HAND,
    TWO_HANDS,
    get_tracked_xy,
    prepend_columns,
)
from tests.support import build_corruption_strategy


@pytest.mark.parametrize("sides", [("Left", "Right"), (0, 1), None])
@pytest.mark.parametrize("joints", [range(21), HAND_JOINT_NAMES])
def test_long_table_tracks_hands_in_any_row_order(write_csv, sides, joints):
    rows = []
    for frame in range(12):
        for slot, hand in enumerate([1] if frame == 7 else [1, 0] if frame % 3 else [0, 1]):
            side = sides and sides[slot if sides[0] == 0 else hand]
            rows += [
                [32 + frame, side, name, *TWO_HANDS[frame, 21 * hand + index]] for index, name in enumerate(joints)
            ]
    (clip,) = read_clips(write_csv(["frame", "hand" if sides else "note", "landmark", "x", "y"], rows))
    expected = TWO_HANDS.copy()
    expected[7, :21] = 0
    assert clip.layout.name == "hands42"
    np.testing.assert_allclose(get_tracked_xy(clip), expected, atol=1e-6)


@pytest.mark.parametrize("clock", ["frame", "note"])
def test_wide_table_may_have_one_row_per_hand(write_csv, clock):
    header = [clock, "handedness", *(f"{axis}{joint}" for joint in range(21) for axis in "xy")]
    rows = [
        [index, side, *TWO_HANDS[index, offset : offset + 21].ravel()]
        for index in range(12)
        for side, offset in (("Right", 21), ("Left", 0))
    ]
    assert assert_reads_points(write_csv(header, rows), TWO_HANDS).layout.name == "hands42"


@pytest.mark.parametrize(
    ("names", "points", "layout"),
    [
        (HAND_JOINT_NAMES, ONE_HAND, "hand21"),
        ([f"{side}_{name}" for side in ("left", "right") for name in HAND_JOINT_NAMES], TWO_HANDS, "hands42"),
        ([f"{side}_hand_{index}" for side in ("left", "right") for index in range(21)], TWO_HANDS, "hands42"),
        ([f"hand{hand}_{index}" for hand in (1, 2) for index in range(21)], TWO_HANDS, "hands42"),
        (range(21), ONE_HAND, "hand21"),
    ],
)
def test_hand_joints_match_by_name_or_number_without_visibility(write_csv, names, points, layout):
    header = [f"{name}_{axis}" for name in names for axis in ("x", "y", "z", "visibility")]
    clip = assert_reads_points(write_csv(header, flatten_frames(append_columns(points, 0.01, 0))), points)
    assert (clip.layout.name, clip.tracked_mask.all()) == (layout, True)


def test_all_zero_confidence_is_ignored_and_likelihood_is_confidence(write_csv):
    points = append_columns(COCO_POINTS, 0)
    header = [f"{title[:-2]}_{axis}" for title in COCO_HEADER[::2] for axis in ("x", "y", "likelihood")]
    assert assert_reads_points(write_csv(header, flatten_frames(points)), COCO_POINTS).tracked_mask.all()
    points[:, 1:, 2] = 0.9
    assert (
        assert_reads_points(write_csv(header, flatten_frames(points)), COCO_POINTS).tracked_mask[0].all(0).tolist()
        == [False] + [True] * 16
    )


def test_joint_name_may_have_two_spellings(write_csv, caplog):
    joints = get_layout("openpose18").joints
    names = [joint.replace("right_", "R").replace("left_", "L") for joint in joints]
    header = [title for name in names for title in (f"{name}_x", f"{name[0]}{name[1:].title()}_y")]
    rows = [[*row, 1, 2, label] for label in ("stand", "walk") for row in flatten_frames(OPENPOSE_POINTS)]
    clips = read_clips(write_csv([*header, "tail_x", "tail_y", "class"], rows))
    assert [(clip.label, clip.layout.name) for clip in clips] == [("stand", "openpose18"), ("walk", "openpose18")]
    np.testing.assert_allclose(clips[1].points[0], OPENPOSE_POINTS, atol=1e-6)
    assert "not in layout openpose18: tail" in caplog.text


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_holistic_parts_may_each_number_their_landmarks_from_zero(write_csv, suffix):
    points = make_motion(75, 3)
    points[:, 33:] = np.hstack([0 * ONE_HAND, ONE_HAND])[:3]
    parts = {"face": (0, 468), "pose": (0, 33), "right_hand": (54, 21)}  # the left hand was never detected
    rows = [
        [part, index, *points[frame, (offset + index) % 75].tolist(), 0.0, frame + 1]
        for frame in range(3)
        for part, (offset, size) in parts.items()
        for index in range(size)
    ]
    path = write_csv(header := ["type", "landmark_index", "x", "y", "z", "frame"], rows).with_suffix(f".{suffix}")
    if suffix == "parquet":
        parquet.write_table(pa.table(list(map(list, zip(*rows, strict=True))), header), path)
    assert assert_reads_points(path, points).layout.name == "mediapipe-hands"


def test_partial_numbered_joints_need_a_layout_and_frame_resets_split_takes(write_csv):
    path = write_csv(
        ["iter", "id", "x", "y"],
        [
            [index % 6, joint_index, *MEDIAPIPE_POINTS[index, joint_index]]
            for index in range(12)
            for joint_index in range(11, 33)
        ],
    )
    with pytest.raises(IncreharError, match=r"`layout=` .* mediapipe33"):
        read_clips(path)
    expected = (MEDIAPIPE_POINTS * (np.arange(33) >= 11)[:, None]).reshape(2, 6, 33, 2)
    np.testing.assert_allclose(list(map(get_tracked_xy, read_clips(path, "mediapipe33"))), expected, atol=1e-6)


def test_long_table_may_be_sorted_by_joint(write_csv):
    assert_reads_points(
        write_csv(
            ["frame", "id", "x", "y"],
            [
                [index, joint_index, *MEDIAPIPE_POINTS[index, joint_index]]
                for joint_index in range(33)
                for index in range(12)
            ],
        ),
        MEDIAPIPE_POINTS,
    )


@pytest.mark.parametrize(
    "cell_template",
    ["[{}, {}]", "({}, {}, 0.0)", "[{} {}]", "(np.float32({}), np.float32({}))", "x: {}\ny: {}\nz: 0\n"],
)
@pytest.mark.parametrize("header", [None, range(33), get_layout("mediapipe33").joints])
def test_cell_may_hold_a_joint_as_a_list(write_csv, cell_template, header):
    rows = [[f'"{cell_template.format(*joint)}"' for joint in frame] for frame in MEDIAPIPE_POINTS]
    rows[3][5] = ""
    expected = MEDIAPIPE_POINTS.copy()
    expected[3, 5] = 0
    (clip,) = read_clips(write_csv(header, rows))
    assert clip.layout.name == "mediapipe33"
    np.testing.assert_allclose(get_tracked_xy(clip), expected, atol=1e-6)


def test_cell_may_hold_the_entire_pose(write_csv):
    rows = [[index, f'"{frame.tolist()}"', "wave"] for index, frame in enumerate(MEDIAPIPE_POINTS)]
    assert assert_reads_points(write_csv(["frame", "landmarks", "label"], rows), MEDIAPIPE_POINTS).label == "wave"


@pytest.mark.parametrize("animal_count", [1, 2])
def test_deeplabcut_table_gives_the_joints_of_the_layout(write_csv, animal_count):
    parts = ["tl", "nose", "earl", "tail_base"]
    points = append_columns(make_motion(4), 0.9)
    points[2, 1, 2] = 0.01
    columns = [
        (f"mouse{index}", part, axis)
        for index in range(animal_count)
        for part in parts
        for axis in ("x", "y", "likelihood")
    ]
    levels = [[name, *row] for name, *row in zip(("individuals", "bodyparts", "coords"), *columns, strict=True)]
    all_points = np.hstack([points, points + np.array([1, 0, 0])][:animal_count])
    rows = [*levels[2 - animal_count :], *([index, *row] for index, row in enumerate(flatten_frames(all_points)))]
    layout = Layout("mouse", ("tail_base", "nose", "earl"), (("nose", "earl"),), "nose", "-y")
    (clip,) = read_clips(write_csv(["scorer", *["DLC_resnet50"] * len(columns)], rows), layout)
    assert (clip.layout, clip.person_count, np.argwhere(~clip.tracked_mask[0]).tolist()) == (
        layout,
        animal_count,
        [[2, 1]],
    )
    np.testing.assert_allclose(clip.points[0], points[:, [3, 1, 2], :2], atol=1e-6)


@pytest.mark.parametrize("header", [COCO_HEADER, None])
def test_empty_rows_are_missing_frames_unless_all_are_trailing(write_csv, header):
    empty_rows = [[""] * 34]
    (clip,) = read_clips(
        write_csv(header, empty_rows * 70 + COCO_ROWS[:6] + empty_rows * 2 + COCO_ROWS[6:] + empty_rows), "coco17"
    )
    assert (clip.frame_count, np.flatnonzero(clip.tracked_mask[0, :, 0]).tolist()) == (
        85,
        [*range(70, 76), *range(78, 84)],
    )
    assert_reads_points(write_csv(header, COCO_ROWS + empty_rows * 3), COCO_POINTS, layout="coco17")


def test_code_fence_is_skipped_and_unicode_minus_is_reported(write_csv):
    assert_reads_points(write_csv(["```csv"], [COCO_HEADER, *COCO_ROWS, ["```"]]), COCO_POINTS)
    with pytest.raises(IncreharError, match="line 1: '\N{MINUS SIGN}0"):
        read_clips(write_csv(None, [[*row[:4], f"\N{MINUS SIGN}{row[4]}", *row[5:]] for row in COCO_ROWS]), "coco17")


def test_type_column_of_a_wide_table_may_be_the_label(write_csv):
    assert (
        assert_reads_points(
            write_csv([*range(42), "type"], [[*row, "lift"] for row in flatten_frames(ONE_HAND)]), ONE_HAND
        ).label
        == "lift"
    )


def test_subject_and_trial_columns_split_clips(write_csv):
    clips = read_clips(
        write_csv(
            *prepend_columns(["Subject", "trial", "label"], lambda index: [f"s{index // 4}", index // 2 % 2, "wave"])
        )
    )
    assert [(clip.subject, clip.frame_count) for clip in clips] == [(f"s{index // 2}", 2) for index in range(6)]


@pytest.mark.parametrize("column", ["person", "subject"])
def test_crossing_people_are_tracked_by_id(write_csv, column):
    trajectories = np.stack(
        [COCO_POINTS[0] + direction * np.linspace(-0.3, 0.3, 4)[:, None, None] * (1, 0) + 1 for direction in (1, -1)]
    )
    path = write_csv(
        ["frame", column, *COCO_HEADER],
        [[index, f"p{person}", *trajectories[person, index].ravel()] for index in range(4) for person in (0, 1)],
    )
    recording = load_single_recording(path, ClipLoader(ReadConfig()))
    for clip in (*read_clips(path), recording, extract_span_clip(recording, Span(0, 4))):
        np.testing.assert_allclose(
            sorted(clip.points, key=lambda trajectory: trajectory[0, 0, 0]), trajectories, atol=1e-6
        )


def test_person_whose_id_changes_stays_one_track(write_csv):
    rows = [
        [index, person, *np.add(COCO_ROWS[index], person == 9)] for index in range(12) for person in (index // 4, 9)
    ]
    (clip,) = read_clips(write_csv(["frame", "track_id", *COCO_HEADER], rows))
    np.testing.assert_allclose(sorted(clip.points, key=np.sum), [COCO_POINTS, COCO_POINTS + 1], atol=1e-6)


def write_workbook(path, *sheets):
    workbook = openpyxl.Workbook()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def write_parquet(path):
    columns = [["wave"] * 12, *np.transpose(COCO_ROWS).tolist()]
    parquet.write_table(pa.table(columns, ["label", *COCO_HEADER]), path)
    return path


def test_workbook_and_parquet_files_read_as_tables(tmp_path):
    header, rows = prepend_columns(["label"], lambda _: ["wave"])
    write_workbook(tmp_path / "a.xlsx", [["Notes"]], [["Monday's takes"], [], header, *rows])
    write_parquet(tmp_path / "b.parquet")
    clips = read_data_set(tmp_path)["wave"]
    assert [clip.format for clip in clips] == ["xlsx", "parquet"]
    np.testing.assert_allclose([clip.points[0] for clip in clips], [COCO_POINTS, COCO_POINTS], atol=1e-6)
    with pytest.raises(IncreharError, match="2 sheets"):
        read_clips(write_workbook(tmp_path / "c.xlsx", [header, *rows], [header, *rows]))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_corrupt_workbook_or_parquet_file_gives_clips_or_an_error_with_its_name(tmp_path, name):
    path = (
        write_parquet(tmp_path / name)
        if name == "a.parquet"
        else write_workbook(tmp_path / name, [COCO_HEADER, *COCO_ROWS[:2]])
    )

    @settings(max_examples=30)
    @given(build_corruption_strategy(path.read_bytes()))
    def check_corrupted_file(content):
        path.write_bytes(content)
        try:
            assert read_clips(path)[0].frame_count >= 2
        except IncreharError as error:
            assert name in str(error)

    check_corrupted_file()


@pytest.mark.parametrize("transform_name", ["unchanged", "blank rows", "quotes"])
def test_line_numbers_are_correct_across_blocks(tmp_path, monkeypatch, transform_name):
    monkeypatch.setattr("increhar.readers.tables.delimited.BLOCK_CHARACTERS", 500)
    text = TEXT_TRANSFORMS[transform_name](TABLES["named"][0])
    (tmp_path / "a.csv").write_text(text)
    assert_reads_points(tmp_path, COCO_POINTS)
    invalid_text = re.sub(rf"\b{COCO_ROWS[9][0]}\b", "lost", text, count=1)
    (tmp_path / "a.csv").write_text(invalid_text)
    with pytest.raises(
        IncreharError, match=f"line {invalid_text[: invalid_text.index('lost')].count(chr(10)) + 1}: 'lost'"
    ):
        read_clips(tmp_path)


@pytest.mark.parametrize(("module", "limit"), [(clip_splitter, "MAX_FRAMES"), (cells, "MAX_TABLE_ROWS")])
def test_oversized_table_is_rejected_before_its_joints_are_read(write_csv, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 10)
    monkeypatch.delattr(cells.TableReader, "iter_numeric_blocks")
    with pytest.raises(IncreharError, match="the limit is 10"):
        read_clips(write_csv(*prepend_columns(["frame"], lambda index: [index])))


@pytest.mark.parametrize("table_name", TABLES)
def test_inspected_format_reads_the_file_under_any_suffix(tmp_path, table_name):
    for name in ("a.csv", "a.dat"):
        (tmp_path / name).write_text(TABLES[table_name][0])
    (summary,) = inspect(tmp_path / "a.csv")
    assert (
        assert_reads_points(tmp_path / "a.dat", TABLES[table_name][1], format=summary.format).layout.name
        == summary.layout
    )


def test_csv_format_does_not_infer_a_layout_from_the_column_count(write_csv):
    path = write_csv(None, flatten_frames(append_columns(MEDIAPIPE_POINTS, 0, 0.9)))
    with pytest.raises(IncreharError, match="`layout=`"):
        read_clips(path, format="csv")
    with pytest.raises(IncreharError, match="no format called cvs"):
        read_clips(path, format="cvs")


@pytest.mark.parametrize(
    ("row_index", "column_index", "value", "cause"),
    [(3, 2, "=1+1", "no saved values, such as cell B3"), (3, 2, "#DIV/0!", "line 3"), (1_000_000, 9000, 1, "spans")],
)
def test_workbook_with_an_unreadable_cell_is_rejected(tmp_path, row_index, column_index, value, cause):
    workbook = openpyxl.load_workbook(path := write_workbook(tmp_path / "a.xlsx", [COCO_HEADER, *COCO_ROWS]))
    workbook.worksheets[1].cell(row_index, column_index, value)
    workbook.save(path)
    with pytest.raises(IncreharError, match=cause):
        read_clips(path)


@pytest.mark.parametrize("time_type", [pa.timestamp("ns", "UTC"), pa.timestamp("us"), pa.duration("ns")])
def test_parquet_times_give_the_frames_and_spare_columns_are_ignored(tmp_path, time_type):
    ticks = np.r_[0:6, 9:15] * {"ns": 40_000_000, "us": 40_000}[time_type.unit]
    columns = [pa.array(ticks, time_type), [b"\xff"] * 12, [{"w": 64, "h": 48}] * 12, *np.transpose(COCO_ROWS).tolist()]
    parquet.write_table(pa.table(columns, ["time", "img", "size", *COCO_HEADER]), tmp_path / "a.parquet")
    (clip,) = read_clips(tmp_path / "a.parquet")
    assert (clip.frame_count, clip.usable_frame_count, clip.fps) == (15, 12, 25)


@pytest.mark.parametrize(("up_vector", "up", "dimensions"), [((0, -1, 0), "-y", 2), ((0, 0, 1), "z", 3)])
def test_trc_file_gives_its_rate_and_up_axis(tmp_path, up_vector, up, dimensions):
    heights = {"Neck": 15, "RShoulder": 14, "RHip": 9, "RKnee": 5}
    points = np.outer([*heights.values()], up_vector) + np.array([1, 20, 0])
    lines = ["PathFileType\t4", "DataRate\tCameraRate", "120\t120", "Frame#\tTime\tAnn:" + "\t\t\tAnn:".join(heights)]
    lines += ["\t\tX1\tY1\tZ1", ""]
    lines += ["\t".join(map(str, [index + 1, round(index / 120, 3), *points.flat])) for index in range(12)]
    (tmp_path / "a.trc").write_text("\n".join(lines))
    (clip,) = read_clips(tmp_path)
    assert (clip.format, clip.fps, clip.up_axis, clip.points.shape) == ("trc", 120, up, (1, 12, 4, dimensions))


@pytest.mark.parametrize("title_template", ["{joint}_{person}_{axis}", "person{person}_{joint}_{axis}"])
def test_numbered_people_may_share_a_row(write_csv, title_template):
    header = [
        title_template.format(joint=joint, person=person, axis=axis)
        for person in (1, 2)
        for joint in get_layout("coco17").joints
        for axis in "xyp"
    ]
    points = append_columns(np.hstack([COCO_POINTS, COCO_POINTS + 1]), 0.9)
    points[2, 1, 2] = 0.1
    (clip,) = read_clips(write_csv(header, flatten_frames(points)))
    assert (clip.layout.name, clip.person_count, (~clip.tracked_mask).sum()) == ("coco17", 2, 1)


@pytest.mark.parametrize("skipped_row_count", [0, 1])
def test_timestamp_that_changes_within_a_body_does_not_split_it(write_csv, skipped_row_count):
    joints = get_layout("azure-kinect").joints
    points = append_columns(make_motion(32), 2.5)
    rows = [
        [frame / 25 + (index > 9 and frame % 2) / 1000, f"K4ABT_JOINT_{joint.upper()}", *points[frame, index]]
        for frame in range(12)
        for index, joint in enumerate(joints)
    ]
    points[0, :skipped_row_count] = 0
    path = write_csv(["timestamp", "joint", "x", "y", "z"], rows[skipped_row_count:])
    clip = assert_reads_points(path, points[..., :2])
    assert (clip.layout.name, clip.up_axis, clip.fps) == ("azure-kinect", "-y", 25)


def test_long_table_may_lack_the_last_joints_of_the_layout(write_csv):
    rows = [[frame, joint, *OPENPOSE_POINTS[frame, joint]] for frame in range(12) for joint in range(14)]
    (clip,) = read_clips(write_csv(["frame", "keypoint", "x", "y"], rows), "openpose18")
    assert clip.tracked_mask[0].all(0).tolist() == [True] * 14 + [False] * 4
