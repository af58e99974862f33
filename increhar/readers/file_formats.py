"""The names and suffixes of the supported file formats. `format_registry` maps each name to its reader."""

from dataclasses import dataclass

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm")
DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_DELIMITED_FORMATS = ("csv", "mediapipe-csv", "kinect-csv")
TABLE_FORMATS = (*_DELIMITED_FORMATS, "parquet", "xlsx")
PICKLE_SUFFIXES = (".pkl", ".pickle")
CLIP_SUFFIXES = (
    ".npy",
    ".npz",
    ".skeleton",
    ".json",
    *JSON_LINES_SUFFIXES,
    *PICKLE_SUFFIXES,
    *DELIMITED_SUFFIXES,
    ".parquet",
    ".xlsx",
    ".trc",
    *VIDEO_SUFFIXES,
)


@dataclass(frozen=True)
class FileFormat:
    """A format's suffixes, and whether each file is one frame. `per_frame` is None if the format allows both."""

    suffixes: tuple[str, ...]
    per_frame: bool | None = False


# If several formats share a suffix, the reader of the first one distinguishes them by content.
FILE_FORMATS = {
    "npy": FileFormat((".npy",)),
    "stacked-npy": FileFormat((".npy",)),
    "npz": FileFormat((".npz",)),
    "mediapipe-npy": FileFormat((".npy",), per_frame=None),
    **dict.fromkeys(_DELIMITED_FORMATS, FileFormat(DELIMITED_SUFFIXES)),
    "parquet": FileFormat((".parquet",)),
    "xlsx": FileFormat((".xlsx",)),
    "trc": FileFormat((".trc",)),
    **dict.fromkeys(
        ("json", "mediapipe-json", "movenet-json", "alphapose", "mmpose", "mmskeleton", "kinetics-skeleton", "zed"),
        FileFormat((".json",)),
    ),
    "json-lines": FileFormat(JSON_LINES_SUFFIXES),
    "openpose": FileFormat((".json",), per_frame=True),
    "yolo-txt": FileFormat((".txt",), per_frame=True),
    **dict.fromkeys(("pickle", "pyskl"), FileFormat(PICKLE_SUFFIXES)),
    "ntu": FileFormat((".skeleton",)),
    "video": FileFormat(VIDEO_SUFFIXES),
    "picture": FileFormat(IMAGE_SUFFIXES),
}
