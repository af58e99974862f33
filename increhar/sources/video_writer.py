"""Write images to an H.264 MP4 file atomically."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

from increhar.errors import IncreharError, Parameter
from increhar.sources.dependencies import import_video_dependency

_OUT = Parameter("out")
_MAX_RATE_DENOMINATOR = 1001  # that of the NTSC rates, such as 30000/1001
_ENCODER_OPTIONS = {"preset": "veryfast", "crf": "20"}


def validate_video_output_path(output_path: Path, source: str | None = None) -> None:
    """Raise an error unless `output_path` is a writable .mp4 path other than the input file `source`."""
    directory = output_path.parent
    if output_path.suffix.casefold() != ".mp4" or output_path.is_dir():
        raise IncreharError(f"{output_path} is not the name of a video. Pass a file that ends with .mp4 as {_OUT}.")
    if not (directory.is_dir() and os.access(directory, os.W_OK)):
        raise IncreharError(f"{directory} is not a writable directory. Create it, or choose another {_OUT}.")
    if source and output_path.exists() and Path(source).exists() and output_path.samefile(source):
        raise IncreharError(f"{output_path} is the recording itself. Choose another {_OUT}.")
    for module_name in ("av", "cv2"):  # OpenCV draws the images
        import_video_dependency(module_name, output_path)


class AtomicVideoWriter:
    """Writes to a hidden temporary file, which `commit_file` renames to `output_path`.

    Always call `discard_partial_file` last, to remove the temporary file if it was not committed.
    """

    def __init__(self, output_path: Path, fps: float) -> None:
        self._output_path = output_path
        self._fps = fps
        self._frame_count = 0
        self._partial_path = output_path.with_name(f".{uuid.uuid4().hex[:8]}.partial.mp4").absolute()
        self._container: Any = None
        self._stream: Any = None

    def write_image(self, image: Any, repeat_count: int = 1) -> None:
        """Append the RGB `image` `repeat_count` times, resized to the size of the first image."""
        import av

        with self._translate_errors():
            if self._container is None:
                self._open_container(*image.shape[:2])
            frame = av.VideoFrame.from_ndarray(image, "rgb24").reformat(
                self._stream.cctx.width,
                self._stream.cctx.height,
                "yuv420p",
                dst_colorspace="ITU709",
                dst_color_range="MPEG",
            )
            for _ in range(repeat_count):
                frame.pts = self._frame_count
                self._frame_count += 1  # first, so that an interrupt cannot lead to a repeated timestamp
                self._container.mux(self._stream.encode(frame))

    def commit_file(self) -> None:
        """Flush the encoder and move the file to `output_path`. Does nothing if no image was written."""
        if not self._frame_count:
            return
        with self._translate_errors():
            self._container.mux(self._stream.encode())
            self._container.close()
            self._partial_path.replace(self._output_path)

    def discard_partial_file(self) -> None:
        """Close the writer and delete the temporary file, if it still exists."""
        if self._container is not None:
            with suppress(IncreharError), self._translate_errors():
                self._container.close()
            self._partial_path.unlink(missing_ok=True)

    def _open_container(self, height: int, width: int) -> None:
        """Use what browsers play: H.264 in 4:2:0, which requires even sizes, with the index at the file's start."""
        import av

        self._container = av.open(str(self._partial_path), "w", "mp4", container_options={"movflags": "faststart"})
        rate = Fraction(float(self._fps)).limit_denominator(_MAX_RATE_DENOMINATOR)
        self._stream = self._container.add_stream("libx264", rate, _ENCODER_OPTIONS)
        self._stream.cctx.width = max(2, width // 2 * 2)
        self._stream.cctx.height = max(2, height // 2 * 2)
        self._stream.cctx.pix_fmt = "yuv420p"
        self._stream.cctx.colorspace = av.video.reformatter.Colorspace.ITU709

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        import av

        try:
            yield
        except (av.FFmpegError, OSError) as error:
            self._frame_count = 0  # an incomplete file must not be committed
            raise IncreharError(
                f"{self._output_path} could not be written ({error.strerror}). "
                f"Free some disk space, or choose another {_OUT}."
            ) from error
