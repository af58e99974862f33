import numpy as np
import pytest

from increhar import prepare, read_clips
from increhar.datasets.parsers import NTU_ACTIONS, NTU_TRAINING_SUBJECTS, PKU_TO_NTU_ACTION_IDS
from tests.readers.sample_data import format_ntu_skeleton, make_ntu_pose
from tests.support import require_real_data_set

NTU_SAMPLE_NAMES = ["S001C001P001R001A001", "S002C002P003R001A043", "S003C003P002R002A060", "S018C001P045R001A103"]


@pytest.fixture
def ntu_download(tmp_path):
    directory = tmp_path / "download" / "nturgb+d_skeletons"
    directory.mkdir(parents=True)
    for number, name in enumerate(NTU_SAMPLE_NAMES):
        (directory / f"{name}.skeleton").write_text(
            format_ntu_skeleton([[(7, make_ntu_pose(number + frame))] for frame in range(3)])
        )
    (directory / "S001C002P005R002A008.skeleton").write_text("2\n0\n0\n")
    (directory / "S001C002P005R002A009.skeleton").write_text("2\n1\n")
    return directory.parent


def test_the_tables_have_the_published_sizes():
    assert (
        len(set(NTU_ACTIONS)),
        len(PKU_TO_NTU_ACTION_IDS),
        len(set(PKU_TO_NTU_ACTION_IDS)),
        len(NTU_TRAINING_SUBJECTS),
    ) == (120, 51, 50, 53)
    assert [NTU_ACTIONS[number - 1] for number in (27, 43, 60, 103, 120)] == [
        "jump-up",
        "fall",
        "walk-apart",
        "yawn",
        NTU_ACTIONS[-1],
    ]


@pytest.mark.parametrize(
    ("name", "options", "train", "test"),
    [
        ("ntu60", {}, ["drink-water", "walk-apart"], ["fall"]),
        ("ntu60", {"split": "cross-view"}, ["fall", "walk-apart"], ["drink-water"]),
        ("ntu60", {"shared_actions": True}, ["drink-water"], ["fall"]),
        ("ntu120", {}, ["drink-water", "walk-apart", "yawn"], ["fall"]),
        ("ntu120", {"split": "cross-setup"}, ["fall", "yawn"], ["drink-water", "walk-apart"]),
    ],
)
def test_ntu_is_split_by_its_file_names_and_unusable_clips_are_listed(
    ntu_download, tmp_path, name, options, train, test
):
    summary = prepare(name, ntu_download, tmp_path / "out", **options)
    assert [sorted(path.name for path in (tmp_path / "out" / part).iterdir()) for part in ("train", "test")] == [
        train,
        test,
    ]
    empty_reason, truncated_reason = summary.skipped
    assert "A008.skeleton contains no person" in empty_reason and "A009.skeleton is truncated" in truncated_reason
    assert {clip.layout.name for clip in read_clips(tmp_path / "out")} == {"kinect-v2"}


def test_ntu_skips_the_samples_listed_as_incomplete(ntu_download, tmp_path):
    baseline = prepare("ntu120", ntu_download, tmp_path / "baseline")
    listed_name = next((tmp_path / "baseline/train").rglob("*.npz")).stem
    (ntu_download / "NTU_RGBD120_samples_with_missing_skeletons.txt").write_text(
        f"Please ignore these.\r\n\r\n{listed_name}\r\n"
    )
    summary = prepare("ntu120", ntu_download, tmp_path / "out")
    assert (summary.train, summary.test) == (baseline.train - 1, baseline.test)
    assert any(listed_name in reason and "authors' list" in reason for reason in summary.skipped)


def write_pku_download(directory, recordings, labels):
    for part in ("Data", "Label", "Split"):
        (directory / part).mkdir(parents=True)
    for name, rows in recordings.items():
        np.savetxt(directory / "Data" / f"{name}.txt", rows)
        (directory / "Label" / f"{name}.txt").write_text(labels)
    (directory / "Split/cross-subject.txt").write_text(
        "Training videos: \r\n0002-L, \r\nValidataion videos: \r\n0003-M, \r\n"
    )
    return directory


@pytest.mark.parametrize(("shared", "pocket_label"), [(False, "take-out-of-pocket"), (True, "reach-into-pocket")])
def test_pku_mmd_is_segmented_and_uses_ntu_action_names(tmp_path, shared, pocket_label):
    rows = np.random.default_rng(0).uniform(1, 2, (2, 40, 150))
    rows[:, :20, 75:] = rows[:, 30:] = 0
    labels = "11,0,10,2\n38,10,20,1\n14,20,30,2\n1,30,40,2\n2,90,99,2\n"
    source = write_pku_download(tmp_path / "pku", {"0002-L": rows[0], "0003-M": rows[1], "0004-R": rows[1]}, labels)
    summary = prepare("pku-mmd", source, tmp_path / "out", shared_actions=shared)
    assert (summary.train, summary.test, set(summary.classes)) == (3, 3, {"fall", pocket_label, "shake-hands"})
    assert len(summary.skipped) == 5  # two empty segments, two out of range, and the unlisted recording
    (fall,), (shake,) = (read_clips(tmp_path / "out/test" / name) for name in ("fall", "shake-hands"))
    assert (fall.person_count, shake.person_count) == (1, 2)
    np.testing.assert_allclose(shake.points[1].reshape(10, 75), rows[1, 20:30, 75:], rtol=1e-6)


@pytest.mark.integration
def test_a_real_pku_mmd_recording_reads_upright(tmp_path):
    rows = np.loadtxt(require_real_data_set("pku-mmd") / "A10N08-L.txt")
    prepare("pku-mmd", write_pku_download(tmp_path / "pku", {"0002-L": rows}, "1,0,100,2\n"), tmp_path / "out")
    (clip,) = read_clips(tmp_path / "out")
    head, foot = clip.to_network_input()[0, 0, clip.layout.find_joint_indices("head", "left_foot"), 1]
    assert clip.frame_count == 100 and 1.4 < head - foot < 1.9
