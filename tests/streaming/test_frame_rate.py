import io
import json
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest

from increhar import IncreharError, read_clips, record
from increhar.readers.frame_rate import FrameRateMeter
from increhar.readers.stream_frames import StreamFrame, parse_frame
from tests.support import collect_stream_events, generate_recording

FRAMES_AT_10_FPS = generate_recording("wave", "squat", "bow", gap_frames=60)[0].points[0, ::3]
LINES = [json.dumps(frame).encode() + b"\n" for frame in FRAMES_AT_10_FPS.tolist()]


@pytest.fixture
def clock(monkeypatch):
    """A mock of the time module, whose `seconds` advance only when a test changes them."""
    clock = SimpleNamespace(seconds=0.0, monotonic=lambda: clock.seconds, thread_time=lambda: 0.0)
    for module in ("increhar.readers.frame_rate", "increhar.streaming.stream"):
        monkeypatch.setattr(f"{module}.time", clock)
    return clock


class MockPipe(io.RawIOBase):
    """Returns `backlog_count` lines at once, and then blocks for 0.1 seconds per line."""

    def __init__(self, clock, backlog_count):
        self.clock = clock
        self.chunks = iter([b"".join(LINES[:backlog_count]), *LINES[backlog_count:]])

    def read(self, size):
        self.clock.seconds += 0.1
        return next(self.chunks, b"")


def assert_events_match_10_fps(events, model):
    expected = model.segment(FRAMES_AT_10_FPS, fps=10)
    assert [event.label for event in events] == [event.label for event in expected] == ["wave", "squat", "bow"]
    for event, expected_event in zip(events, expected, strict=True):
        assert event.start_seconds == pytest.approx(expected_event.start_seconds, abs=0.35)


def test_push_measures_the_rate_of_its_calls(open_set_model, clock):
    def iter_paced_frames():
        for frame in FRAMES_AT_10_FPS:
            clock.seconds += 0.1
            yield frame

    messages = []
    stream = open_set_model.stream(notify=messages.append, save_clips="seen")
    assert_events_match_10_fps(collect_stream_events(stream, iter_paced_frames()), open_set_model)
    assert len(messages) == 1 and "Measured 10 frames a second" in messages[0]
    assert read_clips("seen/event-0001.npz")[0].fps == 10
    with pytest.raises(IncreharError, match="finite"):
        stream.push(None, timestamp=np.nan)


def test_a_pipe_is_measured_after_its_initial_backlog(open_set_model, clock):
    assert_events_match_10_fps(list(open_set_model.watch(MockPipe(clock, 15))), open_set_model)


def test_a_log_has_the_rate_of_its_timestamps_unless_fps_is_set(open_set_model, tmp_path):
    lines = [{"time": index / 10, "points": frame} for index, frame in enumerate(FRAMES_AT_10_FPS.tolist())]
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert_events_match_10_fps(list(open_set_model.watch(path)), open_set_model)
    assert [read_clips(path, fps=fps)[0].fps for fps in (None, 25)] == [10, 25]


def test_record_times_its_takes_by_the_measured_rate(clock, tmp_path):
    takes = record("wave", tmp_path, MockPipe(clock, 1), takes=2, seconds=2, countdown=2, layout="kinect-v1")
    clips = read_clips([take.clip for take in takes])
    assert [(clip.fps, clip.frame_count, clip.origin.start) for clip in clips] == [(10, 20, 20), (10, 20, 60)]


@pytest.mark.parametrize(
    ("intervals", "wait_fraction", "expected"),
    [
        ([0.1] * 40, 1, 10),
        ([0.08, 0.12] * 20, 0.5, 10),
        ([0.1] * 20 + [5] + [0.1] * 20, 1, 10),
        ([1 / 30] * 80 + [0.1] * 80, 1, 10),
        ([0.002] * 500, 1, None),  # faster than real time
        ([0.1] * 40, 0.01, None),  # limited by a slow consumer
        ([0.001, 0.001, 0.001, 0.3] * 20, 1, None),
    ],
)
def test_arrival_times_count_only_if_the_source_sets_a_steady_real_time_rate(clock, intervals, wait_fraction, expected):
    meter = FrameRateMeter()
    for index, interval in enumerate(intervals):
        clock.seconds += interval
        meter.add_frame(StreamFrame(None), index, wait_fraction * interval)
    assert meter.fps == expected


@pytest.mark.parametrize(
    ("format_time", "expected"),
    [
        (lambda seconds: seconds, 25),
        (lambda seconds: 1_800_000_000_000 + round(1000 * seconds), 25),
        (lambda seconds: round(1e9 * seconds), 25),
        (lambda seconds: int(seconds), 25),
        (lambda seconds: seconds % 4, 25),
        (lambda seconds: datetime.fromtimestamp(seconds, UTC).isoformat(), 25),
        *[(lambda seconds, value=value: value, 10) for value in (0, "n/a", None, [1], 10**400, np.nan)],
    ],
)
def test_usable_timestamps_override_arrival_times(clock, format_time, expected):
    meter = FrameRateMeter()
    for index in range(260):
        clock.seconds += 0.1
        meter.add_frame(parse_frame({"timestamp": format_time(index / 25)}), index, 0.1)
    assert meter.fps == expected
