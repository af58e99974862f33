"""Tables of hands and stills as users' scripts write them, including common mistakes."""

import numpy as np
import pytest

from increhar import IncreharError, get_layout, read_clips
from tests.readers.sample_data import COCO_POINTS, MEDIAPIPE_POINTS, append_columns, assert_reads_points, flatten_frames
from tests.readers.tables.table_data import HAND_JOINT_NAMES, ONE_HAND, TWO_HANDS, get_tracked_xy

LABELS = [index // 6 for index in range(12)]
NUMBERED_HEADER = [f"{axis}{joint}" for joint in range(21) for axis in "xy"]
HANDS_BY_SIDE = (("Left", TWO_HANDS[:, :21]), ("Right", TWO_HANDS[:, 21:]))


def make_open_hand():
    """Return (12, 21, 2): straight fingers that radiate from the wrist."""
    angles = np.linspace(0.3, 2.4, 5).repeat(4) + np.linspace(0, 0.2, 12)[:, None]
    radii = np.tile([0.1, 0.13, 0.16, 0.19], 5)[:, None]
    fingers = radii * np.stack([np.cos(angles), -np.sin(angles)], -1)
    return np.pad(fingers, ((0, 0), (1, 0), (0, 0))) + np.array([0.4, 0.7])


def read_still_labels(path, expected=ONE_HAND):
    """Assert that the stills at `path` have the `expected` coordinates, and return their labels."""
    clips = read_clips(path, stills=True)
    np.testing.assert_allclose([get_tracked_xy(clip)[0] for clip in clips], expected, atol=1e-6)
    return [clip.label for clip in clips]


@pytest.mark.parametrize("header", [NUMBERED_HEADER, NUMBERED_HEADER[::2] + NUMBERED_HEADER[1::2], None])
@pytest.mark.parametrize("by_axis", [True, False])
def test_hand_coordinate_order_is_detected_regardless_of_the_header(write_csv, tmp_path, header, by_axis):
    rows = flatten_frames(make_open_hand().swapaxes(1, 2) if by_axis else make_open_hand())
    assert_reads_points(write_csv(header, rows), make_open_hand())
    np.save(tmp_path / "a.npy", rows)
    assert_reads_points(tmp_path / "a.npy", make_open_hand())


@pytest.mark.parametrize("title", ["gesture_label", "labels", "y", "etiqueta", "name"])
def test_label_column_of_stills_may_have_any_title(write_csv, title):
    path = write_csv(
        [title, *NUMBERED_HEADER], [[label, *row] for label, row in zip(LABELS, flatten_frames(ONE_HAND), strict=True)]
    )
    assert read_still_labels(path) == list(map(str, LABELS))


@pytest.mark.parametrize(
    ("other_cell", "labels"),
    [("Left", "000000111111"), ("Left", "ab" * 6), ("shot{}", "ab" * 6), ("{}.jfif", "0" * 12)],
)
def test_handedness_or_file_name_is_not_the_label(write_csv, other_cell, labels):
    assert read_still_labels(
        write_csv(
            None,
            [[other_cell.format(index), labels[index], *row] for index, row in enumerate(flatten_frames(ONE_HAND))],
        )
    ) == [*labels]


@pytest.mark.parametrize("cells", [(3, 1), ("train", "fist")])
def test_ambiguous_label_columns_are_rejected_until_one_is_named(write_csv, cells):
    rows = [[*cells, *row] for row in flatten_frames(ONE_HAND[::-1])]
    with pytest.raises(IncreharError, match=r"column 1 or 2.*label"):
        read_clips(write_csv(None, rows), stills=True)
    assert (
        read_still_labels(write_csv(["other", "label", *NUMBERED_HEADER], rows), ONE_HAND[::-1]) == [str(cells[1])] * 12
    )


def test_labels_may_mix_digits_and_letters(write_csv):
    labels = "111111111AAA"
    assert read_still_labels(
        write_csv(None, [[label, *row] for label, row in zip(labels, flatten_frames(ONE_HAND), strict=True)])
    ) == [*labels]


def test_class_id_may_follow_integer_pixel_coordinates(write_csv):
    pixels = (make_open_hand() * 1000).astype(int)
    rows = [[*row, label] for label, row in zip(LABELS, flatten_frames(pixels), strict=True)]
    assert read_still_labels(write_csv(None, rows), pixels) == list(map(str, LABELS))


@pytest.mark.parametrize("header", [NUMBERED_HEADER, list(range(42))])
def test_repeated_header_is_not_a_frame(write_csv, header):
    assert_reads_points(
        write_csv(header, [*flatten_frames(ONE_HAND[:6]), header, *flatten_frames(ONE_HAND[6:])]), ONE_HAND
    )


@pytest.mark.parametrize(
    "header",
    [
        [f"{side}_{name.replace('_FINGER', '')}_{axis}" for side in "LR" for name in HAND_JOINT_NAMES for axis in "xy"],
        [f"{title}_{side}" for side in ("left", "right") for title in NUMBERED_HEADER],
    ],
)
def test_two_hands_match_alternative_column_names(write_csv, header):
    assert assert_reads_points(write_csv(header, flatten_frames(TWO_HANDS)), TWO_HANDS).layout.name == "hands42"


@pytest.mark.parametrize("title", ["handedness", "label"])
@pytest.mark.parametrize("is_long_format", [True, False])
def test_both_hands_of_a_frame_are_one_sample(write_csv, title, is_long_format):
    rows = [[index, side, *points[index].ravel()] for index in range(12) for side, points in HANDS_BY_SIDE]
    if is_long_format:
        rows = [
            [index, side, joint_index, *points[index, joint_index]]
            for index in range(12)
            for side, points in HANDS_BY_SIDE
            for joint_index in range(21)
        ]
    path = write_csv(["frame", title, *(["lm_id", "x", "y"] if is_long_format else NUMBERED_HEADER)], rows)
    assert (assert_reads_points(path, TWO_HANDS).label, read_still_labels(path, TWO_HANDS)) == (None, [None] * 12)


def test_left_and_right_may_be_classes_with_low_resolution_timestamps(write_csv):
    rows = [[index // 3, ("Left", "Right")[index // 6], *row] for index, row in enumerate(flatten_frames(ONE_HAND))]
    assert [clip.label for clip in read_clips(write_csv(["time", "label", *NUMBERED_HEADER], rows))] == [
        "Left",
        "Right",
    ]


@pytest.mark.parametrize("delay", [lambda hand, _: hand / 1e4, lambda hand, joint: (21 * hand + joint) / 1e6])
def test_long_table_may_have_a_timestamp_per_hand_or_joint(write_csv, delay):
    rows = [
        [index / 25 + delay(hand, joint_index), side, joint_index, *points[index, joint_index]]
        for index in range(12)
        for hand, (side, points) in enumerate(HANDS_BY_SIDE)
        for joint_index in range(21)
    ]
    assert assert_reads_points(
        write_csv(["timestamp", "side", "landmark", "x", "y"], rows), TWO_HANDS
    ).fps == pytest.approx(25)


def test_single_hand_with_unstable_handedness_stays_one_hand(write_csv):
    rows = [[index / 25, HANDS_BY_SIDE[index == 5][0], *row] for index, row in enumerate(flatten_frames(ONE_HAND))]
    (clip,) = read_clips(write_csv(["time", "hand", *NUMBERED_HEADER], rows))
    np.testing.assert_allclose(get_tracked_xy(clip), np.hstack([ONE_HAND, 0 * ONE_HAND]), atol=1e-6)


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("has_hands", [True, False])
def test_body_part_column_of_a_long_table_is_detected_by_its_cells(write_csv, is_named, has_hands):
    parts = [("face", np.ones((12, 40, 2)), range(40)), ("pose", MEDIAPIPE_POINTS, get_layout("mediapipe33").joints)]
    parts += [(f"{side}_hand", points, HAND_JOINT_NAMES) for side, points in HANDS_BY_SIDE] * has_hands
    rows = [
        [index, part, name if is_named else joint_index, *points[index, joint_index]]
        for index in range(12)
        for part, points, names in parts
        for joint_index, name in enumerate(names)
    ]
    assert_reads_points(
        write_csv(["frame", "source", "landmark", "x", "y"], rows),
        np.hstack([MEDIAPIPE_POINTS, TWO_HANDS]) if has_hands else MEDIAPIPE_POINTS,
    )


@pytest.mark.parametrize("first_numbers", [(0, 0), (33, 54)])
def test_long_table_may_omit_the_legs_and_offset_its_hand_numbers(write_csv, first_numbers):
    parts = [
        ("pose", MEDIAPIPE_POINTS[:, :25], 0),
        *(
            (side, points, first_number)
            for (side, points), first_number in zip(HANDS_BY_SIDE, first_numbers, strict=True)
        ),
    ]
    rows = [
        [index, part, first_number + joint_index, *xy]
        for index in range(12)
        for part, points, first_number in parts
        for joint_index, xy in enumerate(points[index])
    ]
    assert_reads_points(
        write_csv(["frame", "type", "landmark", "x", "y"], rows),
        np.hstack([MEDIAPIPE_POINTS[:, :25], 0 * MEDIAPIPE_POINTS[:, 25:], TWO_HANDS]),
    )


def test_hands_that_share_only_a_video_are_separate_stills(write_csv):
    rows = [["a.mp4", HANDS_BY_SIDE[index % 2][0], *row] for index, row in enumerate(flatten_frames(ONE_HAND))]
    assert len(read_still_labels(write_csv(["video", "hand", *NUMBERED_HEADER], rows))) == 12


def test_long_table_may_have_unit_suffixes_and_an_empty_z_column(write_csv):
    rows = [
        [index, joint_index, *ONE_HAND[index, joint_index], "", *ONE_HAND[index, joint_index] * 640]
        for index in range(12)
        for joint_index in range(21)
    ]
    assert (
        assert_reads_points(
            write_csv(["frame", "landmark", "x_norm", "y_norm", "z_norm", "x_px", "y_px"], rows), ONE_HAND
        ).dimensions
        == 2
    )


def test_joint_list_may_start_with_the_joint_index(write_csv):
    assert_reads_points(
        write_csv(
            None,
            [[f'"{[joint_index, *joint]}"' for joint_index, joint in enumerate(frame)] for frame in ONE_HAND.tolist()],
        ),
        ONE_HAND,
    )


def test_bounding_box_and_score_lists_are_not_joints(write_csv):
    scores = [0.01] + [0.9] * 16
    rows = [['"[1, 2, 3, 4]"', f'"{frame.tolist()}"', f'"{scores}"'] for frame in COCO_POINTS]
    clip = assert_reads_points(write_csv(["bbox", "keypoints", "scores"], rows), COCO_POINTS, layout="coco17")
    assert clip.tracked_mask[0].all(0).tolist() == [False] + [True] * 16


def test_part_lists_are_ordered_by_title_and_may_start_after_the_sample_rows(write_csv):
    points = np.tile(append_columns(np.hstack([MEDIAPIPE_POINTS, TWO_HANDS]), 0), (6, 1, 1))
    points[:65, 33:54] = 0
    parts = (slice(54, 75), slice(33), slice(33, 54))
    rows = [
        [index, *(f'"{frame[joint_slice].tolist()}"' if frame[joint_slice].any() else "" for joint_slice in parts)]
        for index, frame in enumerate(points)
    ]
    (clip,) = read_clips(write_csv(["frame", "right_hand", "pose", "left_hand"], rows))
    np.testing.assert_allclose(get_tracked_xy(clip), points[..., :2], atol=1e-6)


def test_cell_may_hold_a_numpy_array_string(write_csv):
    assert (
        read_still_labels(write_csv(["label", "landmarks"], [["fist", f'"{frame}"'] for frame in ONE_HAND]))
        == ["fist"] * 12
    )


def test_error_quotes_the_invalid_cell(write_csv):
    rows = [["wave", *row] for row in flatten_frames(ONE_HAND)]
    with pytest.raises(IncreharError, match=r"line 14.*'Total'"):
        read_clips(write_csv(["label", *NUMBERED_HEADER], [*rows, ["Total", *rows[0][1:]]]))
    with pytest.raises(IncreharError, match=r"line 1: '\(0"):
        read_clips(write_csv(None, [[0, *row[1:4], f"({row[4]})", *row[5:]] for row in rows]))
