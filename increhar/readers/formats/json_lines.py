"""JSON Lines with one frame per line: read incrementally from a pipe, or from a file as one clip."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import median_low
from typing import IO

from increhar.errors import IncreharError, NoPersonError, Parameter
from increhar.progress import NotifyCallback
from increhar.readers.frame_rate import iter_measured_frames
from increhar.readers.options import ReadConfig
from increhar.readers.parsing import infer_frame_indices, parse_json
from increhar.readers.stream_frames import StreamFrame, concatenate_frames, parse_frame
from increhar.skeleton.clip import Clip
from increhar.skeleton.hands import resolve_array_layout
from increhar.skeleton.layout import Layout

MAX_LINE_BYTES = 2_000_000
_READ_BYTES = 65_536  # the capacity of a pipe
_MIN_SUSPICIOUS_SKIP = 12  # frames skipped after the first frame, which suggests that the numbers are timestamps


class _FrameCounter:
    """Assigns increasing frame numbers, using the sender's numbers where present.

    With `notify`, a number that resets is reported and the count continues. Without it, a reset is an error.
    """

    def __init__(self, notify: NotifyCallback | None) -> None:
        self._notify = notify
        self._next_number = 0
        self._offset = 0
        self._is_auto_numbering = False  # whether the last frame had no number
        self.frame_count = 0

    def skip_frame(self) -> None:
        """Count an invalid line as a missing frame. Lines before the first frame, such as a banner, do not count."""
        self._next_number += self._is_auto_numbering

    def assign_number(self, sender_number: int | None, line_number: int) -> int:
        number = self._next_number if sender_number is None else sender_number + self._offset
        if number == self._next_number - 1:
            raise IncreharError(f"Frame {sender_number} was already received. Send all its people in one line.")
        if number < self._next_number:
            if not self._notify:
                raise IncreharError(f"It goes back to frame {sender_number:,}, and a file must contain one recording.")
            self._offset += self._next_number - number
            number = self._next_number
            self._notify(f"Line {line_number:,} goes back to frame {sender_number:,}. It counts as frame {number:,}.")
        elif self._notify and self.frame_count == 1 and number - self._next_number >= _MIN_SUSPICIOUS_SKIP:
            self._notify(
                f"Line {line_number:,} skips many frames. If its frame number is a timestamp, omit it or count frames."
            )
        self._next_number = number + 1
        self._is_auto_numbering = sender_number is None
        self.frame_count += 1
        return number


def iter_json_line_frames(
    file: IO[bytes],
    prepare: Callable[[StreamFrame], StreamFrame],
    on_error: Callable[[int, IncreharError], None],
    notify: NotifyCallback | None,
    expected_layout: Layout | None = None,
) -> Iterator[StreamFrame]:
    """Yield numbered frames as their lines arrive. An invalid line counts as a missing frame.

    Args:
        file: A binary file or pipe.
        prepare: Converts each parsed frame. It may raise `IncreharError` to mark the line invalid.
        on_error: Called with the line number and the error of each invalid line.
        notify: Receives warnings on frame numbers. If None, a line whose frame number decreases is invalid.
        expected_layout: Resolves frames whose layout is ambiguous.
    """
    counter = _FrameCounter(notify)
    has_invalid_lines = False
    line_numbers = count(1)
    for lines in _iter_line_batches(file):
        frames = []
        for line, line_number in zip(lines, line_numbers, strict=False):
            try:
                if len(line) >= MAX_LINE_BYTES:
                    raise IncreharError(f"It is longer than {MAX_LINE_BYTES:,} bytes.")
                if line.strip():
                    frame = prepare(parse_json_line(line, expected_layout))
                    number = counter.assign_number(frame.number, line_number)
                    frames.append(replace(frame, number=number, has_next=True))
            except IncreharError as error:
                on_error(line_number, error)
                counter.skip_frame()
                has_invalid_lines = True
        yield from frames[:-1] + [replace(last_frame, has_next=False) for last_frame in frames[-1:]]
    if has_invalid_lines and not counter.frame_count:
        raise IncreharError(f"No line was a frame. Send one JSON frame per line, and check {Parameter('layout')}.")


def parse_json_line(line: bytes, expected_layout: Layout | None = None) -> StreamFrame:
    """Decode `line` as JSON, and parse it with `parse_frame`."""
    try:
        document = parse_json(line)
    except (ValueError, RecursionError) as error:
        raise IncreharError(f"It is not JSON ({str(error)[:80]}).") from error
    return parse_frame(document, expected_layout=expected_layout)


def read_json_lines_clip(path: Path, config: ReadConfig) -> Clip:
    """Read the file at `path` as one clip. Any invalid line is an error."""
    expected_layout = config.layout

    def raise_line_error(line_number: int, error: IncreharError) -> None:
        raise IncreharError(f"{path}, line {line_number:,}, is invalid. {error} Correct or remove that line.")

    def assign_hand_layout(frame: StreamFrame) -> StreamFrame:
        if expected_layout and expected_layout.is_hands_only and frame.clip and not frame.clip.layout:
            return replace(
                frame, clip=frame.clip.with_layout(resolve_array_layout(frame.clip.joint_count, expected_layout), None)
            )
        return frame

    def read_frames(layout: Layout | None) -> list[StreamFrame]:
        with path.open("rb") as file:
            return list(iter_json_line_frames(file, assign_hand_layout, raise_line_error, None, layout))

    frames = read_frames(expected_layout)
    layout_counts = Counter(frame.clip.layout for frame in frames if frame.clip and frame.clip.layout)
    if len(layout_counts) > 1 and not all(layout.is_hands_only for layout in layout_counts):
        # A single frame may not show that the pose estimator outputs hands, or which OpenPose model produced it.
        frames = read_frames(max(layout_counts, key=lambda layout: (len(layout.joints), layout_counts[layout])))
    if not any(frame.clip for frame in frames):
        raise NoPersonError(path)
    frame_indices = infer_frame_indices([frame.number or 0 for frame in frames], config)
    indexed_clips = [(index, frame.clip) for index, frame in zip(frame_indices, frames, strict=True) if frame.clip]
    rates = [frame.fps for frame in iter_measured_frames(iter(frames), is_live=False) if frame.fps]
    return replace(
        concatenate_frames(indexed_clips, frame_indices[-1] + 1, str(path), config),
        format="json-lines",
        fps=median_low(rates) if rates else None,
    )


def _iter_line_batches(file: IO[bytes]) -> Iterator[list[bytes]]:
    """Yield the complete lines that are available after each read. An overlong line is truncated."""
    read = getattr(file, "read1", file.read)
    partial_line = b""
    while chunk := read(_READ_BYTES):
        *lines, partial_line = (partial_line[:MAX_LINE_BYTES] + chunk).split(b"\n")
        yield lines
    yield [partial_line]
