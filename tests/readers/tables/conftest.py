import pytest

from tests.readers.sample_data import format_table


@pytest.fixture
def write_csv(tmp_path):
    """A function that writes `header` and `rows` to a.csv, and returns its path."""

    def write_table(header, rows):
        (tmp_path / "a.csv").write_text(format_table(header, rows), encoding="utf-8")
        return tmp_path / "a.csv"

    return write_table
