"""Read the images of a video file or a local camera, with frame numbers derived from their timestamps."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from increhar.errors import IncreharError
from increhar.skeleton.clip import DEFAULT_FPS
from increhar.sources.dependencies import import_video_dependency, require_mediapipe

FPS_SAMPLE_COUNT = 10  # the number of images from which the frame rate is measured
_MIN_REPORTED_FPS_RATIO = 0.9  # of the measured rate; below 1 because timestamps are rounded
_MAX_FPS = 1000
_MAX_PIXEL_ASPECT_RATIO = 8  # beyond this or its inverse, the metadata is taken as corrupt
# Only these containers store a frame count. In a trimmed file it may include hidden frames.
_SUFFIXES_WITH_FRAME_COUNT = (".mp4", ".mov", ".m4v", ".avi")

TimestampedImages = Iterator[tuple[float, Any]]  # (seconds, RGB image)


@dataclass(frozen=True)
class CaptureStream:
    """An open video source.

    Attributes:
        images: (frame number, RGB image) pairs.
        fps: The constant rate that the frame numbers refer to.
        frame_count: The count in a file's metadata, or 0.
    """

    images: Iterator[tuple[int, Any]]
    fps: float
    frame_count: int


@contextmanager
def open_capture(source: Path | int, fps: float | None = None) -> Iterator[CaptureStream]:
    """Open a video file or the camera with the index `source`. `fps` overrides a file's rate, or resamples a camera."""
    with _open_video_file(source, fps) if isinstance(source, Path) else _open_local_camera(source, fps) as capture:
        yield capture


def read_video_metadata(container: Any) -> tuple[float, int]:
    """Return the frame rate and the frame count (each 0 if unknown) of the video in the PyAV `container`."""
    stream = container.streams.best("video")
    fps = float(stream.average_rate or stream.guessed_rate or 0)
    duration_seconds = (container.duration or 0) / 1e6
    return fps, (stream.frames or max(0, round(duration_seconds * fps))) if 0 < fps < _MAX_FPS else 0


def decode_images(container: Any) -> Generator[tuple[float, Any], None, None]:
    """Yield (seconds, RGB image) as a player displays them: upright and with square pixels.

    Corrupt packets are skipped, and a read error or timeout ends the iteration. Without timestamps, seconds is 0.
    """
    import av

    stream = container.streams.best("video")
    pixel_aspect_ratio = stream.sample_aspect_ratio or 1
    if not 1 / _MAX_PIXEL_ASPECT_RATIO <= pixel_aspect_ratio <= _MAX_PIXEL_ASPECT_RATIO:
        pixel_aspect_ratio = 1
    reformatter = av.video.reformatter.VideoReformatter()
    display_matrix = None
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            with suppress(av.FFmpegError):
                for frame in packet.decode():
                    if display_matrix is None:
                        display_matrix = _read_display_matrix(frame)
                    width = max(1, round(frame.width * pixel_aspect_ratio))
                    image = reformatter.reformat(frame, width, frame.height, "rgb24").to_ndarray()
                    seconds = float((frame.best_effort_timestamp or 0) * stream.time_base)
                    yield seconds, _orient_image(image, display_matrix)


def assign_frame_numbers(images: TimestampedImages, fps: float) -> Iterator[tuple[int, Any]]:
    """Yield (frame number, image) at the constant rate `fps`.

    A gap in the timestamps skips frame numbers. An image that is more than one frame early is dropped.
    """
    start_timestamp = None
    max_timestamp = -np.inf
    frame_number = -1
    for timestamp, image in images:
        start_timestamp = timestamp if start_timestamp is None else start_timestamp
        # In containers without timestamps, the value never increases.
        nominal_number = round((timestamp - start_timestamp) * fps) if timestamp > max_timestamp else frame_number
        max_timestamp = max(max_timestamp, timestamp)
        if nominal_number >= frame_number:
            frame_number = max(nominal_number, frame_number + 1)
            yield frame_number, image


def estimate_frame_rate(reported_fps: float, timestamps: list[float]) -> float:
    """Return `reported_fps` if it is plausible, else the rate measured from `timestamps` in seconds.

    A Mac's camera reports its minimum rate, and a variable-rate file reports its mean rate or none.
    """
    interval = float(np.median(np.diff(timestamps))) if len(timestamps) > 1 else 0
    measured_fps = round(1 / interval) if interval > 1 / _MAX_FPS else 0
    if max(_MIN_REPORTED_FPS_RATIO * measured_fps, 0) < reported_fps < _MAX_FPS:
        return reported_fps
    return float(measured_fps or DEFAULT_FPS)


@contextmanager
def _open_video_file(path: Path, fps: float | None) -> Iterator[CaptureStream]:
    require_mediapipe(path)
    av = import_video_dependency("av", path)
    try:
        container = av.open(str(path.absolute()))
    except av.FFmpegError as error:
        raise IncreharError(f"{path} is truncated, or is not a playable video. Copy it again.") from error
    with container:
        if not (stream := container.streams.best("video")):
            raise IncreharError(f"{path} has no video stream that can be decoded. Convert it to H.264.")
        stream.cctx.thread_type = "AUTO"
        reported_fps, frame_count = read_video_metadata(container)
        with closing(decode_images(container)) as decoded_images:
            images = _validate_image_count(decoded_images, path, frame_count)
            first_images = list(islice(images, FPS_SAMPLE_COUNT))
            native_fps = estimate_frame_rate(reported_fps, [timestamp for timestamp, _ in first_images])
            numbered_images = assign_frame_numbers(chain(first_images, images), native_fps)
            yield CaptureStream(numbered_images, fps or native_fps, frame_count)


def _validate_image_count(images: TimestampedImages, path: Path, reported_count: int) -> TimestampedImages:
    image_count = 0
    for timestamped_image in images:
        image_count += 1
        yield timestamped_image
    if not image_count:
        raise IncreharError(f"{path} has no frame that can be decoded. Convert it to H.264.")
    if path.suffix.casefold() in _SUFFIXES_WITH_FRAME_COUNT and reported_count > 2 * max(image_count, DEFAULT_FPS):
        raise IncreharError(f"{path} is truncated after {image_count} of {reported_count:,} frames. Copy it again.")


def _read_display_matrix(frame: Any) -> Any:
    """Return the 2 x 2 matrix that maps a stored (x, y) row vector to the display. Phones store unrotated frames."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    return np.eye(2) if side_data is None else np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2]


def _orient_image(image: Any, display_matrix: Any) -> Any:
    """Apply the quarter turns and reflections of `display_matrix`."""
    if abs(display_matrix[0, 1]) > abs(display_matrix[0, 0]):
        image = image.swapaxes(0, 1)
        display_matrix = display_matrix[::-1]
    x_step, y_step = np.where(display_matrix.diagonal() < 0, -1, 1)
    return np.ascontiguousarray(image[::y_step, ::x_step])


@contextmanager
def _open_local_camera(index: int, fps: float | None) -> Iterator[CaptureStream]:
    """This uses OpenCV, because FFmpeg cannot select a camera by its index on every platform."""
    name = f"Camera {index}"
    cv2 = import_video_dependency("cv2", name)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    camera = cv2.VideoCapture(index)

    def iter_images() -> TimestampedImages:
        while (image := camera.read()[1]) is not None:
            yield time.perf_counter(), cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        raise IncreharError(f"{name} has stopped delivering frames. Check its cable, and close programs that use it.")

    try:
        if not camera.isOpened():
            raise IncreharError(
                f"{name} cannot be opened. Check that it is connected and that this program may access it."
            )
        images = iter_images()
        # The first images only measure the rate. They would be stale by the time MediaPipe has loaded.
        timestamps = [timestamp for timestamp, _ in islice(images, FPS_SAMPLE_COUNT)]
        output_fps = fps or estimate_frame_rate(camera.get(cv2.CAP_PROP_FPS), timestamps)
        yield CaptureStream(assign_frame_numbers(images, output_fps), output_fps, 0)
    finally:
        camera.release()
