"""JSON files: detect the tool that wrote one, and read its clips by that tool's conventions."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from increhar.errors import IncreharError, Parameter
from increhar.readers.formats.json_walk import find_frames, get_frame_number, iter_poses
from increhar.readers.formats.landmark_json import JsonDialect, parse_landmark_frames
from increhar.readers.formats.numpy_files import parse_clip_array
from increhar.readers.frame_numbering import estimate_fps_from_timestamps, has_recurring_value
from increhar.readers.options import ReadConfig
from increhar.readers.parsing import infer_frame_indices, infer_frame_indices_from_names, load_json, wrap_parse_errors
from increhar.readers.tables.columns import LABEL_COLUMN_NAMES
from increhar.skeleton.clip import MIN_CONFIDENCE, Clip

_WHOLE_BODY_LAYOUTS = {133: "coco-wholebody", 136: "halpe136"}
_ALPHAPOSE_HAND_THRESHOLD = 0.05  # AlphaPose's threshold for the face and hands, which score far lower than the body
_MAX_POSES_PER_LABELLED_FRAME = 4  # a labelled entry with more poses is a clip
_MIN_UNIX_TIME = 1e9

JSON_DIALECTS = {
    **dict.fromkeys(("json", "mediapipe-json", "movenet-json"), JsonDialect()),
    "alphapose": JsonDialect(
        "alphapose",
        {17: "coco17", 26: "halpe26", 68: "halpe68"} | _WHOLE_BODY_LAYOUTS,
        columns=("x", "y", "score"),
        score_scales=(1, MIN_CONFIDENCE / _ALPHAPOSE_HAND_THRESHOLD),
    ),
    "mmpose": JsonDialect("mmpose", _WHOLE_BODY_LAYOUTS),
    "mmskeleton": JsonDialect("mmskeleton", {17: "coco17", 18: "openpose18"}),
    "kinetics-skeleton": JsonDialect("kinetics-skeleton", {18: "openpose18", 25: "body25"}),
    "zed": JsonDialect("zed", {18: "zed18", 34: "zed34", 38: "zed38"}, score_scales=(0.01, 0.01)),
}
# A format is detected by keys that the document or its first frame must all have.
_FORMAT_SIGNATURES = (
    ("mmpose", {"instances"}),
    ("mmpose", {"keypoint_scores", "bbox"}),
    ("mmskeleton", {"info", "annotations", "frame_index"}),
    ("alphapose", {"image_id", "keypoints"}),
    ("kinetics-skeleton", {"data", "frame_index", "skeleton"}),
    ("zed", {"body_list"}),
)


def read_json_clips(path: Path, config: ReadConfig) -> list[Clip]:
    """Read one clip, or one per entry if the file lists clips or labelled stills.

    `config.format` is a key of `JSON_DIALECTS`, or None to infer the format from the document's keys.
    """
    document = load_json(path)
    with wrap_parse_errors("JSON of landmarks", path):
        if (array := _convert_to_array(document)) is not None:
            return [replace(parse_clip_array(array, str(path), config.layout, config.stills), format="json")]
        entries = find_frames(document)
        if not config.stills and any(map(_is_clip_entry, entries[:1])):
            return [_parse_clip(entry, Path(f"{path}#{index}"), config) for index, entry in enumerate(entries)]
        clip = _parse_clip(document, path, config)
        labels = list(map(_get_label, entries))
    if not config.stills and isinstance(entries[0], dict) and "ys" in entries[0]:
        raise IncreharError(f"{path} contains one pose for each of its samples. Pass {Parameter('stills', True)}.")
    if not (config.stills and any(labels)):
        return [clip]
    if len(labels) != clip.frame_count:
        raise IncreharError(f"{path} has labelled stills that share a frame number. Remove the frame numbers.")
    return [
        replace(clip.slice_frames(frame, frame + 1, f"{path}#{frame}"), label=label)
        for frame, label in enumerate(labels)
    ]


def _detect_dialect(metadata: dict[str, Any], first_entry: dict[str, Any], format: str | None) -> JsonDialect:
    keys = {*metadata, *first_entry}
    dialect = JSON_DIALECTS[format or next((name for name, needs in _FORMAT_SIGNATURES if needs <= keys), "json")]
    if dialect.format == "mmskeleton":
        columns = metadata["info"]["keypoint_channels"]
        return replace(dialect, columns=columns, layouts={} if "z" in columns else dialect.layouts)
    meta_info = metadata.get("meta_info", {})
    if meta_info.get("dataset_name") == "h36m":  # its "foot" is an ankle, so matching by name would be wrong
        return replace(dialect, layouts={17: "h36m17"})
    if (names := meta_info.get("keypoint_id2name")) and len(names) not in _WHOLE_BODY_LAYOUTS:
        # MMPose's `forefinger1` is `index_1`, and its `ring_finger2` is `ring_2`.
        names = [names[str(joint)].replace("forefinger", "index") for joint in range(len(names))]
        return replace(dialect, joint_names=tuple(re.sub(r"(_finger)?(\d)$", r"_\2", name) for name in names))
    return dialect


def _parse_clip(document: Any, path: Path, config: ReadConfig) -> Clip:
    entries = find_frames(document)
    metadata = document if isinstance(document, dict) else {}
    first_entry = entries[0] if entries and isinstance(entries[0], dict) else {}
    dialect = _detect_dialect(metadata, first_entry, config.format)
    numbers = list(map(get_frame_number, entries))
    frames: Sequence[int] = range(len(entries))
    if dialect.format == "alphapose":
        frames = infer_frame_indices_from_names([str(entry["image_id"]) for entry in entries], config)
    elif numbers and None not in numbers:
        frames = infer_frame_indices(numbers, config)
        if not dialect.format and has_recurring_value(frames):
            raise IncreharError(f"{path} has frame numbers that start again. Save each take in a separate file.")
    elif dialect.format == "mmpose":  # the people in a picture
        frames = [0] * len(entries)
    clip = parse_landmark_frames(entries, frames, path, config, dialect)
    if numbers[0] and None not in numbers and float(numbers[0]) > _MIN_UNIX_TIME and not config.stills:
        clip = replace(clip, fps=estimate_fps_from_timestamps(frames, np.array(numbers, np.float64)))
    return replace(_orient_clip(clip, config), label=_get_label(metadata))


def _orient_clip(clip: Clip, config: ReadConfig) -> Clip:
    """Set the up axis of the formats that fix it."""
    if clip.format == "mmpose" and clip.dimensions == 3:
        # A lifted pose is saved as the camera's (-x, z, -y), a reflection. RTMPose3D's whole body is only rotated.
        signs = np.array([-1 if clip.joint_count == 17 else 1, 1, 1], np.float32)
        return replace(clip, points=clip.points * signs, up="z")
    if clip.format == "zed" and clip.layout and clip.dimensions == 3 and not config.up:
        # The SDK's coordinate system is a setting that the file omits, so the trunk's mean direction selects it.
        points = np.where(clip.tracked_mask[..., None], clip.points, np.nan)
        top, bottom = clip.layout.find_joint_indices("neck", "left_hip")
        _, y, z = np.nansum(points[:, :, top] - points[:, :, bottom], (0, 1))
        return replace(clip, up="z" if z > abs(y) else "-y" if y < 0 else "y")
    return (
        replace(clip, up="-y")
        if clip.dimensions == 2 and clip.format in ("alphapose", "mmpose", "mmskeleton", "kinetics-skeleton")
        else clip
    )


def _convert_to_array(document: Any) -> Any:
    """Return `document` as an array if it is the result of `tolist()`, and otherwise None."""
    with suppress(ValueError, TypeError):
        if isinstance(document, list) and (array := np.array(document, np.float32)).size:
            return array
    return None


def _is_clip_entry(entry: Any) -> bool:
    if not isinstance(entry, dict) or isinstance(entry.get("frames", entry.get("sequence")), list):
        return isinstance(entry, dict)
    return _get_label(entry) is not None and len(list(iter_poses(entry))) > _MAX_POSES_PER_LABELLED_FRAME


def _get_label(entry: object) -> str | None:
    """Ignore the class of an entry with a bounding box, which is the object detector's, such as "person"."""
    if not isinstance(entry, dict) or entry.keys() & {"x", "box", "bbox", "image_id"}:
        return None
    label = next((entry[key] for key in (*LABEL_COLUMN_NAMES, "ys", "category_id") if key in entry), None)
    label = next(iter(label.values()), None) if isinstance(label, dict) else label  # ml5.js numbers its outputs
    return None if label in (None, "", -1) else str(label)
