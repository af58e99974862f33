"""Measure the frame rate of live input that declares none, from its timestamps or else from its arrival times."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from increhar.readers.stream_frames import StreamFrame

_MIN_INTERVALS = 8  # also the number of frames between measurements
_MAX_INTERVALS = 64
_MAX_INTERVAL_RATIO = 3  # to the median; an interval beyond it is a pause or a burst
_MIN_STEADY_FRACTION = 0.75
_TIMESTAMP_UNITS_PER_SECOND = (1, 1e3, 1e6, 1e9)
_MIN_FPS = 1.5
_MAX_TIMESTAMP_FPS = 250
_MAX_ARRIVAL_FPS = 66  # faster input is more likely a replay than a camera
_MIN_ARRIVAL_SECONDS = 0.75
_MIN_WAIT_FRACTION = 1 / 3  # of an interval; with less, the consumer limits the rate and not the source
_INTEGER_FPS_TOLERANCE = 0.02


class FrameRateMeter:
    """Measures the rate of the recent frames. `fps` is the last valid measurement, or None before the first."""

    def __init__(self) -> None:
        self.fps: float | None = None
        self._timestamps = deque[tuple[int, float]](maxlen=_MAX_INTERVALS + 1)  # (frame index, timestamp)
        self._arrivals = deque[tuple[int, float, float]](maxlen=_MAX_INTERVALS + 1)  # (frame index, time, total wait)
        self._total_wait_seconds = 0.0
        self._frame_count = 0
        self._uses_timestamps = False

    def add_frame(self, frame: StreamFrame, frame_index: int, wait_seconds: float) -> StreamFrame:
        """Return `frame` with `fps` set. `wait_seconds` is how long the consumer was idle before it arrived."""
        if frame.clip and frame.clip.fps:
            self.fps = frame.clip.fps
            return replace(frame, fps=self.fps)
        if frame.timestamp is not None and not (self._timestamps and self._timestamps[-1][1] == frame.timestamp):
            self._timestamps.append((frame_index, frame.timestamp))
        self._total_wait_seconds += wait_seconds
        if not frame.has_next:  # of frames that arrive together, only the last has a meaningful arrival time
            self._arrivals.append((frame_index, time.monotonic(), self._total_wait_seconds))
        if self._frame_count % _MIN_INTERVALS == 0:
            fps = self._measure_timestamps()
            self._uses_timestamps |= fps is not None
            if fps := fps if self._uses_timestamps else self._measure_arrivals():
                self.fps = float(round(fps)) if abs(round(fps) / fps - 1) < _INTEGER_FPS_TOLERANCE else round(fps, 2)
        self._frame_count += 1
        return replace(frame, fps=self.fps)

    def _measure_timestamps(self) -> float | None:
        if len(self._timestamps) <= _MIN_INTERVALS:
            return None
        frame_counts, durations = np.diff(self._timestamps, axis=0).T
        rate = _compute_steady_rate(frame_counts, durations)
        rates = (rate * units for units in _TIMESTAMP_UNITS_PER_SECOND)
        return next((fps for fps in rates if _MIN_FPS <= fps <= _MAX_TIMESTAMP_FPS), None)

    def _measure_arrivals(self) -> float | None:
        if len(self._arrivals) <= _MIN_INTERVALS:
            return None
        frame_counts, durations, waits = np.diff(self._arrivals, axis=0).T
        if durations.sum() < _MIN_ARRIVAL_SECONDS or np.median(waits - _MIN_WAIT_FRACTION * durations) <= 0:
            return None
        fps = _compute_steady_rate(frame_counts, durations)
        return fps if _MIN_FPS <= fps <= _MAX_ARRIVAL_FPS else None


def iter_measured_frames(frames: Iterator[StreamFrame], is_live: bool) -> Iterator[StreamFrame]:
    """Yield the numbered `frames` with `fps` set. Arrival times are used only if `is_live`."""
    meter = FrameRateMeter()
    idle_since = _read_idle_clock()
    for frame in frames:
        yield meter.add_frame(frame, frame.number or 0, _read_idle_clock() - idle_since if is_live else 0)
        idle_since = _read_idle_clock()


def _read_idle_clock() -> float:
    """Return a time in seconds that does not advance while this thread computes, as when it parses a frame."""
    return time.monotonic() - time.thread_time()


def _compute_steady_rate(frame_counts: np.ndarray, durations: np.ndarray) -> float:
    """Return the frames per unit of `durations` without the outlying intervals, or 0 if there are too many of those."""
    periods = durations / frame_counts
    median = np.median(periods)
    is_steady = (periods > median / _MAX_INTERVAL_RATIO) & (periods < median * _MAX_INTERVAL_RATIO)
    if is_steady.mean() < _MIN_STEADY_FRACTION:
        return 0
    return float(frame_counts[is_steady].sum() / durations[is_steady].sum())
