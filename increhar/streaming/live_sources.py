"""Sources of live frames: a camera, a video, JSON lines, a replayed recording, or images that the caller passes."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from increhar.errors import IncreharError, Parameter
from increhar.progress import NotifyCallback
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.file_formats import JSON_LINES_SUFFIXES, VIDEO_SUFFIXES
from increhar.readers.formats.json_lines import iter_json_line_frames
from increhar.readers.formats.video import build_clip_from_poses, open_frame_estimator
from increhar.readers.frame_rate import iter_measured_frames
from increhar.readers.labelled_data import load_single_recording
from increhar.readers.options import PathLike, ReadConfig, ReadOptions
from increhar.readers.stream_frames import StreamFrame
from increhar.skeleton.clip import Clip
from increhar.skeleton.input_spec import InputSpec
from increhar.skeleton.layout_catalog import LayoutLike
from increhar.sources.dependencies import require_mediapipe
from increhar.sources.frame_buffer import iter_latest_frames
from increhar.sources.ip_camera import open_ip_camera, parse_camera_address
from increhar.sources.pose_estimation import open_pose_detector
from increhar.sources.video_capture import CaptureStream, open_capture

_SCHEMELESS_URL_PATTERN = re.compile(r"[@?=]|:\d+[/\\]|^\d+(\.\d+){3}|^[\w-]+\.local\b")

PoseEstimateCallback = Callable[[Any, float], Clip]
# A camera index or address, a path, "-" for standard input, or an open binary file of JSON lines.
LiveSourceLike = int | PathLike | IO[bytes]


@dataclass(frozen=True)
class LiveSource:
    """An open source. Every frame has a `number`, and the numbers increase. Without `fps`, see each frame's."""

    name: str
    fps: float | None
    frames: Iterator[StreamFrame]


@contextmanager
def pose_estimator(
    spec_or_layout: InputSpec | LayoutLike = "mediapipe33", pose_model: PathLike | None = None
) -> Iterator[PoseEstimateCallback]:
    """Yield a function that estimates the poses in one image, for `Stream.push`.

    The function takes an RGB, RGBA or grey image and its time in seconds, and returns a clip of one frame.

    Args:
        spec_or_layout: The required joints. The clip has the MediaPipe layout that contains them.
        pose_model: The path of a MediaPipe model to use instead of the default.
    """
    require_mediapipe("A camera")
    spec, layout = (spec_or_layout, None) if isinstance(spec_or_layout, InputSpec) else (None, spec_or_layout)
    config = ReadConfig.from_options(ReadOptions(layout=layout, pose_model=pose_model))
    pose_options = config.with_input_spec(spec).pose_options
    with open_pose_detector(pose_options) as detect:
        yield lambda image, seconds: build_clip_from_poses(
            detect(image, seconds)[None], pose_options, "The image", None
        )


@contextmanager
def open_live_source(
    source: LiveSourceLike, loader: ClipLoader, as_camera: bool, notify: NotifyCallback
) -> Iterator[LiveSource]:
    """Open `source` for the duration of the context.

    Args:
        source: A camera index or address, a path, "-" for standard input, or a binary file of JSON lines.
        loader: Supplies the read options and converts each frame.
        as_camera: Play a video in real time, and drop the frames that the consumer is too slow to read.
        notify: Receives messages about skipped lines, dropped frames and lost connections.
    """
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            if address := parse_camera_address(text := os.fspath(source)):
                capture = stack.enter_context(open_ip_camera(address, loader.config.fps, notify))
                yield _open_video_source(
                    capture, address.redacted_url, loader, as_camera, notify, stack, is_file=capture.frame_count > 0
                )
                return
            source = sys.stdin.buffer if text == "-" else int(text) if text.isdecimal() else Path(text)
        if isinstance(source, Path) and not source.exists():
            if _SCHEMELESS_URL_PATTERN.search(str(source)):  # not quoted, because it may contain a password
                raise IncreharError("The source is not an existing file. A camera URL starts with rtsp:// or http://.")
            raise IncreharError(f"{source} does not exist. Pass a file, a camera, or - for standard input.")
        suffix = source.suffix.casefold() if isinstance(source, Path) else ""
        if as_camera and not (suffix in VIDEO_SUFFIXES or isinstance(source, int)):
            raise IncreharError(f"{Parameter('as_camera', True)} requires a video or a camera. Pass one, or omit it.")
        if isinstance(source, int):
            capture = stack.enter_context(open_capture(source, loader.config.fps))
            yield _open_video_source(capture, f"camera {source}", loader, as_camera, notify, stack, is_file=False)
        elif not isinstance(source, os.PathLike | str):
            yield LiveSource("standard input", loader.config.fps, _iter_json_frames(source, loader, notify))
        elif suffix in VIDEO_SUFFIXES:
            capture = stack.enter_context(open_capture(Path(source), loader.config.fps))
            yield _open_video_source(capture, str(source), loader, as_camera, notify, stack, is_file=True)
        elif suffix in JSON_LINES_SUFFIXES or Path(source).is_fifo():
            yield LiveSource(
                str(source),
                loader.config.fps,
                _iter_json_frames(stack.enter_context(Path(source).open("rb")), loader, notify),
            )
        else:
            clip = load_single_recording(Path(source), loader)
            frames = (
                StreamFrame(clip.slice_frames(index, index + 1, clip.source), index, has_next=True)
                for index in range(clip.frame_count)
            )
            yield LiveSource(clip.source, clip.fps, frames)


def _open_video_source(
    capture: CaptureStream,
    name: str,
    loader: ClipLoader,
    as_camera: bool,
    notify: NotifyCallback,
    stack: ExitStack,
    is_file: bool,
) -> LiveSource:
    fps = capture.fps
    images = capture.images
    estimate_frame = stack.enter_context(open_frame_estimator(loader.config.pose_options, name, fps))
    if as_camera or not is_file:
        images = stack.enter_context(closing(iter_latest_frames(images, fps, is_file, notify)))
    frames = (
        StreamFrame(None, frame_index) if image is None else estimate_frame(image, frame_index)
        for frame_index, image in images
    )
    return LiveSource(name, fps, map(loader.convert_frame, frames))


def _iter_json_frames(file: IO[bytes], loader: ClipLoader, notify: NotifyCallback) -> Iterator[StreamFrame]:
    def report_skipped_line(line_number: int, error: IncreharError) -> None:
        notify(f"Skipped line {line_number:,}: {error}")

    frames = iter_json_line_frames(file, loader.convert_frame, report_skipped_line, notify, loader.config.layout)
    return frames if loader.config.fps else iter_measured_frames(frames, is_live=not file.seekable())
