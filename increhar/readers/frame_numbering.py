"""Convert frame numbers and timestamps to zero-based frame indices, and order numbered file names."""

import math
import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike, NDArray

from increhar.skeleton.clip import MAX_FRAMES

_MIN_TIMESTAMP_INTERVAL = 20  # Values at least this far apart are timestamps, not frame numbers.
# The unit of timestamps is the one that gives a plausible frame rate. Slow microseconds could be 100 ns ticks.
_MIN_FPS_BY_UNITS_PER_SECOND = {1: 1.5, 1e3: 1.5, 1e6: 7, 1e9: 1.5}
_MAX_FPS = 250
_TIME_OF_DAY_PATTERN = re.compile(r"(?:(?:.* )?(\d+):)?(\d+):(\d\d(?:\.\d+)?)")


def compute_frame_indices(
    numbers: ArrayLike, is_untrimmed: bool, are_timestamps: bool = False
) -> tuple[list[int], float | None]:
    """Return the frame index of each number and, if `are_timestamps`, the implied fps.

    A skipped frame number, or a gap between timestamps, becomes missing frames.

    Args:
        numbers: Frame numbers or timestamps, (rows,), in any order.
        is_untrimmed: Keep the missing frames before the first number, because label files count from frame 0. A
            clock that would then exceed `MAX_FRAMES` did not start with the recording, and counts from its first value.
        are_timestamps: `numbers` are known to be times.
    """
    values = np.asarray(numbers, np.float64)
    if not np.isfinite(values).all():
        raise ValueError("a frame has no number")
    unique_values, ranks = np.unique(values, return_inverse=True)
    if len(unique_values) == 1:
        return ranks.tolist(), None
    intervals = np.diff(unique_values)
    is_time = are_timestamps or (unique_values % 1).any() or np.median(intervals) >= _MIN_TIMESTAMP_INTERVAL
    period = _estimate_period(intervals) if is_time else 1.0
    positions = unique_values / period
    if not (is_untrimmed and 0 <= positions[0] < positions[-1] < MAX_FRAMES):
        positions -= positions[0]
        if positions[-1] > (MAX_FRAMES if is_untrimmed else _MIN_TIMESTAMP_INTERVAL * len(positions)):
            return ranks.tolist(), None
    # Distinct timestamps that round to the same frame are moved to the following frames.
    offsets = np.arange(len(positions))
    frames = np.maximum.accumulate(np.floor(positions + 0.5).astype(np.intp) - offsets) + offsets
    return frames[ranks].tolist(), _convert_period_to_fps(period) if are_timestamps else None


def estimate_fps_from_timestamps(frames: Sequence[int], timestamps: NDArray[np.float64]) -> float | None:
    """Return the fps between the first and the last row at which the timestamp changes, or None if implausible.

    `frames` are frame indices and `timestamps` are in any unit, both one per row.
    """
    unique_timestamps, first_rows = np.unique(timestamps, return_index=True)
    rows = first_rows[np.isfinite(unique_timestamps)][len(unique_timestamps) > 2 :]
    frame_count = frames[int(rows[-1])] - frames[int(rows[0])] if len(rows) else 0
    if not frame_count:
        return None
    return _convert_period_to_fps(float(timestamps[rows[-1]] - timestamps[rows[0]]) / frame_count)


def is_wall_clock(timestamps: NDArray[np.float64], frame_span: int) -> bool:
    """Return whether `timestamps`, which span `frame_span` frames, would exceed `MAX_FRAMES` if counted from 0."""
    return bool(timestamps.max() * frame_span >= MAX_FRAMES * np.ptp(timestamps))


def parse_clock_values(cells: Sequence[str]) -> NDArray[np.float64] | None:
    """Parse numbers, and dates or h:mm:ss as seconds. Other cells are NaN; if they are the majority, return None."""
    values = np.array([_parse_clock_value(cell.replace(",", ".")) for cell in cells])
    return values if 2 * np.isfinite(values).sum() > sum(map(bool, cells)) else None


def fill_missing_timestamps(timestamps: NDArray[np.float64]) -> None:
    """Replace NaN in place: interpolate between rows, and extrapolate at the median interval."""
    known_rows = np.flatnonzero(is_known := np.isfinite(timestamps))
    if len(known_rows) < 2:
        timestamps[:] = timestamps[known_rows].sum()
    elif len(missing_rows := np.flatnonzero(~is_known)):
        step = np.median(np.diff(timestamps[known_rows]) / np.diff(known_rows))
        residuals = timestamps[known_rows] - step * known_rows
        timestamps[missing_rows] = np.interp(missing_rows, known_rows, residuals) + step * missing_rows


def has_recurring_value(values: Sequence[Hashable]) -> bool:
    """Return whether a value recurs after a different one, as frame numbers do when they reset."""
    return count_runs(values) > len(set(values))


def count_runs(values: Sequence[Hashable]) -> int:
    """Count the runs of consecutive equal `values`."""
    return sum(1 for _ in groupby(values))


def rank_by_first_occurrence(values: Iterable[Hashable]) -> list[int]:
    """Return each value's index among the distinct `values`, ordered by first occurrence."""
    ranks: dict[Hashable, int] = {}
    return [ranks.setdefault(value, len(ranks)) for value in values]


def make_natural_sort_key(name: str) -> tuple[str, str]:
    """Return a key that sorts the numbers in `name` by value, so that take2 precedes take10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name), name


def split_last_number(name: str) -> tuple[str, int | None]:
    """Return the text before the last number in `name` and that number, or (`name`, None) if it has no number."""
    match = re.fullmatch(r"(.*?)(\d+)\D*", name, re.DOTALL)
    return (match[1], int(match[2][-18:])) if match else (name, None)


def _convert_period_to_fps(period: float) -> float | None:
    rates = ((units / period, min_fps) for units, min_fps in _MIN_FPS_BY_UNITS_PER_SECOND.items())
    return next((round(fps, 3) for fps, min_fps in rates if min_fps <= fps <= _MAX_FPS), None)


def _parse_clock_value(cell: str) -> float:
    with suppress(ValueError):
        if ":" not in cell:
            return float(cell)
        moment = datetime.fromisoformat(cell)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    match = _TIME_OF_DAY_PATTERN.fullmatch(cell)  # The order of day and month is ambiguous, so the date is ignored.
    return 3600 * float(match[1] or 0) + 60 * float(match[2]) + float(match[3]) if match else math.nan


def _estimate_period(intervals: NDArray[np.float64]) -> float:
    """Return the base interval if nearly all `intervals` are multiples of one, and else their mean without gaps."""
    mean = intervals[intervals <= 3 * np.quantile(intervals, 0.9)].mean()
    multiples = intervals / np.median(intervals)
    is_multiple = np.abs(multiples - multiples.round().clip(1)) < 0.25
    is_base = is_multiple & (multiples < 1.5)
    return float(intervals[is_base].mean() if is_multiple.mean() >= 0.95 and np.median(intervals) > mean / 2 else mean)
