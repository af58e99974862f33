"""A write that fails leaves the old file or none. A file size limit stands in for a full disk."""

import io
import json
import stat
from contextlib import contextmanager

import pytest

import increhar
from increhar import IncreharError, write_npz
from increhar.readers.tables.label_files import write_label_file
from increhar.skeleton.drawing import render_clip_gif
from increhar.skeleton.figure import generate
from increhar.skeleton.span import Span

resource = pytest.importorskip("resource")
(CLIP,) = generate("wave", 1)
WRITERS = {
    "clip.npz": lambda path: write_npz(CLIP, path),
    "clip.gif": lambda path: render_clip_gif(CLIP.slice_frames(0, 3, "clip"), path),
    "clip.csv": lambda path: write_label_file(path, [Span(0, 9, "wave")] * 50),
}


@contextmanager
def limit_file_size(max_bytes):
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


@pytest.mark.parametrize("name", WRITERS)
def test_a_failed_write_keeps_the_old_file(tmp_path, name):
    (path := tmp_path / name).write_bytes(b"old")
    with pytest.raises(OSError) as error_info, limit_file_size(100):
        WRITERS[name](path)
    assert error_info.value.filename == str(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_a_failed_take_leaves_no_file_and_no_empty_class(tmp_path):
    source = io.BytesIO("\n".join(map(json.dumps, CLIP.points[0].tolist())).encode())
    with pytest.raises(IncreharError, match=r"take-001\.npz cannot be written"), limit_file_size(100):
        increhar.record("wave", tmp_path, source, takes=1, seconds=0.5, countdown=0, layout="kinect-v1")
    assert list(tmp_path.iterdir()) == []


def test_a_replaced_file_keeps_its_permissions_and_its_symbolic_link(tmp_path):
    (target := tmp_path / "target.npz").touch(0o600)
    (link := tmp_path / "link.npz").symlink_to(target)
    write_npz(CLIP, link)
    assert link.is_symlink() and stat.S_IMODE(target.stat().st_mode) == 0o600
    assert increhar.read_clips(target)[0].digest == CLIP.digest
