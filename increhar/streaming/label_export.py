"""Write the events of recordings as label files, which a user can correct and teach."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from increhar.errors import IncreharError, Parameter
from increhar.readers.tables.label_files import write_label_file
from increhar.skeleton.span import Span
from increhar.streaming.events import Event
from increhar.streaming.output_directory import create_output_directory


def resolve_label_path(directory: Path, source: str, planned_paths: Mapping[Path, object]) -> Path:
    """Return the label file of the recording `source`. It must be new, because an existing one may hold corrections."""
    path = directory / f"{Path(source).stem if Path(source).suffix else Path(source).name}.csv"
    if path.exists() or path in planned_paths:
        raise IncreharError(
            f"{path} exists, or would hold the events of two recordings. Remove it, or change {Parameter('labels')}."
        )
    return path


def write_label_files(events_by_path: Mapping[Path, Sequence[Event]]) -> None:
    """Write a row for each repeat. A recording without events gets only a header."""
    for path, events in events_by_path.items():
        create_output_directory(path.parent, "labels")
        write_label_file(path, [Span(span.start, span.end, event.label) for event in events for span in event.repeats])
