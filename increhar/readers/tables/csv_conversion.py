"""Convert Excel workbooks and TRC marker files to CSV with the same line numbers, so that one parser reads them all."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

from python_calamine import CalamineWorkbook, SheetTypeEnum

from increhar.readers.tables.columns import TableSchemaError
from increhar.readers.tables.delimited import MIN_COLUMNS

MAX_WORKBOOK_BYTES = 100_000_000  # uncompressed
MAX_SHEET_CELLS = 10_000_000  # calamine allocates the whole rectangle around the non-empty cells.
_NON_EMPTY_CELL_PATTERN = re.compile(rb'c r="([A-Z]+)(\d+)"[^>/]*>(?!</)')
# calamine reads these as empty cells. The cached value of a formula of type "str" may be the empty string.
_UNCACHED_FORMULA_PATTERN = re.compile(rb'c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?!<v>[^<])')


def convert_workbook_to_csv(path: Path) -> bytes:
    """Return the only sheet of `path` that has a table."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise TableSchemaError(f"exceeds {MAX_WORKBOOK_BYTES:,} bytes uncompressed. Save it as CSV or Parquet")
        for name in archive.namelist():
            _validate_sheet_xml(archive.read(name))
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    if len(sheets := [sheet for sheet in sheets if sheet.width >= MIN_COLUMNS]) > 1:
        raise TableSchemaError(f"has {len(sheets)} sheets with tables. Save each sheet as a separate file")
    rows = (row for sheet in sheets for row in sheet.iter_rows(preserve_errors=True))
    return _format_csv(  # calamine reads integers as floats.
        [str(cell).removesuffix(".0") if isinstance(cell, float) else getattr(cell, "value", cell) for cell in row]
        for row in rows
    )


def convert_trc_to_csv(path: Path) -> tuple[bytes, float]:
    """Return the times and markers of `path`, and its `DataRate`. Frame numbers are omitted, as they start at 1."""
    lines = path.read_text("utf-8-sig").splitlines()
    if len(lines) < 5 or not lines[3].casefold().startswith("frame"):
        raise TableSchemaError("has no Frame#, Time and marker names in line 4. Export it as TRC again")
    rows = [line.split("\t" if "\t" in line.strip() else None)[1:] for line in lines]
    markers = [name.rpartition(":")[2] for name in rows[3][1:] if name.strip()]  # without the subject's prefix
    header = ["time", *(f"{marker} {axis}" for marker in markers for axis in "xyz")]
    # Some tools omit the cells of occluded markers at the end of a row.
    data_rows = (row + [""] * ((len(header) - len(row)) // 3 * 3) for row in rows[5:])
    return _format_csv([[], [], [], [], header, *data_rows]), float(lines[2].split()[0].replace(",", "."))


def _validate_sheet_xml(xml: bytes) -> None:
    if formula := _UNCACHED_FORMULA_PATTERN.search(xml):
        raise TableSchemaError(
            f"has formulas with no saved values, such as cell {formula[1].decode()}. Open it in a spreadsheet program "
            "and save it"
        )
    cells = _NON_EMPTY_CELL_PATTERN.findall(xml) or [(b"A", b"1")]
    last_column = max({column.rjust(3, b"@") for column, _ in cells})
    column_count = sum((letter - ord("@")) * 26**power for power, letter in enumerate(last_column[::-1]))
    if column_count * (row_count := max(int(row) for _, row in cells)) > MAX_SHEET_CELLS:
        raise TableSchemaError(
            f"spans {row_count:,} rows and {column_count:,} columns, and the limit is {MAX_SHEET_CELLS:,} cells. "
            "Delete the cells outside the table, or save it as CSV"
        )


def _format_csv(rows: Iterable[Iterable[object]]) -> bytes:
    csv.writer(buffer := io.StringIO(), delimiter=";").writerows(rows)
    return buffer.getvalue().encode()
