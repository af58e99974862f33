"""Render the results of `segment` and `watch` to a video."""

import signal
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from increhar.backends.tracks import PersonId
from increhar.readers.clip_loader import ClipInputs, ClipLoader
from increhar.readers.labelled_data import load_single_recording
from increhar.readers.options import PathLike
from increhar.readers.stream_frames import StreamFrame
from increhar.skeleton.clip import Clip
from increhar.sources.video_capture import open_capture
from increhar.sources.video_writer import AtomicVideoWriter, validate_video_output_path
from increhar.streaming.events import Event
from increhar.streaming.footage import Footage
from increhar.streaming.frame_annotator import FrameAnnotator, RepeatCounts, format_display_name
from increhar.streaming.live_sources import LiveSource
from increhar.streaming.stream import Stream
from increhar.streaming.updates import LiveRepeat, Update

_MAX_VIDEO_GAP_SECONDS = 3.0  # longer gaps in a live source are shortened to this
_LABEL_DISPLAY_SECONDS = 1.5  # how long a live event's label remains after it is reported
_REPEAT_DISPLAY_SECONDS = 5.0


def render_recording(
    inputs: ClipInputs, loader: ClipLoader, create_stream: Callable[[Footage], Stream], output_path: PathLike
) -> list[Event]:
    """Return the events of the only recording in `inputs`, and draw them to the .mp4 file `output_path`."""
    validate_video_output_path(
        output_path := Path(output_path), str(inputs) if isinstance(inputs, str | Path) else None
    )
    recording = load_single_recording(inputs, loader)
    validate_video_output_path(output_path, recording.source)
    footage = Footage.from_clip(recording)
    stream = create_stream(footage)
    events = stream.process_footage(footage)
    annotator = FrameAnnotator(stream.effective_fps, recording.fps, recording)
    with ExitStack() as stack:
        video = AtomicVideoWriter(output_path, recording.fps or stream.effective_fps)
        stack.callback(video.discard_partial_file)
        images = _iter_video_images(recording, stack)
        for frame_index, (image, is_new_frame) in zip(
            loader.progress(range(recording.frame_count), "Drawing"), images, strict=False
        ):
            if is_new_frame:
                frame = StreamFrame(
                    recording.slice_frames(frame_index, frame_index + 1, recording.source), frame_index, image=image
                )
                annotated_image, poses = annotator.draw_skeletons(frame)
                annotator.draw_captions(
                    annotated_image, frame_index, poses, *_compute_frame_captions(frame_index, events)
                )
            video.write_image(annotated_image)
        video.commit_file()
    return events


def iter_live_events(
    stream: Stream, source: LiveSource, on_frame: Callable[[Stream], None], output_path: PathLike | None
) -> Iterator[Event | Update]:
    """Yield `stream.iter_events` for `source`. The video at `output_path` is saved however the source ends."""
    if output_path is None:
        yield from stream.iter_events(source.frames, on_frame)
        return
    validate_video_output_path(output_path := Path(output_path), source.name)
    renderer = _LiveRenderer(stream, AtomicVideoWriter(output_path, source.fps or stream.effective_fps))
    try:
        for event in stream.iter_events(renderer.iter_frames(source.frames), on_frame):
            renderer.add_event(event)
            yield event
    finally:
        with _defer_signals():
            renderer.finish_video()


@contextmanager
def _defer_signals() -> Iterator[None]:
    """Run the Python handlers of termination signals after the block, so that they cannot interrupt it."""
    received_signals = list[int]()

    def raise_received_signals() -> None:
        for received_signal in received_signals:
            signal.raise_signal(received_signal)

    with ExitStack() as stack:
        stack.callback(raise_received_signals)
        if threading.current_thread() is threading.main_thread():  # handlers run only in the main thread
            for name in ("SIGINT", "SIGTERM", "SIGHUP"):
                if (number := getattr(signal, name, None)) and callable(handler := signal.getsignal(number)):
                    stack.callback(signal.signal, number, handler)
                    signal.signal(number, lambda received, _: received_signals.append(received))
        yield


class _LiveRenderer:
    """Writes each frame when the next arrives, so that the last frame includes the events of the stream's end."""

    def __init__(self, stream: Stream, video: AtomicVideoWriter) -> None:
        self._stream = stream
        self._video = video
        self._video_fps = stream.effective_fps
        self._unwritten_frame_count = 0.0  # the rounding remainder, once the stream's rate differs from the video's
        self._annotator = FrameAnnotator(stream.effective_fps, stream.fps)
        self._counts: defaultdict[PersonId, Counter[str]] = defaultdict(Counter)
        self._recent_events: list[Event] = []
        self._last_repeats: dict[PersonId, tuple[LiveRepeat, int]] = {}  # with the frame of their report
        self._pending_frame: StreamFrame | None = None

    def iter_frames(self, frames: Iterator[StreamFrame]) -> Iterator[StreamFrame]:
        for frame in frames:
            self._write_pending_frame(next_frame_index=frame.number)
            self._pending_frame = frame
            yield replace(frame, has_next=False)  # disable batching, so that each image has current events

    def add_event(self, event: Event | Update) -> None:
        """A counted exercise takes its totals from the counter, not from its events."""
        if isinstance(event, LiveRepeat):
            self._last_repeats[event.person] = event, self._stream.frame_count
            self._counts[event.person][event.label] = event.count
        elif isinstance(event, Event) and event.state == "ended":
            self._recent_events.append(event)
            for person in _get_person_ids(event):
                if person not in self._last_repeats or self._last_repeats[person][0].label != event.label:
                    self._counts[person][event.label] += len(event.repeats)

    def finish_video(self) -> None:
        try:
            self._write_pending_frame(next_frame_index=None)
            self._video.commit_file()
        finally:
            self._video.discard_partial_file()

    def _write_pending_frame(self, next_frame_index: int | None) -> None:
        frame = self._pending_frame
        self._pending_frame = None
        if frame is None:
            return
        frame_index = frame.number or 0
        fps = self._stream.effective_fps
        self._recent_events = [
            event for event in self._recent_events if frame_index - event.reported <= _LABEL_DISPLAY_SECONDS * fps
        ]
        labels = {
            person: f"{format_display_name(activity.label)}?"
            for person, activity in self._stream.current.items()
            if activity.label
        }
        labels |= {
            person: _format_label(event, len(event.repeats))
            for event in self._recent_events
            for person in _get_person_ids(event)
        }
        labels |= {
            person: f"{_format_label(event, len(event.repeats))}?"
            for person, event in self._stream.ongoing.items()
            if event
        }
        labels |= {
            person: f"{format_display_name(repeat.label)} {repeat.count}, {repeat.summary}"
            for person, (repeat, reported_frame) in self._last_repeats.items()
            if frame_index - reported_frame <= _REPEAT_DISPLAY_SECONDS * fps
        }
        if self._stream.fps:
            self._annotator.set_fps(self._stream.fps)
        image, poses = self._annotator.draw_skeletons(frame)
        self._annotator.draw_captions(image, frame_index, poses, labels, self._counts)
        frame_count = max(1, min((next_frame_index or 0) - frame_index, round(_MAX_VIDEO_GAP_SECONDS * fps)))
        self._unwritten_frame_count += frame_count * (self._video_fps / fps)
        if repeat_count := round(self._unwritten_frame_count):
            self._unwritten_frame_count -= repeat_count
            self._video.write_image(image, repeat_count)


def _iter_video_images(recording: Clip, stack: ExitStack) -> Iterator[tuple[Any, bool]]:
    """Yield each frame's image or None, and whether it is a new frame. A variable-rate video has gaps."""
    if recording.format != "video" or not Path(recording.source).is_file():
        while True:
            yield None, True
    next_index = 0
    for frame_index, image in stack.enter_context(open_capture(Path(recording.source))).images:
        yield from [(None, False)] * (frame_index - next_index)
        yield image, True
        next_index = frame_index + 1


def _compute_frame_captions(frame_index: int, events: Sequence[Event]) -> tuple[Mapping[PersonId, str], RepeatCounts]:
    """Return each person's label at `frame_index`, and the counts of the repeats completed by then."""
    labels = {}
    counts = defaultdict[PersonId, Counter[str]](Counter)
    for event in events:
        if event.start > frame_index:
            break
        for person in _get_person_ids(event):
            if completed_count := sum(repeat.end <= frame_index + 1 for repeat in event.repeats):
                counts[person][event.label] += completed_count
            if frame_index < event.end:
                labels[person] = _format_label(event, sum(repeat.start <= frame_index for repeat in event.repeats))
    return labels, counts


def _format_label(event: Event, repeat_count: int) -> str:
    return format_display_name(event.label) + f" {repeat_count}" * (repeat_count > 1)


def _get_person_ids(event: Event) -> list[PersonId]:
    return [person for person in (event.person, event.partner) if person is not None]
