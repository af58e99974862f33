"""Build a clip from the poses that `json_walk` finds in a list of frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from increhar.errors import IncreharError, NoPersonError, Parameter
from increhar.readers.formats.json_walk import JsonPose, has_hand_keys, has_sided_keys, iter_poses
from increhar.readers.formats.mediapipe import (
    BODY_ROW_WIDTHS,
    MEDIAPIPE_LAYOUTS,
    build_hand_clip,
    unpack_mediapipe_rows,
)
from increhar.readers.options import ReadConfig
from increhar.readers.parsing import build_clip, infer_layout_name
from increhar.readers.track_assignment import assign_tracks
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import Clip
from increhar.skeleton.hands import HAND_JOINT_COUNT, RIGHT_HAND, assign_hand_sides, swap_hands
from increhar.skeleton.joint_names import match_layout_by_names
from increhar.skeleton.layout import MAX_JOINTS, Layout
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS

_HOLISTIC_LAYOUT = BUILTIN_LAYOUTS["mediapipe-hands"]
_POSE_JOINT_COUNT = len(BUILTIN_LAYOUTS["mediapipe33"].joints)
_COMMON_JOINT_COUNTS = (_POSE_JOINT_COUNT, HAND_JOINT_COUNT, 17)

_HandDetection = tuple[int, JsonPose]  # (frame, hand)

_match_layout_cached = lru_cache(match_layout_by_names)


@dataclass(frozen=True)
class JsonDialect:
    """The conventions of a tool, which the structure of its JSON does not show.

    Attributes:
        format: The name of the format. If None, it is MoveNet's or MediaPipe's, by the key of the scores.
        layouts: The layout of unnamed joints, by their count.
        joint_names: The joint names in the document's metadata.
        columns: The meaning of a joint's unnamed numbers, such as ("x", "y", "score").
        score_scales: Factors for the scores of the body, and for those of the face and hands.
    """

    format: str | None = None
    layouts: Mapping[int, str] = field(default_factory=lambda: MEDIAPIPE_LAYOUTS)
    joint_names: tuple[str, ...] | None = None
    columns: Sequence[str] = ()
    score_scales: tuple[float, float] = (1, 1)


def parse_landmark_frames(
    entries: Sequence[Any], frames: Sequence[int], path: Path, config: ReadConfig, dialect: JsonDialect | None = None
) -> Clip:
    """Parse `entries`, whose frame indices are `frames`. Each holds any number of bodies and hands."""
    expected_layout = config.layout
    dialect = dialect or JsonDialect()
    bodies: list[tuple[int, JsonPose]] = []
    hands: list[_HandDetection] = []
    for frame, entry in zip(frames, entries, strict=True):
        for pose in iter_poses(entry):
            _split_columns(pose, dialect, expected_layout)
            (hands if not dialect.format and _is_hand(pose, expected_layout) else bodies).append((frame, pose))
    frame_count = max(frames, default=0) + 1
    # A frame or a take with no hand in view must still match a model that has hands.
    expects_hands = (
        expected_layout
        and expected_layout.body_joint_count < len(expected_layout.joints)
        and any(map(has_hand_keys, entries))
    )
    if expected_layout and expected_layout.is_hands_only and (hands or expects_hands):
        bodies = []
    if hands and not bodies:
        points, sides = _stack_hands(hands, frame_count, path)
        return replace(build_hand_clip(points, path, sides, config.stills), format="mediapipe-json")
    if not bodies:
        raise NoPersonError(path)
    detections, layout = _stack_bodies([pose for _, pose in bodies], dialect, expected_layout)
    body_joint_count = (layout.body_joint_count if layout else 0) or detections.shape[1]
    if dialect.score_scales != (1, 1):
        scales = np.where(np.arange(detections.shape[1]) < body_joint_count, *dialect.score_scales)
        detections[..., -1] = np.minimum(detections[..., -1] * scales, 1)
    body_frames = [frame for frame, _ in bodies]
    people = assign_tracks(detections, body_frames, frame_count, path, config, body_joint_count=body_joint_count)
    if people.shape[2] == _POSE_JOINT_COUNT and (
        (is_holistic := any(map(has_sided_keys, entries))) or hands or expects_hands
    ):
        people = _attach_hands(people, hands, is_holistic, path)
        layout = _HOLISTIC_LAYOUT
    format = dialect.format or ("movenet-json" if bodies[0][1].score_key == "score" else "mediapipe-json")
    return build_clip(people, layout, format, path, up=None)


def _split_columns(pose: JsonPose, dialect: JsonDialect, expected_layout: Layout | None) -> None:
    """Reshape `pose.values` to (joints, coordinates), and move a column of scores to `pose.scores`."""
    values = pose.values
    if values.ndim == 1 and dialect.columns:
        values = values.reshape(-1, len(dialect.columns))
    elif values.ndim == 1 and len(values) in BODY_ROW_WIDTHS:
        values = unpack_mediapipe_rows(values[None])[0]
    elif values.ndim == 1:
        expected_count = len(expected_layout.joints) if expected_layout else 1
        counts = (expected_count, *_COMMON_JOINT_COUNTS) if pose.scores is None else (len(pose.scores),)
        if not (count := next((count for count in counts if len(values) / count in (2, 3, 4)), None)):
            raise ValueError(f"a pose has {len(values)} numbers; name its joints with {Parameter('layout')}")
        values = values.reshape(count, -1)
    if not pose.has_axis_names:
        columns = dict(zip(dialect.columns or ("x", "y", "z", "score"), values.T, strict=False))
        values = np.stack([columns[axis] for axis in "xyz" if axis in columns], -1)
        pose.scores = columns.get("score", pose.scores)
    pose.values = values
    pose.keys = pose.keys or dialect.joint_names


def _is_hand(pose: JsonPose, expected_layout: Layout | None) -> bool:
    if len(pose.values) != HAND_JOINT_COUNT or not infer_layout_name(
        HAND_JOINT_COUNT, {HAND_JOINT_COUNT: "hand21"}, expected_layout
    ):
        return False
    if pose.keys and all(map(str.isdigit, pose.keys)):
        return max(map(int, pose.keys)) <= HAND_JOINT_COUNT
    return not (pose.keys and (match := _match_layout_cached(pose.keys))) or match[0].is_hands_only


def _stack_bodies(
    bodies: list[JsonPose], dialect: JsonDialect, expected_layout: Layout | None
) -> tuple[Floats, Layout | None]:
    """Return (detections, joints, coordinates + confidence) and the layout. A joint that a body omits is missing."""
    first_body = bodies[0]
    layout, keys = _order_joint_keys(bodies, expected_layout)
    indices = {key: index for index, key in enumerate(keys)}
    # An unnamed third column without scores may itself be the confidence, which NaN leaves open.
    default_score = 1 if first_body.has_axis_names else np.nan
    values = np.zeros((len(bodies), len(keys) + 1, first_body.values.shape[1] + 1), np.float32)
    for row, body in zip(values, bodies, strict=True):
        if not body.keys and len(body.values) != len(keys):
            raise ValueError(f"one pose has {len(keys)} joints, and another {len(body.values)}")
        joints = [indices.get(key, -1) for key in body.keys] if body.keys else slice(-1)
        row[joints, :-1] = body.values
        row[joints, -1] = default_score if body.scores is None else np.array(body.scores, np.float32).ravel()
    values = values[:, :-1]  # the last joint collected those that the layout lacks
    if first_body.score_key == "visibility" and not values[..., -1].any():  # 0 is the default of an unset field
        values[..., -1] = 1
    is_movenet = first_body.score_key == "score" and values.shape[1:] == (17, 3)
    if not layout and (
        name := infer_layout_name(len(keys), {17: "coco17"} if is_movenet else dialect.layouts, expected_layout)
    ):
        layout = BUILTIN_LAYOUTS[name]
    if not dialect.format and _has_image_depth(values, layout or expected_layout):
        values = values[..., [0, 1, 3]]
    return values, layout


def _order_joint_keys(bodies: list[JsonPose], expected_layout: Layout | None) -> tuple[Layout | None, Sequence[Any]]:
    """Return the layout that the joints' names show, if any, and the name or ID of each joint of the clip."""
    keys = tuple(dict.fromkeys(key for body in bodies for key in body.keys or ()))
    if not keys:
        return None, range(len(bodies[0].values))
    if all(map(str.isdigit, keys)):
        count = max(map(int, keys)) + 1
        expected_count = len(expected_layout.joints) if expected_layout else 0
        if count > MAX_JOINTS:
            raise ValueError(f"a joint has the ID {count - 1}, and the limit is {MAX_JOINTS} joints")
        start = int("0" not in keys and count - 1 in (expected_count, *_COMMON_JOINT_COUNTS))
        if not (len(keys) == count - start and len(keys) in _COMMON_JOINT_COUNTS):
            count = max(count, expected_count + start)
        return None, list(map(str, range(start, count)))
    custom_layout = expected_layout if expected_layout and expected_layout.name not in BUILTIN_LAYOUTS else None
    if custom_layout and set(keys) <= set(names := [joint.casefold() for joint in custom_layout.joints]):
        return custom_layout, names
    if not (match := _match_layout_cached(keys, bodies[0].score_key == "visibility")):
        return None, keys
    return match[0], [keys[index] for index in match[1]]


def _has_image_depth(values: Floats, layout: Layout | None) -> bool:
    """Return whether `values` are MediaPipe's image landmarks, whose z is an estimate near 0, in another `layout`."""
    if values.shape[2] < 4 or not layout or layout.up != "-y" or layout.is_hands_only:
        return False
    x, y, z = values[np.nan_to_num(values[..., :3]).all(-1), :3].T
    return (
        layout.name not in MEDIAPIPE_LAYOUTS.values()
        and (z < 0).any()
        and ((x > 0) & (y > 0) & (abs(z) < 2)).mean() > 0.9
    )


def _stack_hands(hands: list[_HandDetection], frame_count: int, path: Path) -> tuple[Floats, Floats]:
    """Return points (frames, hands, 21, coordinates) and sides (frames, hands). MediaPipe's hands have no scores."""
    hands_by_frame: dict[int, list[Any]] = {}
    for frame, hand in hands:
        points = hand.values
        if hand.keys and len(keys := _order_joint_keys([hand], None)[1]) == HAND_JOINT_COUNT:
            points = points[[hand.keys.index(key) for key in keys]]
        hands_by_frame.setdefault(frame, []).append(np.c_[points, np.full(HAND_JOINT_COUNT, hand.side)])
    if (hand_count := max(map(len, hands_by_frame.values()))) > 2:
        raise IncreharError(f"{path} has {hand_count} hands in a frame. Limit the pose tool to two hands.")
    padded_frames = [[*pair, np.zeros_like(pair[0])][:hand_count] for pair in hands_by_frame.values()]
    values = assign_tracks(padded_frames, list(hands_by_frame), frame_count, path, ReadConfig())[0]
    return values[..., :-1], values[:, :, 0, -1]


def _attach_hands(people: Floats, hands: list[_HandDetection], is_holistic: bool, path: Path) -> Floats:
    """Extend MediaPipe's poses to the layout `mediapipe-hands`, and assign `hands` to the first person."""
    extended = np.pad(people, ((0, 0), (0, 0), (0, 2 * HAND_JOINT_COUNT), (0, 0)))
    extended[:, :, _POSE_JOINT_COUNT:, -1] = 1
    if not hands:
        return extended
    points, sides = _stack_hands(hands, people.shape[1], path)
    if is_holistic:
        pairs = np.pad(points, ((0, 0), (0, 2 - points.shape[1]), (0, 0), (0, 0)))
        hand_joints = swap_hands(pairs.reshape(len(pairs), 2 * HAND_JOINT_COUNT, -1), sides[:, 0] == RIGHT_HAND)
    else:  # MediaPipe Hands labels the sides of a mirror image, so use the nearer wrist instead
        wrists = people[0][:, _HOLISTIC_LAYOUT.find_joint_indices("left_wrist", "right_wrist"), :2]
        left_distance, right_distance = np.linalg.norm(points[:, :, 0, :2] - wrists.swapaxes(0, 1)[:, :, None], axis=-1)
        hand_joints = assign_hand_sides(points, np.sign(left_distance - right_distance))
    axis_count = min(hand_joints.shape[-1], people.shape[-1] - 1)
    extended[0, :, _POSE_JOINT_COUNT:, :axis_count] = hand_joints[..., :axis_count]
    return extended
