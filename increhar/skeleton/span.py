"""Frame intervals: their overlap, and the gaps between them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol


class FrameInterval(Protocol):
    """The frame range [`start`, `end`)."""

    @property
    def start(self) -> int: ...

    @property
    def end(self) -> int: ...


@dataclass(frozen=True)
class Span:
    """The frame range [`start`, `end`), with an optional class label."""

    start: int
    end: int
    label: str | None = None


def count_overlap_frames(first: FrameInterval, second: FrameInterval) -> int:
    return max(0, min(first.end, second.end) - max(first.start, second.start))


def compute_iou(first: FrameInterval, second: FrameInterval) -> float:
    """Return the intersection over union of two intervals."""
    return count_overlap_frames(first, second) / (max(first.end, second.end) - min(first.start, second.start))


def iter_uncovered_spans(spans: Iterable[FrameInterval], bounds: FrameInterval) -> Iterator[Span]:
    """Yield, in order, the parts of `bounds` that none of `spans` covers."""
    start = bounds.start
    for span in sorted((span for span in spans if count_overlap_frames(span, bounds)), key=lambda span: span.start):
        if span.start > start:
            yield Span(start, span.start)
        start = max(start, span.end)
    if start < bounds.end:
        yield Span(start, bounds.end)
