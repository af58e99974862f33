from collections import Counter, defaultdict

import numpy as np
import pytest

from increhar import IncreharError, discover, read_clips, write_npz
from increhar.discovery.grouping import OnlineGrouping
from increhar.skeleton.figure import generate, join
from increhar.streaming import unknown_movements
from tests.support import collect_stream_events, generate_recording

NAMES = ("wave", "yawn", "squat") * 4 + ("yawn",) * 2
RECORDING, SPANS = generate_recording(*NAMES, gap_frames=60)


def count_names_by_group(spans):
    names_by_group = defaultdict(Counter)
    for span in spans:
        index = np.argmax([min(span.end, end) - max(span.start, start) for start, end in SPANS])
        names_by_group[span.group][NAMES[index]] += 1
    return names_by_group


def test_each_movement_gets_a_pure_group_and_the_largest_is_first(tmp_path):
    spans = discover(RECORDING, tmp_path / "found")
    groups = count_names_by_group(spans)
    assert list(groups["group-01"]) == ["yawn"]
    assert sorted(name for names in groups.values() for name in names) == ["squat", "wave", "yawn"]
    assert len(read_clips(tmp_path / "found" / "group-01")) == groups["group-01"].total()
    index = (tmp_path / "found" / "index.html").read_text()
    assert all(group in index for group in groups) and "increhar " in index
    assert [path.name for path in tmp_path.iterdir()] == ["found"]


def test_standing_still_is_no_group(tmp_path):
    recording, _ = join([clip.slice_frames(0, 2, "still") for clip in generate("wave", 6)], 200)
    assert discover(recording, tmp_path / "found") == []


def test_a_directory_with_files_is_refused_and_unchanged(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(IncreharError, match="not a new or empty directory"):
        discover(RECORDING, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.integration
def test_the_command_leaves_out_known_classes_and_its_group_is_a_class(cli, open_set_model, tmp_path):
    write_npz(RECORDING, tmp_path / "day.npz")
    lines = cli("discover", "--data", "day.npz", "--out", "found", "--json").json_lines
    assert {line["group"] for line in lines} == {"group-01"}
    assert cli("add-class", "--name", "yawn", "--data", "found/group-01").exit_code == 0
    write_npz(generate("yawn", 1, seed=70)[0], tmp_path / "new.npz")
    assert cli("predict", "new.npz", "--json").json["label"] == "yawn"


@pytest.mark.integration
def test_a_stream_saves_only_unknown_movements_up_to_the_limit(open_set_model, tmp_path, monkeypatch):
    monkeypatch.setattr(unknown_movements, "MAX_SAVED_MOVEMENTS", 3)
    notifications = []
    stream = open_set_model.stream(fps=RECORDING.fps, save_unknown=tmp_path / "unknown", notify=notifications.append)
    collect_stream_events(stream, RECORDING.points[0])
    paths = sorted((tmp_path / "unknown").iterdir())
    assert [path.name for path in paths] == ["unknown-0001.npz", "unknown-0002.npz", "unknown-0003.npz"]
    assert sum("so no more are saved" in message for message in notifications) == 1
    yawn_distance, *other_distances = (
        np.linalg.norm(open_set_model.embed(paths) - open_set_model.embed(generate(name, 5)).mean(0), axis=1)
        for name in ("yawn", "wave", "squat")
    )
    assert (yawn_distance < other_distances).all()


def test_online_groups_join_similar_descriptors():
    grouping = OnlineGrouping()
    descriptors = np.array([[1, 0], [0, 1], [0.98, 0.2], [0.1, 0.99], [-1, 0]], np.float32)
    assert [grouping.assign_group(descriptor) for descriptor in descriptors] == [1, 2, 1, 2, 3]
