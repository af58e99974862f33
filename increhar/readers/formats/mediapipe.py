"""MediaPipe's landmarks, flattened to one row of numbers per frame."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from increhar.errors import IncreharError, Parameter
from increhar.readers.options import ReadConfig
from increhar.readers.parsing import build_clip
from increhar.readers.track_assignment import assign_tracks
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import Clip
from increhar.skeleton.hands import (
    HAND_JOINT_COUNT,
    ONE_HAND_LAYOUT,
    TWO_HANDS_LAYOUT,
    assign_hand_sides,
    fix_coordinate_order,
)
from increhar.skeleton.layout import Layout

# The pose as x, y, z, visibility; the pose and both hands as x, y, z; the pose, the face and both hands.
BODY_ROW_WIDTHS = (132, 258, 1662)
HAND_ROW_WIDTHS = (63, 126)  # one hand or two, with no body
MEDIAPIPE_LAYOUTS = {33: "mediapipe33", 75: "mediapipe-hands"}
_POSE_WIDTH = 132
_TWO_HANDS_WIDTH = 126
_FORMAT = "mediapipe-npy"


def unpack_mediapipe_rows(rows: Floats) -> Floats:
    """Reshape (frames, one of `BODY_ROW_WIDTHS`) to (frames, joints, 4), without the face."""
    pose = rows[:, :_POSE_WIDTH].reshape(len(rows), -1, 4)
    if rows.shape[1] == _POSE_WIDTH:
        return pose
    hands = rows[:, -_TWO_HANDS_WIDTH:].reshape(len(rows), -1, 3)
    return np.concatenate([pose, np.pad(hands, ((0, 0), (0, 0), (0, 1)), constant_values=1)], 1)


def parse_mediapipe_rows(
    rows: Floats, source: Path, expected_layout: Layout | None = None, stills: bool = False
) -> Clip:
    """Parse (frames, width), where width is one of MediaPipe's, or 2 to 4 numbers per joint of `expected_layout`."""
    frame_count, width = rows.shape
    expects_hands = expected_layout in (ONE_HAND_LAYOUT, TWO_HANDS_LAYOUT)
    if expects_hands and width in BODY_ROW_WIDTHS[1:]:  # extracted from a clip with the body, hands would lose their z
        return _build_unscored_clip(rows[:, -_TWO_HANDS_WIDTH:].reshape(frame_count, -1, 3), TWO_HANDS_LAYOUT, source)
    if width in BODY_ROW_WIDTHS:
        joints = unpack_mediapipe_rows(rows)
        return build_clip(joints[None], MEDIAPIPE_LAYOUTS[joints.shape[1]], _FORMAT, source)
    if expected_layout and not expects_hands and width / len(expected_layout.joints) in (2, 3, 4):
        return _build_unscored_clip(rows.reshape(frame_count, len(expected_layout.joints), -1), None, source)
    if expected_layout and not expects_hands and width == 2 * 3 * len(expected_layout.joints):  # two people in 3D
        return _build_unscored_clip(rows.reshape(frame_count, 2, -1, 3).swapaxes(0, 1), None, source)
    if expects_hands and width / HAND_JOINT_COUNT in (4, 8) and not np.nan_to_num(rows[:, 3::4]).any():
        # The fourth column is a visibility that was never set.
        return build_hand_clip(rows.reshape(frame_count, -1, HAND_JOINT_COUNT, 4)[..., :3], source, None, stills)
    if width in HAND_ROW_WIDTHS or (expects_hands and width / HAND_JOINT_COUNT in (2, 4)):
        points = rows.reshape(frame_count, -1, HAND_JOINT_COUNT, 3 if width in HAND_ROW_WIDTHS else 2)
        if points.shape[1] == 1:
            points = fix_coordinate_order(points[:, 0])[:, None]
        return build_hand_clip(points, source, None, stills)
    raise IncreharError(
        f"{source} has {width:,} numbers in a frame, but MediaPipe's have 63, 126, 132, 258 or 1,662. If they are "
        f"only the coordinates of each joint, name the joints with {Parameter('layout')}."
    )


def build_hand_clip(points: Floats, source: Path, sides: Floats | None, stills: bool) -> Clip:
    """Build a `hands42` clip, or a `hand21` clip from a single hand of unknown side.

    Args:
        points: (frames, 1 or 2 hands, 21, coordinates).
        source: The clip's name in messages.
        sides: (frames, hands), as `assign_hand_sides` takes them.
        stills: Frames are independent, so hands are not tracked across them.
    """
    if points.shape[1] == 1 and (sides is None or not sides.any()):
        return _build_unscored_clip(points[:, 0], ONE_HAND_LAYOUT, source)
    return _build_unscored_clip(assign_hand_sides(points, sides, stills), TWO_HANDS_LAYOUT, source)


def parse_mediapipe_frames(
    rows: Sequence[Floats], files: Sequence[Path], frames: Sequence[int], source: Path, config: ReadConfig
) -> Clip:
    """Parse `rows`, one from each of `files`, whose frame indices are `frames`.

    A row may be empty. In a clip of two hands with no body, a row may hold only one hand.
    """
    width = max(row.size for row in rows)
    valid_sizes = (0, width, width / 2 if width in (4 * HAND_JOINT_COUNT, _TWO_HANDS_WIDTH) else 0)
    for row, file in zip(rows, files, strict=True):
        if row.size not in valid_sizes:
            raise IncreharError(
                f"{file} holds {row.size:,} numbers, and another frame {width:,}. "
                "Save all frames of a clip with the same shape."
            )
    padded_rows = np.zeros((len(rows), width, 1), np.float32)
    for padded_row, row in zip(padded_rows, rows, strict=True):
        padded_row[: row.size, 0] = row.ravel()
    frame_rows = assign_tracks(padded_rows, frames, max(frames) + 1, source, ReadConfig())[0, ..., 0]
    return parse_mediapipe_rows(frame_rows, source, config.layout, config.stills)


def _build_unscored_clip(points: Floats, layout: Layout | None, source: Path) -> Clip:
    return replace(Clip.from_array(points, layout, source=str(source), check=False), format=_FORMAT)
