"""What a stream reports besides its events, if it is asked to: changes of the current activity, and counted repeats."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol
from weakref import WeakKeyDictionary

from increhar.backends.tracks import PersonId, TrackBuffer
from increhar.counting.counter import CountedRepeat, RepeatCounter
from increhar.counting.exercise import Exercise
from increhar.streaming.events import Event


@dataclass(frozen=True)
class CurrentActivity:
    """What `person` is doing at `frame`, judged without any later frame. `label` is None for no taught activity."""

    label: str | None
    confidence: float
    person: PersonId
    frame: int
    state: Literal["current"] = "current"


@dataclass(frozen=True)
class LiveRepeat(CountedRepeat):
    """A repeat of the exercise `label`, which brings the total of `person` to `count`."""

    label: str
    person: PersonId
    count: int
    state: Literal["repeat"] = "repeat"

    @property
    def summary(self) -> str:
        """The range, the similarity and the largest deviation, formatted for display."""
        deviations = [f"{item.angle.replace('_', ' ')} {item.degrees:+.0f} degrees" for item in self.deviations[:1]]
        return ", ".join([f"range {self.range:.0%}", f"similarity {self.similarity:.0%}", *deviations])


type Update = CurrentActivity | LiveRepeat


class TrackObserver(Protocol):
    def observe_track(self, track: TrackBuffer, fps: float, events: Sequence[Event]) -> list[Update]:
        """Process the new frames of one person's `track`, which may have timed out. Old frames are discarded later.

        `events` are the track's newly ended events, and its provisional one.
        """


class LiveCounter:
    """A `TrackObserver` that counts each person's repeats of `exercise`."""

    def __init__(self, exercise: Exercise, label: str) -> None:
        self._exercise = exercise
        self._label = label
        self._counts: dict[PersonId, int] = {}
        self._counters = WeakKeyDictionary[TrackBuffer, tuple[RepeatCounter, float, int]]()  # with fps and next frame

    def observe_track(self, track: TrackBuffer, fps: float, events: Sequence[Event]) -> list[Update]:
        counter, counter_fps, start = self._counters.get(track, (None, None, track.frame_indices[0]))
        if counter is None or counter_fps != fps:
            counter = RepeatCounter(self._exercise, fps)
        end = track.frame_indices[-1] + 1
        self._counters[track] = counter, fps, end
        (person,) = track.person_ids
        updates = list[Update]()
        for repeat in counter.add_frames(start, track.slice_poses(start, end)[0], track.timeout_frame is not None):
            self._counts[person] = self._counts.get(person, 0) + 1
            updates.append(LiveRepeat(**vars(repeat), label=self._label, person=person, count=self._counts[person]))
        return updates
