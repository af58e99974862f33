"""Parse one frame of a stream, from a decoded JSON line or the equivalent Python value."""

from collections.abc import Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import asdict, dataclass, is_dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from increhar.errors import IncreharError, NoPersonError
from increhar.readers.formats.json_walk import FRAME_NUMBER_KEYS, get_frame_number, has_hand_keys, is_landmark_frame
from increhar.readers.formats.landmark_json import parse_landmark_frames
from increhar.readers.formats.mediapipe import BODY_ROW_WIDTHS, HAND_ROW_WIDTHS, parse_mediapipe_rows
from increhar.readers.formats.openpose import parse_openpose_person
from increhar.readers.options import ReadConfig
from increhar.readers.parsing import MALFORMED_DOCUMENT_ERRORS
from increhar.readers.track_assignment import merge_clips
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import MAX_PEOPLE, Clip
from increhar.skeleton.hands import HAND_JOINT_COUNT, ONE_HAND_LAYOUT, TWO_HANDS_LAYOUT
from increhar.skeleton.layout import Layout
from increhar.skeleton.layout_conversion import convert_clip_layout

MAX_FRAME_NUMBER = 2**53
_MAX_PERSON_SLOTS = 1000  # includes a pose estimator's empty slots; a longer list is rejected before parsing
_SOURCE_NAME = "The frame"
_PEOPLE_KEYS = ("people", "points", "keypoints", "joints", "skeleton")
_CONFIDENCE_KEYS = ("keypoint_scores", "scores", "confidence")
_ID_KEYS = ("id", "track_id")
_TIMESTAMP_KEYS = ("time", "timestamp", "timestamp_ms")
_MAX_TIMESTAMP = 1e20
_METADATA_KEYS = (*FRAME_NUMBER_KEYS, *_TIMESTAMP_KEYS)


@dataclass(frozen=True)
class StreamFrame:
    """One frame of a stream.

    Attributes:
        clip: A clip of one frame, or None if no person is detected.
        number: The frame number, if known.
        person_ids: The sender's ID for each person in `clip`, if it sends IDs.
        image: The RGB image in which the people were detected, if any.
        has_next: Whether the next frame is already available.
        timestamp: The sender's time of the frame, in its own unit, if it sends one.
        fps: The frame rate measured up to this frame, if the source declares none.
    """

    clip: Clip | None
    number: int | None = None
    person_ids: list[int | str] | None = None
    image: Any = None
    has_next: bool = False
    timestamp: float | None = None
    fps: float | None = None


def parse_frame(value: Any, number: Any = None, expected_layout: Layout | None = None) -> StreamFrame:
    """Parse the people of one frame.

    Args:
        value: Joints as (joints, coordinates) or (people, joints, coordinates), a mapping from IDs to joints, a pose
            estimator's result, or a `Clip` of one frame. None or an empty list means that no person is detected.
        number: The frame number. If None, it is read from `value`, where present.
        expected_layout: Resolves a frame whose layout is ambiguous.
    """
    timestamp = _parse_timestamp(value)
    try:
        number = _convert_integral_to_int(get_frame_number(value) if number is None else number)
        people: dict[Any, Any] | list[Any] = []
        if isinstance(value, Clip):
            if value.frame_count != 1:
                raise IncreharError(f"{value.source} has {value.frame_count:,} frames. Push one at a time.")
            bodies: dict[Any, Clip | None] = {0: value}
        elif (joints := _parse_joint_array(value)) is not None:
            bodies = {0: Clip.from_array(joints[None], source=_SOURCE_NAME, check=False)}
        elif has_hand_keys(value := _convert_to_builtins(value)):
            bodies = {0: _parse_landmarks(value, expected_layout)}
        else:
            people = _split_people(value)
            _validate_person_count(len(people), _MAX_PERSON_SLOTS)
            entries = people.items() if isinstance(people, dict) else enumerate(people)
            bodies = {key: _parse_person(person, expected_layout) for key, person in entries}
        tracked_bodies = {key: body for key, body in bodies.items() if body and body.has_tracked_joints}
        clip = _stack_people(list(tracked_bodies.values())) if tracked_bodies else None
    except MALFORMED_DOCUMENT_ERRORS as error:
        raise IncreharError(
            f"{_SOURCE_NAME} contains no readable joints. Pass a list of joints such as [[x, y, z], ...], a list of "
            "such lists, or [] for no person."
        ) from error
    if number is not None and not (isinstance(number, int) and 0 <= number < MAX_FRAME_NUMBER):
        raise IncreharError(f"The frame number must be an integer >= 0, got {number!r:.40}.")
    person_ids = list(map(_convert_integral_to_int, tracked_bodies)) if isinstance(people, dict) else None
    if (
        person_ids
        and clip
        and not (
            len(person_ids) == clip.person_count and all(isinstance(person_id, int | str) for person_id in person_ids)
        )
    ):
        raise IncreharError("Each person in a frame needs a unique id: an integer or a string.")
    return StreamFrame(clip, number, person_ids or None, timestamp=timestamp)


def concatenate_frames(frames: Sequence[tuple[int, Clip]], frame_count: int, source: str, config: ReadConfig) -> Clip:
    """Merge (frame index, one-frame clip) pairs into a clip of `frame_count` frames, named `source`.

    `config` selects the people to keep. Two hands are merged into one person.
    """
    layouts = {clip.layout for _, clip in frames}
    if not layouts <= {ONE_HAND_LAYOUT, TWO_HANDS_LAYOUT} or all(
        clip.points.shape[::2] == (1, HAND_JOINT_COUNT) for _, clip in frames
    ):
        return merge_clips(frames, frame_count, source, config)
    clip = merge_clips(
        [(index, convert_clip_layout(clip, TWO_HANDS_LAYOUT)) for index, clip in frames], frame_count, source, config
    )
    return clip if config.stills else convert_clip_layout(clip, TWO_HANDS_LAYOUT)


def _parse_timestamp(value: Any) -> float | None:
    """Return the number under a timestamp key of `value`, or an ISO 8601 time as seconds. Ignore anything else."""
    for key in _TIMESTAMP_KEYS if isinstance(value, Mapping) else ():
        if key in value:
            with suppress(TypeError, ValueError, OverflowError):
                return timestamp if abs(timestamp := float(value[key])) < _MAX_TIMESTAMP else None
            with suppress(TypeError, ValueError, OverflowError, OSError):
                return datetime.fromisoformat(value[key]).timestamp()
    return None


def _convert_integral_to_int(value: Any) -> Any:
    """Return an integral number of any type as an int, and any other value unchanged."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _parse_joint_array(value: Any) -> Any:
    """Return `value` as one person's (joints, coordinates), or None. This fast path handles most frames."""
    if type(value) is list and value and type(value[0]) is list:
        with suppress(*MALFORMED_DOCUMENT_ERRORS):
            value = np.array(value, np.float32)
    return value if isinstance(value, np.ndarray) and value.ndim == 2 and 0 < value.shape[1] <= 4 < len(value) else None


def _convert_to_builtins(value: Any) -> Any:
    """Convert tensors to lists, also inside a list or mapping of people, and a MediaPipe task result to a dict."""
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, Mapping):
        return (
            {key: _convert_to_builtins(item) for key, item in value.items()}
            if any(map(_is_tensor, value.values()))
            else value
        )
    if isinstance(value, list | tuple) and any(map(_is_tensor, value)):
        return list(map(_convert_to_builtins, value))
    return value.tolist() if _is_tensor(value) else value


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "tolist") and not isinstance(value, np.ndarray)


def _split_people(value: Any) -> dict[Any, Any] | list[Any]:
    """Return the entry of each person: by ID if the frame has IDs, and otherwise as a list."""
    if value is None or len(value) == 0:
        return []
    if isinstance(value, Mapping):
        key = _find_people_key(value)
        if key is None and not is_landmark_frame(value):
            return {person_id: person for person_id, person in value.items() if person_id not in _METADATA_KEYS}
        if "id" in value:
            return {value["id"]: value}
        if key is None or (key == "keypoints" and not _is_person_list(value[key])):
            return [value]
        if (scores := _get_joint_confidence(value)) is not None and _is_person_list(value[key]) == (scores.ndim == 2):
            pairs = zip(value[key], scores, strict=True) if scores.ndim == 2 else [(value[key], scores)]
            return [{"points": joints, "scores": joint_scores} for joints, joint_scores in pairs]
        return _split_people(value[key])
    if not _is_person_list(value):
        return [value]
    id_key = next(
        (key for key in _ID_KEYS if all(isinstance(person, Mapping) and key in person for person in value)), None
    )
    if id_key is None:
        return list(value)
    if len(people_by_id := {person[id_key]: person for person in value}) < len(value):
        raise IncreharError("Two people in the frame have the same id.")
    return people_by_id


def _is_person_list(value: Any) -> bool:
    """Return whether `value` is a list of people, as opposed to a list of one person's joints."""
    first_item = _find_first_nonempty(value)
    if isinstance(first_item, Mapping):
        return "x" not in first_item and "part" not in first_item
    return isinstance(_find_first_nonempty(first_item), Mapping | Sequence | np.ndarray)


def _find_first_nonempty(value: Any) -> Any:
    items = value if isinstance(value, Sequence | np.ndarray) else ()
    return next((item for item in items if item is not None and (not isinstance(item, Sized) or len(item))), None)


def _parse_person(person: Any, expected_layout: Layout | None) -> Clip | None:
    """Parse one person in any supported pose estimator's format. Return None for an empty entry."""
    person = _convert_to_builtins(person)
    joints = person[key] if isinstance(person, Mapping) and (key := _find_people_key(person)) else person
    if joints is None or len(joints) == 0:
        return None
    if isinstance(joints, Mapping) and ("pose_keypoints_2d" in joints or not is_landmark_frame(joints)):
        return parse_openpose_person(joints, _SOURCE_NAME, expected_layout)
    if isinstance(joints, Mapping) or isinstance(first_joint := _find_first_nonempty(joints), Mapping):
        return _parse_landmarks(person, expected_layout)
    if len(joints) in (*BODY_ROW_WIDTHS, *HAND_ROW_WIDTHS) and not isinstance(first_joint, Sized):
        return parse_mediapipe_rows(np.array([joints], np.float32), Path(_SOURCE_NAME), expected_layout)
    if first_joint is None and isinstance(joints, Sequence | np.ndarray):
        return None
    if not isinstance(joints, np.ndarray):
        joints = np.array([[None] * len(first_joint) if joint is None else joint for joint in joints], np.float32)
    if joints.ndim != 2:
        raise ValueError(f"joints must have 2 dimensions, got {joints.ndim}")
    scores = _get_joint_confidence(person) if isinstance(person, Mapping) else None
    return Clip.from_array(
        joints[None], confidence=None if scores is None else scores.reshape(1, -1), source=_SOURCE_NAME, check=False
    )


def _parse_landmarks(value: Any, expected_layout: Layout | None) -> Clip | None:
    try:
        return parse_landmark_frames(
            [value], [0], Path(_SOURCE_NAME), ReadConfig(layout=expected_layout, all_people=True)
        )
    except NoPersonError:
        return None


def _validate_person_count(person_count: int, max_count: int) -> None:
    if person_count > max_count:
        raise IncreharError(f"The frame has {person_count:,} people, and the limit is {MAX_PEOPLE}.")


def _stack_people(bodies: list[Clip]) -> Clip:
    if len(bodies) == 1:
        return bodies[0]
    _validate_person_count(len(bodies), MAX_PEOPLE)
    confidence: Floats | None = None
    if any(body.confidence is not None for body in bodies):
        confidence = np.concatenate(
            [body.tracked_mask if body.confidence is None else body.confidence for body in bodies], dtype=np.float32
        )
    return replace(bodies[0], points=np.concatenate([body.points for body in bodies]), confidence=confidence)


def _get_joint_confidence(entry: Mapping[Any, Any]) -> Floats | None:
    """Return the per-joint confidence in `entry`. A scalar is the confidence of the person, and is ignored."""
    return next((np.array(entry[key], np.float32) for key in _CONFIDENCE_KEYS if np.ndim(entry.get(key, 0))), None)


def _find_people_key(entry: Mapping[Any, Any]) -> str | None:
    return next((key for key in _PEOPLE_KEYS if key in entry), None)
