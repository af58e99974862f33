import json

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from increhar import IncreharError, prepare, read_clips, read_data_set
from tests.support import PROBE_CLIPS, require_real_data_set


@pytest.mark.integration
@pytest.mark.parametrize(
    ("name", "options", "train", "test", "classes", "shape"),
    [
        ("utd-mhad", {}, 431, 430, 27, (1, 20, 3)),
        ("nw-ucla", {}, 925, 463, 10, (1, 20, 3)),
        ("nw-ucla", {"keep_twins": True}, 1019, 463, 10, (1, 20, 3)),
        ("penn-action", {}, 1258, 1068, 15, (1, 13, 2)),
        ("sbu-kinect", {}, 227, 55, 8, (2, 15, 3)),
        ("utkinect", {}, 100, 99, 10, (1, 20, 3)),
    ],
)
def test_a_public_data_set_is_complete_and_upright(tmp_path, name, options, train, test, classes, shape):
    summary = prepare(name, require_real_data_set(name), tmp_path, **options)
    assert (summary.train, summary.test, len(summary.classes)) == (train, test, classes)
    clips = read_clips(tmp_path / "test")
    assert (len(clips), len(read_data_set(tmp_path / "train"))) == (test, classes)
    assert {(clip.person_count, clip.joint_count, clip.dimensions) for clip in clips} == {shape}
    head, hip = clips[0].layout.find_joint_indices("head", "left_hip")
    assert np.nanmedian([np.subtract(*clip.to_network_input()[0, 0, [head, hip], 1]) for clip in clips]) > 0


@pytest.mark.integration
def test_nw_ucla_duplicates_match_the_reference_list(tmp_path):
    source = require_real_data_set("nw-ucla")
    summary = prepare("nw-ucla", source, tmp_path)
    listed_names = {line.split()[0] for line in (source / "DUPLICATES.txt").read_text().splitlines()}
    assert listed_names - set(summary.twins) == {"a02_s09_e04_v02"}  # one frame long, so skipped
    assert set(summary.twins) <= listed_names


@pytest.mark.integration
def test_each_sbu_clip_is_in_exactly_one_test_fold(tmp_path):
    for fold in range(1, 6):
        prepare("sbu-kinect", require_real_data_set("sbu-kinect"), tmp_path / str(fold), fold=fold)
    test_names = [path.name for path in tmp_path.glob("*/test/*/*.npz")]
    assert len(test_names) == len(set(test_names)) == 282


def test_utd_mhad_joints_are_reordered_to_kinect_v1(tmp_path):
    savemat(tmp_path / "a3_s2_t1_skeleton.mat", {"d_skel": PROBE_CLIPS[0].points[0].transpose(1, 2, 0)})
    prepare("utd-mhad", tmp_path, tmp_path / "out")
    (clip,) = read_clips(tmp_path / "out/test/wave")
    saved = loadmat(tmp_path / "a3_s2_t1_skeleton.mat")["d_skel"]
    np.testing.assert_array_equal(clip.points[0, :, clip.layout.joints.index("head")], saved[0].T)


def test_a_damaged_download_or_an_existing_destination_writes_nothing(tmp_path):
    valid_json = json.dumps({"skeletons": PROBE_CLIPS[0].points[0].tolist()})
    (tmp_path / "a01_s01_e00_v01.json").write_text(valid_json)
    (tmp_path / "a01_s01_e00_v03.json").write_text(valid_json[:100])
    with pytest.raises(IncreharError, match=r"v03\.json is truncated"):
        prepare("nw-ucla", tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    (tmp_path / "out/train").mkdir(parents=True)
    with pytest.raises(IncreharError, match="exists already"):
        prepare("nw-ucla", tmp_path, tmp_path / "out")
