"""Tables in long format, with one row per joint: map each row to a joint and a body."""

import re

import numpy as np
from numpy.typing import NDArray

from increhar.readers.frame_numbering import parse_clock_values
from increhar.readers.tables.columns import RIGHT_SIDE_PATTERN, JointColumns, TableSchemaError, identify_joints
from increhar.skeleton.joint_names import split_identifier
from increhar.skeleton.layout import MAX_JOINTS, Layout

BODY_PART_PATTERN = re.compile(r"(?i)(pose|body|face|left|right)(.?hand)?(.?landmarks?)?")
_COMMON_JOINT_COUNTS = (17, 18, 21, 25, 33, 42, 75)  # That many joints are more likely another tool's whole skeleton.
_HAND_PREFIXES = ("left hand ", "right hand ")

CellCodes = NDArray[np.int32]


def pivot_joint_rows(
    codes_by_role: dict[str, CellCodes],
    code_texts: list[str],
    channel_count: int,
    confidence_name: str | None,
    expected_layout: Layout | None,
    infer_layout: bool,
) -> tuple[JointColumns, NDArray[np.intp], CellCodes, CellCodes]:
    """Group the rows into bodies. Hands belong to the body of a pose; without a pose, each hand is a body.

    Args:
        codes_by_role: The dictionary-encoded metadata columns, each (rows,). Those that identify joints are removed.
        code_texts: The text of each code.
        channel_count: The values per joint: its coordinates and the confidence.
        confidence_name: See `identify_joints`.
        expected_layout: See `identify_joints`.
        infer_layout: See `identify_joints`.

    Returns:
        The joints; the first row of each body; each row's body index; and each row's joint index, or -1 to skip it.
    """
    if "joint" not in codes_by_role or not any(_decode_names(codes_by_role["joint"], code_texts).values()):
        raise TableSchemaError("has one row per joint, so it needs the columns frame and landmark, with values")
    joint_codes = codes_by_role.pop("joint")
    part_codes = codes_by_role.get("hand")
    part_names = {} if part_codes is None else _decode_names(part_codes, code_texts)
    if len(joint_names := _decode_names(joint_codes, code_texts)) > 2 * MAX_JOINTS:
        raise ValueError(f"it has {len(joint_names):,} joints")
    if is_holistic := any(re.search("pose|body", part_name) for part_name in part_names.values()):
        del codes_by_role["hand"]
    qualified_names: dict[int, dict[int, str]] = {}  # unique across parts, by part code and joint code
    for part_code, part_name in (part_names or {0: ""}).items():
        part_joints = (
            joint_names if part_codes is None else _decode_names(joint_codes[part_codes == part_code], code_texts)
        )
        is_hand = is_holistic and re.search("hand|left|right", part_name)
        prefix = _HAND_PREFIXES[bool(RIGHT_SIDE_PATTERN.search(part_name))] if is_hand else ""
        qualified_names[part_code] = {
            code: prefix + name
            for code, name in part_joints.items()
            if name and ("face" not in part_name or len(part_names) == 1)
        }
    names = [*dict.fromkeys(name for part_joints in qualified_names.values() for name in part_joints.values())]
    if is_holistic and any(" hand " in name for name in names):
        names = _add_missing_joints(names)
    numbers = list(map(str, range(len(expected_layout.joints) if expected_layout else 0)))
    if {"0"} <= {*names} < {*numbers} and len(names) not in _COMMON_JOINT_COUNTS and confidence_name != "visibility":
        names = numbers  # A joint that was never detected has no row.
    joints = identify_joints(
        names, np.arange(len(names))[:, None].repeat(channel_count, 1), confidence_name, expected_layout, infer_layout
    )
    joint_by_name = {names[index]: joint for joint, index in enumerate(joints.value_indices[:, 0]) if index >= 0}
    joint_indices = np.full(len(joint_codes), -1, np.int32)
    for part_code, part_joints in qualified_names.items():
        lookup = np.full(len(code_texts), -1, np.int32)
        lookup[[*part_joints]] = [joint_by_name.get(name, -1) for name in part_joints.values()]
        np.copyto(joint_indices, lookup[joint_codes], where=part_codes is None or part_codes == part_code)
    keys = [codes for role, codes in codes_by_role.items() if role not in ("row", "time")]
    # Some scripts read the clock for every row, so if the joints repeat in a fixed cycle, that delimits the bodies.
    cycle_count, remainder = divmod(len(joint_codes), len(joint_names))
    is_cyclic = not remainder and not np.diff(joint_codes.reshape(cycle_count, -1), axis=0).any()
    if "time" in codes_by_role and "frame" not in codes_by_role and not is_cyclic:
        keys += _build_time_keys(codes_by_role["time"], code_texts)
    return joints, *_group_rows_by_body(keys, joint_indices), joint_indices


def _build_time_keys(time_codes: CellCodes, code_texts: list[str]) -> list[CellCodes]:
    """Return `time_codes` without the changes that are too small to be a new frame, or [] if most rows change."""
    rows = np.flatnonzero(np.diff(time_codes, prepend=-1))
    if 2 * len(rows) > len(time_codes):
        return []
    times = parse_clock_values([code_texts[code] for code in time_codes[rows]])
    if times is not None and np.isfinite(intervals := np.abs(np.diff(times))).any():
        rows = rows[np.r_[True, ~(intervals < np.nanquantile(intervals, 0.75) / 10)]]
    return [time_codes[rows].repeat(np.diff(rows, append=len(time_codes)))]


def _add_missing_joints(names: list[str]) -> list[str]:
    """Complete `names` to MediaPipe's pose and hands, where a hand or some numbered joints were never detected."""
    pose = [name for name in names if " hand " not in name]
    left, right = ([name.partition(prefix)[2] for name in names if prefix in name] for prefix in _HAND_PREFIXES)
    all_names = []
    for prefix, part_joints, joint_count in zip(
        ("", *_HAND_PREFIXES), (pose, left or right, right or left), (33, 21, 21), strict=True
    ):
        numbers = list(map(str, range(joint_count)))
        all_names += [prefix + name for name in (numbers if {*part_joints} < {*numbers} else part_joints)]
    return all_names


def _decode_names(codes: CellCodes, code_texts: list[str]) -> dict[int, str]:
    """Return the normalised text of each code in `codes`. pandas may write the joint number 1 as 1.0."""
    used_codes = np.flatnonzero(np.bincount(codes)).tolist()
    return {code: " ".join(split_identifier(re.sub(r"[.,]0$", "", code_texts[code]))) for code in used_codes}


def _group_rows_by_body(keys: list[CellCodes], joint_indices: CellCodes) -> tuple[NDArray[np.intp], CellCodes]:
    """Return the first row of each body, and each row's body index.

    Rows with equal `keys` are one body. If a body then has a duplicate joint, it is split into consecutive bodies.
    """
    is_start = np.arange(len(joint_indices), dtype=np.int32) == 0
    is_used = joint_indices >= 0
    for codes in keys:
        is_start[1:] |= codes[1:] != codes[:-1]
    for merge_equal_keys in (True, False):
        first_rows = np.flatnonzero(is_start)
        run_indices = is_start.cumsum(dtype=np.int32) - 1
        body_indices = run_indices
        if merge_equal_keys and keys:
            _, first_runs, key_indices = np.unique(
                [codes[first_rows] for codes in keys], return_index=True, return_inverse=True, axis=1
            )
            first_rows, order = np.unique(first_rows[first_runs], return_inverse=True)
            body_indices = order[key_indices.ravel()].astype(np.int32)[run_indices]
        is_present = np.zeros((len(first_rows), joint_indices.max() + 2), bool)
        is_present[body_indices, joint_indices] = True
        if is_present[:, :-1].sum() == is_used.sum():
            return first_rows, body_indices
        is_start |= is_used & (joint_indices == joint_indices[is_start][run_indices])
    raise TableSchemaError("has a joint twice in one frame. Add a person or take column, or split the file")
