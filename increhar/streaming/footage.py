"""Open recordings of any length as a sequence of parts, and follow each person through them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from increhar.backends.tracks import TrackBuffer
from increhar.progress import discard_notification
from increhar.readers.clip_loader import ClipInputs, ClipLoader, to_clip_inputs
from increhar.readers.file_discovery import discover_sources
from increhar.readers.file_formats import JSON_LINES_SUFFIXES, VIDEO_SUFFIXES
from increhar.readers.labelled_data import iter_recordings
from increhar.readers.long_arrays import count_long_array_frames, iter_long_array_parts
from increhar.readers.stream_frames import StreamFrame
from increhar.skeleton.clip import DEFAULT_FPS, MAX_FRAMES, Clip
from increhar.sources.video_capture import open_capture
from increhar.streaming.live_sources import open_live_source
from increhar.streaming.tracks import StreamTracker

PART_FRAMES = 4096
_FPS_MEASUREMENT_FRAMES = 100


@dataclass(frozen=True)
class Footage:
    """A recording that can be read once. Each of `parts` has the `number` of its first frame, and a clip or None."""

    source: str
    fps: float | None
    parts: Iterator[StreamFrame]

    @classmethod
    def from_clip(cls, clip: Clip, starts: Iterator[int] | None = None) -> "Footage":
        """Split `clip` into parts. `starts` may wrap `list_part_starts` to display progress."""
        parts = (
            StreamFrame(clip.slice_frames(start, start + PART_FRAMES, clip.source), start)
            for start in starts or list_part_starts(clip.frame_count)
        )
        return cls(clip.source, clip.fps, parts)

    def iter_tracks(self) -> Iterator[TrackBuffer]:
        """Yield each person's track whenever it has many new frames or has ended. Its frames are then discarded."""
        tracker = StreamTracker(self.fps or DEFAULT_FPS)
        tracks = list[TrackBuffer]()
        next_flush = 0
        for part in chain(self.parts, [None]):
            if part:
                tracker.add_frames(part.number or 0, part.clip, part.person_ids)
                end = (part.number or 0) + (part.clip.frame_count if part.clip else 1)
                if end < next_flush:
                    continue
                next_flush = end + PART_FRAMES
            else:
                for track in tracker.active_tracks.values():
                    track.timeout_frame = track.frame_indices[-1] + 1
            tracks += tracker.new_tracks
            tracker.new_tracks.clear()
            for track in tracks:
                yield track
                track.discard_frames_before(track.frame_indices[-1])
            tracks = [track for track in tracks if track.timeout_frame is None]


def list_part_starts(frame_count: int) -> Sequence[int]:
    return range(0, frame_count, PART_FRAMES)


def iter_footage(inputs: ClipInputs, loader: ClipLoader, description: str) -> Iterator[Footage]:
    """Yield the recordings in `inputs`, one file at a time. Progress is displayed under `description`.

    Arrays, videos and JSON lines may exceed `MAX_FRAMES`, and are then read in parts.
    """
    quiet_loader = loader.copy_without_progress()
    for item in to_clip_inputs(inputs):
        is_path = isinstance(item, str | os.PathLike)
        sources: Sequence[Any] = discover_sources(Path(item), loader.config) if is_path else [item]
        for source in loader.progress(sources, description) if len(sources) > 1 else sources:
            part_loader = quiet_loader if len(sources) > 1 else loader
            path = source.path if is_path and not source.frame_files else None
            if path and (frame_count := count_long_array_frames(path)):
                yield from _open_long_array(path, frame_count, part_loader, description)
            elif path and (frame_count := _count_long_stream_frames(path)):
                yield from _open_long_stream(path, frame_count, part_loader, description)
            else:
                recordings: Any = [replace(source, root=Path(item)) if is_path else source]
                for clip in iter_recordings(recordings, quiet_loader):
                    yield Footage.from_clip(
                        clip, iter(part_loader.progress(list_part_starts(clip.frame_count), description))
                    )


def _open_long_array(path: Path, frame_count: int, loader: ClipLoader, description: str) -> Iterator[Footage]:
    def convert_part(start: int, clip: Clip) -> StreamFrame:
        return loader.convert_frame(StreamFrame(clip, start))

    with closing(iter_long_array_parts(path, frame_count, PART_FRAMES, loader.config.layout)) as clips:  # type: ignore[type-var]
        parts = map(convert_part, loader.progress(list_part_starts(frame_count), description), clips)
        first = next(parts)
        yield Footage(str(path), first.clip.fps if first.clip else None, chain([first], parts))


def _count_long_stream_frames(path: Path) -> int:
    """Return the frame count of a video or of JSON lines if it exceeds `MAX_FRAMES`, and otherwise 0."""
    frame_count = 0
    if path.suffix.casefold() in VIDEO_SUFFIXES:
        with open_capture(path) as capture:
            frame_count = capture.frame_count
    elif path.suffix.casefold() in JSON_LINES_SUFFIXES:
        with path.open("rb") as file:
            frame_count = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))
    return frame_count if frame_count > MAX_FRAMES else 0


def _open_long_stream(path: Path, frame_count: int, loader: ClipLoader, description: str) -> Iterator[Footage]:
    with open_live_source(path, loader, False, discard_notification) as source:
        first_frames = list(islice(source.frames, _FPS_MEASUREMENT_FRAMES))
        frames = chain(first_frames, source.frames)
        steps = loader.progress(list_part_starts(frame_count), description)
        parts = chain(chain.from_iterable(islice(frames, PART_FRAMES) for _ in steps), frames)
        yield Footage(source.name, source.fps or (first_frames[-1].fps if first_frames else None), parts)
