"""Infer the schema of a table: the roles of its metadata columns, and its joints by name, number or count."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from increhar.errors import Parameter
from increhar.readers.formats.mediapipe import BODY_ROW_WIDTHS, MEDIAPIPE_LAYOUTS, unpack_mediapipe_rows
from increhar.readers.frame_numbering import make_natural_sort_key, split_last_number
from increhar.skeleton.joint_names import (
    KNOWN_JOINT_NAMES,
    match_layout_by_names,
    normalise_joint_name,
    split_identifier,
)
from increhar.skeleton.layout import Layout
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS

CONFIDENCE_COLUMN_NAMES = (
    "v", "vis", "visibility", "c", "conf", "confidence", "score", "s", "state", "likelihood", "prob",
)  # fmt: skip
# SimBA's confidence is "p". Beside another confidence, "p" is MediaPipe's presence.
CHANNEL_NAMES = ("x", "y", "z", "p", *CONFIDENCE_COLUMN_NAMES)
LABEL_COLUMN_NAMES = ("label", "action", "activity", "gesture", "sign", "exercise", "behaviour", "behavior", "class")
JOINT_COLUMN_NAMES = ("landmark", "lm", "joint", "keypoint", "kp", "point", "bodypart")
HANDEDNESS_LABELS = {"Left", "Right"}  # MediaPipe's spelling
LAYOUT_NAME_BY_JOINT_COUNT = MEDIAPIPE_LAYOUTS | {21: "hand21", 42: "hands42"}
IMAGE_FILE_PATTERN = re.compile(r"(?i)\.(jpe?g|jfif|png|bmp|webp|gif|tiff?|heic)$")
RIGHT_SIDE_PATTERN = re.compile(r"right|\br(h|hand)?\b")
NAN_INDEX = -2  # the value index that selects the constant NaN
ONE_INDEX = -1  # the value index that selects the constant 1

_BOX_POINT_NAMES = ("center", "centre", "min", "max")  # They are joints only if they have a confidence.
# Rows whose joints are x, y, z, and a tracking state or a visibility of 0.
_TRACKING_STATE_LAYOUT_BY_WIDTH = {100: "kinect-v2", 80: "kinect-v1", 84: "hand21"}
_FILE_COLUMN_NAMES = ("file", "filename", "path", "file_path", "video_path", "video_file")
# Normalised column names, in descending priority.
_COLUMN_NAMES_BY_ROLE = {
    "label": (
        *LABEL_COLUMN_NAMES,
        "labels",
        *(f"{name}_label" for name in LABEL_COLUMN_NAMES),
        "target",
        "category",
        "pose",
        "letter",
    ),
    "subject": ("subject", "participant", "performer", "signer", "actor"),
    "session": ("session",),
    "trial": ("trial",),
    "take": ("clip", "take", "sequence", "seq", "video", "vid", "sample", "recording", *_FILE_COLUMN_NAMES),
    "frame": ("frame", "image", "img", "image_path", "img_path", "image_file", "iter", "iteration"),
    "time": ("timestamp", "time_stamp", "time"),
    "person": ("person", "track", "body", "tracking"),
    "hand": ("handedness", "hand_label", "hand_type", "hand_side", "hand"),
    "joint": (*JOINT_COLUMN_NAMES, "name", "id", "index"),
    "row": ("", "unnamed_0", "index_level_0"),  # the pandas index
}
_IGNORED_SUFFIXES = ("id", "name", "number", "num", "no", "index", "idx", "order", "ms", "s", "sec", "seconds")

ValueIndices = NDArray[np.intp]
ColumnRoles = dict[str, int]  # column index by role


class TableSchemaError(Exception):
    """An unusable table. The message is the cause and the next step, without the leading path and the final period."""


@dataclass(frozen=True)
class JointColumns:
    """The location of one body's joints in a table row.

    Attributes:
        value_indices: Indices into the numbers of a row, (joints, coordinates + confidence).
        layout: The joint layout, if the table determines it.
        has_unordered_hands: The row has two hands, and no column name specifies their sides.
        has_tracking_state: The fourth value of each joint is a tracking state: 0, 1 or 2.
    """

    value_indices: ValueIndices
    layout: Layout | None
    has_unordered_hands: bool = False
    has_tracking_state: bool = False

    @property
    def format(self) -> str:
        """The name of the format that reads a text table with these columns."""
        if self.layout and self.layout.name.startswith(("mediapipe", "hand")):
            return "mediapipe-csv"
        return "kinect-csv" if self.has_tracking_state else "csv"


def normalise_column_name(title: str) -> str:
    """Return `title` in snake case, without a suffix such as `_id` or `_name`. A pose ID becomes "person"."""
    words = split_identifier(title)
    if words in (["pose", "id"], ["pose", "index"], ["pose", "idx"]):
        return "person"
    return "_".join(words[:-1] if words[1:] and words[-1] in _IGNORED_SUFFIXES else words) or title.strip()


def find_column_roles(titles: list[str], is_numeric: Callable[[int], bool]) -> ColumnRoles:
    """Assign roles to normalised `titles`. For the label, a column that is not `is_numeric(column)` is preferred."""
    roles = {}
    for role, names in _COLUMN_NAMES_BY_ROLE.items():
        if (best_name := next((name for name in names if name in titles), None)) is not None:
            candidates = [column for column, title in enumerate(titles) if title == best_name]
            roles[role] = min(candidates, key=is_numeric) if role == "label" else candidates[0]
    return roles


def is_metadata_column(title: str, stills: bool) -> bool:
    """Return whether `title` has a role. With `stills`, "name" has none, because that column may be the class."""
    name = normalise_column_name(title)
    return not (stills and name == "name") and any(name in names for names in _COLUMN_NAMES_BY_ROLE.values())


def identify_joints(
    names: list[str],
    value_indices: ValueIndices,
    confidence_name: str | None,
    expected_layout: Layout | None,
    infer_layout: bool,
) -> JointColumns:
    """Match named or numbered joints to a layout, and sort them into its order.

    Args:
        names: The joint names in the file.
        value_indices: One row per name, (names, coordinates + confidence).
        confidence_name: The file's term for the confidence, such as "visibility", if it has one.
        expected_layout: The layout of the user or the model, if any.
        infer_layout: Whether the joint count may determine the layout.
    """
    is_3d = value_indices.shape[1] == 4
    is_mediapipe = infer_layout and is_3d and confidence_name in (None, "v", "vis", "visibility")
    numbered_groups: dict[str, dict[int, int]] = {}  # the index in `names`, by stem and number
    for index in sorted(range(len(names)), key=lambda index: make_natural_sort_key(names[index])):
        if (parts := split_last_number(names[index]))[1] is not None:
            numbered_groups.setdefault(parts[0], {})[parts[1]] = index
    resolved_names = _resolve_holistic_names(names, numbered_groups)
    layout, matched_indices = match_layout_by_names(resolved_names, is_mediapipe, is_3d) or (None, [])
    index_by_key = {make_name_key(name): index for index, name in enumerate(names)}
    if (
        expected_layout
        and not (layout and {*expected_layout.joints} <= {*layout.joints})
        and {*map(make_name_key, expected_layout.joints)} <= index_by_key.keys()
    ):
        order = [index_by_key[make_name_key(joint)] for joint in expected_layout.joints]
        return JointColumns(value_indices[order], expected_layout)
    if layout:
        matched = set(matched_indices)
        if unknown := [name for index, name in enumerate(names) if index not in matched and "face" not in name]:
            logging.getLogger("increhar").warning(
                "Skipped joints that are not in layout %s: %.200s.", layout.name, ", ".join(unknown)
            )
        has_unordered_hands = layout.name == "hands42" and not any(map(RIGHT_SIDE_PATTERN.search, names))
        return JointColumns(value_indices[matched_indices], layout, has_unordered_hands)
    if list(map(len, numbered_groups.values())) != [len(names)]:
        return JointColumns(value_indices, None)
    (index_by_number,) = numbered_groups.values()
    min_number = min(index_by_number)
    max_number = max(index_by_number)
    is_complete = min_number <= 1 and max_number - min_number == len(index_by_number) - 1
    if (
        expected_layout
        and len(expected_layout.joints) == len(names)
        and expected_layout.name not in LAYOUT_NAME_BY_JOINT_COUNT.values()
    ):
        return JointColumns(value_indices[[*index_by_number.values()]], None)
    if is_mediapipe and confidence_name and len(names) != 21 and max_number < 33:  # Only visible joints were logged.
        expected_layout = BUILTIN_LAYOUTS["mediapipe33"]
        is_complete = False
    if not is_complete:
        if not (expected_layout and max_number < len(expected_layout.joints)):
            raise TableSchemaError(
                f"has only some of the joints up to number {max_number}. Pass {Parameter('layout')} with the layout "
                "that contains all of them, such as mediapipe33"
            )
        padded_indices = np.vstack([value_indices, np.full_like(value_indices[0], NAN_INDEX)])
        order = [index_by_number.get(number, -1) for number in range(len(expected_layout.joints))]
        return JointColumns(padded_indices[order], expected_layout)
    value_indices = value_indices[[*index_by_number.values()]]
    if is_mediapipe and len(names) in (501, 543):  # The 468 face landmarks follow the pose.
        value_indices = np.delete(value_indices, slice(33, 501), 0)
    return JointColumns(
        value_indices,
        BUILTIN_LAYOUTS.get(LAYOUT_NAME_BY_JOINT_COUNT.get(len(value_indices), "")) if infer_layout else None,
        len(value_indices) == 42,
    )


def find_named_joint_columns(
    header: dict[int, str], expected_layout: Layout | None, infer_layout: bool
) -> JointColumns | None:
    """Find columns such as `left_hip_x`, `x12` or `HeadX` in `header`, which maps column indices to titles.

    Returns None if fewer than two joints are named. `identify_joints` describes the other parameters.
    """
    joints: dict[str, dict[str, int]] = {}  # the column, by joint name and channel
    name_by_key = dict[str, str]()
    confidence_name = None
    for column, title in header.items():
        words = split_identifier(title)
        splits = (  # for a title without separators, such as lefthipx
            [words[0].removesuffix(channel), channel]
            for channel in CHANNEL_NAMES
            if len(words) == 1 and words[0].endswith(channel)
        )
        words = next((split for split in splits if normalise_joint_name(split[0]) in KNOWN_JOINT_NAMES), words)
        channel_index = next((index for index in (-1, 0, -2) if len(words) > 1 and words[index] in CHANNEL_NAMES), None)
        if channel_index is None:
            continue
        if channel_index == 0 and words[1].isdigit():  # x12_left is the joint "left 12".
            words.append(words.pop(1))
        channel = words.pop(channel_index)
        name = name_by_key.setdefault(make_name_key(" ".join(words)), " ".join(words))
        if channel in CONFIDENCE_COLUMN_NAMES:
            confidence_name = channel
            channel = "score"
        if joints.setdefault(name, {}).setdefault(channel, column) != column:
            raise TableSchemaError(f"has the column {title} twice. Remove one")
    box_points = {name for name in _BOX_POINT_NAMES if not joints.get(name, {}).keys() & {"p", "score"}}
    box_points -= {*map(make_name_key, expected_layout.joints if expected_layout else ())}
    box_points |= set() if "3" in joints or "0" in joints else {"1", "2"}  # x1, y1, x2, y2
    names = [name for name in joints if joints[name].keys() & {"x", "y"} and not ("box" in name or name in box_points)]
    if len(names) < 2:
        return None
    axes = "xyz" if any("z" in joints[name] for name in names) else "xy"
    if missing := [f"{axis} of {name}" for name in names for axis in axes if axis not in joints[name]]:
        raise TableSchemaError(f"has no column for {missing[0]}. Add it")
    value_indices = np.array(
        [[joints[name].get(key, joints[name].get("p", ONE_INDEX)) for key in (*axes, "score")] for name in names]
    )
    return identify_joints(names, value_indices, confidence_name, expected_layout, infer_layout)


def infer_joints_from_width(
    width: int, expected_layout: Layout | None, format: str | None = None, has_tracking_state: bool = False
) -> JointColumns | None:
    """Infer the joints of a row of `width` unnamed numbers. Return None if no layout fits.

    Args:
        width: The count of numbers in a row.
        expected_layout: The layout of the user or the model, if any.
        format: The format that the user named. With "csv", only `expected_layout` is considered.
        has_tracking_state: Every fourth number is 0, 1 or 2.
    """
    if width in _TRACKING_STATE_LAYOUT_BY_WIDTH and format != "csv" and (has_tracking_state or format == "kinect-csv"):
        layout = BUILTIN_LAYOUTS[_TRACKING_STATE_LAYOUT_BY_WIDTH[width]]
        return JointColumns(np.arange(width).reshape(-1, 4), layout, has_tracking_state=True)
    if format != "csv" and width in BODY_ROW_WIDTHS:
        value_indices = unpack_mediapipe_rows(np.arange(2, width + 2, dtype=np.float32)[None])[0].astype(np.intp) - 2
        return JointColumns(value_indices, BUILTIN_LAYOUTS[LAYOUT_NAME_BY_JOINT_COUNT[len(value_indices)]])
    builtin_layouts = [BUILTIN_LAYOUTS[name] for name in LAYOUT_NAME_BY_JOINT_COUNT.values() if format != "csv"]
    for layout in filter(None, [expected_layout, *builtin_layouts]):
        channel_count = width / len(layout.joints)
        if channel_count in (2, 3) or (channel_count == 4 and layout is expected_layout):
            value_indices = np.arange(width).reshape(len(layout.joints), -1)
            return JointColumns(
                np.pad(value_indices, ((0, 0), (0, int(channel_count < 4))), constant_values=NAN_INDEX),
                layout if layout.name in LAYOUT_NAME_BY_JOINT_COUNT.values() else None,
                layout.name == "hands42",
            )
    return None


def _resolve_holistic_names(names: list[str], numbered_groups: dict[str, dict[int, int]]) -> list[str]:
    """Replace names such as `pose 0` and `left hand 0`, in any order, with MediaPipe's joint names."""
    joints = BUILTIN_LAYOUTS["mediapipe-hands"].joints
    resolved_names = list(names)
    hands = [stem for stem, indices in numbered_groups.items() if len(indices) == 21]
    hands.sort(key=lambda stem: bool(RIGHT_SIDE_PATTERN.search(stem)))  # Hands without a side are left, then right.
    offsets = {stem: 54 if rank or RIGHT_SIDE_PATTERN.search(stem) else 33 for rank, stem in enumerate(hands)}
    for stem, indices in numbered_groups.items():
        if stem in offsets or (len(indices) == 33 and "nose" not in names):
            for index, joint in zip(indices.values(), joints[offsets.get(stem, 0) :], strict=False):
                resolved_names[index] = joint
    return resolved_names if "nose" in resolved_names or len(hands) == 2 else names


def make_name_key(name: str) -> str:
    """Return a key that ignores case and separators, so that `Rwrist` equals `R_Wrist`."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(split_identifier(name)) or name)
