"""Read delimited text from scripts and spreadsheets: detect the separator and the header, and normalise the rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO

from increhar.errors import IncreharError
from increhar.readers.parsing import MALFORMED_DOCUMENT_ERRORS
from increhar.readers.tables.columns import TableSchemaError

NUMBER_PATTERN = re.compile(r"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
NULL_STRINGS = ("", "nan", "na", "n/a", "#n/a", "none", "null")
SAMPLE_ROW_COUNT = 60  # the rows from which the schema is inferred
BLOCK_CHARACTERS = 1 << 19
MIN_COLUMNS = 4
_AXIS_PATTERNS = [re.compile(rf"(?i)(^|[^a-z]){axis}($|[^a-z])|{axis}$") for axis in "xy"]
_LIST_PATTERN = re.compile(r"\s*([\w.]*[\[({]|x:)")  # [1, 2], tensor([1, 2]), or MediaPipe's x: 1 y: 2
_WORD_CHARACTER_PATTERN = re.compile(r"\w")
_DEEPLABCUT_HEADER_LEVELS = ("individuals", "bodyparts", "coords")

NumberedRows = list[tuple[int, list[str]]]  # per row: the line number and the cells


class DelimitedReader:
    """Row access to a delimited table. `opener` opens its text, and `path` names it in errors.

    Attributes:
        separator: The detected cell separator.
        header: The column titles; empty if there is no header. A DeepLabCut title has one line per header level.
        sample_rows: The data rows among the first `SAMPLE_ROW_COUNT` rows, with one cell per column.
    """

    def __init__(self, path: Path, opener: Callable[[], IO[str]]) -> None:
        numbered_rows, self.separator = read_delimited_rows(path, MIN_COLUMNS, SAMPLE_ROW_COUNT, opener())
        rows = [row for _, row in numbered_rows]
        if (start := next((index for index, row in enumerate(rows) if not _is_preamble(row)), None)) is None:
            raise IncreharError(f"{path} contains no table of joints. Save one row per frame, with numeric columns.")
        if level_rows := [
            index
            for index, row in enumerate(rows[: start + 4])
            if row[0].strip().casefold() in _DEEPLABCUT_HEADER_LEVELS
        ]:
            titles = zip(*(rows[index][1:] for index in level_rows), strict=False)
            header = ["frame", *map("\n".join, titles)]
            start = level_rows[-1] + 1
        elif _is_header(rows[start]):  # NumPy writes the header as a comment.
            header = [rows[start][0].lstrip("# "), *rows[start][1:]][rows[start][0] == "#" :]
            start += 1
        else:  # A short header differs from a title line only in having one cell per column.
            header = rows[start - 1] if start and _count_used_cells(rows[start - 1]) == len(rows[start]) else []
        if not (lengths := list(map(len, rows[start:]))):
            raise IncreharError(f"{path} has a header and no rows. Remove it, or export it again.")
        modal_length = max(lengths, key=lengths.count)
        self._column_count = _count_used_cells(header) or max(
            _count_used_cells(row) for row in rows[start:] if len(row) == modal_length
        )
        self._path = path
        self._open = opener
        self._skipped_line_count = numbered_rows[start - 1][0] if start else 0
        self.header = header[: self._column_count]
        self.sample_rows = [
            self._normalise_row(row, line) for line, row in numbered_rows[start:] if not self._is_repeated_header(row)
        ]

    def iter_row_blocks(self, keep_empty_rows: bool) -> Iterator[tuple[Sequence[int], list[str]]]:
        """Yield the line numbers and the text lines of each block of rows. Every row has one cell per column.

        Args:
            keep_empty_rows: Keep rows of empty cells as missing frames, unless all of them are at the end of the
                file, where spreadsheets write them.
        """
        separator = self.separator
        empty_row = self.separator * (self._column_count - 1)
        line_count = self._skipped_line_count
        pending_empty_lines = list[int]()
        has_missing_frames = False
        header_line = separator.join(self.header)
        with self._open() as file:
            list(islice(file, line_count))
            while lines := file.readlines(BLOCK_CHARACTERS):
                has_trailing_separator = lines[0].count(separator) == self._column_count and '"' not in lines[0]
                trimmed = [line.replace(f"{separator}\n", "\n") for line in lines] if has_trailing_separator else lines
                text = "".join(trimmed)
                has_irregular_quotes = '"' in text and (' "' in text or '""' in text)
                is_irregular = (
                    pending_empty_lines
                    or has_irregular_quotes
                    or empty_row in text
                    or (header_line and header_line in text)
                )
                if not is_irregular and text.count(separator) == len(lines) * len(empty_row):
                    yield range(line_count + 1, (line_count := line_count + len(lines)) + 1), trimmed
                    continue
                line_numbers = []
                reader = csv.reader(chain(lines, file), delimiter=separator, skipinitialspace=True)
                writer = csv.writer(buffer := io.StringIO(), delimiter=separator)
                while reader.line_num < len(lines):
                    row = next(reader)
                    line = line_count + reader.line_num
                    if self._is_repeated_header(row):
                        continue
                    if _has_content(row):
                        writer.writerows([[""] * self._column_count] * len(pending_empty_lines))
                        writer.writerow(self._normalise_row(row, line))
                        line_numbers += [*pending_empty_lines, line]
                        has_missing_frames = has_missing_frames or bool(pending_empty_lines)
                        pending_empty_lines = []
                    elif keep_empty_rows and len(row) >= self._column_count:
                        pending_empty_lines.append(line)
                line_count += reader.line_num
                buffer.seek(0)
                yield line_numbers, buffer.readlines()
        if has_missing_frames:
            yield pending_empty_lines, [f"{empty_row}\n"] * len(pending_empty_lines)

    def _is_repeated_header(self, row: list[str]) -> bool:
        """A script that appends to a file may write the header on every run."""
        return row[: self._column_count] == self.header

    def _normalise_row(self, row: list[str], line: int) -> list[str]:
        row = row + [""] * self._column_count if len(row) < MIN_COLUMNS else row  # a frame without a detection
        if len(row) < self._column_count or _count_used_cells(row) > self._column_count:
            raise IncreharError(
                f"{self._path}, line {line}, has {_count_used_cells(row)} cells, and the table has "
                f"{self._column_count} columns. The row may be truncated, list a different number of hands or people, "
                "or use commas both as separators and as decimal marks. Write the same columns in every row."
            )
        return row[: self._column_count]


@contextmanager
def wrap_table_errors(path: Path, *library_errors: type[Exception]) -> Iterator[None]:
    """Convert schema errors, parse errors and `library_errors` to an `IncreharError` that names `path`."""
    parse_errors: tuple[type[Exception], ...] = (csv.Error, *MALFORMED_DOCUMENT_ERRORS, *library_errors)
    try:
        yield
    except TableSchemaError as error:
        raise IncreharError(f"{path} {error}.") from None
    except UnicodeError as error:
        raise IncreharError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except parse_errors as error:
        raise IncreharError(f"{path} cannot be read as a table ({str(error)[:120]}). Export it again.") from error


def read_delimited_rows(
    path: Path, min_columns: int, max_rows: int | None = None, file: IO[str] | None = None
) -> tuple[NumberedRows, str]:
    """Return the non-empty rows with their line numbers, and the detected separator.

    Args:
        path: The file to read.
        min_columns: The number of cells into which a separator must split a line.
        max_rows: The maximum number of rows to return; None for all.
        file: An open file to read, and close, instead of `path`.
    """
    with wrap_table_errors(path), file or path.open(encoding="utf-8-sig") as file:
        # A title or comment may contain another separator, so choose the first that occurs in a majority of the
        # leading lines, or else the most frequent one.
        text = re.sub('"[^"]*"', lambda quoted: quoted[0].replace("\n", ""), file.read(200_000))
        lines = [line for line in text.splitlines()[:30] if line.strip()]
        line_counts = {
            candidate: sum(line.count(candidate) >= min_columns - 1 or f'{candidate}"[' in line for line in lines)
            for candidate in ";\t|,"
        }
        separator = next(
            (candidate for candidate in line_counts if 2 * line_counts[candidate] > len(lines)),
            max(line_counts, key=line_counts.__getitem__),
        )
        separator = separator if 2 * line_counts[separator] >= min(len(lines), 4) else " "
        file.seek(0)
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        return list(islice(((reader.line_num, row) for row in reader if _has_content(row)), max_rows)), separator


def count_numbers(cell: str) -> int:
    """Return 1 if `cell` is a number, the length if it is a list of numbers, and 0 for other text."""
    # A Unicode minus sign is accepted here, so that the parser later rejects the cell with an error that quotes it.
    if NUMBER_PATTERN.fullmatch(cell.strip(" ()-\N{MINUS SIGN}").replace(",", ".")):
        return 1
    return count if _LIST_PATTERN.match(cell) and (count := len(NUMBER_PATTERN.findall(cell))) > 1 else 0


def _has_content(row: list[str]) -> bool:
    """Return whether `row` is more than empty cells or a line of dashes."""
    return any(_WORD_CHARACTER_PATTERN.search(cell) for cell in row)


def _count_used_cells(row: list[str]) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return next((length for length in range(len(row), 0, -1) if row[length - 1].strip()), 0)


def _is_preamble(row: list[str]) -> bool:
    """Return whether `row` is a title or a comment: it has few cells, or few numbers and no axis names."""
    number_count = sum(map(count_numbers, row))
    cell_count = sum(map(bool, row))
    is_text = row[0].startswith("#") or 2 * number_count <= cell_count < 20
    has_axis_names = all(any(pattern.search(cell.strip()) for cell in row) for pattern in _AXIS_PATTERNS)
    return max(number_count, cell_count) < MIN_COLUMNS or (is_text and not has_axis_names)


def _is_header(row: list[str]) -> bool:
    """Return whether `row` holds names, or the 0, 1, 2, ... that pandas writes for unnamed columns."""
    cells = [cell.strip() for cell in row if cell.strip().casefold() not in NULL_STRINGS]
    numbers = [cell for cell in cells if count_numbers(cell)]
    is_sequential = any(numbers == [str(start + index) for index in range(len(numbers))] for start in (0, 1))
    return bool(cells) and (is_sequential or 2 * sum(map(count_numbers, numbers)) < len(cells))
