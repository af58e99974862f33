import struct
from itertools import count, islice
from types import SimpleNamespace

import numpy as np
import pytest

from increhar.sources import video_capture


@pytest.fixture
def cv2():
    pytest.importorskip("mediapipe")
    return pytest.importorskip("cv2")


@pytest.mark.integration
def test_variable_rate_video_is_numbered_by_timestamps(cv2, tmp_path):
    writer = cv2.VideoWriter(str(path := tmp_path / "a.mp4"), cv2.VideoWriter_fourcc(*"mp4v"), 20, (64, 64))
    for number in range(60):
        writer.write(np.full((64, 64, 3), 255 * (number >= 30), np.uint8))
    writer.release()
    # Half of the frames take a quarter of the three seconds. The table of durations gains a row, and its boxes grow.
    content = bytearray(path.read_bytes())
    table_offset = content.rindex(b"stts") + 8
    _, _, ticks = struct.unpack_from(">3I", content, table_offset)
    content[table_offset : table_offset + 12] = struct.pack(">5I", 2, 30, ticks // 2, 30, 3 * ticks // 2)
    for box in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stts"):
        size_offset = content.rindex(box) - 4
        struct.pack_into(">I", content, size_offset, struct.unpack_from(">I", content, size_offset)[0] + 8)
    path.write_bytes(content)
    with video_capture.open_capture(path) as video:
        white_times = [number / video.fps for number, image in video.images if image.mean() > 128]
    assert (len(white_times), white_times[0], white_times[-1]) == pytest.approx((30, 0.75, 2.925), abs=0.03)


@pytest.mark.parametrize(
    ("reported_fps", "actual_fps", "requested_fps"), [(5, 30, None), (0, 15, None), (30, 10, None), (60, 60, 20)]
)
def test_camera_frame_numbers_follow_the_clock_for_any_reported_fps(
    cv2, monkeypatch, reported_fps, actual_fps, requested_fps
):
    camera = SimpleNamespace(
        isOpened=lambda: True,
        set=lambda *_: None,
        get=lambda property_id: reported_fps if property_id == cv2.CAP_PROP_FPS else -1,
        read=lambda: (True, np.zeros((4, 4, 3), np.uint8)),
        release=lambda: None,
    )
    times = []
    clock = (times.append(tick / actual_fps) or times[-1] for tick in count())
    monkeypatch.setattr(cv2, "VideoCapture", lambda _: camera)
    monkeypatch.setattr(video_capture, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    with video_capture.open_capture(0, requested_fps) as video:
        (_, start_time), *_, (number, end_time) = ((number, times[-1]) for number, _ in islice(video.images, 90))
    assert video.fps == (requested_fps or max(reported_fps, actual_fps))
    assert number / video.fps == pytest.approx(end_time - start_time, abs=1.5 / video.fps)


def test_images_without_timestamps_get_consecutive_numbers():
    assert list(video_capture.assign_frame_numbers(iter([(0, "a"), (0, "b"), (0, "c")]), 30)) == [
        (0, "a"),
        (1, "b"),
        (2, "c"),
    ]
