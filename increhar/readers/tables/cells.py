"""Read the cells of a text, Excel, TRC or Parquet table. Arrow parses only the requested columns, in blocks."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray
from python_calamine import CalamineError

from increhar.errors import IncreharError
from increhar.readers.tables.columns import LABEL_COLUMN_NAMES
from increhar.readers.tables.csv_conversion import convert_trc_to_csv, convert_workbook_to_csv
from increhar.readers.tables.delimited import (
    NULL_STRINGS,
    NUMBER_PATTERN,
    SAMPLE_ROW_COUNT,
    DelimitedReader,
    count_numbers,
)
from increhar.skeleton.arrays import Floats

MAX_TABLE_ROWS = 10_000_000
TABLE_READ_ERRORS = (pa.ArrowException, CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_UNITS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SPARSE_SELECTION_RATIO = 20  # table columns per requested column, above which `_extract_column` is used
_NULL_VARIANTS = [variant for text in NULL_STRINGS for variant in (text, text.upper(), text.title())]

ColumnBlocks = Iterator[tuple[Sequence[int], list[pa.Array]]]  # per block: line numbers, and one array per column


class TableReader:
    """Column access to the table at `path`. `format` is "parquet", "xlsx", "trc", or else it is delimited text.

    Attributes:
        header: The column titles; empty if the table has no header.
        sample_rows: The first `SAMPLE_ROW_COUNT` rows, as text.
        list_sizes: The numbers per cell, by column index, for the columns whose cells are lists.
        keep_empty_rows: Passed to `DelimitedReader.iter_row_blocks`.
        fps: The frame rate that the file declares, if any.
    """

    keep_empty_rows = False
    fps: float | None = None

    def __init__(self, path: Path, format: str | None) -> None:
        self.path = path
        self._text_reader = None
        if format == "parquet":
            from pyarrow.parquet import ParquetFile

            self._parquet = ParquetFile(path, pre_buffer=False, buffer_size=1 << 16)
            self.header = [
                field.name
                for field in self._parquet.schema_arrow
                if "binary" not in str(field.type) or field.name.casefold() in LABEL_COLUMN_NAMES
            ]
            row_count = self._parquet.metadata.num_rows
            batch = next(self._parquet.iter_batches(SAMPLE_ROW_COUNT, columns=self.header)) if row_count else None
            columns = [_cast_array(array, pa.string()).to_pylist() for array in batch.columns] if batch else []
            self.sample_rows = [list(map(str, row)) for row in zip(*columns, strict=True)]
        else:
            content = convert_workbook_to_csv(path) if format == "xlsx" else None
            if format == "trc":
                content, self.fps = convert_trc_to_csv(path)
            open_binary: Callable[[], IO[bytes]] = (
                (lambda: path.open("rb")) if content is None else partial(io.BytesIO, content)
            )
            self._text_reader = DelimitedReader(path, lambda: io.TextIOWrapper(open_binary(), "utf-8-sig"))
            self.header = self._text_reader.header
            self.sample_rows = self._text_reader.sample_rows
            with open_binary() as file:  # A cell takes at least one byte, so smaller files need no line count.
                may_exceed = path.stat().st_size > MAX_TABLE_ROWS * len(self.sample_rows[0])
                row_count = may_exceed and sum(block.count(b"\n") for block in iter(partial(file.read, 1 << 20), b""))
        if row_count > MAX_TABLE_ROWS:
            raise IncreharError(
                f"{path} has {row_count:,} rows, and the limit is {MAX_TABLE_ROWS:,}. Split it into clips."
            )
        self.list_sizes = self._find_list_columns()

    def get_sample_cells(self, column: int) -> list[str]:
        """Return the non-null cells of `column` in `sample_rows`."""
        return [
            row[column].strip() for row in self.sample_rows if row[column].strip("[]() ").casefold() not in NULL_STRINGS
        ]

    def is_numeric_column(self, column: int) -> bool:
        """Return whether at least half of the sample cells of `column` are single numbers."""
        cells = self.get_sample_cells(column)
        return 2 * sum(count_numbers(cell) == 1 for cell in cells) >= len(cells)

    def read_text_columns(self, columns: list[int]) -> tuple[NDArray[np.int32], NDArray[np.int32], list[str]]:
        """Read `columns` as dictionary-encoded text.

        Returns:
            The line numbers, (rows,); the cell codes, (columns, rows); and the text of each code.
        """
        blocks = [np.zeros((len(columns) + 1, 0), np.int32)]
        code_by_text = dict[str, int]()
        for lines, arrays in self._iter_column_blocks(columns, pa.string()):
            blocks.append(block := np.empty((len(columns) + 1, len(lines)), np.int32))
            block[0] = np.arange(lines.start, lines.stop) if isinstance(lines, range) else lines
            for row, array in zip(block[1:], arrays, strict=True):
                encoded = array.dictionary_encode("encode")
                texts = encoded.dictionary.to_pylist()
                codes = [
                    code_by_text.setdefault(normalize("NFC", text or "").strip(), len(code_by_text)) for text in texts
                ]
                row[:] = np.array(codes)[np.asarray(encoded.indices.to_tensor())]
        return (stacked := np.hstack(blocks))[0], stacked[1:], list(code_by_text)

    def iter_numeric_blocks(self, value_indices: NDArray[np.intp]) -> Iterator[tuple[slice, Floats]]:
        """Yield the row slice and the values, (rows, *value_indices.shape), of each block. An empty cell is NaN.

        Args:
            value_indices: Column indices or, if the table has list columns, indices into their concatenated numbers.
                `NAN_INDEX` (-2) selects NaN and `ONE_INDEX` (-1) selects 1.
        """
        columns = list(self.list_sizes) or np.unique(value_indices[value_indices >= 0]).tolist()
        row = 0
        if not self.list_sizes:
            value_indices = np.where(value_indices < 0, value_indices, np.searchsorted(columns, value_indices))
        for lines, arrays in self._iter_column_blocks(columns, pa.string() if self.list_sizes else pa.float32()):
            if self.list_sizes:
                sizes = self.list_sizes.values()
                parts = [self._parse_list_cells(cells, size, lines) for cells, size in zip(arrays, sizes, strict=True)]
            else:
                parts = [np.asarray(pa.record_batch(arrays, [""] * len(arrays)).to_tensor(null_to_nan=True))]
            values = np.hstack([*parts, np.tile(np.array([np.nan, 1], np.float32), (len(lines), 1))])
            yield slice(row, row := row + len(lines)), values[:, value_indices]

    def _find_list_columns(self) -> dict[int, int]:
        sizes = [_infer_list_size(cells) for cells in zip(*self.sample_rows, strict=True)]
        # A hand or joint may first be detected after the sample rows, so empty columns are scanned in full.
        empty_columns = [column for column in range(len(sizes)) if max(sizes) > 1 and not self.get_sample_cells(column)]
        for _, arrays in self._iter_column_blocks(empty_columns, pa.string()) if empty_columns else ():
            for column, array in zip(empty_columns, arrays, strict=True):
                sizes[column] = sizes[column] or _infer_list_size(map(str, array.to_pylist()))
        return {column: size for column, size in enumerate(sizes) if size > 1}

    def _parse_list_cells(self, cells: pa.Array, size: int, lines: Sequence[int]) -> Floats:
        lists = [NUMBER_PATTERN.findall(str(cell)) or ["nan"] * size for cell in cells.to_pylist()]
        if invalid_lines := [line for line, numbers in zip(lines, lists, strict=True) if len(numbers) != size]:
            raise IncreharError(
                f"{self.path}, line {invalid_lines[0]}, has a list whose length is not the expected {size}. Correct it."
            )
        return np.array(lists, np.float32)

    def _iter_column_blocks(self, columns: list[int], data_type: pa.DataType) -> ColumnBlocks:
        if self._text_reader is None:
            names = [self.header[column] for column in columns]
            line = 1
            for batch in self._parquet.iter_batches(2**18 // len(self.header), columns=names, use_threads=False):
                arrays = [_cast_array(array, data_type) for array in batch.columns]
                yield range(line, line := line + batch.num_rows), arrays
            pa.default_memory_pool().release_unused()
            return
        separator = self._text_reader.separator
        names = list(map(str, range(len(self.sample_rows[0]))))
        column_types = dict.fromkeys(map(str, columns), data_type)
        convert_options = pa.csv.ConvertOptions(
            column_types=column_types, include_columns=list(column_types), null_values=_NULL_VARIANTS
        )
        is_sparse_selection = data_type == pa.string() and len(names) > _SPARSE_SELECTION_RATIO * len(columns)
        for lines, rows in self._text_reader.iter_row_blocks(self.keep_empty_rows):
            if not (lines and columns):
                yield from [(lines, [])] * bool(lines)
                continue
            text = "".join(rows)
            block_names = names
            if is_sparse_selection and '"' not in text:
                cells = zip(*(_extract_column(rows, separator, column, len(names)) for column in columns), strict=True)
                text = "".join(f"{separator.join(row)}{separator}\n" for row in cells)
                block_names = [*map(str, columns), ""]
            if data_type == pa.float32():
                text = text.replace(", ", ",") if separator == "," else text.replace(",", ".")
            content = pa.py_buffer(text.encode())
            read_options = pa.csv.ReadOptions(column_names=block_names, use_threads=False, block_size=content.size + 1)
            parse_options = pa.csv.ParseOptions(delimiter=separator, newlines_in_values='"' in text)
            try:
                block = pa.csv.read_csv(content, read_options, parse_options, convert_options)
            except pa.ArrowInvalid as error:
                if not (match := re.search(r"Row #(\d+).*invalid value ('.{0,40})", str(error))):
                    raise
                invalid_cell = f"{self.path}, line {lines[int(match[1]) - 1]}: {match[2]}"
                raise IncreharError(f"{invalid_cell} is not a number. Correct it, or leave it empty.") from None
            yield lines, [column.chunk(0) for column in block.columns]


def _infer_list_size(cells: Iterable[str]) -> int:
    """Count the numbers in the first cell that is long enough to be a list."""
    return count_numbers(next((cell for cell in cells if len(cell) > 4), ""))


def _extract_column(rows: list[str], separator: str, column: int, column_count: int) -> list[str]:
    """Split each row from the end nearer to `column`. Arrow splits every cell, which takes several times as long."""
    if 2 * column < column_count:
        return [row.split(separator, column + 1)[column] for row in rows]
    return [row.rsplit(separator, column_count - column)[1].rstrip() for row in rows]


def _cast_array(array: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Cast a Parquet column to `data_type`, with timestamps and durations in seconds. Nested columns are unchanged."""
    if unit := getattr(array.type, "unit", None):
        counts = array.view(pa.int64() if array.type.bit_width == 64 else pa.int32())
        array = pa.array(counts.to_numpy(zero_copy_only=False) / _UNITS_PER_SECOND[unit])
    return array if pa.types.is_nested(array.type) else array.cast(data_type, False)
