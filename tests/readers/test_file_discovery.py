import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from increhar import IncreharError, Layout, read_clips, read_data_set, write_npz
from increhar.readers.file_discovery import discover_sources
from increhar.readers.options import ReadConfig
from tests.support import PROBE_CLIPS, save_npy_clips

CLIP = PROBE_CLIPS[0]


def test_clips_are_in_natural_order_and_unrelated_files_are_skipped(tmp_path):
    save_npy_clips(tmp_path / "wave", PROBE_CLIPS[:11])
    for unrelated_name in (".DS_Store", "wave/._1.npy", "wave/notes.txt", "README.md"):
        (tmp_path / unrelated_name).write_text("unrelated")
    (tmp_path / "__MACOSX").mkdir()
    assert {name: [Path(clip.source).stem for clip in clips] for name, clips in read_data_set(tmp_path).items()} == {
        "wave": [str(take) for take in range(11)]
    }


def test_split_directories_are_not_classes(tmp_path):
    save_npy_clips(tmp_path / "train" / "wave", PROBE_CLIPS[:2])
    save_npy_clips(tmp_path / "test" / "wave", PROBE_CLIPS[2:4])
    with pytest.raises(IncreharError, match="holds the split test, but classes were expected"):
        read_data_set(tmp_path)


def test_subdirectories_of_a_class_are_subjects(tmp_path):
    save_npy_clips(tmp_path / "wave" / "p1", PROBE_CLIPS[:2])
    save_npy_clips(tmp_path / "wave" / "p2" / "monday", PROBE_CLIPS[2:3])
    save_npy_clips(tmp_path / "wave", PROBE_CLIPS[3:4])
    assert [clip.subject for clip in read_data_set(tmp_path)["wave"]] == [None, "p1", "p1", "p2"]


@pytest.mark.parametrize("suffix", ["csv", "txt"])
def test_small_headerless_tables_are_clips_at_any_precision(tmp_path, suffix):
    layout = Layout("stick", ("a", "b", "c"), (("a", "b"),), "a")
    for digits in (3, 2, 0):
        np.savetxt(tmp_path / f"{digits}.{suffix}", 100 * CLIP.points[0, :5, :3, :2].reshape(5, 6), f"%.{digits}f", ",")
    assert [clip.frame_count for clip in read_clips(tmp_path, layout)] == [5, 5, 5]


def test_video_is_kept_beside_openpose_frames_of_another_name(tmp_path):
    (tmp_path / "take1_000000000000_keypoints.json").write_text('{"people": []}')
    (tmp_path / "take2.mp4").touch()
    assert [source.path.name for source in discover_sources(tmp_path, ReadConfig())] == ["take1", "take2.mp4"]


def test_skipped_files_are_logged_with_the_reason(tmp_path, cli):
    save_npy_clips(tmp_path / "wave", PROBE_CLIPS[:1])
    for name in ("notes.txt", "photo.jpg", "README.md", ".DS_Store"):
        (tmp_path / "wave" / name).write_text("unrelated")
    result = cli("inspect", "wave", "--layout", "kinect-v1", "--json")
    assert result.json["frames"] == CLIP.frame_count
    assert sorted(result.stderr.splitlines()) == [
        "Skipped README.md in wave: no format has such a suffix.",
        "Skipped notes.txt in wave: no joints were found at the start. If there are some, pass --format.",
        "Skipped photo.jpg in wave: pictures are read with --stills.",
    ]


def test_explicit_format_selects_its_files_from_a_directory(tmp_path, caplog):
    save_npy_clips(tmp_path, PROBE_CLIPS[:1])
    write_npz(CLIP, tmp_path / "a.npz")
    assert [clip.format for clip in read_clips(tmp_path, format="NPZ")] == ["npz"]
    assert "0.npy" in caplog.text


@pytest.mark.integration
def test_reading_arrays_does_not_import_pyarrow(tmp_path):
    save_npy_clips(tmp_path, PROBE_CLIPS[:1])
    script = "import sys, increhar; increhar.read_clips(sys.argv[1]); sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 0
