"""Label files: tables with the start, the end and optionally the class of each take in one untrimmed recording."""

import csv
import io
import logging
import math
import re
from collections.abc import Iterable
from pathlib import Path

from increhar.errors import BadClipsError, IncreharError, Parameter
from increhar.readers.tables.columns import LABEL_COLUMN_NAMES
from increhar.readers.tables.delimited import SAMPLE_ROW_COUNT, NumberedRows, read_delimited_rows
from increhar.skeleton.clip import DEFAULT_FPS, Clip
from increhar.skeleton.joint_names import split_identifier
from increhar.skeleton.span import Span
from increhar_registry.atomic_files import write_atomically

MAX_LABEL_FILE_BYTES = 10_000_000
_START_WORDS = {"start", "begin", "from", "onset", "first"}
_END_WORDS = {"end", "stop", "to", "offset", "finish", "last"}
_EVENT_TYPES = {"START", "STOP", "POINT"}
_LABEL_NAMES = (*LABEL_COLUMN_NAMES, "name")
_IGNORED_COLUMN_NAMES = {"note", "notes", "comment", "comments", "take", "person", "subject", "duration", "length"}
_NON_UNIT_WORDS = {"time", "at", "in", "of", "timestamp", "h", "hh", "mm", "ss", *_LABEL_NAMES}
_SECONDS_PER_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("ms", "msec", "milliseconds"), 1e-3),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("frame", "frames"), 0),  # 0 marks frame indices, which need no conversion.
}
_TIME_PATTERN = re.compile(
    r"(?:(?:(\d{1,3}):)?(\d{1,4}):(?=[0-5]?\d(?!\d)))?(\d{1,12}(?:\.\d*)?(?:[eE][-+]?\d\d?)?|\.\d+) ?s?"
)
_FORMULA_PREFIX = "'*[-=+@]"


def read_label_file(path: Path, recording: Clip, read_labels: bool = False) -> list[Span]:
    """Return the spans that a label file lists, in frames. A file with only a header has none.

    Args:
        path: The label file. Times are seconds or h:mm:ss, unless the column titles name another unit.
        recording: Supplies the fps and the length. A span that ends up to one second after it is clamped.
        read_labels: Whether to read the label column. If False, every `Span.label` is None.

    Raises:
        BadClipsError: Lists every invalid row.
    """
    try:
        if path.stat().st_size > MAX_LABEL_FILE_BYTES:
            raise IncreharError(
                f"{path} is larger than {MAX_LABEL_FILE_BYTES:,} bytes. Pass a table of start and end times."
            )
        all_rows, separator = read_delimited_rows(path, 2)
    except OSError as error:
        raise IncreharError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    header, time_columns, rows = _parse_table(path, all_rows)
    label_column = _find_label_column(path, header, time_columns, rows) if read_labels else None
    seconds_per_unit = _parse_time_unit(path, [header[column] for column in time_columns])
    if rows and seconds_per_unit and not recording.fps:
        raise IncreharError(
            f"{path} lists times, and {recording.source} has no frame rate. Pass {Parameter('fps')} or, if the values "
            "are frame numbers, name the columns start_frame and end_frame."
        )
    spans = []
    problems = []
    for line, row in rows:
        location = f"{path}, line {line},"
        cells = [row[column] for column in time_columns]
        start, end = (
            _parse_frame_position(cell if separator == "," else cell.replace(",", "."), seconds_per_unit, recording)
            for cell in cells
        )
        if math.isnan(start + end):
            if not (row[0].startswith("#") and math.isnan(start) and math.isnan(end)):
                problems.append(
                    f"{location} has {cells[0][:30]!r} and {cells[1][:30]!r} for times. Write 12.5 or 1:02.5."
                )
        elif end <= start:
            problems.append(f"{location} ends before it starts. Put the start first, then the end.")
        elif round(start) >= recording.frame_count or end > recording.frame_count + (recording.fps or DEFAULT_FPS):
            duration = f"{recording.frame_count / recording.fps:.1f} s, " if recording.fps else ""
            problems.append(
                f"{location} is past the end of {recording.source} ({duration}{recording.frame_count:,} frames). "
                "If the values are frame numbers, name the columns start_frame and end_frame."
            )
        else:
            label = None if label_column is None else re.sub(f"^'(?={_FORMULA_PREFIX})", "", row[label_column]) or None
            spans.append(Span(round(start), min(max(round(end), round(start) + 1), recording.frame_count), label))
    if problems:
        raise BadClipsError(problems)
    return spans


def write_label_file(path: Path, spans: Iterable[Span]) -> None:
    """Write `spans` to `path` as CSV, in frames.

    A label that a spreadsheet would evaluate as a formula is escaped with an apostrophe; `read_label_file` removes it.
    """
    rows = [(span.start, span.end, re.sub(f"^(?={_FORMULA_PREFIX})", "'", span.label or "")) for span in spans]
    csv.writer(buffer := io.StringIO()).writerows([("start_frame", "end_frame", "label"), *rows])
    write_atomically(path, buffer.getvalue().encode("utf-8-sig"))


def is_label_file(path: Path) -> bool:
    """Return whether `path` starts like a label file. A .txt file needs a header, because notes contain numbers too."""
    try:
        header, _, _ = _parse_table(path, read_delimited_rows(path, 2, SAMPLE_ROW_COUNT)[0])
    except (IncreharError, OSError):
        return False
    has_joints = {"x", "y"} <= {word for title in header for word in split_identifier(title)}
    return not has_joints and (path.suffix.casefold() != ".txt" or "" not in header)


def _parse_table(path: Path, rows: NumberedRows) -> tuple[list[str], list[int], NumberedRows]:
    """Return the header, the indices of the start and end columns, and the data rows, padded to the header's length."""
    rows = [(line, [cell.strip() for cell in row]) for line, row in rows]
    rows = _pair_event_rows(path, rows) or rows
    for index, (_, row) in enumerate(rows):
        start_columns, end_columns = (
            [column for column, cell in enumerate(row) if words & set(split_identifier(cell))]
            for words in (_START_WORDS, _END_WORDS)
        )
        time_columns = [column for column, cell in enumerate(row) if _TIME_PATTERN.fullmatch(cell.replace(",", "."))]
        if len(time_columns) >= 2:
            # Under an unrecognised header, the columns may hold a duration or use another unit.
            if len(time_columns) > 2 or (index and sum(map(bool, rows[index - 1][1])) == sum(map(bool, row))):
                break
            header = ["" if column in time_columns or not cell else "label" for column, cell in enumerate(row)]
            data_rows = rows[index:]
        elif start_columns and end_columns and start_columns[0] != end_columns[0]:
            header = row
            # BORIS has "Time offset (s)" before "Stop (s)".
            time_columns = [start_columns[0], min(end_columns, key=lambda column: "offset" in row[column].casefold())]
            data_rows = rows[index + 1 :]
        else:
            continue
        if long_lines := [
            line for line, cells in data_rows if any(cells[len(header) :]) and not cells[0].startswith("#")
        ]:
            raise IncreharError(
                f"{path}, line {long_lines[0]}, has more cells than the table has columns. Write numbers as 12.5."
            )
        return header, time_columns, [(line, cells + [""] * (len(header) - len(cells))) for line, cells in data_rows]
    raise IncreharError(f"{path} does not specify which columns hold the times. Add the header start,end.")


def _pair_event_rows(path: Path, rows: NumberedRows) -> NumberedRows:
    """Convert BORIS's START and STOP rows to a header and one row per span. Return [] for any other table."""
    index = next((index for index, (_, row) in enumerate(rows) if _EVENT_TYPES & {*map(str.upper, row)}), 0)
    titles = ["_".join(split_identifier(title)).removesuffix("_s") for title in rows[index - 1][1]] if index else []
    if "time" not in titles or len(_EVENT_TYPES & {*map(str.upper, rows[index][1])}) > 1:
        return []
    spans = [(rows[index - 1][0], ["start", "end", "label", "recording"])]
    open_spans: dict[tuple[str, ...], list[str]] = {}
    for line, row in rows[index:]:
        cells = dict(zip(titles, row, strict=False))
        label = next((cells[name] for name in _LABEL_NAMES if name in cells), "")
        key = (label, cells.get("observation_id", ""), cells.get("subject", ""))
        if "START" in map(str.upper, row):
            open_spans[key] = [cells.get("time", ""), "no STOP", *key[:2]]
            spans.append((line, open_spans[key]))
        elif "STOP" in map(str.upper, row):
            if key not in open_spans:
                raise IncreharError(f"{path}, line {line}, has a STOP of {label!r} without a START. Add one.")
            open_spans.pop(key)[1] = cells.get("time", "")
        else:
            logging.getLogger("increhar").warning("Skipped %s, line %d: a point event has no duration.", path, line)
    return spans


def _find_label_column(path: Path, header: list[str], time_columns: list[int], rows: NumberedRows) -> int | None:
    other_titles = {
        column: "_".join(split_identifier(title)) for column, title in enumerate(header) if column not in time_columns
    }
    for name in _LABEL_NAMES:
        if len(matches := [column for column, title in other_titles.items() if title in (name, f"{name}_name")]) == 1:
            del other_titles[label_column := matches[0]]
            break
    else:
        label_column = None
    for column, title in other_titles.items():
        is_varying = len({row[column] for _, row in rows if row[column] and not row[0].startswith("#")}) > 1
        is_source = bool({"file", "filename", "video", "recording"} & set(title.split("_")))
        if is_varying and (is_source or (label_column is None and title and title not in _IGNORED_COLUMN_NAMES)):
            raise IncreharError(
                f"{path} has a column {header[column]!r} that differs between takes. If it holds their classes, "
                "rename it to label; if it holds comments, to notes. All takes must be from one recording."
            )
    return label_column


def _parse_time_unit(path: Path, titles: list[str]) -> float:
    """Return the seconds per unit that the start and end `titles` name, or 0 for frames."""
    unit_words = [set(split_identifier(title)) - _START_WORDS - _END_WORDS - _NON_UNIT_WORDS for title in titles]
    units = [
        min((_SECONDS_PER_UNIT[word] for word in words if word in _SECONDS_PER_UNIT), default=1) for words in unit_words
    ]
    if units[0] != units[1] or set.union(*unit_words) - _SECONDS_PER_UNIT.keys():
        raise IncreharError(
            f"{path} has the columns {titles[0]!r} and {titles[1]!r}, which do not share one known unit. Name them "
            "start and end for seconds, start_ms and end_ms, or start_frame and end_frame."
        )
    return units[0]


def _parse_frame_position(cell: str, seconds_per_unit: float, recording: Clip) -> float:
    """Convert `cell` to a fractional frame index, or to NaN if it is not a valid time."""
    if not (match := _TIME_PATTERN.fullmatch(cell)) or (match[2] and not seconds_per_unit):
        return math.nan
    value = 3600 * float(match[1] or 0) + 60 * float(match[2] or 0) + float(match[3])
    return value * (1 if match[2] else seconds_per_unit) * (recording.fps or 0) if seconds_per_unit else value
