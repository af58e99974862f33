"""Tables in wide format, with one row per frame: find the columns of each person's joints."""

import re
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from increhar.errors import Parameter
from increhar.readers.tables.cells import TableReader
from increhar.readers.tables.columns import (
    CHANNEL_NAMES,
    HANDEDNESS_LABELS,
    IMAGE_FILE_PATTERN,
    NAN_INDEX,
    ONE_INDEX,
    ColumnRoles,
    JointColumns,
    TableSchemaError,
    find_named_joint_columns,
    identify_joints,
    infer_joints_from_width,
    is_metadata_column,
    make_name_key,
)
from increhar.readers.tables.delimited import NUMBER_PATTERN
from increhar.skeleton.joint_names import split_identifier
from increhar.skeleton.layout import Layout

_HOLISTIC_PARTS = ("pose", "face", "left", "right")  # in MediaPipe's order
_CONFIDENCE_TITLE_PATTERN = re.compile(r"(?i)score|conf|visib")
# person 1 nose x, or nose 1 x
_PERSON_NUMBER_PATTERN = re.compile(r"(?:(\D+ )(?=\d+ \w+$)|[a-z]+ )(\d+) (\D+)")

ColumnValues = NDArray[np.float64]


def find_joint_columns(
    table: TableReader, roles: ColumnRoles, expected_layout: Layout | None, format: str | None, stills: bool
) -> list[JointColumns]:
    """Return the joint columns of each person in a row. DeepLabCut and SimBA tables may have several.

    Args:
        table: A table in wide format.
        roles: The roles from the header. Updated in place with the roles that are inferred from cell values.
        expected_layout: The layout of the user or the model, if any.
        format: The format name, or None. With "csv", the joint count does not determine the layout.
        stills: Whether each row is a separate sample.
    """
    headers = [] if table.list_sizes else _split_header_by_person(table.header, expected_layout)
    people = [
        joints for header in headers if (joints := find_named_joint_columns(header, expected_layout, format != "csv"))
    ]
    unassigned_columns = [
        column
        for column in range(len(table.sample_rows[0]))
        if column not in table.list_sizes and not (table.header and is_metadata_column(table.header[column], stills))
    ]
    text_columns = [column for column in unassigned_columns if not table.is_numeric_column(column)]
    numeric_columns = [column for column in unassigned_columns if column not in text_columns]
    if stills or not people:
        _assign_text_roles(table, text_columns, roles, stills)
    if not people:
        joints = (
            _find_list_joints(table, expected_layout, format)
            if table.list_sizes
            else _find_unnamed_joints(table, numeric_columns, roles, expected_layout, format)
        )
        if not joints:
            raise TableSchemaError(
                f"has {sum(table.list_sizes.values()) or len(numeric_columns)} numbers in a row, and no column names "
                "that identify the joints. Write one row per frame, and name the columns like left_hip_x or pass "
                f"{Parameter('layout')} with the layout that lists the joints in order"
            )
        people = [joints]
    if "label" not in roles and roles.get("hand") in text_columns:  # Left and Right may also be classes.
        roles["label"] = roles.pop("hand")
    if stills and "label" not in roles:
        used_columns = set() if table.list_sizes else {*people[0].value_indices.flat}
        unused_columns = [column for column in numeric_columns if column not in used_columns]
        if (
            unused_columns in ([0], [len(table.sample_rows[0]) - 1])
            and _infer_numeric_role(_parse_sample_values(table, unused_columns[0])) == "label"
        ):
            roles["label"] = unused_columns[0]
    if roles.get("joint") == roles.get("label"):
        roles.pop("joint", None)
    return [person for person in people if person.value_indices.shape == people[0].value_indices.shape]


def _split_header_by_person(header: list[str], expected_layout: Layout | None) -> list[dict[int, str]]:
    """Return each person's titles by column. People are DeepLabCut's individuals, or a number in every joint's name."""
    by_individual: dict[tuple[str, ...], dict[int, str]] = {}
    by_number: dict[str, dict[int, str]] = {}
    for column, levels in enumerate(title.split("\n") for title in header):
        by_individual.setdefault(tuple(levels[:-2]), {})[column] = title = " ".join(levels[-2:])
        if (words := split_identifier(title))[1:] and words[-1] in CHANNEL_NAMES:
            match = _PERSON_NUMBER_PATTERN.fullmatch(" ".join(words))
            if match or words[-1] == "x":
                by_number.setdefault(match[2] if match else "", {})[column] = (
                    f"{match[1] or ''}{match[3]}" if match else ""
                )
    # Numbered joints, as in `left_hand_0_x`, have many numbers with few titles each.
    title_sets = {frozenset(titles.values()) for titles in by_number.values()}
    has_people = len(title_sets) == 1 and len(min(title_sets)) > max(4, 2 * len(by_number))
    is_in_layout = expected_layout and make_name_key(f"{expected_layout.joints[0]} x") in map(make_name_key, header)
    return [*(by_number if has_people and not is_in_layout and len(by_individual) == 1 else by_individual).values()]


def _assign_text_roles(table: TableReader, columns: list[int], roles: ColumnRoles, stills: bool) -> None:
    """A text column is the label if its values repeat or, with `stills`, if it is the only one. Others name frames."""
    cells = {column: table.get_sample_cells(column) for column in columns}
    if side_columns := [column for column in columns if {*cells[column]} <= HANDEDNESS_LABELS]:
        roles.setdefault("hand", side_columns[0])
    candidates = [
        column for column in columns if column not in side_columns and not IMAGE_FILE_PATTERN.search(cells[column][0])
    ]
    repeating_columns = [column for column in candidates if 2 * len({*cells[column]}) <= len(cells[column])]
    label_columns = repeating_columns or candidates * stills
    if "label" not in roles and label_columns:
        roles["label"] = _require_single_label_column(label_columns)
    if frame_columns := [column for column in columns if column not in (*label_columns, *side_columns)]:
        roles.setdefault("frame", frame_columns[0])


def _require_single_label_column(columns: list[int]) -> int:
    if columns[1:]:
        raise TableSchemaError(
            f"may have its classes in column {columns[0] + 1} or {columns[1] + 1}. Add a header that names the class "
            "column label"
        )
    return columns[0]


def _find_list_joints(table: TableReader, expected_layout: Layout | None, format: str | None) -> JointColumns | None:
    """Find the joints in list cells, each of which holds one joint or many."""
    offsets = np.cumsum([0, *table.list_sizes.values()])
    indices_by_column = {
        column: np.arange(*bounds) for column, bounds in zip(table.list_sizes, pairwise(offsets), strict=True)
    }
    titles = {column: table.header[column] if table.header else str(column) for column in indices_by_column}
    confidence_indices = [
        indices_by_column.pop(column) for column in titles if _CONFIDENCE_TITLE_PATTERN.search(titles[column])
    ]
    indices_by_column = {
        column: indices for column, indices in indices_by_column.items() if "box" not in titles[column].casefold()
    }
    if not indices_by_column:
        return None
    if len(sizes := {*map(len, indices_by_column.values())}) == 1 and max(sizes) <= 4:
        value_indices = np.array([*indices_by_column.values()])
        starts_with_joint_index = all(
            NUMBER_PATTERN.findall(cell)[:1] == [str(joint)]
            for joint, column in enumerate(indices_by_column)
            for cell in table.get_sample_cells(column)
        )
        value_indices = np.c_[value_indices[:, int(starts_with_joint_index) :], [NAN_INDEX] * len(indices_by_column)]
        names = [titles[column] for column in indices_by_column]
        return identify_joints(names, value_indices[:, :4], None, expected_layout, format != "csv")
    part_ranks = {
        column: next((rank for rank, part in enumerate(_HOLISTIC_PARTS) if part in titles[column].casefold()), 0)
        for column in indices_by_column
    }
    ordered_indices = np.concatenate(
        [indices_by_column[column] for column in sorted(indices_by_column, key=part_ranks.__getitem__)]
    )
    if not (joints := infer_joints_from_width(len(ordered_indices), expected_layout, format)):
        return None
    value_indices = np.array([*ordered_indices, NAN_INDEX, ONE_INDEX])[joints.value_indices]
    if confidence_indices and len(confidence_indices[0]) == len(value_indices):
        value_indices[:, -1] = confidence_indices[0]
    return replace(joints, value_indices=value_indices)


def _find_unnamed_joints(
    table: TableReader, columns: list[int], roles: ColumnRoles, expected_layout: Layout | None, format: str | None
) -> JointColumns | None:
    """Find the joints by the count of `columns`. Those at either end may be frame numbers, timestamps or class IDs."""
    get_values = cache(partial(_parse_sample_values, table))
    for leading_count, trailing_count in ((0, 0), (1, 0), (0, 1), (1, 1), (2, 0)):
        joint_columns = columns[leading_count : len(columns) - trailing_count]
        outer_roles = {
            column: _infer_numeric_role(get_values(column))
            for column in columns[:leading_count] + columns[len(columns) - trailing_count :]
        }
        has_tracking_state = all(np.isin(get_values(column), (0, 1, 2)).all() for column in joint_columns[3::4])
        if all(outer_roles.values()) and (
            joints := infer_joints_from_width(len(joint_columns), expected_layout, format, has_tracking_state)
        ):
            if (leading_count, trailing_count) == (1, 0) and _is_label_last(
                [*map(get_values, columns)], joints.value_indices.shape[1] - 1
            ):
                continue
            if joints.value_indices.shape[1] == 3 and _has_xyz_triples([*map(get_values, joint_columns)]):
                raise TableSchemaError(
                    f"has {len(joint_columns)} numbers in a row, which look like x, y, z of {len(joint_columns) // 3} "
                    f"joints. Pass {Parameter('layout')} with a layout of those joints or, for some of MediaPipe's, "
                    f"add a header such as x11,y11,z11,x12,... and pass {Parameter('layout', 'mediapipe33')}"
                )
            if "label" not in roles and (
                label_columns := [column for column in outer_roles if outer_roles[column] == "label"]
            ):
                roles["label"] = _require_single_label_column(label_columns)
            roles |= {role: column for column, role in outer_roles.items() if role not in roles}
            return replace(joints, value_indices=np.array([*joint_columns, NAN_INDEX, ONE_INDEX])[joints.value_indices])
    return None


def _has_xyz_triples(columns: list[ColumnValues]) -> bool:
    """Return whether values 3 columns apart are much more similar than values 2 apart, as those of one axis are."""
    means = np.array([column.mean() for column in columns if len(column)])
    if len(means) != len(columns) or len(means) % 3:
        return False
    return bool(np.median(np.abs(means[3:] - means[:-3])) < 0.5 * np.median(np.abs(means[2:] - means[:-2])))


def _is_label_last(columns: list[ColumnValues], dimensions: int) -> bool:
    """Return whether the integers in the first column are coordinates and those in the last column are not.

    Integer coordinates are either a wrist at the origin or pixels.
    """
    first = columns[0]
    last = columns[-1]
    is_at_origin = [column.any() for column in columns[: dimensions + 1]] == [False] * dimensions + [True]
    is_in_pixels = (
        (_infer_numeric_role(first), _infer_numeric_role(last)) == ("label", "label")
        and columns[-2].any()
        and (last >= 0).all()
    )
    return bool(is_at_origin and _infer_numeric_role(last)) or bool(
        is_in_pixels and last.max(initial=0) < first.min(initial=np.inf)
    )


def _parse_sample_values(table: TableReader, column: int) -> ColumnValues:
    return np.array(
        [
            float(match[0])
            for cell in table.get_sample_cells(column)
            if (match := NUMBER_PATTERN.search(cell.replace(",", ".")))
        ]
    )


def _infer_numeric_role(values: ColumnValues) -> str:
    """Return "row" if `values` strictly increase; for integers, "frame" or "label"; and otherwise ""."""
    if len(differences := np.diff(values)) and (differences > 0).all():
        return "row"
    is_counter = (differences > 0).sum() > max(len(differences) / 3, 2 * int((differences < 0).sum()))
    return "" if (values % 1).any() else "frame" if is_counter else "label"
