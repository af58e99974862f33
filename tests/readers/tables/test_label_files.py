"""Label files, and the frame numbering that aligns them with their recordings."""

import numpy as np
import pytest

from increhar import Clip, IncreharError
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.frame_numbering import compute_frame_indices
from increhar.readers.labelled_data import iter_recordings
from increhar.readers.options import ReadConfig
from increhar.readers.tables.label_files import read_label_file
from increhar.skeleton.span import Span
from tests.support import generate_recording, read_directory_contents

RECORDING = Clip.from_array(np.ones((2000, 20, 3)), fps=30)


def read_spans(tmp_path, text, recording=RECORDING):
    (tmp_path / "times.csv").write_text(text, encoding="utf-8", newline="")
    return read_label_file(tmp_path / "times.csv", recording, read_labels=True)


@pytest.mark.parametrize(
    "text",
    [
        "start,end\n1.5,3\n60,62.5\n",
        "1.5,3\n60,62.5",
        "\ufeffStart (s);End (s)\r\n1,5;3\r\n\r\n;\r\n60;62,5\r\n",
        "Yawns, in the kitchen, on Monday\n\nSTART\tEND\n0:01.5\t0:03\n1:00\t00:01:02.5\n",
        "take,end_frame,start_frame,notes\n1,90,45,good\n2,1875,1800,\n",
        "start (min:sec),end (min:sec)\n0:01.5,0:03\n1:00,1:02.5\n",
        "from ms,to ms\n1500,3000\n60000,62500\n",
        '"start","end"\n"1.5", "3"\n# blurred\n60,62.5,\n',
    ],
)
def test_common_time_notations_give_equal_spans(tmp_path, text):
    assert read_spans(tmp_path, text) == [Span(45, 90, None), Span(1800, 1875, None)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "which columns"),
        ("start,duration\n1,2\n", "which columns"),
        ("1,5,3\n", "which columns"),
        ("start,end\n1,5,3,5\n", "more cells"),
        ("start,end,tag\n1,2,wave\n3,4,clap\n", "rename it to label"),
        ("file,start,end,label\na.mp4,1,2,wave\nb.mp4,3,4,wave\n", "one recording"),
        ("start_frame,end\n30,60\n", "one known unit"),
        ("start_idx,end_idx\n30,60\n", "one known unit"),
        ("start,end\n0:05,0:75\n", "for times"),
        ("start,end\n#REF!,2\n3,4\n", "line 2"),
        ("start,end\n3,1\n", "line 2, ends before"),
        ("start,end\n1,2\n-1,soon\n", "line 3, has '-1' and 'soon'"),
        ("start,end\n45,90\n", "start_frame"),
    ],
)
def test_ambiguous_or_invalid_times_are_rejected_with_their_cause(tmp_path, text, cause):
    with pytest.raises(IncreharError, match=cause):
        read_spans(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("name,start,end,activity\nP1,1,2,wave", "wave"),
        ("start,end,action_id,action\n1,2,7,wave", "wave"),
        ("action_start,action_end,label\n1,2,wave", "wave"),
        ("start,end,label\n1,2,wave; slow", "wave; slow"),
        ("label,start,end\n#1,1,2", "#1"),
        ("1,2,wave", "wave"),
    ],
)
def test_label_column_is_distinguished_from_other_columns(tmp_path, text, label):
    assert read_spans(tmp_path, text) == [Span(30, 60, label)]


def test_takes_follow_frame_numbers_across_missing_frames_and_extra_people(model, tmp_path):
    points = generate_recording("wave", gap_frames=0)[0].points[0, :40]
    names = [f"{joint}_{axis}" for joint in model.input_spec.layout.joints for axis in "xyz"]
    rows = [[start + frame, *body.ravel()] for start in (300, 900, 5000) for frame, body in enumerate(points)]
    rows.insert(0, [300, *(points[0] + 9).ravel()])
    np.savetxt(tmp_path / "session.csv", rows, delimiter=",", header=",".join(["frame", *names]), comments="")
    (tmp_path / "times.csv").write_text("start_frame,end_frame\n300,340\n900,940\n5000,5040")
    takes = model.takes(tmp_path / "session.csv", tmp_path / "times.csv", "wave")["wave"]
    np.testing.assert_array_equal([take.points[0] for take in takes], [points] * 3)


@pytest.mark.parametrize(
    ("column", "to_timestamp", "fps"),
    [
        ("frame", lambda index: index, None),
        ("timestamp", lambda index: np.round(index * 1000 / 60), 60),
        ("Time (s)", lambda index: index / 25 + 0.004 * np.sin(index), 25),
        ("time_ms", lambda index: index * 100, 10),
        ("time", lambda index: index * 333_333, None),
    ],
)
@pytest.mark.parametrize("step", [1, 2])
def test_recording_keeps_the_frame_positions_of_its_table(model, tmp_path, column, to_timestamp, fps, step):
    points = generate_recording("wave", "bow", gap_frames=60)[0].points[0]
    kept_frames = np.r_[20:100:step, 150 : len(points) : step]
    names = [f"{joint}_{axis}" for joint in model.input_spec.layout.joints for axis in "xyz"]
    rows = np.c_[to_timestamp(kept_frames), points[kept_frames].reshape(len(kept_frames), -1)]
    np.savetxt(tmp_path / "session.csv", rows, delimiter=",", header=",".join([column, *names]), comments="")
    (recording,) = iter_recordings(tmp_path / "session.csv", ClipLoader(ReadConfig(), model.input_spec))
    frame_stride = 1 if column == "frame" else step  # Timestamps do not reveal skipped frames.
    np.testing.assert_array_equal(np.flatnonzero(recording.tracked_mask[0, :, 0]), kept_frames // frame_stride)
    assert recording.fps == (fps and pytest.approx(fps / step, rel=0.002))


@pytest.mark.parametrize(
    "to_timestamp",
    [
        lambda index: 12345.6 + index / 30,
        lambda index: np.floor(index * 1000 / 30 / 15.625) * 15.625,
        lambda index: index // 3 * 100 + index % 3 * 5,
        lambda index: index // 2 * 66.67 + index % 2 * 4,
    ],
)
def test_offset_or_irregular_timestamps_drop_no_frames(to_timestamp):
    frames, fps = compute_frame_indices(to_timestamp(np.arange(300)), is_untrimmed=True, are_timestamps=True)
    assert (frames[0], frames[-1], fps) == (0, pytest.approx(299, abs=3), pytest.approx(30, abs=0.3))


@pytest.mark.parametrize("start_seconds", [0, 9, 11, 33, 35, 3000])
def test_clock_counts_from_zero_regardless_of_the_duration(start_seconds):
    frames, _ = compute_frame_indices(start_seconds + np.arange(300) / 30, is_untrimmed=True, are_timestamps=True)
    assert frames[0] == 30 * start_seconds


BORIS_HEADER = "Observation id,a,,\nTime offset (s),0,,\nTime,Total length,Subject,Behavior,Status\n"


@pytest.mark.parametrize(
    "text",
    [
        f"{BORIS_HEADER}1,60,,wave,START\n1.5,60,,bow,START\n1.7,60,,nod,POINT\n2,60,,wave,STOP\n3,60,,bow,STOP",
        "Behavior\tBehavior type\tTime\nwave\tSTART\t1\nbow\tSTART\t1.5\nwave\tSTOP\t2\nbow\tSTOP\t3",
        "Time offset (s),Behavior,Start (s),Stop (s),Image index start\n0,wave,1,2,NA\n0,bow,1.5,3,NA",
    ],
)
def test_boris_exports_give_overlapping_spans(tmp_path, text):
    assert read_spans(tmp_path, text) == [Span(30, 60, "wave"), Span(45, 90, "bow")]


@pytest.mark.parametrize(("event", "cause"), [("START", "line 4, has '1' and 'no STOP'"), ("STOP", "without a START")])
def test_unpaired_boris_event_is_rejected(tmp_path, event, cause):
    with pytest.raises(IncreharError, match=cause):
        read_spans(tmp_path, f"{BORIS_HEADER}1,60,,wave,{event}")


@pytest.mark.integration
def test_stationary_bystander_is_excluded_from_the_takes(open_set_model, tmp_path):
    recording, bounds = generate_recording("stretch", "stretch", "stretch")
    points = recording.points[0]
    (tmp_path / "times.csv").write_text(
        "\n".join(["start_frame,end_frame", *(f"{start},{end}" for start, end in bounds)])
    )
    two_people = np.stack([np.broadcast_to(points[0] + np.array([2.5, 0, 0]), points.shape), points])
    open_set_model.add_class("stretch", open_set_model.takes(two_people, tmp_path / "times.csv", "stretch")["stretch"])
    assert [event.label for event in open_set_model.segment(points)] == ["stretch"] * 3


def test_times_in_seconds_require_a_frame_rate(tmp_path):
    with pytest.raises(IncreharError, match="`fps=`"):
        read_spans(tmp_path, "start,end\n1,2\n", Clip.from_array(np.ones((200, 20, 3))))


@pytest.mark.integration
def test_classes_are_taught_from_one_recording(registry, cli, tmp_path):
    names = ["kick", "yawn", "Kick", "yawn", "kick"]
    recording, bounds = generate_recording(*map(str.lower, names), gap_frames=70)
    np.save(tmp_path / "session.npy", recording.points[0])
    rows = [f"{name},{start / 30},{end / 30}" for name, (start, end) in zip(names, bounds, strict=True)]
    (tmp_path / "times.csv").write_text("\n".join(["label,start,end", *rows]))
    arguments = ("--data", "session.npy", "--times", "times.csv", "--fps", "30", "--json")
    initial_contents = read_directory_contents(registry)
    assert "no take of jump" in cli("add-class", "--name", "jump", *arguments).stderr
    assert cli("add-class", "--name", "kick", *arguments, "--dry-run").json["clips"] == {"kick": 3}
    assert read_directory_contents(registry) == initial_contents
    assert cli("add-class", *arguments).json["clips"] == {"kick": 3, "yawn": 2}
    assert cli("add-clips", "--background", *arguments).exit_code == 0
    for clip in cli("show", "--clips", "--json").json["stored_clips"]:
        if clip["class"] == "(background)":
            first, last = map(int, clip["source"].split("#")[1].split("-"))
            assert all(last <= start or end <= first for start, end in bounds)
    assert "leave the class" in cli("remove-clips", "session.npy").stderr
