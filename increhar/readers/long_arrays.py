"""Read a `.npy` or `.npz` recording of more than `MAX_FRAMES` frames in parts, so that its length takes no memory."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from increhar.errors import IncreharError
from increhar.readers.formats.numpy_files import (
    CORRUPT_FILE_ERRORS,
    load_memory_mapped_array,
    make_corrupt_file_error,
    parse_clip_array,
    parse_npz_arrays,
)
from increhar.skeleton.clip import MAX_FRAMES, Clip
from increhar.skeleton.layout import Layout

MAX_RECORDING_FRAMES = 5_000_000
MAX_RECORDING_BYTES = 8_000_000_000


def count_long_array_frames(path: Path) -> int:
    """Return the frame count that the headers in `path` declare if it exceeds `MAX_FRAMES`, and otherwise 0."""
    shapes: list[tuple[int, ...]] = []
    with suppress(OSError, *CORRUPT_FILE_ERRORS):  # the ordinary reader reports these
        if path.suffix.casefold() == ".npy":
            shapes = [load_memory_mapped_array(path).shape]
        elif path.suffix.casefold() == ".npz":
            with zipfile.ZipFile(path) as archive:
                shapes = [_read_shape(archive.open(name)) for name in archive.namelist()]
    frame_count = max((size for shape in shapes if 2 <= len(shape) <= 4 for size in shape[:2]), default=0)
    if frame_count > MAX_RECORDING_FRAMES:
        raise IncreharError(f"{path} has {frame_count:,} frames, and the limit is {MAX_RECORDING_FRAMES:,}. Split it.")
    return frame_count if frame_count > MAX_FRAMES else 0


def iter_long_array_parts(path: Path, frame_count: int, part_frames: int, layout: Layout | None) -> Iterator[Clip]:
    """Yield clips of `part_frames` frames. `layout` is the expected one, for rows of flattened joints."""

    def load_part(array_path: Path, start: int) -> NDArray[Any]:
        array = load_memory_mapped_array(array_path)  # mapped again for each part, which releases the earlier pages
        if frame_count not in array.shape[:2]:
            return array
        return np.array(array[(slice(None),) * array.shape.index(frame_count) + (slice(start, start + part_frames),)])

    with _unpack_arrays(path) as paths:
        for start in range(0, frame_count, part_frames):
            arrays = {name: load_part(array_path, start) for name, array_path in paths.items()}
            if path.suffix.casefold() == ".npy":
                yield parse_clip_array(arrays["points"], str(path), layout, stills=False)
            else:
                yield replace(parse_npz_arrays(arrays, path), origin=None, gaps=())


def _read_shape(file: IO[bytes]) -> tuple[int, ...]:
    with file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        return read_header(file)[0]


@contextmanager
def _unpack_arrays(path: Path) -> Iterator[dict[str, Path]]:
    """Yield the `.npy` file of each array in `path`, by its name in lower case."""
    if path.suffix.casefold() == ".npy":
        yield {"points": path}
        return
    with tempfile.TemporaryDirectory() as directory:
        paths = {}
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_RECORDING_BYTES:
                    raise IncreharError(f"{path} unpacks to over {MAX_RECORDING_BYTES:,} bytes. Split it.")
                for index, name in enumerate(archive.namelist()):
                    array_path = paths[name.removesuffix(".npy").casefold()] = Path(directory, f"{index}.npy")
                    with archive.open(name) as packed, array_path.open("wb") as unpacked:
                        shutil.copyfileobj(packed, unpacked)
        except CORRUPT_FILE_ERRORS as error:
            raise make_corrupt_file_error(path, error) from error
        yield paths
