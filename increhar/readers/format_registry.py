"""Dispatch a clip source to the reader of its format."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from increhar.errors import IncreharError, NoPersonError, Parameter
from increhar.readers.file_discovery import ClipSource
from increhar.readers.file_formats import CLIP_SUFFIXES, FILE_FORMATS
from increhar.readers.formats.json_files import JSON_DIALECTS, read_json_clips
from increhar.readers.formats.json_lines import read_json_lines_clip
from increhar.readers.formats.mediapipe import parse_mediapipe_frames
from increhar.readers.formats.ntu import read_ntu_skeleton
from increhar.readers.formats.numpy_files import (
    load_memory_mapped_array,
    load_npz_arrays,
    parse_clip_array,
    parse_npz_arrays,
    read_float_array,
)
from increhar.readers.formats.openpose import read_openpose_frames
from increhar.readers.formats.pickle_files import load_pickled_labels, read_pickle_clips
from increhar.readers.formats.stacked_arrays import (
    find_stacked_arrays,
    is_stacked_array,
    move_channels_last,
    unstack_clips,
)
from increhar.readers.formats.video import read_image, read_video
from increhar.readers.formats.yolo import read_yolo_frames
from increhar.readers.options import ReadConfig
from increhar.readers.parsing import infer_frame_indices_from_names
from increhar.readers.plausibility import validate_joint_grouping
from increhar.skeleton.clip import MAX_FRAMES, Clip

MAX_FILE_BYTES = 500_000_000
MAX_VIDEO_OR_PICKLE_BYTES = 4_000_000_000
_UNGUESSED_FORMATS = ("ntu", "video", "picture")


def read_clip_source(source: ClipSource, config: ReadConfig | None = None) -> list[Clip]:
    """Read the clips in `source`, usually one, without converting or validating them.

    A source with no person in it raises `NoPersonError`, or returns no clips with `config.all_people`.
    """
    config = config or ReadConfig()
    path = source.path
    files = source.frame_files or (source.path,)
    format = config.format or _infer_format(source, files[0].suffix.casefold())
    if len(files) > MAX_FRAMES:
        raise IncreharError(f"{path} has {len(files):,} frames, and the limit is {MAX_FRAMES:,}. Split it into clips.")
    max_bytes = MAX_VIDEO_OR_PICKLE_BYTES if format in ("pickle", "pyskl", "video") else MAX_FILE_BYTES
    try:
        if sum(file.stat().st_size for file in files) > max_bytes:
            raise IncreharError(f"{path} is larger than {max_bytes:,} bytes. Split it into clips.")
        with np.errstate(all="ignore"):  # validation later rejects overflowed values, and names the file
            clips = FORMAT_READERS[format](source, config)
            if clips and not config.format and format not in _UNGUESSED_FORMATS:
                validate_joint_grouping(clips, config.layout, str(path))
    except NoPersonError:
        if config.all_people:
            return []
        raise
    except OSError as error:
        cause = error.strerror or error
        raise IncreharError(f"{error.filename or path} cannot be read: {cause}. Check the file.") from error
    if config.stills and source.frame_files:
        return [clips[0].slice_frames(frame, frame + 1, str(file)) for frame, file in enumerate(files)]
    return clips


def _infer_format(source: ClipSource, suffix: str) -> str:
    for name, file_format in FILE_FORMATS.items():
        if suffix in file_format.suffixes and file_format.per_frame in (None, bool(source.frame_files)):
            return name
    raise IncreharError(
        f"{source.path} is not a supported type of file. Use one of: {', '.join(CLIP_SUFFIXES)}; "
        f"or pass {Parameter('format')}."
    )


def _infer_file_frames(source: ClipSource, config: ReadConfig) -> list[int]:
    names = [file.stem for file in source.frame_files]
    return list(range(len(names))) if config.stills else infer_frame_indices_from_names(names, config)


def _read_table(source: ClipSource, config: ReadConfig) -> list[Clip]:
    from increhar.readers.tables.table_clips import read_table_clips  # pyarrow is slow to import

    suffix_format = {".parquet": "parquet", ".xlsx": "xlsx", ".trc": "trc"}.get(source.path.suffix.casefold())
    return read_table_clips(source.path, config, config.format or suffix_format)


def _read_npy(source: ClipSource, config: ReadConfig) -> list[Clip]:
    array = load_memory_mapped_array(source.path)
    if (
        source.labels_path
        or config.format == "stacked-npy"
        or (not config.format and is_stacked_array(array, source.path))
    ):
        labels = None
        if labels_path := source.labels_path:
            labels = (load_memory_mapped_array if labels_path.suffix.casefold() == ".npy" else load_pickled_labels)(
                labels_path
            )
        return unstack_clips(array, labels, source.path, config.layout, config.stills, "stacked-npy")
    array = array if config.format or array.ndim != 4 else move_channels_last(array[None], by_default=False)[0]
    clip = parse_clip_array(array, str(source.path), config.layout, config.stills)
    return [replace(clip, format="npy") if clip.format == "array" else clip]


def _read_npz(source: ClipSource, config: ReadConfig) -> list[Clip]:
    arrays = load_npz_arrays(source.path)
    if samples_and_labels := find_stacked_arrays(arrays, source.path, config.stills):
        return unstack_clips(*samples_and_labels, source.path, config.layout, config.stills, "npz")
    return [replace(parse_npz_arrays(arrays, source.path, config.stills), format="npz")]


def _read_mediapipe_npy(source: ClipSource, config: ReadConfig) -> list[Clip]:
    if not source.frame_files:
        return _read_npy(source, config)
    rows = [read_float_array(file) for file in source.frame_files]
    return [parse_mediapipe_frames(rows, source.frame_files, _infer_file_frames(source, config), source.path, config)]


def _read_openpose(source: ClipSource, config: ReadConfig) -> list[Clip]:
    return [read_openpose_frames(source.frame_files, _infer_file_frames(source, config), source.path, config)]


def _read_yolo(source: ClipSource, config: ReadConfig) -> list[Clip]:
    return [read_yolo_frames(source.frame_files, _infer_file_frames(source, config), source.path, config)]


# One reader for each key of FILE_FORMATS.
FORMAT_READERS: dict[str, Callable[[ClipSource, ReadConfig], list[Clip]]] = {
    "npy": _read_npy,
    "stacked-npy": _read_npy,
    "npz": _read_npz,
    "mediapipe-npy": _read_mediapipe_npy,
    **dict.fromkeys(("csv", "mediapipe-csv", "kinect-csv", "parquet", "xlsx", "trc"), _read_table),
    **dict.fromkeys(JSON_DIALECTS, lambda source, config: read_json_clips(source.path, config)),
    "json-lines": lambda source, config: [read_json_lines_clip(source.path, config)],
    "openpose": _read_openpose,
    "yolo-txt": _read_yolo,
    **dict.fromkeys(
        ("pickle", "pyskl"), lambda source, config: read_pickle_clips(source.path, source.split_name, config)
    ),
    "ntu": lambda source, config: [replace(read_ntu_skeleton(source.path, config.all_people), format="ntu")],
    "video": lambda source, config: [read_video(source.path, config.pose_options)],
    "picture": lambda source, config: [read_image(source.path, config.pose_options)],
}
