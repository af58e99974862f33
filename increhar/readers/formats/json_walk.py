"""Find the poses in decoded JSON by its structure, whichever tool wrote it.

Keys are compared in lower case and without underscores, because JavaScript uses camel case.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from increhar.skeleton.hands import HAND_JOINT_COUNT, LEFT_HAND, RIGHT_HAND

FRAME_NUMBER_KEYS = ("frame", "frame_index", "frame_number", "frame_id", "frame_idx")
_FRAME_LIST_KEYS = ("frames", "sequence", "instanceinfo", "annotations", "data")
_BODY_KEYS = (
    "keypoints", "keypoint", "landmarks", "poselandmarks", "pose", "landmark", "poseworldlandmarks", "worldlandmarks",
    "detections", "posekeypoints2d", "xs",
)  # fmt: skip
_HAND_KEYS = ("handlandmarks", "multihandlandmarks", "hands", "handworldlandmarks", "multihandworldlandmarks")
_HANDEDNESS_KEYS = ("handedness", "handednesses", "multihandedness", "hand", "handtype", "handlabel")
_SIDE_KEYS = (*_HANDEDNESS_KEYS, "side", "type", "label", "classification", "categoryname")
_SCORE_KEYS = ("visibility", "score", "confidence", "conf", "visible", "scores", "keypointscores", "keypointconfidence")
_JOINT_KEYS = ("name", "part", "joint", "id", "index", "landmarkid", "jointid")
_SIDED_KEY_PATTERN = re.compile(r"(left|right)(hand(landmarks|keypoints|points)?)?")
_FRAME_KEY_PATTERN = re.compile(r"(?:frame|image|img)?[ _-]?(\d+(?:\.\d+)?)(?:\.jpe?g|\.png)?")
_IGNORED_KEY_PATTERN = re.compile(r"box|face|meta|info|angle|colou?r|connection|edge|link|orientation|rotation")
_SIDES_BY_NAME = {"left": LEFT_HAND, "right": RIGHT_HAND}
_MIN_UNLABELLED_JOINT_COUNT = 5  # under an unknown key, fewer points are a box, a size or a position
_MIN_FLAT_VALUE_COUNT = 26
_SEQUENCE_TYPES = (list, tuple, np.ndarray)
_NUMBER_TYPES = (int, float, np.number)


@dataclass
class JsonPose:
    """One body or hand.

    Attributes:
        values: (joints, columns), or flat if the document does not group its numbers by joint.
        keys: The name or ID of each joint, if the document has them.
        scores: The confidence of each joint, if the document stores it apart from `values`.
        score_key: The key of `scores`, which differs between tools.
        has_axis_names: Whether the document names the columns, so that a third one is z and not a confidence.
        side: `LEFT_HAND`, `RIGHT_HAND` or 0.
    """

    values: Any
    keys: tuple[str, ...] | None = None
    scores: Any = None
    score_key: str = ""
    has_axis_names: bool = False
    side: int = 0


def find_frames(node: Any) -> Sequence[Any]:
    """Return the list of frames in the document `node`, which may also be one frame, or be keyed by frame number."""
    if not isinstance(node, Mapping):
        return [node] if node and isinstance(node[0], Mapping) and _parse_pose(node) else node or []
    if _parse_pose(node) or (has_hand_keys(node) and 0 < len(list(iter_poses(node))) <= 3):
        return [node]
    if node and all(numbers := [_FRAME_KEY_PATTERN.fullmatch(key) for key in node]):
        return [
            (frame if isinstance(frame, dict) else {"landmarks": frame}) | {"frame": float(number[1])}
            for number, frame in zip(filter(None, numbers), node.values(), strict=True)
        ]
    fields = _normalise_keys(node)
    keys = [key for key in (*_FRAME_LIST_KEYS, *_BODY_KEYS, *_HAND_KEYS) if key in fields][:1]
    keys = keys or [key for key in _select_pose_keys(fields) if any(_iter_field_poses({key: fields[key]}, 0, False))]
    if len(keys) != 1:
        raise ValueError(f"expected one list of frames, got the keys {', '.join([*(keys or node)][:5])}")
    child = fields[keys[0]]
    return [node] if child and _parse_pose(child) else find_frames(child)


def iter_poses(node: Any, side: int = 0, is_frame: bool = True) -> Iterator[JsonPose]:
    """Yield the poses in the frame `node`. Under unknown keys, only the first that holds a pose is searched."""
    if not isinstance(node, (Mapping, *_SEQUENCE_TYPES)):
        return
    if pose := _parse_pose(node):
        pose.side = side
        yield pose
    elif isinstance(node, Mapping):
        yield from _iter_field_poses(_normalise_keys(node), side, is_frame)
    else:
        for item in node:
            yield from iter_poses(item, side, False)


def get_frame_number(entry: Any) -> Any:
    """Return the value of the first of `FRAME_NUMBER_KEYS` in `entry`, or None."""
    return next((entry[key] for key in FRAME_NUMBER_KEYS if key in entry), None) if isinstance(entry, Mapping) else None


def is_landmark_frame(entry: Mapping[Any, Any]) -> bool:
    """Return whether `entry` is a pose or has a key for one, as opposed to mapping IDs to people."""
    return not _normalise_keys(entry).keys().isdisjoint(_BODY_KEYS) or _parse_pose(entry) is not None


def has_sided_keys(entry: Any) -> bool:
    """Return whether the frame `entry` has a key such as `left_hand`. "left" and "right" alone may name people."""
    return isinstance(entry, Mapping) and any(
        isinstance(value, (Mapping, *_SEQUENCE_TYPES))
        and (match := _SIDED_KEY_PATTERN.fullmatch(key))
        and (len(value) == HAND_JOINT_COUNT or (match[2] and not _parse_joint(value)))
        for key, value in _normalise_keys(entry).items()
    )


def has_hand_keys(entry: Any) -> bool:
    """Return whether the keys or labels of the frame `entry` show that its tool outputs hands."""
    if isinstance(entry, list | tuple):
        return any(isinstance(item, Mapping) and "x" not in item and _parse_side(item) for item in entry[:2])
    return isinstance(entry, Mapping) and (
        not _normalise_keys(entry).keys().isdisjoint((*_HAND_KEYS, *_HANDEDNESS_KEYS))
        or has_sided_keys(entry)
        or any(str(key).casefold() == "poselandmarks" for key in entry)  # JavaScript omits a hand that is not in view
    )


def _iter_field_poses(fields: dict[str, Any], side: int, is_frame: bool) -> Iterator[JsonPose]:
    keys = [key for group in (_BODY_KEYS, _HAND_KEYS) for key in [key for key in group if key in fields][:1]]
    keys += [key for key in fields if _SIDED_KEY_PATTERN.fullmatch(key)]
    # A frame's "label" is its class, which may be called "left".
    handedness = next((fields[key] for key in (_HANDEDNESS_KEYS if is_frame else _SIDE_KEYS) if key in fields), None)
    labels = iter(handedness if isinstance(handedness, list | tuple) else [handedness])
    score_key = next((key for key in _SCORE_KEYS if isinstance(fields.get(key), _SEQUENCE_TYPES)), None)
    first_stem = None
    for key in keys or _select_pose_keys(fields):
        key_side = _SIDES_BY_NAME[match[1]] if (match := _SIDED_KEY_PATTERN.fullmatch(key)) else side
        if not keys and first_stem not in (None, key.rstrip("0123456789")):  # person1 and person2 are both searched
            continue
        poses = list(iter_poses(fields[key], key_side, False))
        for index, pose in enumerate(poses):
            min_length = _MIN_UNLABELLED_JOINT_COUNT if pose.values.ndim == 2 else _MIN_FLAT_VALUE_COUNT
            if len(pose.values) < min_length and (not keys or pose.values.ndim == 1):
                continue
            if score_key and pose.scores is None and np.size(fields[score_key]) > len(poses):
                pose.scores = np.array(fields[score_key], np.float32).reshape(len(poses), -1)[index]
            if len(pose.values) % HAND_JOINT_COUNT == 0:
                pose.side = pose.side or _parse_side(next(labels, None))
            first_stem = key.rstrip("0123456789")
            yield pose


def _parse_pose(node: Any) -> JsonPose | None:
    """Return the pose that `node` itself is: flat numbers, a list or mapping of joints, or one list per axis."""
    keys = None
    if isinstance(node, Mapping):
        if isinstance(node.get("x"), _SEQUENCE_TYPES):
            values = np.array([node[axis] for axis in "xyz" if axis in node], np.float32).T
            return JsonPose(values, None, next((node[key] for key in _SCORE_KEYS if key in node), None), "score", True)
        if not node.keys().isdisjoint(_BODY_KEYS):
            return None
        if node and all(str(key).isdigit() and isinstance(node[key], _NUMBER_TYPES) for key in node):
            return JsonPose(np.array([node[key] for key in sorted(node, key=int)], np.float32))
        joints = {str(key): value for key, value in node.items() if _parse_joint(value)}
        if not joints and sum(isinstance(value, float) for value in node.values()) >= _MIN_FLAT_VALUE_COUNT:
            raise ValueError("a frame has a key for each number; save such rows as CSV")
        if len(joints) < _MIN_UNLABELLED_JOINT_COUNT and not (1 < len(joints) == sum(map(_has_axes, node.values()))):
            return None
        keys = tuple(joints)
        node = list(joints.values())
    first = next((item for item in node if item is not None and (np.isscalar(item) or len(item))), None)
    if isinstance(first, _NUMBER_TYPES):
        return JsonPose(np.array(node, np.float32))
    if not (first_row := _parse_joint(first)):
        return None
    rows = [_parse_joint(joint) or [None] * len(first_row) for joint in node]
    if not isinstance(first, Mapping):
        return JsonPose(np.array(rows, np.float32), keys)
    fields = {_normalise_key(key): key for key in first}
    for key in (fields[key] for key in _JOINT_KEYS if key in fields):
        names = tuple(str((joint or {}).get(key)).casefold().strip(" .") for joint in node)
        keys = keys or (names if len(set(names)) == len(node) and "none" not in names else None)
    score_key = next((key for key in _SCORE_KEYS if key in first), "")
    scores = [(joint or {}).get(score_key, 1) for joint in node] if score_key else None
    return JsonPose(np.array(rows, np.float32), keys, scores, score_key, True)


def _parse_joint(node: Any) -> list[Any] | None:
    """Return the two to four numbers of the joint `node`, or None if it is not a joint."""
    if isinstance(node, _SEQUENCE_TYPES):
        is_row = 2 <= len(node) <= 4 and all(value is None or isinstance(value, _NUMBER_TYPES) for value in node)
        return list(node) if is_row else None
    if not isinstance(node, dict) or "keypoints" in node or "keypoint" in node:
        return None
    if _has_axes(node):
        return [node["x"], node["y"], node["z"]] if "z" in node else [node["x"], node["y"]]
    return _parse_joint(node.get("position"))


def _has_axes(node: Any) -> bool:
    return isinstance(node, dict) and "y" in node and not isinstance(node.get("x", []), _SEQUENCE_TYPES)


def _parse_side(label: Any) -> int:
    """Return the side that `label` names, or 0. Searches nested objects, and the first category of a list."""
    if isinstance(label, Mapping):
        sides = (_parse_side(value) for key, value in _normalise_keys(label).items() if key in _SIDE_KEYS)
        return next(filter(None, sides), 0)
    if isinstance(label, list | tuple):
        return _parse_side(label[0]) if label else 0
    return _SIDES_BY_NAME.get(str(label).casefold(), 0)


def _select_pose_keys(fields: dict[str, Any]) -> list[str]:
    return [key for key in fields if key not in _SCORE_KEYS and not _IGNORED_KEY_PATTERN.search(key)]


def _normalise_keys(entry: Mapping[Any, Any]) -> dict[str, Any]:
    return {_normalise_key(key): value for key, value in entry.items()}


@lru_cache(1024)
def _normalise_key(key: object) -> str:
    return str(key).casefold().replace("_", "")
