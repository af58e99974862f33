"""Tables and arrays from real users. The expected coordinates were copied from the files."""

import numpy as np
import pytest

from increhar import IncreharError, Layout, read_clips
from tests.support import require_format_sample, require_real_data_set

pytestmark = pytest.mark.integration

STILLS_OPTIONS = {"stills": True}
ARENA_OPTIONS = {"layout": Layout("arena", ("tl", "nose"), (), "tl", "-y")}
# file: read options; (clip count, class count, frame count); layout; a joint index, and its position in frame 0
SAMPLES = {
    "hands-long.csv": ({}, (1, 0, 24), "hands42", 0, (0.6897, 1.05)),
    "hand-stills-no-header.csv": (STILLS_OPTIONS, (160, 4, 1), "hand21", 0, (0, 0)),
    "stacked-clips": ({}, (6, 6, 60), "hand21", 0, (0.4016, 0.3181)),
    "stacked-stills": (STILLS_OPTIONS, (100, 10, 1), "hand21", 0, (0.7076, 0.5671)),
    "stills-numbered-photos.csv": (STILLS_OPTIONS, (85, 1, 1), "mediapipe33", 0, (0.4693, 0.6037)),
    "stills-label-last.csv": (STILLS_OPTIONS, (5, 5, 1), "mediapipe33", 0, (0.4891, 0.2751)),
    "one-run-per-class.csv": ({"window": 0.5}, (4, 2, 15), "mediapipe33", 0, (0.6603, 0.2416)),
    "mixed-case-header.csv": ({}, (4, 4, 60), "openpose18", 2, (0.51, 0.52)),
    "kaggle-asl.parquet": ({}, (1, 0, 10), "mediapipe-hands", 0, (0.5188, 0.5256)),
    "long-some-joints.csv": ({"layout": "mediapipe33"}, (2, 0, 40), "mediapipe33", 11, (107, 145)),
    "list-in-cell.csv": ({}, (1, 0, 60), "mediapipe33", 0, (0.7099, 0.1283)),
    "azure-kinect-table/long.csv": (STILLS_OPTIONS, (19, 0, 1), "azure-kinect", 0, (153.7016, -43.0565)),
    "freemocap/by_trajectory.csv": ({}, (1, 0, 8), "mediapipe-hands", 0, (-1033.3754, -3148.104)),
    "trc": ({}, (1, 0, 60), "halpe26-part", 15, (320.9598, 542.2692)),
    "long-table-absent-joints/keypoints.csv": ({"layout": "openpose18"}, (1, 0, 29), "openpose18", 2, (654, 398)),
    "workbooks/stale-dimension.xlsx": ({}, (1, 0, 67), "kinect-v1", 0, (-0.0701, -0.2238)),
    "workbooks/formatted-far-cell.xlsx": ({}, (1, 0, 67), "kinect-v1", 0, (-0.0701, -0.2238)),
    "parquet/binary-column.parquet": ({}, (1, 1, 67), "kinect-v1", 0, (-0.0701, -0.2238)),
    "deeplabcut.csv": (ARENA_OPTIONS, (1, 0, 60), "arena", 0, (571.6292, 128.8224)),
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_sample_has_the_expected_clips_and_coordinates(sample):
    options, counts, layout, joint, position = SAMPLES[sample]
    clips = read_clips(require_format_sample(f"misread/{sample}"), **options)
    assert (len(clips), len({clip.label for clip in clips} - {None}), clips[0].frame_count) == counts
    assert (clips[0].layout.name, clips[0].tracked_mask[0, 0, joint]) == (layout, True)
    assert clips[0].points[0, 0, joint, :2].tolist() == pytest.approx(position, abs=1e-4)


def test_simba_sample_has_two_animals_with_confidences():
    directory = require_format_sample("misread/simba")
    (clip,) = read_clips(directory / "two_mice.csv", directory / "layout.yaml")
    assert (clip.points.shape, (~clip.tracked_mask).sum()) == ((2, 60, 8, 2), 21)


def test_headerless_xyz_sample_is_not_read_as_xy():
    with pytest.raises(IncreharError, match="x, y, z of 22 joints"):
        read_clips(require_format_sample("misread/headerless-22-joints/pose_data.csv"), stills=True)


def test_empty_cells_and_nan_cells_give_equal_missing_frames():
    empty_clip, nan_clip = read_clips(
        [require_format_sample(f"misread/lost-frames-{variant}.csv") for variant in ("empty", "nan")]
    )
    assert empty_clip.frame_count == 619
    np.testing.assert_array_equal(empty_clip.points, nan_clip.points)


def test_hand_shapes_data_set_reads_without_preprocessing():
    clips = read_clips(require_real_data_set("hand-shapes") / "right.csv", stills=True)
    assert (len(clips), len({clip.label for clip in clips}), clips[0].layout.name) == (5585, 27, "hand21")
