"""Format events as text, and maintain the status line that lists the visible people."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from increhar import CurrentActivity, Event, LiveRepeat, Stream
from increhar.progress import discard_notification
from increhar.streaming.events import format_timestamp
from increhar_cli import terminal

_UPDATE_INTERVAL_SECONDS = 0.1


def format_event_label(event: Event) -> str:
    return event.label + " (mirrored)" * event.mirrored


def format_event_people(event: Event) -> str:
    return str(event.person) if event.partner is None else f"{event.person} with {event.partner}"


def format_event_times(event: Event) -> tuple[str, str]:
    return format_timestamp(event.start, event.start_seconds), format_timestamp(event.end, event.end_seconds)


def describe_event(event: Event | CurrentActivity | LiveRepeat) -> str:
    """Return the line that `watch` prints for `event`."""
    if isinstance(event, CurrentActivity):
        return f"now {event.label or 'nothing known'}: person {event.person}, at frame {event.frame}"
    if isinstance(event, LiveRepeat):
        return f"{event.label} {event.count}: person {event.person}, {event.seconds:.1f} s, {event.summary}"
    prefix = f"{format_event_label(event)}: person {format_event_people(event)}"
    repeats = f" ({len(event.repeats)} repeats)" * (len(event.repeats) > 1)
    return {
        "started": f"{prefix} has started, at {format_event_times(event)[0]}",
        "repeat": f"{prefix}, repeat {len(event.repeats)}",
        "withdrawn": f"{prefix}, withdrawn",
        "ended": f"{prefix}, {event.when}{repeats}, {terminal.format_percent(event.confidence)}",
    }[event.state]


@contextmanager
def open_live_view(enabled: bool) -> Iterator[Callable[[Stream], None]]:
    """Yield the callback for each frame. It does nothing unless `enabled` is set and stderr is a terminal."""
    if not (enabled and sys.stderr.isatty()):
        yield discard_notification
        return
    last_update_time = 0.0

    def update_status_line(stream: Stream) -> None:
        nonlocal last_update_time
        if time.monotonic() - last_update_time >= _UPDATE_INTERVAL_SECONDS:
            last_update_time = time.monotonic()
            people = [
                f"person {person}: {f'{activity.label}?' if activity.label else 'nothing known'}"
                for person, activity in stream.current.items()
            ]
            timestamp = format_timestamp(stream.frame_count, stream.to_seconds(stream.frame_count))
            people_text = " | ".join(people) or "nobody in view"
            terminal.set_status_line(f"{timestamp} | version {stream.version} | {people_text}")

    terminal.set_status_line("Waiting for frames. Ctrl-C stops.")
    try:
        yield update_status_line
    finally:
        terminal.set_status_line("")
