"""NumPy files: a `.npy` array, or an `.npz` archive that can also store the layout, up axis and frame rate."""

import json
import re
import zipfile
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from increhar.errors import IncreharError
from increhar.readers.formats.mediapipe import parse_mediapipe_rows
from increhar.readers.parsing import wrap_parse_errors
from increhar.readers.tables.columns import infer_joints_from_width
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import MAX_FRAMES, Clip, ClipOrigin
from increhar.skeleton.hands import HAND_JOINT_COUNT, assign_hand_sides
from increhar.skeleton.layout import Layout
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS
from increhar_registry.atomic_files import open_atomically

MAX_UNPACKED_BYTES = 1_000_000_000
_POINTS_KEYS = ("points", "keypoints", "keypoint", "skeleton", "joints")
_CONFIDENCE_KEYS = ("confidence", "scores", "keypoint_score", "visibility")
CORRUPT_FILE_ERRORS = (
    ValueError, TypeError, KeyError, EOFError, SyntaxError, TokenError, OverflowError, MemoryError,
    RuntimeError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip


def load_memory_mapped_array(path: Path) -> NDArray[Any]:
    """Memory-map a `.npy` file, which checks its header against its size before anything is allocated."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except CORRUPT_FILE_ERRORS as error:
        raise make_corrupt_file_error(path, error) from error


def read_float_array(path: Path) -> Floats:
    """Read a `.npy` file into memory as float32."""
    try:
        return np.array(load_memory_mapped_array(path), np.float32)
    except CORRUPT_FILE_ERRORS as error:
        raise make_corrupt_file_error(path, error) from error


def parse_clip_array(
    array: NDArray[Any], source: str, expected_layout: Layout | None, stills: bool, copy: bool = True
) -> Clip:
    """Like `Clip.from_array`, but also accept (frames, flattened joints), and with `stills` a single frame."""
    if stills and (array.ndim == 1 or (array.ndim == 2 and array.shape[1] <= 4)):
        array = array[None]
    if array.ndim == 2 and array.shape[1] > 4 and 0 < len(array) <= MAX_FRAMES:
        if expected_layout is None and (joints := infer_joints_from_width(array.shape[1], None)):
            expected_layout = joints.layout
        with wrap_parse_errors("an array of numbers", Path(source)):
            return parse_mediapipe_rows(array.astype(np.float32), Path(source), expected_layout, stills)
    if stills and array.shape[1:3] == (2, HAND_JOINT_COUNT) and array.ndim == 4:
        clip = Clip.from_array(array.reshape(len(array), -1, array.shape[3]), source=source, check=False)
        hands = assign_hand_sides(clip.points.reshape(len(array), 2, HAND_JOINT_COUNT, -1), stills=True)
        return Clip.from_array(hands, "hands42", source=source, check=False)
    return Clip.from_array(array, source=source, check=False, copy=copy)


def read_npz(path: Path) -> Clip:
    """Read an `.npz` file that holds one clip."""
    return parse_npz_arrays(load_npz_arrays(path), path)


def load_npz_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Return the arrays of an `.npz` file by their names in lower case. Pickled arrays are rejected."""
    try:
        with (
            zipfile.ZipFile(path) as zip_file,
            path.open("rb") as file,
            np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
        ):
            if sum(entry.file_size for entry in zip_file.infolist()) > MAX_UNPACKED_BYTES:
                raise IncreharError(f"{path} unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Save one clip per file.")
            return {key.casefold(): np.asarray(archive[key]) for key in archive.files}
    except CORRUPT_FILE_ERRORS as error:
        raise make_corrupt_file_error(path, error) from error


def parse_npz_arrays(arrays: dict[str, NDArray[Any]], path: Path, stills: bool = False) -> Clip:
    """Build a clip from the `arrays` of the file `path`. With `stills`, they may be a single frame."""
    if stills:
        arrays = {
            key: array[None] if array.ndim == 2 and array.shape[1] <= 4 else array for key, array in arrays.items()
        }
    try:
        layout = _parse_layout(str(arrays["layout"].astype(str).item()), path) if "layout" in arrays else None
        up = str(arrays["up"].astype(str).item()) if "up" in arrays else None
        fps = float(arrays["fps"].item()) if "fps" in arrays else None
        origin = (
            (str(arrays["recording_id"].item()), int(arrays["first_frame"].item()))
            if "recording_id" in arrays
            else None
        )
        pause_start = int(arrays["pause_frame"].item()) if origin and "pause" in arrays else None
    except CORRUPT_FILE_ERRORS as error:
        raise make_corrupt_file_error(path, error) from error
    confidence = next((arrays[key] for key in _CONFIDENCE_KEYS if key in arrays), None)
    points = _select_points_array(arrays, path)
    create_clip = partial(Clip.from_array, layout=layout, up=up, fps=fps, check=False)
    clip = create_clip(points, confidence=confidence, source=str(path))
    if origin is None:
        return clip
    recording_id, start = origin
    clip = replace(clip, origin=ClipOrigin(recording_id, start, start + clip.frame_count))
    if pause_start is None:
        return clip
    pause = create_clip(arrays["pause"], confidence=arrays.get("pause_confidence"), source=f"{path}#pause")
    pause_origin = ClipOrigin(recording_id, pause_start, pause_start + pause.frame_count)
    return replace(clip, gaps=(replace(pause, origin=pause_origin),))


def write_npz(clip: Clip, path: str | Path, *, durable: bool = True) -> None:
    """Save `clip` to `path` with its metadata, so that reading it needs no options.

    A take also keeps its position in its recording, and the pause that precedes it. The write is atomic; see
    `open_atomically` for `durable`.
    """
    fields: dict[str, Any] = {
        "points": clip.points,
        "confidence": clip.confidence,
        "up": clip.up,
        "fps": clip.fps,
    }
    if origin := clip.origin:
        fields |= {"recording_id": origin.recording, "first_frame": origin.start}
        for gap in clip.gaps:
            if gap.origin and 0 <= origin.start - gap.origin.end < gap.frame_count and gap.layout == clip.layout:
                fields |= {"pause": gap.points, "pause_confidence": gap.confidence, "pause_frame": gap.origin.start}
    if layout := clip.layout:
        fields["layout"] = layout.name if layout == BUILTIN_LAYOUTS.get(layout.name) else json.dumps(layout.to_dict())
    with open_atomically(Path(str(path).removesuffix(".npz") + ".npz"), durable=durable) as file:
        np.savez(file, **{key: value for key, value in fields.items() if value is not None})


def _parse_layout(text: str, path: Path) -> Layout:
    if text.startswith("{"):
        return Layout.from_dict(json.loads(text))
    if text.casefold() not in BUILTIN_LAYOUTS:
        raise IncreharError(f"{path} names an unknown layout, {text}. The layouts are: {', '.join(BUILTIN_LAYOUTS)}.")
    return BUILTIN_LAYOUTS[text.casefold()]


def _select_points_array(arrays: dict[str, Any], path: Path) -> Any:
    keys = [key for key in _POINTS_KEYS if key in arrays and arrays[key].ndim >= 3]
    keys = keys or [key for key, array in arrays.items() if array.ndim >= 3 and key not in _CONFIDENCE_KEYS]
    if len(keys) != 1:
        contents = ", ".join(f"{key} {array.shape}" for key, array in arrays.items()) or "nothing"
        raise IncreharError(f"{path} holds {contents}. Save one clip in it, under the key `points`.")
    return arrays[keys[0]]


def make_corrupt_file_error(path: Path, error: Exception) -> IncreharError:
    if re.search("(?i)object|could not convert", str(error)):
        return IncreharError(
            f"{path} holds Python objects or text. Save numbers as floats, and labels with .astype(str)."
        )
    return IncreharError(f"{path} is truncated, or is not a {path.suffix} file. Copy or save it again.")
