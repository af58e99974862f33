import numpy as np
import pytest
from hypothesis import given

from increhar import BadClipsError, Clip, IncreharError, Layout, read_clips, write_npz
from tests.readers.sample_data import (
    NTU_TEXT,
    TouchOnUnpickle,
)
from tests.support import PROBE_CLIPS, build_corruption_strategy

CLIP = PROBE_CLIPS[0]


def test_npz_round_trip_preserves_metadata(tmp_path):
    layout = Layout("stick", ("a", "b"), (("a", "b"),), "a")
    clip = Clip.from_array(
        CLIP.points[:, :, :2], layout, up="z", confidence=np.full((CLIP.frame_count, 2), 0.5), fps=12
    )
    write_npz(clip, tmp_path / "a.npz")
    (restored,) = read_clips(tmp_path)
    assert (restored.layout, restored.up, restored.fps, restored.digest) == (layout, "z", 12, clip.digest)
    assert (restored.confidence == 0.5).all()


def test_npz_requires_the_points_key_only_with_several_arrays(tmp_path):
    np.savez_compressed(tmp_path / "one.npz", CLIP.points[0])
    np.savez(tmp_path / "two.npz", a=CLIP.points[0], b=CLIP.points[0])
    assert read_clips(tmp_path / "one.npz")[0].digest == CLIP.digest
    with pytest.raises(IncreharError, match="under the key `points`"):
        read_clips(tmp_path / "two.npz")


def test_pickled_array_is_never_unpickled(tmp_path):
    array = np.array([TouchOnUnpickle(tmp_path / "ran")])
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "b.npz", points=array)
    with pytest.raises(BadClipsError) as error:
        read_clips(tmp_path)
    assert len(error.value.problems) == 2
    assert not (tmp_path / "ran").exists()


def test_npy_header_larger_than_its_file_is_rejected(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 20, 3)})
    with pytest.raises(IncreharError, match="truncated"):
        read_clips(tmp_path)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".skeleton"])
def test_corrupt_file_gives_a_clip_or_an_error_with_its_name(tmp_path, suffix):
    path = tmp_path / f"clip{suffix}"
    short_clip = Clip.from_array(CLIP.points[:, :3], "kinect-v1")
    if suffix == ".npy":
        np.save(path, short_clip.points)
    elif suffix == ".npz":
        write_npz(short_clip, path)
    else:
        path.write_text(NTU_TEXT)

    @given(build_corruption_strategy(path.read_bytes()))
    def check_content(content):
        path.write_bytes(content)
        try:
            assert read_clips(path)[0].frame_count >= 2
        except IncreharError as error:
            assert path.name in str(error)

    check_content()
