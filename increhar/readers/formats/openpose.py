"""OpenPose's per-frame JSON files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from increhar.errors import NoPersonError
from increhar.readers.options import ReadConfig
from increhar.readers.parsing import build_clip, load_json, wrap_parse_errors
from increhar.readers.track_assignment import assign_tracks
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import MIN_CONFIDENCE, Clip
from increhar.skeleton.hands import HAND_JOINT_COUNT
from increhar.skeleton.layout import Layout
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS

_LAYOUTS_BY_JOINT_COUNT = {18: "openpose18", 25: "body25"}
_HAND_KEYS = [(f"hand_{side}_keypoints_2d", f"hand_{side}_keypoints") for side in ("left", "right")]
_MAX_BONE_LENGTH_RATIO = 0.75  # between body25 and body25b, for the shorter to be selected
_MIN_BONE_COUNT = 5

_Detection = tuple[Floats, Floats | None]  # the body (joints, 3), and both hands (42, 3) if they were estimated


def read_openpose_frames(files: Sequence[Path], frames: Sequence[int], source: Path, config: ReadConfig) -> Clip:
    """Read the clip named `source` from `files`, whose frame indices are `frames`."""
    detections: list[_Detection] = []
    detection_frames: list[int] = []
    for file, frame in zip(files, frames, strict=True):
        document = load_json(file)
        with wrap_parse_errors("a frame of OpenPose", file):
            detections += map(_parse_detection, document["people"])
            detection_frames += [frame] * len(document["people"])
    if not detections:
        raise NoPersonError(source)
    with wrap_parse_errors("a clip of OpenPose, with the same joints throughout", source):
        poses, layout = _stack_detections(detections, config.layout)
        body_joint_count = len(detections[0][0])
        people = assign_tracks(
            poses, detection_frames, max(frames) + 1, source, config, body_joint_count=body_joint_count
        )
    return build_clip(people, layout, "openpose", source, up="-y")


def parse_openpose_person(person: Any, source: str, expected_layout: Layout | None = None) -> Clip:
    """Parse one entry of a frame's `people` as a clip of one frame."""
    poses, layout = _stack_detections([_parse_detection(person)], expected_layout)
    return build_clip(poses[None], layout, "openpose", source, up="-y")


def _parse_detection(person: Any) -> _Detection:
    """The face keypoints are ignored."""
    values = person.get("pose_keypoints_2d") or person.get("pose_keypoints") or person["body_parts"]
    body = np.array(values, np.float32).reshape(-1, 3)
    hands = [person.get(key) or person.get(legacy_key) for key, legacy_key in _HAND_KEYS]
    if not any(hands):
        return body, None
    hand_values = np.array([hand or [0] * 3 * HAND_JOINT_COUNT for hand in hands], np.float32)
    return body, hand_values.reshape(2 * HAND_JOINT_COUNT, 3)


def _stack_detections(detections: list[_Detection], expected_layout: Layout | None) -> tuple[Floats, str | None]:
    """Return (detections, joints, 3), with the hands after the body, and the name of the layout."""
    bodies = np.stack([body for body, _ in detections])
    layout = _LAYOUTS_BY_JOINT_COUNT.get(bodies.shape[1])
    if layout == "body25" and _is_body25b(bodies, expected_layout):
        layout = "body25b"
    if layout is None or all(hands is None for _, hands in detections):
        return bodies, layout
    missing_hands = np.zeros((2 * HAND_JOINT_COUNT, 3), np.float32)
    hand_joints = np.stack([missing_hands if hands is None else hands for _, hands in detections])
    return np.hstack([bodies, hand_joints]), f"{layout}-hands"


def _is_body25b(bodies: Floats, expected_layout: Layout | None) -> bool:
    """The files do not name their model, but the wrong layout's bones connect distant joints and so are longer."""
    points = np.where(bodies[..., 2:] >= MIN_CONFIDENCE, bodies[..., :2], np.nan)
    body25_length = _compute_mean_bone_length(points, BUILTIN_LAYOUTS["body25"])
    body25b_length = _compute_mean_bone_length(points, BUILTIN_LAYOUTS["body25b"])
    if (
        body25b_length < _MAX_BONE_LENGTH_RATIO * body25_length
        or body25_length < _MAX_BONE_LENGTH_RATIO * body25b_length
    ):
        return body25b_length < body25_length
    return expected_layout is not None and expected_layout.name.startswith("body25b")


def _compute_mean_bone_length(points: Floats, layout: Layout) -> float:
    """Return NaN if fewer than `_MIN_BONE_COUNT` bones have both joints tracked."""
    start_joints, end_joints = np.transpose(layout.edges)
    lengths = np.linalg.norm(points[:, start_joints] - points[:, end_joints], axis=-1)
    tracked_lengths = lengths[np.isfinite(lengths)]
    return float(tracked_lengths.mean()) if len(tracked_lengths) >= _MIN_BONE_COUNT else np.nan
