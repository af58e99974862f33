"""Record takes from a live source after a countdown, and save them as clips."""

import math
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Unpack

from increhar.class_names import validate_new_class_names
from increhar.errors import Command, IncreharError, Parameter
from increhar.progress import NotifyCallback, discard_notification
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.formats.numpy_files import write_npz
from increhar.readers.options import PathLike, ReadConfig, ReadOptions
from increhar.readers.stream_frames import StreamFrame, concatenate_frames
from increhar.skeleton.clip import DEFAULT_FPS, MAX_FRAMES, Clip, ClipOrigin
from increhar.skeleton.layout import Layout
from increhar.skeleton.layout_conversion import convert_clip_layout
from increhar.streaming.live_sources import LiveSource, LiveSourceLike, open_live_source

MAX_TAKES = 1000
_MIN_VISIBLE_FRACTION = 1 / 3  # of a take's frames


@dataclass(frozen=True)
class RecordedTake:
    clip: str
    frames: int
    missing: float  # the fraction of joints that were not tracked


def record(
    name: str,
    out: PathLike,
    source: LiveSourceLike = 0,
    *,
    takes: int = 10,
    seconds: float = 3,
    countdown: float = 3,
    as_camera: bool = False,
    notify: NotifyCallback = discard_notification,
    on_take: Callable[[RecordedTake], None] = discard_notification,
    **read_options: Unpack[ReadOptions],
) -> list[RecordedTake]:
    """Record clips of one class into the directory `out`/`name`, without overwriting existing files.

    Each clip includes the countdown before it, which the detector uses as background. Time is measured in frames of the
    source, at 30 frames per second until an undeclared frame rate is measured.

    Args:
        name: The class name.
        out: The parent of the class directory.
        source: A camera index or address, a path, "-" for standard input, or a binary file of JSON lines.
        takes: The number of clips to save.
        seconds: The duration of each clip.
        countdown: The seconds before each take.
        as_camera: Play a video in real time.
        notify: Receives the countdown and warnings.
        on_take: Called with each take after it is saved.
        read_options: See `ReadOptions`.

    Returns:
        The saved takes, which are fewer than `takes` if the source ends early.
    """
    validate_new_class_names([name], [])
    if re.search(r'[/\\:*?"<>|]|^[. ]|[. ]$', name):
        raise IncreharError(
            f"{name} is not a valid directory name. Record under another name; {Command('add_class')} accepts any."
        )
    if not 0 < takes <= MAX_TAKES:
        raise IncreharError(f"{Parameter('takes')} must be 1 to {MAX_TAKES:,}, got {takes}.")
    if not 0 < seconds < math.inf:
        raise IncreharError(f"{Parameter('seconds')} must be finite and > 0, got {seconds}.")
    if not 0 <= countdown < math.inf:
        raise IncreharError(f"{Parameter('countdown')} must be finite and >= 0 seconds, got {countdown}.")
    class_directory = Path(out) / name
    saved_takes = list[RecordedTake]()
    loader = ClipLoader(ReadConfig.from_options(read_options))
    with open_live_source(source, loader, as_camera, notify) as live_source:
        recording_id = uuid.uuid4().hex
        for countdown_frames, frames in _iter_takes(
            live_source, seconds, countdown, lambda: f"Take {len(saved_takes) + 1} of {takes}", notify
        ):
            try:
                clip = _build_take_clip(frames, live_source, recording_id, loader.config.layout)
            except IncreharError as error:
                notify(f"That take is not saved. {error}")
                continue
            with suppress(IncreharError):  # the countdown was empty or contained no person
                clip = replace(
                    clip, gaps=(_build_take_clip(countdown_frames, live_source, recording_id, loader.config.layout),)
                )
            path = _save_take(clip, class_directory)
            saved_takes.append(RecordedTake(str(path), clip.frame_count, float(1 - clip.tracked_mask.mean())))
            on_take(saved_takes[-1])
            if len(saved_takes) == takes:
                return saved_takes
    if not saved_takes:
        raise IncreharError(
            f"{live_source.name} ended before a take that contains a person. "
            f"Lower {Parameter('seconds')} or {Parameter('countdown')}."
        )
    notify(f"{live_source.name} ended after {len(saved_takes)} of the {takes} takes.")
    return saved_takes


def _save_take(clip: Clip, class_directory: Path) -> Path:
    class_directory.mkdir(parents=True, exist_ok=True)
    path = next(path for index in count(1) if not (path := class_directory / f"take-{index:03}.npz").exists())
    try:
        write_npz(clip, path)
    except OSError as error:
        with suppress(OSError):
            class_directory.rmdir()  # an empty directory would be read as a class without clips
        raise IncreharError(
            f"{path} cannot be written: {error.strerror}. Check the disk, or change {Parameter('out')}."
        ) from error
    return path


def _iter_takes(
    source: LiveSource, seconds: float, countdown: float, format_title: Callable[[], str], notify: NotifyCallback
) -> Iterator[tuple[list[StreamFrame], list[StreamFrame]]]:
    """Yield the frames of each countdown and the frames of the take that follows it."""
    _compute_take_length(seconds, source.fps or DEFAULT_FPS)
    start = 0
    last_cue = ""
    frames = list[StreamFrame]()
    for frame in source.frames:
        frames.append(replace(frame, image=None))
        frame_index = frame.number or 0
        fps = source.fps or frame.fps or DEFAULT_FPS
        if len(frames) == 1 or frame_index <= start:  # a newly measured rate adjusts the countdown until it ends
            start = (frames[0].number or 0) + round(countdown * fps)
            start = max(start, (frames[-2].number or 0) + 1) if len(frames) > 1 else start
        cue = (
            f"{format_title()} in {math.ceil((start - frame_index) / fps)}..."
            if frame_index < start
            else f"{format_title()}: go!"
        )
        if cue != last_cue:
            notify(last_cue := cue)
        end = start + _compute_take_length(seconds, fps)
        if frame_index >= end - 1:
            take_frames = [buffered for buffered in frames if start <= (buffered.number or 0) < end]
            yield [buffered for buffered in frames if (buffered.number or 0) < start][-MAX_FRAMES:], take_frames
            last_cue = ""
            frames = []


def _compute_take_length(seconds: float, fps: float) -> int:
    take_length = round(seconds * fps)
    if not 2 <= take_length <= MAX_FRAMES:
        raise IncreharError(
            f"A take must have 2 to {MAX_FRAMES:,} frames, got {take_length:,}. Change {Parameter('seconds')}."
        )
    return take_length


def _build_take_clip(frames: list[StreamFrame], source: LiveSource, recording_id: str, layout: Layout | None) -> Clip:
    visible_frames = [(frame.number or 0, frame.clip) for frame in frames if frame.clip]
    if len(visible_frames) < max(2, _MIN_VISIBLE_FRACTION * len(frames)):
        raise IncreharError(
            f"A person was visible in only {len(visible_frames)} of {len(frames)} frames. Stand where the camera sees "
            f"your shoulders and hands, or for hands alone pass {Parameter('layout', 'hands42')}."
        )
    first_frame = frames[0].number or 0
    last_frame = frames[-1].number or 0
    clip = concatenate_frames(
        [(frame_index - first_frame, clip) for frame_index, clip in visible_frames],
        last_frame - first_frame + 1,
        "It",
        ReadConfig(),
    )
    if layout and layout.is_hands_only:
        clip = convert_clip_layout(clip, layout)
    clip = replace(clip, fps=source.fps or frames[-1].fps, origin=ClipOrigin(recording_id, first_frame, last_frame + 1))
    clip.validate_content()
    return clip
