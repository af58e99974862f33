import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from increhar import IncreharError, write_npz
from increhar.skeleton.figure import generate, join
from increhar.streaming import frame_annotator
from tests.support import generate_recording, read_directory_contents

cv2 = pytest.importorskip("cv2")

SQUATS, (SQUAT_SPAN,) = join([join(generate("squat", 1, 5) * 2, rest=1)[0]], rest=40)
WAVE = generate_recording("wave", gap_frames=90)[0].points[:, : SQUATS.frame_count]
TWO_PERSON_RECORDING = replace(
    SQUATS,
    points=np.concatenate([SQUATS.points, WAVE - WAVE[0, 0, 0] + SQUATS.points[0, 0, 0] + np.float32([2, 0, 0])]),
)


@pytest.fixture
def drawn_texts(monkeypatch):
    """The texts of each rendered frame, without the timestamp, which is drawn last and ends the frame."""
    frames = [[]]
    draw_text_box = frame_annotator._draw_text_box

    def record_text(image, text, *arguments, **options):
        frames.append([]) if "frame " in text else frames[-1].append(text)
        return draw_text_box(image, text, *arguments, **options)

    monkeypatch.setattr(frame_annotator, "_draw_text_box", record_text)
    return frames


def read_video_frames(path):
    video = cv2.VideoCapture(str(path))
    images = []
    while (image := video.read()[1]) is not None:
        images.append(image[::2, ::2].copy())
    return images, video.get(cv2.CAP_PROP_FPS)


@pytest.mark.integration
def test_segment_draws_each_label_during_its_event_and_increments_the_counts(open_set_model, cli, drawn_texts):
    write_npz(TWO_PERSON_RECORDING, "room.npz")
    events = cli("segment", "room.npz", "--out", "out.mp4", "--json").json_lines
    assert events == cli("segment", "room.npz", "--json").json_lines
    squats, wave = events
    images, fps = read_video_frames("out.mp4")
    assert (len(images), fps) == (TWO_PERSON_RECORDING.frame_count, 30)
    assert drawn_texts[0] == ["0", "1"]
    assert [texts[1] == "1: wave" for texts in drawn_texts[:-1]] == [
        wave["start"] <= index < wave["end"] for index in range(len(images))
    ]
    assert {"0: squat 2", "person 0: squat 1"} < set(drawn_texts[squats["repeats"][1]["start"] + 1])
    assert drawn_texts[-2][2:] == ["person 0: squat 2", "person 1: wave 1"]
    blue_minus_red = np.subtract(images[0][..., 0], images[0][..., 2], dtype=int)
    first, second = (np.nonzero(sign * blue_minus_red > 60)[1] for sign in (1, -1))
    assert first.max() < images[0].shape[1] / 2 < second.min()


@pytest.mark.integration
def test_watch_marks_provisional_labels_and_draws_the_final_count_on_the_last_frame(
    open_set_model, tmp_path, drawn_texts
):
    frames = SQUATS.points[0, : SQUAT_SPAN[1] + 3].tolist()
    lines = [
        {"frame": 5000 + index, "id": "Zoë\n", "points": frame} for index, frame in enumerate(frames) if index != 10
    ]
    source = io.BytesIO("\n".join(map(json.dumps, lines)).encode())
    events = list(open_set_model.watch(source, fps=30, early=True, out=tmp_path / "out.mp4"))
    assert events[-1].state == "ended" and ["Zoë?: squat?"] in drawn_texts
    assert drawn_texts[-2] == ["Zoë?: squat 2", "person Zoë?: squat 2"]
    assert len(read_video_frames(tmp_path / "out.mp4")[0]) == len(frames)


def test_an_interrupted_watch_saves_its_video_and_a_failed_segment_keeps_the_existing_file(
    open_set_model, tmp_path, monkeypatch
):
    def raise_interrupt(stream):
        if stream.frame_count == 10:
            raise KeyboardInterrupt

    write_npz(SQUATS, tmp_path / "room.npz")
    with pytest.raises(KeyboardInterrupt):
        list(open_set_model.watch(tmp_path / "room.npz", out=tmp_path / "out.mp4", on_frame=raise_interrupt))
    assert len(read_video_frames(tmp_path / "out.mp4")[0]) == 10
    before = read_directory_contents(tmp_path)
    draw_captions = frame_annotator.FrameAnnotator.draw_captions
    monkeypatch.setattr(
        frame_annotator.FrameAnnotator,
        "draw_captions",
        lambda *arguments: draw_captions(*arguments) if arguments[2] < 5 else 1 / 0,
    )
    with pytest.raises(ZeroDivisionError):
        open_set_model.segment(SQUATS, out=tmp_path / "out.mp4")
    assert read_directory_contents(tmp_path) == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_leaves_no_file(open_set_model, tmp_path, monkeypatch):
    av = pytest.importorskip("av")
    open_container = av.open

    def open_on_full_disk(path, *arguments, **options):
        Path(path).symlink_to("/dev/full")
        return open_container(path, *arguments, **options)

    monkeypatch.setattr(av, "open", open_on_full_disk)
    with pytest.raises(IncreharError, match="could not be written"):
        open_set_model.segment(SQUATS.slice_frames(0, 5, "short"), out=tmp_path / "out.mp4")
    assert not list(tmp_path.glob("*.mp4"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["segment", "a.npz", "--out", "a.npz"], "ends with .mp4"),
        (["watch", "a.npz", "--out", "absent/out.mp4"], "not a writable directory"),
        (["segment", "a.npz", "a.npz", "--out", "out.mp4"], "one recording"),
        (["watch", "a.npz", "--max-people", "0"], "1 to 20"),
    ],
)
def test_invalid_rendering_options_are_rejected_without_writing_files(
    open_set_model, cli, tmp_path, arguments, message
):
    write_npz(SQUATS, tmp_path / "a.npz")
    before = read_directory_contents(tmp_path)
    run = cli(*arguments)
    assert (run.exit_code, message in run.stderr, read_directory_contents(tmp_path)) == (1, True, before)
