import numpy as np
import pytest

from increhar import IncreharError, read_clips
from tests.readers.sample_data import NTU_TEXT, format_ntu_skeleton, make_ntu_pose


def test_ntu_bodies_are_tracked_by_id_and_static_bodies_are_dropped(tmp_path):
    # These IDs are equal when parsed as floats.
    actor = 72057594037931101
    partner = 72057594037931102
    chair = 72057594037931103
    frames = [
        [(chair, make_ntu_pose(9)), (actor, make_ntu_pose(1))],
        [(partner, make_ntu_pose(5)), (actor, make_ntu_pose(2)), (chair, make_ntu_pose(9))],
        [],
        [(actor, make_ntu_pose(4)), (chair, make_ntu_pose(9)), (partner, make_ntu_pose(6))],
    ]
    (tmp_path / "a.skeleton").write_text(format_ntu_skeleton(frames))
    (clip,) = read_clips(tmp_path)
    assert (clip.layout.name, clip.fps) == ("kinect-v2", 30)
    assert clip.points[:, :, 0, 0].tolist() == [[1, 2, 0, 4], [0, 5, 0, 6]]


@pytest.mark.parametrize(
    "transform_text",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", " \n\n"),
        lambda text: text.replace(" ", "\t").rstrip(),
    ],
)
def test_ntu_file_tolerates_whitespace_and_byte_order_mark(tmp_path, transform_text):
    (tmp_path / "a.SKELETON").write_bytes(transform_text(NTU_TEXT).encode())
    np.testing.assert_array_equal(
        read_clips(tmp_path)[0].points[0], [make_ntu_pose(1), make_ntu_pose(2), make_ntu_pose(3)]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (NTU_TEXT[:-30], "truncated"),
        (NTU_TEXT[:900], "truncated"),
        ("1000000000\n", "limit"),
        ("2\n0\n0\n", "no person"),
    ],
)
def test_invalid_ntu_file_error_names_the_cause(tmp_path, text, cause):
    (tmp_path / "a.skeleton").write_text(text)
    with pytest.raises(IncreharError, match=cause):
        read_clips(tmp_path)
