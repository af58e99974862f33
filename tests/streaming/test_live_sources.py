import io
import json
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from increhar import IncreharError, get_layout, read_clips, record
from increhar.errors import Parameter
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.formats.json_lines import parse_json_line
from increhar.readers.options import ReadConfig
from increhar.skeleton.figure import generate, join
from increhar.sources.frame_buffer import iter_latest_frames
from increhar.streaming.rendering import _LiveRenderer
from tests.support import (
    OPEN_SET_RECIPE,
    TINY_RECIPE,
    create_tiny_model,
    generate_recording,
    require_format_sample,
    require_pose_models,
)

RECORDING, SPANS = generate_recording("wave", "bow", gap_frames=60)
FRAMES = RECORDING.points[0].round(4).tolist()


def encode_json_lines(frames):
    return b"".join(json.dumps(frame).encode() + b"\n" for frame in frames)


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.integration
def test_watch_in_another_process_recognises_a_newly_taught_class(open_set_model, stop_signal):
    kick = generate_recording("kick", gap_frames=60)[0].points[0].tolist()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job ignores Ctrl-C
    with subprocess.Popen(
        [sys.executable, "-m", "increhar_cli", "watch", "--json", "--device", "cpu"], **pipes
    ) as watch:

        def send_frames(frames):
            watch.stdin.write(encode_json_lines(frames))
            watch.stdin.flush()
            return json.loads(watch.stdout.readline())

        first = send_frames(kick + FRAMES[: SPANS[1][0]])
        open_set_model.add_class("kick", generate("kick", 15))
        second = send_frames(kick)
        watch.send_signal(stop_signal)
        assert watch.wait(60) == 0
        assert b"Now on version 2" in watch.stderr.read()
    assert [(event["label"], event["version"]) for event in (first, second)] == [("wave", 1), ("kick", 2)]
    assert abs(second["start"] - (len(kick) + SPANS[1][0] + 60)) < 20


def test_invalid_lines_are_reported_and_count_as_lost_frames(open_set_model, monkeypatch):
    monkeypatch.setattr("increhar.readers.formats.json_lines.MAX_LINE_BYTES", 5000)
    sent = encode_json_lines(FRAMES).splitlines(keepends=True)
    invalid_lines = [
        b"{oops\n",
        b"\xff\xfe\x00\n",
        b"[[1, 2, 3]]\n",
        b'{"frame": -1}\n',
        b"[" * 4000 + b"\n",
        b"1" * 20_000 + b"\n",
    ]
    sent[70:82:2] = invalid_lines
    messages = []
    events = list(
        open_set_model.watch(
            io.BytesIO(b"\xef\xbb\xbf" + b"".join(sent).replace(b"\n", b"\r\n\n", 5)), notify=messages.append
        )
    )
    assert [(event.label, event.end) for event in events] == [
        (event.label, event.end) for event in open_set_model.segment(RECORDING)
    ]
    assert [message.split(":")[0] for message in messages[1:]] == [f"Skipped line {line}" for line in range(76, 88, 2)]
    assert str(Parameter("fps")) in messages[0]
    with pytest.raises(IncreharError, match="No line was a frame"):
        list(open_set_model.watch(io.BytesIO(invalid_lines[2])))


def test_an_event_is_reported_without_blocking_on_the_next_line(open_set_model):
    class Pipe(io.RawIOBase):
        """Ends with an invalid line and an incomplete line; a real pipe would then block."""

        def __init__(self):
            self.parts = iter(
                [encode_json_lines(FRAMES[:50]), encode_json_lines(FRAMES[50 : SPANS[1][0]]) + b"oops\n[[0.1, "]
            )

        def read(self, size):
            return next(self.parts)

    assert next(open_set_model.watch(Pipe())).label == "wave"


def test_the_stream_continues_when_the_sender_resets_its_frame_index(open_set_model):
    numbered = [{"frame": index % 150, "keypoints": frame} for index, frame in enumerate(FRAMES)]
    assert [event.label for event in open_set_model.watch(io.BytesIO(encode_json_lines(numbered)))] == ["wave", "bow"]


@pytest.mark.parametrize("banner_line_count", [1, 40])
def test_banner_lines_do_not_shift_the_frame_indices(open_set_model, banner_line_count):
    numbered = encode_json_lines({"frame": index, "keypoints": frame} for index, frame in enumerate(FRAMES))
    events = open_set_model.watch(io.BytesIO(b"loading\n" * banner_line_count + numbered))
    assert [(event.label, event.end) for event in events] == [
        (event.label, event.end) for event in open_set_model.segment(RECORDING)
    ]


BODY = np.arange(1.0, 35).reshape(17, 2) * 10
JOINTS = BODY.tolist()
SCORED = [{"x": x, "y": y, "score": 0.9} for x, y in JOINTS]
OPENPOSE = np.c_[BODY, np.ones(17)].ravel().tolist()


@pytest.mark.parametrize(
    ("line", "person_count", "ids"),
    [
        (JOINTS, 1, None),
        ([[*joint, 0.9] for joint in JOINTS], 1, None),
        ([JOINTS, JOINTS], 2, None),
        ({"Frame": 3, "Keypoints": JOINTS}, 1, None),
        ({"people": [JOINTS]}, 1, None),
        ({"people": [{"id": 4, "keypoints": JOINTS}, {"id": "B", "keypoints": JOINTS}]}, 2, [4, "B"]),
        ({"people": [{"pose_keypoints_2d": OPENPOSE}]}, 1, None),
        ({"id": 7, "points": JOINTS}, 1, [7]),
        ({"id": 7.0, "keypoints": JOINTS, "confidence": 0.1}, 1, [7]),
        ({"keypoints": JOINTS, "keypoint_scores": [0.01] * 17}, 0, None),
        ({"joints": JOINTS, "scores": [0] * 17}, 0, None),
        ({"keypoints": [JOINTS, JOINTS], "scores": [[0.9] * 17, [0] * 17]}, 1, None),
        ({"keypoints": [JOINTS, JOINTS], "scores": [0.9, 0.1]}, 2, None),
        ([{"points": JOINTS, "scores": [None] + [0.9] * 16}, {"points": JOINTS}], 2, None),
        ({"people": [{"id": 1, "points": []}, {"id": 2, "points": JOINTS}]}, 1, [2]),
        ({"a": None, "b": JOINTS}, 1, ["b"]),
        ([[], JOINTS], 1, None),
        ({"keypoints": [JOINTS, JOINTS]}, 2, None),
        ([SCORED, SCORED], 2, None),
        (SCORED, 1, None),
        ({"landmarks": SCORED}, 1, None),
        ({"people": [{"keypoints": SCORED}]}, 1, None),
        *[
            (empty_frame, 0, None)
            for empty_frame in ([], None, {}, {"frame": 3}, {"people": []}, [[None] * 2] * 17, [[0, 0]] * 17)
        ],
    ],
)
def test_json_lines_are_parsed_in_the_formats_of_pose_tools(line, person_count, ids):
    frame = ClipLoader(ReadConfig.from_options({"layout": "coco17"})).convert_frame(
        parse_json_line(json.dumps(line).encode())
    )
    assert (frame.clip.person_count if frame.clip else 0, frame.person_ids) == (person_count, ids)
    if person_count:
        np.testing.assert_array_equal(frame.clip.points[0, 0], BODY)


def test_watch_plays_a_recording_and_prints_its_events(open_set_model, cli, tmp_path):
    np.save(tmp_path / "room.npy", FRAMES)
    assert [line.split(":")[0] for line in cli("watch", "room.npy", "--fps", "30").stdout.splitlines()] == [
        "wave",
        "bow",
    ]
    assert [cli("watch", *arguments).exit_code for arguments in (["absent.mp4"], ["room.npy", "--as-camera"])] == [1, 1]


def test_segment_reads_stream_logs_and_empty_recordings_in_a_directory(open_set_model, cli, tmp_path):
    (directory := tmp_path / "room").mkdir()
    (directory / "log.jsonl").write_bytes(encode_json_lines([[]] * 100 + FRAMES))
    (directory / "night.jsonl").write_bytes(encode_json_lines([[]] * 100))
    (directory / "metadata.jsonl").write_bytes(encode_json_lines([{"label": "wave", "start_seconds": 1.234}] * 30))
    np.save(directory / "empty.npy", np.zeros((200, 20, 3)))
    np.savez(directory / "empty.npz", points=np.zeros((200, 20, 3)))
    segmented = cli("segment", directory, "--json").json_lines
    watched = cli("watch", directory / "log.jsonl", "--json").json_lines
    assert (
        [(event["label"], event["start"]) for event in segmented]
        == [(event["label"], event["start"]) for event in watched]
        != []
    )
    assert cli("watch", directory / "empty.npy", "--json").json_lines == []


def test_a_log_is_read_as_a_clip_from_any_start_frame(open_set_model, tmp_path):
    late = [{"frame": 150_000 + index, "keypoints": frame} for index, frame in enumerate(FRAMES[slice(*SPANS[0])])]
    (log := tmp_path / "late.jsonl").write_bytes(encode_json_lines(late))
    assert [open_set_model.predict(log)[0].label, open_set_model.segment(log)[0].label] == ["wave", "wave"]
    log.write_bytes(encode_json_lines(late)[:-40])
    with pytest.raises(IncreharError, match=f"late.jsonl, line {len(late)}"):
        open_set_model.predict(log)
    log.write_bytes(encode_json_lines(late * 2))
    with pytest.raises(IncreharError, match="goes back"):
        open_set_model.segment(log)


def test_a_slow_consumer_gets_the_latest_frames_and_a_notification():
    captured = threading.Event()
    messages = []

    def iter_camera_frames():
        yield from enumerate(range(100))
        captured.set()

    frames = iter_latest_frames(iter_camera_frames(), 20, False, messages.append)
    received = [next(frames)]
    captured.wait()
    received += frames
    assert [image for _, image in received[-9:]] == list(range(91, 100))
    assert sum(int(message.split()[-1].strip(".")) for message in messages) == 100 - len(received) >= 89


def test_a_camera_error_is_raised_after_the_last_frame():
    def iter_camera_frames():
        yield 0, "image"
        raise IncreharError("unplugged")

    frames = iter_latest_frames(iter_camera_frames(), 30, False, print)
    assert next(frames) == (0, "image")
    with pytest.raises(IncreharError, match="unplugged"):
        next(frames)


@pytest.mark.integration
def test_record_counts_down_and_saves_takes_that_can_be_taught(open_set_model, cli, tmp_path):
    takes = [clip.points[0][np.linspace(0, clip.frame_count - 1, 60).astype(int)] for clip in generate("kick", 4)]
    empty_frames = [[]] * 30
    session = [
        frame for take in (takes[0], np.zeros((60, 20, 3)), *takes[1:]) for frame in (*empty_frames, *take.tolist())
    ]
    (tmp_path / "session.jsonl").write_bytes(encode_json_lines(session))
    arguments = ("record", "--name", "kick", "--out", "clips", "--seconds", "2", "--countdown", "1", "session.jsonl")
    run = cli(*arguments, "--takes", "3", "--json")
    assert [take["frames"] for take in run.json_lines] == [60] * 3
    assert "Take 1 of 3 in 1...\nTake 1 of 3: go!\n" in run.stderr and "visible in only 0 of" in run.stderr
    for clip, take in zip(read_clips("clips/kick"), takes, strict=False):
        np.testing.assert_array_equal(clip.points[0], take)
    assert cli("add-class", "--data", "clips", "--json").json["classes"] == ["kick"]
    assert "ended after 4 of the 10" in cli(*arguments).stderr
    assert len(list((tmp_path / "clips/kick").iterdir())) == 7


@pytest.mark.integration
def test_recorded_countdowns_make_one_class_sufficient_despite_late_starts_and_rehearsals(tmp_path):
    def pad_with_still_frames(clips, frames):
        """Return `clips` as `frames` frames, with the first pose repeated at the start."""
        points = join(clips, rest=4)[0].points[0]
        points = points[np.linspace(0, len(points) - 1, min(len(points), frames - 10)).astype(int)]
        points = points - points[0, 0] + (0, 0, 3)
        return np.concatenate([np.repeat(points[:1], frames - len(points), 0), points])

    idle = [*generate("march", 4), *generate("wave", 4), *generate("bow", 2, seed=1)]
    takes = [[take] * (1 + (index % 5 == 0)) for index, take in enumerate(generate("bow", 10))]
    session = [
        frame
        for pause, take in zip(idle, takes, strict=True)
        for frame in (*pad_with_still_frames([pause], 90), *pad_with_still_frames(take, 90))
    ]
    record(
        "bow", tmp_path / "clips", io.BytesIO(encode_json_lines(np.array(session).tolist())), layout="kinect-v1", fps=30
    )
    (tmp_path / "clips" / "bow" / "take-001.npz").unlink()
    model = create_tiny_model(tmp_path / "registry", tmp_path / "clips", recipe=OPEN_SET_RECIPE)
    assert model.show().gap_frames == 9 * 90
    assert [
        event.label for event in model.segment(generate_recording("march", "bow", "wave", "bow", gap_frames=60)[0])
    ] == ["bow"] * 2
    assert model.remove_clips("take-002").clips["bow"] == -1
    assert not any("take-002" in record.source for record in model.stored_gaps())


@pytest.mark.parametrize("options", [{"name": "../up"}, {"name": "a/b"}, {"seconds": 99}, {"seconds": 0.01}])
def test_record_with_invalid_options_writes_nothing(tmp_path, options):
    with pytest.raises(IncreharError):
        record(out=tmp_path / "clips", source=io.BytesIO(encode_json_lines(FRAMES)), **{"name": "wave"} | options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.integration
def test_record_and_watch_accept_a_video_as_the_camera(tmp_path, cli):
    require_pose_models()
    video = require_format_sample("video/pushup/correct1.mp4")
    (take,) = record("pushup", tmp_path / "clips", video, takes=1, seconds=1.5, countdown=0, as_camera=True)
    (pushup,) = read_clips(take.clip)
    assert pushup.layout == get_layout("mediapipe33")
    rng = np.random.default_rng(0)
    (full_clip,) = read_clips(video)
    noisy_clips = [full_clip.points + rng.normal(0, 3, full_clip.points.shape) for _ in range(12)]
    classes = {"pushup": noisy_clips[:6], "upside down": [400 - points for points in noisy_clips[6:]]}
    create_tiny_model(
        tmp_path / ".increhar", classes, layout="mediapipe33", recipe=replace(TINY_RECIPE, detector_width=96)
    )
    for options in ([], ["--as-camera"]):
        assert [event["label"] for event in cli("watch", video, *options, "--threshold", "0", "--json").json_lines] == [
            "pushup"
        ]


@pytest.mark.parametrize("signal_name", ["SIGHUP", "SIGTERM"])
@pytest.mark.integration
def test_watch_finishes_its_video_despite_repeated_signals(open_set_model, cli, monkeypatch, signal_name):
    cv2 = pytest.importorskip("cv2")
    stop_signal = getattr(signal, signal_name)

    def iter_chunks():
        yield encode_json_lines(FRAMES[:10])
        signal.raise_signal(stop_signal)

    def finish_after_signal(renderer, finish_video=_LiveRenderer.finish_video):
        signal.raise_signal(stop_signal)
        finish_video(renderer)

    chunks = iter_chunks()
    pipe = SimpleNamespace(read=lambda size: next(chunks), seekable=lambda: False)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe))
    monkeypatch.setattr(_LiveRenderer, "finish_video", finish_after_signal)
    previous_handler = signal.signal(stop_signal, lambda *_: pytest.fail(f"watch does not handle {signal_name}"))
    try:
        assert cli("watch", "-", "--out", "live.mp4", "--json").exit_code == 0
    finally:
        signal.signal(stop_signal, previous_handler)
    assert cv2.VideoCapture("live.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 10


@pytest.mark.parametrize("source", ["admin:hunter2@127.0.0.1/live", "127.0.0.1/admin/hunter2", "cam/video?pwd=hunter2"])
def test_a_camera_url_without_a_scheme_is_not_quoted(tmp_path, source):
    with pytest.raises(IncreharError, match="starts with rtsp://") as error_info:
        record("wave", tmp_path, source)
    assert "hunter2" not in str(error_info.value)
