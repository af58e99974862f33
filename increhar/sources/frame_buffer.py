"""A bounded buffer that decouples the capture of images from a consumer that may be slower."""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from typing import Any

from increhar.progress import NotifyCallback

_MAX_BACKLOG_SECONDS = 0.5
_NOTIFY_INTERVAL_SECONDS = 5.0


def iter_latest_frames(
    images: Iterator[tuple[int, Any]], fps: float, paced: bool, notify: NotifyCallback
) -> Generator[tuple[int, Any], None, None]:
    """Read `images` in a background thread and yield them, dropping the oldest when the buffer is full.

    Args:
        images: (frame number, image) pairs.
        fps: The frame rate of `images`.
        paced: Read in real time, so that a file behaves like a camera.
        notify: Receives the count of dropped frames.
    """
    buffer: deque[tuple[int, int, Any]] = deque(maxlen=max(2, round(_MAX_BACKLOG_SECONDS * fps)))
    condition = threading.Condition()
    stop_event = threading.Event()
    thread_result: list[Exception | None] = []

    def capture_images() -> None:
        failure = None
        start_time = 0.0
        try:
            for index, (frame_number, image) in enumerate(images):
                start_time = start_time or time.monotonic()
                if stop_event.wait(start_time + frame_number / fps - time.monotonic() if paced else 0):
                    break
                with condition:
                    buffer.append((index, frame_number, image))
                    condition.notify()
        except Exception as error:
            failure = error
        with condition:
            thread_result.append(failure)
            condition.notify()

    thread = threading.Thread(target=capture_images, daemon=True)
    thread.start()
    expected_index = 0
    dropped_count = 0
    last_notify_time = -_NOTIFY_INTERVAL_SECONDS
    try:
        while True:
            with condition:
                condition.wait_for(lambda: buffer or thread_result)
                if not buffer:
                    break
                index, frame_number, image = buffer.popleft()
            dropped_count += index - expected_index
            expected_index = index + 1
            if dropped_count and time.monotonic() - last_notify_time >= _NOTIFY_INTERVAL_SECONDS:
                notify(_format_drop_warning(dropped_count))
                dropped_count = 0
                last_notify_time = time.monotonic()
            yield frame_number, image
    finally:
        stop_event.set()
        thread.join()
        if dropped_count:
            notify(_format_drop_warning(dropped_count))
    if thread_result[0]:
        raise thread_result[0]


def _format_drop_warning(dropped_count: int) -> str:
    return f"Frames arrive faster than they can be processed: dropped the oldest {dropped_count:,}."
