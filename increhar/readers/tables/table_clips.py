"""Read clips from a table. The metadata columns are read before the joints, so that an oversized table fails early."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from increhar.errors import NoPersonError
from increhar.readers.frame_numbering import count_runs
from increhar.readers.options import ReadConfig
from increhar.readers.tables.cells import TABLE_READ_ERRORS, TableReader
from increhar.readers.tables.clip_splitter import ClipSplitter
from increhar.readers.tables.columns import (
    CONFIDENCE_COLUMN_NAMES,
    HANDEDNESS_LABELS,
    JOINT_COLUMN_NAMES,
    ONE_INDEX,
    ColumnRoles,
    JointColumns,
    TableSchemaError,
    ValueIndices,
    find_column_roles,
    normalise_column_name,
)
from increhar.readers.tables.delimited import wrap_table_errors
from increhar.readers.tables.long_format import BODY_PART_PATTERN, pivot_joint_rows
from increhar.readers.tables.wide_format import find_joint_columns
from increhar.skeleton.clip import Clip
from increhar.skeleton.hands import ONE_HAND_LAYOUT, fix_coordinate_order

MAX_TABLE_VALUES = 125_000_000
_FLOAT_PATTERN = re.compile(r"-?\d+[.,]\d+([eE][-+]\d+)?")
# A long table may have several x columns, in different units, and a wide table may have a bounding box's plain x.
_MIN_WIDE_X_COLUMNS = 5
_MIN_MILLIMETRE_EXTENT = 100


class _TableSchema(NamedTuple):
    roles: ColumnRoles
    value_indices: ValueIndices  # wide format: (people, joints, channels); long format: (channels,)
    joints: JointColumns | None  # None in long format, where the cells name the joints
    confidence_name: str | None = None  # of a long table


def read_table_clips(path: Path, config: ReadConfig, format: str | None) -> list[Clip]:
    """Read all clips in a table in wide format (one row per frame) or long format (one row per joint).

    Args:
        path: A delimited text, Excel, TRC or Parquet file.
        config: The expected layout, whether rows are stills, and which people to keep.
        format: `config.format` or the format that the suffix implies, or None for delimited text of any kind.
    """
    with wrap_table_errors(path, *TABLE_READ_ERRORS):
        if not (table := TableReader(path, format)).sample_rows:
            raise NoPersonError(path)
        clips = _parse_clips(table, _detect_schema(table, config, format), config, format)
    return [_infer_up_axis(clip.with_fps(table.fps) if table.fps else clip, config) for clip in clips]


def _infer_up_axis(clip: Clip, config: ReadConfig) -> Clip:
    """Motion capture has no fixed axes, so take the axis that best aligns with the body, from the legs to the neck.

    It is a TRC file, or MediaPipe's landmarks triangulated to millimetres, as FreeMoCap writes them.
    """
    if config.up or config.stills or not clip.layout:
        return clip
    is_triangulated = clip.layout.name.startswith("mediapipe") and clip.dimensions == 3
    if clip.format != "trc" and not (is_triangulated and (np.abs(clip.points) > _MIN_MILLIMETRE_EXTENT).any()):
        return clip
    points = np.ma.masked_invalid(np.where(clip.tracked_mask[..., None], clip.points, np.nan))
    top, bottom = (
        points[:, :, [index for index, name in enumerate(clip.layout.joints) if name.endswith(parts)]].mean((0, 1, 2))
        for parts in (("shoulder", "neck"), ("hip", "knee", "ankle"))
    )
    offsets = np.ma.filled(top - bottom, 0)[1:]
    axis = np.abs(offsets).argmax()
    return replace(clip, up="-" * int(offsets[axis] < 0) + "yz"[axis]) if offsets.any() else clip


def _detect_schema(table: TableReader, config: ReadConfig, format: str | None) -> _TableSchema:
    """Decide what each column holds, from the header and the sample rows."""
    titles = list(map(normalise_column_name, table.header))
    roles = find_column_roles(titles, table.is_numeric_column)
    roles = {role: column for role, column in roles.items() if column not in table.list_sizes}
    axis_columns = _find_long_format_axes(titles)
    if axis_columns or 2 * sum("x" in title.split("_") for title in titles) > sum(table.list_sizes.values()):
        table.list_sizes = {}  # The joints are in scalar columns, so the lists hold something else.
    if not axis_columns:
        people = find_joint_columns(table, roles, config.layout, format, config.stills)
        return _TableSchema(roles, np.stack([person.value_indices for person in people]), people[0])
    for column in sorted({*range(len(titles))} - {*roles.values()}, reverse=True):
        if any(map(BODY_PART_PATTERN.fullmatch, table.get_sample_cells(column)[:1])):
            roles["hand"] = column
    name = next((name for name in CONFIDENCE_COLUMN_NAMES if name in titles), None)
    return _TableSchema(roles, np.array([*axis_columns, titles.index(name) if name else ONE_INDEX]), None, name)


def _parse_clips(table: TableReader, schema: _TableSchema, config: ReadConfig, format: str | None) -> list[Clip]:
    roles, value_indices, joints, confidence_name = schema
    table.keep_empty_rows = not roles  # With metadata columns, a missing frame would still have its number or label.
    line_numbers, codes, code_texts = table.read_text_columns(list(roles.values()))
    codes_by_role = dict(zip(roles, codes, strict=True))
    person_count = len(value_indices) if joints else 1
    if joints:
        first_rows = np.arange(len(line_numbers)).repeat(person_count)
    else:
        joints, first_rows, body_indices, joint_indices = pivot_joint_rows(
            codes_by_role, code_texts, len(value_indices), confidence_name, config.layout, format != "csv"
        )
    cells_by_role = {
        role: np.array(code_texts, object)[role_codes[first_rows]].tolist()
        for role, role_codes in codes_by_role.items()
    }
    if person_count > 1:
        cells_by_role["person"] = [*map(str, range(person_count))] * len(line_numbers)
    if "label" in roles and not table.header:
        cells_by_role["label"] = list(map(_normalise_numeric_label, cells_by_role["label"]))
    if joints.layout == ONE_HAND_LAYOUT and _is_label_handedness(cells_by_role):
        cells_by_role["hand"] = cells_by_role.pop("label")
    line_numbers = line_numbers[first_rows]
    del codes, codes_by_role  # In a long table, these take as much memory as the joints.
    splitter = ClipSplitter(table.path, line_numbers, cells_by_role, config)
    if len(first_rows) * joints.value_indices.size > MAX_TABLE_VALUES:
        raise TableSchemaError(f"contains more than {MAX_TABLE_VALUES:,} numbers. Split it into clips")
    bodies = np.zeros((len(first_rows), *joints.value_indices.shape), np.float32)
    for rows, block in table.iter_numeric_blocks(value_indices):
        if schema.joints is None:
            is_used = joint_indices[rows] >= 0
            bodies[body_indices[rows][is_used], joint_indices[rows][is_used]] = block[is_used]
        else:
            bodies.reshape(-1, *value_indices.shape)[rows] = block
    if np.fmax.reduce(bodies[..., -1], None) == 0:  # The pose estimator reports no confidence.
        bodies[..., -1] = 1
    if bodies.shape[-1] == 4 and not (np.abs(bodies[..., 2]) > 0).any() and bodies[..., 0].any():  # z is unused.
        bodies = bodies[..., [0, 1, 3]]
    if joints.layout == ONE_HAND_LAYOUT:
        bodies[..., :-1] = fix_coordinate_order(bodies[..., :-1])
    return splitter.build_clips(bodies, joints, format or joints.format)


def _normalise_numeric_label(cell: str) -> str:
    """Convert 1.000e+00, which NumPy writes for the class 1, to "1"."""
    return f"{float(cell.replace(',', '.')):.15g}" if _FLOAT_PATTERN.fullmatch(cell) else cell


def _is_label_handedness(cells_by_role: dict[str, list[str]]) -> bool:
    """MediaPipe names the handedness "label". Unlike classes, its two values alternate within frames."""
    labels = cells_by_role.get("label", [])
    clock_cells = cells_by_role.get("frame") or cells_by_role.get("time", [])
    return {*labels} == HANDEDNESS_LABELS and count_runs(clock_cells) < len(clock_cells) < 4 * count_runs(labels)


def _find_long_format_axes(titles: list[str]) -> list[int]:
    """Return the indices of the x, y and z columns if the table is in long format, and otherwise []."""
    x_titles = [title for title in titles if "x" in title.split("_")]
    if len(x_titles) >= _MIN_WIDE_X_COLUMNS or not (
        "x" in x_titles or (x_titles and {*JOINT_COLUMN_NAMES} & {*titles})
    ):
        return []
    x_title = "x" if "x" in x_titles else x_titles[0]
    axis_titles = ["_".join(axis if word == "x" else word for word in x_title.split("_")) for axis in "xyz"]
    return [titles.index(title) for title in axis_titles if title in titles] if axis_titles[1] in titles else []
