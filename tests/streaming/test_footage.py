"""Recordings that are longer than a clip may be, and the label files of their events."""

import json

import numpy as np
import pytest

from increhar import IncreharError, search, write_npz
from increhar.readers import long_arrays
from increhar.skeleton.figure import generate
from increhar.streaming import footage
from tests.support import generate_recording

RECORDING, SPANS = generate_recording("wave", "bow", "squat", "wave", gap_frames=60)


@pytest.fixture
def read_in_parts(monkeypatch):
    """Return a function that makes RECORDING count as long."""

    def reduce_limits():
        monkeypatch.setattr(long_arrays, "MAX_FRAMES", 100)
        monkeypatch.setattr(footage, "MAX_FRAMES", 100)
        monkeypatch.setattr(footage, "PART_FRAMES", 150)

    return reduce_limits


def write_recording(path):
    if path.suffix == ".npz":
        write_npz(RECORDING, path)
    elif path.suffix == ".npy":
        np.save(path, RECORDING.points[0])
    else:
        path.write_text("".join(f"{json.dumps(frame)}\n" for frame in RECORDING.points[0].tolist()))
    return path


@pytest.mark.integration
@pytest.mark.parametrize("suffix", [".npz", ".npy", ".jsonl"])
def test_a_recording_read_in_parts_gives_the_same_events(open_set_model, tmp_path, read_in_parts, suffix):
    path = write_recording(tmp_path / f"day{suffix}")
    expected = [(event.label, event.start, event.end) for event in open_set_model.segment(path, fps=RECORDING.fps)]
    read_in_parts()
    events = open_set_model.segment(path, fps=RECORDING.fps)
    assert [(event.label, event.start, event.end) for event in events] == expected != []


def test_search_finds_spans_in_every_part(tmp_path, read_in_parts):
    read_in_parts()
    matches = search(write_recording(tmp_path / "day.npz"), generate("wave", 1, seed=50), top=2)
    centres = sorted((match.start + match.end) / 2 for match in matches)
    assert all(start < centre < end for centre, (start, end) in zip(centres, SPANS[::3], strict=True))


def test_a_recording_over_the_frame_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(long_arrays, "MAX_RECORDING_FRAMES", 200)
    with pytest.raises(IncreharError, match="the limit is 200"):
        search(write_recording(tmp_path / "day.npz"), generate("wave", 1))


@pytest.mark.integration
def test_label_files_are_read_back_and_never_overwritten(cli, open_set_model, tmp_path):
    (tmp_path / "footage").mkdir()
    write_recording(tmp_path / "footage" / "day.npz")
    assert cli("segment", "footage", "--labels", "footage").exit_code == 0
    content = (tmp_path / "footage" / "day.csv").read_text()
    assert {row.split(",")[-1] for row in content.splitlines()[1:]} == {"wave", "bow", "squat"}
    assert cli("evaluate", "--data", "footage", "--json").json["events"]["f1"] == 1
    assert "day.csv exists" in cli("segment", "footage/day.npz", "--labels", "footage").stderr
    assert (tmp_path / "footage" / "day.csv").read_text() == content
