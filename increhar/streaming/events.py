"""The events that a stream reports."""

from dataclasses import dataclass
from typing import Literal

from increhar.backends.tracks import PersonId, Repeat

EventState = Literal["started", "repeat", "ended", "withdrawn"]


@dataclass(frozen=True)
class Event:
    """One activity, from frame `start` to frame `end`, exclusive and counted from 0.

    `start_seconds` and `end_seconds` are None if the frame rate is unknown. `partner` is the second person of a
    two-person class. `reported` is the frame count at which the event was reported, and `version` is the model version
    that recognised it. Only an event with the `state` "ended" is final; its early events have the same `id`. `mirrored`
    is True if the event was recognised from the mirrored poses.
    """

    label: str
    start: int
    end: int
    confidence: float
    familiarity: float
    person: PersonId
    partner: PersonId | None
    start_seconds: float | None
    end_seconds: float | None
    reported: int
    version: int
    source: str
    repeats: tuple[Repeat, ...] = ()
    state: EventState = "ended"
    id: int | None = None
    mirrored: bool = False

    @property
    def when(self) -> str:
        """The start and end of the event, formatted for display."""
        return f"{format_timestamp(self.start, self.start_seconds)} to {format_timestamp(self.end, self.end_seconds)}"


def format_timestamp(frame: int, seconds: float | None) -> str:
    """Return "m:ss.s (frame N)", or "frame N" if `seconds` is None."""
    if seconds is None:
        return f"frame {frame}"
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes}:{tenths / 10:04.1f} (frame {frame})"
