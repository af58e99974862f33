import numpy as np
import pytest

from increhar import read_data_set
from increhar.skeleton.figure import generate
from tests.support import collect_stream_events, generate_recording, get_event_labels

RECORDING, _ = generate_recording("wave", "bow", gap_frames=70)


@pytest.mark.integration
def test_saved_events_are_labelled_recordings_that_can_be_corrected_and_taught(open_set_model, cli, tmp_path):
    np.save(tmp_path / "room.npy", RECORDING.points[0])
    wave, bow = cli("watch", "room.npy", "--fps", 30, "--save-clips", "seen", "--json").json_lines
    saved = read_data_set("seen")
    for event in (wave, bow):
        (take,) = saved[event["label"]]
        np.testing.assert_array_equal(take.points, RECORDING.points[:, event["start"] : event["end"]])
    cli("watch", "room.npy", "--fps", 30, "--save-clips", "seen", "--threshold", "wave=1", "--threshold", "bow=1")
    assert sorted(path.name for path in (tmp_path / "seen").iterdir()) == [
        f"event-000{number}.{suffix}" for number in (1, 2) for suffix in ("csv", "npz")
    ]

    label_path = tmp_path / "seen" / "event-0002.csv"
    label_path.write_bytes(label_path.read_bytes().replace(b"bow", b"Squat"))
    assert cli("add-clips", "--data", "seen", "--json").json["clips"] == {"squat": 1, "wave": 1}


@pytest.mark.parametrize("other_labels", [[], ["bow"]])
@pytest.mark.integration
def test_a_false_alarm_whose_label_row_is_deleted_is_taught_as_background(open_set_model, tmp_path, other_labels):
    frames = generate_recording("wave", *other_labels, gap_frames=70)[0].points[0]
    assert get_event_labels(collect_stream_events(open_set_model.stream(fps=30, save_clips="seen"), frames)) == [
        "wave",
        *other_labels,
    ]
    (tmp_path / "seen" / "event-0001.csv").write_text("start_frame,end_frame,label\n")
    assert open_set_model.add_clips(None, "seen").clips["(background)"]
    assert get_event_labels(open_set_model.segment(frames, fps=30)) == other_labels
    assert get_event_labels(open_set_model.segment(generate_recording("bow")[0])) == ["bow"]


@pytest.mark.integration
def test_a_formula_like_label_is_escaped_and_round_trips(open_set_model, tmp_path):
    open_set_model.add_class("=1+1, or two", generate("kick", 15))
    collect_stream_events(open_set_model.stream(fps=30, save_clips="seen"), generate_recording("kick")[0].points[0])
    assert '"\'=1+1, or two"' in (tmp_path / "seen" / "event-0001.csv").read_text()
    assert list(read_data_set("seen")) == ["=1+1, or two"]


def test_an_event_is_reported_even_if_saving_fails(open_set_model, tmp_path):
    messages = []
    stream = open_set_model.stream(fps=30, save_clips="seen", notify=messages.append)
    (tmp_path / "seen").rmdir()
    (tmp_path / "seen").write_text("in the way")
    assert get_event_labels(collect_stream_events(stream, RECORDING.points[0])) == ["wave", "bow"]
    assert len(messages) == 2 and "could not be saved" in messages[0]
