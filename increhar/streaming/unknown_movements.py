"""Find the movements of a stream that give no event, and save them for `discover`."""

from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from weakref import WeakKeyDictionary

from increhar.backends.tracks import TrackBuffer
from increhar.errors import Command
from increhar.progress import NotifyCallback
from increhar.readers.formats.numpy_files import write_npz
from increhar.skeleton.layout import Layout
from increhar.skeleton.span import count_overlap_frames
from increhar.streaming.events import Event
from increhar.streaming.movements import Movement, MovementFinder
from increhar.streaming.output_directory import create_output_directory
from increhar.streaming.updates import Update

MAX_SAVED_MOVEMENTS = 2000  # in one directory
_RECENT_EVENTS = 1000
_MAX_EVENT_SHARE = 0.3  # of an unknown movement's frames

type MovementCallback = Callable[[Movement, float], None]  # with the frame rate


class UnknownMovementObserver:
    """A `TrackObserver` that passes each movement without an event to `on_movement`."""

    def __init__(self, on_movement: MovementCallback) -> None:
        self._on_movement = on_movement
        self._finder = MovementFinder()
        self._events = WeakKeyDictionary[TrackBuffer, list[Event]]()

    def observe_track(self, track: TrackBuffer, fps: float, events: Sequence[Event]) -> list[Update]:
        ended_events = [*self._events.get(track, ()), *(event for event in events if event.state == "ended")]
        self._events[track] = ended_events[-_RECENT_EVENTS:]
        for movement in self._finder.find_new_movements(track, fps):
            overlap = sum(count_overlap_frames(movement, event) for event in {*ended_events, *events})
            if overlap <= _MAX_EVENT_SHARE * (movement.end - movement.start):
                self._on_movement(movement, fps)
        return []


class MovementSaver:
    """Writes `unknown-0001.npz` and so on to `output_directory`, until it has `MAX_SAVED_MOVEMENTS` of them."""

    def __init__(self, output_directory: Path, layout: Layout, notify: NotifyCallback) -> None:
        create_output_directory(output_directory, "save_unknown")
        self._directory = output_directory
        self._layout = layout
        self._notify = notify
        self._has_reported_limit = False

    def __call__(self, movement: Movement, fps: float) -> None:
        try:
            self._directory.mkdir(parents=True, exist_ok=True)  # the user may have moved it to run `discover`
            names = {path.name for path in self._directory.glob("unknown-*.npz")}
            is_full = len(names) >= MAX_SAVED_MOVEMENTS
            if not is_full:
                name = next(name for number in count(1) if (name := f"unknown-{number:04}.npz") not in names)
                write_npz(movement.to_clip(self._layout, fps), self._directory / name, durable=False)
            elif not self._has_reported_limit:
                self._notify(
                    f"{self._directory} has {MAX_SAVED_MOVEMENTS:,} movements, so no more are saved. "
                    f"Run {Command('discover', data=str(self._directory))}, and then delete them."
                )
            self._has_reported_limit = is_full
        except OSError as error:  # the stream must continue
            self._notify(f"A movement could not be saved in {self._directory}: {error.strerror}.")
