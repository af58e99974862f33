"""Print results to stdout and messages to stderr. User text is never interpreted as markup or control codes."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from increhar.shell_syntax import format_for_shell
from increhar.training.distributed import read_torchrun_ranks

if TYPE_CHECKING:
    from rich.console import Console


_MIN_PROGRESS_ITEMS = 50
_MESSAGE_KEYS = ("notes", "skipped")  # JSON keys that hold library messages; other keys may hold user text
_CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class UniqueWarningHandler(logging.Handler):
    """Prints each distinct warning of the library once."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._printed_messages: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._printed_messages and read_torchrun_ranks().is_leader:
            self._printed_messages.add(text)
            print_stderr(text, style="yellow")


def print_stdout(text: str = "", style: str | None = None) -> None:
    set_status_line("")
    _create_console(stderr=False).print(_escape_control_characters(text), style=style, soft_wrap=True)


def print_stderr(text: str, style: str | None = None) -> None:
    """Print a message, with its references to parameters and commands in command-line syntax."""
    set_status_line("")
    _create_console(stderr=True).print(_escape_control_characters(format_for_shell(text)), style=style, soft_wrap=True)


def set_status_line(text: str) -> None:
    """Write `text` on the terminal's last line, where the next status or message overwrites it."""
    if sys.stderr.isatty():
        from rich.control import Control
        from rich.segment import ControlType

        console = _create_console(stderr=True)
        console.control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2)))
        console.print(
            _escape_control_characters(text).replace("\n", " "), style="cyan", end="", no_wrap=True, overflow="ellipsis"
        )


def print_json(document: object) -> None:
    """Print `document` as one line of JSON. Dataclasses become objects."""
    print(json.dumps(_format_messages(document) if isinstance(document, dict) else document, default=_encode_object))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], numeric_columns: Sequence[str] = ()) -> None:
    """Print a table to stdout. The headers in `numeric_columns` are right-aligned."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    rich_table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        rich_table.add_column(header, justify="right" if header in numeric_columns else "left", overflow="fold")
    for row in rows:
        rich_table.add_row(*(Text(_escape_control_characters(str(cell)).replace("\n", "\\n")) for cell in row))
    _create_console(stderr=False).print(rich_table)


def show_progress[Item](items: Sequence[Item], description: str, /) -> Iterator[Item]:
    """Yield `items`, with a progress bar if stderr is a terminal and one plain line otherwise."""
    if len(items) < _MIN_PROGRESS_ITEMS or not read_torchrun_ranks().is_leader:
        yield from items
    elif not sys.stderr.isatty():
        print_stderr(f"{description}...")
        yield from items
    else:
        from rich.progress import Progress

        with Progress(console=_create_console(stderr=True), transient=True, redirect_stdout=False) as bar:
            yield from bar.track(items, description=description)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def format_percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


def _encode_object(value: object) -> dict[str, Any]:
    return _format_messages(vars(value))


def _format_messages(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {
        key: [format_for_shell(message) for message in fields[key]]
        for key in _MESSAGE_KEYS
        if isinstance(fields.get(key), list | tuple)
    }


def _escape_control_characters(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def _create_console(stderr: bool) -> "Console":
    from rich.console import Console

    # Output to a pipe must not be wrapped.
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 10_000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)
