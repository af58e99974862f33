"""The engine of `segment` and `watch`, which converts frames to events."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from numbers import Real
from typing import Any

from increhar.backends.event_backend import EventBackend
from increhar.backends.track_decoder import TrackDecoder
from increhar.backends.tracks import EventCandidate, PersonId, TrackBuffer
from increhar.errors import IncreharError, Parameter
from increhar.model.thresholds import Threshold, resolve_class_thresholds, validate_thresholds
from increhar.progress import NotifyCallback, discard_notification
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.frame_rate import FrameRateMeter
from increhar.readers.stream_frames import StreamFrame, parse_frame
from increhar.skeleton.clip import Clip
from increhar.skeleton.span import count_overlap_frames
from increhar.streaming.activity_board import ActivityBoard, select_activities
from increhar.streaming.events import Event
from increhar.streaming.footage import PART_FRAMES, Footage
from increhar.streaming.tracks import StreamTracker
from increhar.streaming.updates import CurrentActivity, TrackObserver, Update

_VISIBILITY_TIMEOUT_SECONDS = 0.5  # since a person was last detected
_ALARM_TIMEOUT_SECONDS = 1.0  # since the detector last confirmed the alarm
_REPORT_DELAY_SECONDS = 1.0  # from the end of an event to its report
_FPS_TOLERANCE = 0.1  # a smaller relative change of the measured rate does not restart the decoders


@dataclass
class _TrackState:
    """A track's decoder, the end frame of its last event, and its active early alarm, if any."""

    decoder: TrackDecoder
    reported_until: int
    alarm: Event | None = None
    reported_repeat_count: int = 0
    last_confirmed_frame: int = 0  # when the detector last confirmed the alarm


class Stream:
    """Detects events in frames as they arrive. Create one with `Recognizer.stream`.

    `frame_count` is the number of frames so far. With `early`, an event is also reported when it starts and at each
    repeat, and is later either ended or withdrawn. `reload_backend` returns a replacement backend, or None to keep the
    current one. `on_event` is called with each ended event, its track and `fps`. If `fps` is None, it is measured
    from the frames, and each new value is reported to `notify`. `pop_updates` returns the results of the `observers`
    and, with `current`, each change of the current activity.
    """

    def __init__(
        self,
        backend: EventBackend,
        loader: ClipLoader,
        fps: float | None,
        threshold: Threshold = None,
        source: str = "stream",
        *,
        early: bool = False,
        current: bool = False,
        observers: Sequence[TrackObserver] = (),
        reload_backend: Callable[[], EventBackend | None] | None = None,
        on_event: Callable[[Event, TrackBuffer, float | None], None] | None = None,
        notify: NotifyCallback = discard_notification,
    ) -> None:
        self.fps = fps
        self.source = source
        self.frame_count = 0
        self._loader = loader
        self._early = early
        self._board = ActivityBoard() if current else None
        self._observers = observers
        self._pending_updates: list[Update] = []
        self._reload_backend = reload_backend
        self._on_event = on_event
        self._notify = notify
        self._meter = None if fps else FrameRateMeter()
        self._idle_since = time.monotonic()
        self._time_origin: tuple[int, float] | None = None  # (frame index, seconds) of the last measured frame
        self._threshold_overrides = validate_thresholds(threshold, backend.classes)
        self.effective_fps = fps or backend.fps  # the frame rate for timeouts, also if `fps` is unknown
        self._tracker = StreamTracker(self.effective_fps)
        self._track_states = list[_TrackState]()
        self._event_ids = count()
        self._pending_events: list[Event] = []  # not yet returned to the caller
        self._decoded_frame_count = 0
        self._set_backend(backend)

    @property
    def version(self) -> int:
        """The model version currently in use."""
        return self._backend.version

    @property
    def ongoing(self) -> dict[PersonId, Event | None]:
        """The provisional event, or None, of each visible person. These events can still change and have no `id`."""
        events_by_person: dict[PersonId, Event | None] = {}
        for state in self._list_visible_states():
            event = self._build_provisional_event(state)
            events_by_person |= {
                person: event or events_by_person.get(person) for person in state.decoder.track.person_ids
            }
        return events_by_person

    @property
    def current(self) -> dict[PersonId, CurrentActivity]:
        """What each visible person is doing at the last frame. It is updated ten times a second, with no lookahead."""
        return select_activities((state.decoder.track, state.decoder.current) for state in self._list_visible_states())

    def pop_updates(self) -> list[Update]:
        """Return the changes of the current activity and the counted repeats since the last call, if requested."""
        updates = self._pending_updates
        self._pending_updates = []
        return updates

    def push(
        self, people: Any, frame: int | None = None, *, more: bool = False, timestamp: float | None = None
    ) -> list[Event]:
        """Process one frame and return the new events. An invalid frame raises and leaves the stream unchanged.

        Args:
            people: A (joints, columns) array, a list of them, a mapping from the caller's person ids to them, or None
                if no person is visible.
            frame: The frame index. Skipped indices count as lost frames.
            more: Whether more frames are queued. Queued frames are decoded as a batch, which is much faster, and their
                events and alarms are returned with the last one.
            timestamp: The frame's time in seconds. Without `fps`, the frame rate is measured from it, or else from the
                times of the calls if they are steady and in real time.
        """
        wait_seconds = time.monotonic() - self._idle_since
        if timestamp is not None and not (isinstance(timestamp, Real) and math.isfinite(timestamp)):
            raise IncreharError(f"timestamp must be a finite number of seconds, got {timestamp!r:.40}.")
        stream_frame = self._loader.convert_frame(parse_frame(people, frame, self._loader.config.layout))
        stream_frame = replace(
            stream_frame, has_next=more, timestamp=stream_frame.timestamp if timestamp is None else timestamp
        )
        if self._meter:
            stream_frame = self._meter.add_frame(stream_frame, self._resolve_frame_index(stream_frame), wait_seconds)
        events = self.process_frame(stream_frame)
        self._idle_since = time.monotonic()
        return events

    def process_frame(self, frame: StreamFrame) -> list[Event]:
        """Like `push`, for a frame that is already parsed and converted."""
        frame_index = self._resolve_frame_index(frame)
        if frame.fps:
            self._apply_measured_fps(frame.fps, frame_index)
        if (
            self._decoded_frame_count == self.frame_count
            and self._reload_backend
            and (backend := self._reload_backend())
        ):
            self._set_backend(backend)
        self._add_frames(frame_index, frame.clip, frame.person_ids)
        is_deferred = (
            frame.has_next and not self._pending_events and self.frame_count - self._decoded_frame_count < PART_FRAMES
        )
        return [] if is_deferred else self.flush()

    def flush(self) -> list[Event]:
        """Return the events of all frames so far, including those that were pushed with `more=True`."""
        self._decode_pending_frames()
        events = self._pending_events
        self._pending_events = []
        return events + self._update_alarms() if self._early else events

    def iter_events(
        self, frames: Iterable[StreamFrame], on_frame: Callable[["Stream"], None]
    ) -> Iterator[Event | Update]:
        """Yield the events and updates of all `frames`, then finish. Pending ones are also yielded before an error."""
        try:
            for frame in frames:
                # Early alarms are evaluated per frame, so they disable batching even for a file.
                yield from self.process_frame(replace(frame, has_next=False) if self._early else frame)
                yield from self.pop_updates()
                on_frame(self)
        except (KeyboardInterrupt, IncreharError):
            yield from [*self.finish(), *self.pop_updates()]
            raise
        yield from [*self.finish(), *self.pop_updates()]

    def process_recording(self, recording: Clip) -> list[Event]:
        """Return the events of `recording`, sorted by start. Equivalent to `push` and `finish`, but faster."""
        return self.process_footage(Footage.from_clip(recording))

    def process_footage(self, footage: Footage) -> list[Event]:
        """Like `process_recording`, for a recording that is read in parts."""
        first_frame = self.frame_count
        for part in footage.parts:
            self._add_frames(first_frame + (part.number or 0), part.clip, part.person_ids)
            if self.frame_count - self._decoded_frame_count >= PART_FRAMES:
                self._decode_pending_frames()
        self._decode_pending_frames()
        return sorted(self.finish(), key=lambda event: event.start)

    def finish(self) -> list[Event]:
        """End all tracks and return the remaining events."""
        for track in self._tracker.active_tracks.values():
            track.timeout_frame = self.frame_count
        self._tracker.active_tracks.clear()
        return self.flush()

    def set_fps(self, fps: float) -> None:
        """Continue at `fps`, and decode again the retained frames that belong to no reported event."""
        if self.fps:
            self._decode_pending_frames()
        self.fps = fps
        self.effective_fps = fps
        self._tracker.set_fps(fps)
        for state in self._track_states:
            state.decoder = self._backend.create_track_decoder(state.decoder.track, state.reported_until, fps)

    def to_seconds(self, frame_index: int) -> float | None:
        """Return the time of a recent frame since frame 0, or None while the frame rate is unknown."""
        origin_index, origin_seconds = self._time_origin or (0, 0.0)
        return max(0.0, round(origin_seconds + (frame_index - origin_index) / self.fps, 3)) if self.fps else None

    def _list_visible_states(self) -> list[_TrackState]:
        self._decode_pending_frames()
        first_visible_frame = self.frame_count - 1 - _VISIBILITY_TIMEOUT_SECONDS * self.effective_fps
        return [state for state in self._track_states if state.decoder.track.frame_indices[-1] >= first_visible_frame]

    def _resolve_frame_index(self, frame: StreamFrame) -> int:
        frame_index = self.frame_count if frame.number is None else frame.number
        if frame_index < self.frame_count:
            raise IncreharError(
                f"Frame {frame_index} comes after frame {self.frame_count - 1}. Number the frames in order."
            )
        return frame_index

    def _apply_measured_fps(self, fps: float, frame_index: int) -> None:
        if not self.fps or abs(fps / self.fps - 1) > _FPS_TOLERANCE:
            self.set_fps(fps)
            self._notify(f"Measured {fps:g} frames a second. If the source has another rate, pass {Parameter('fps')}.")
        origin_index, origin_seconds = self._time_origin or (0, 0.0)
        self._time_origin = frame_index, origin_seconds + (frame_index - origin_index) / fps

    def _set_backend(self, backend: EventBackend) -> None:
        """Switch to `backend`, which decodes again the recent frames that may belong to an ongoing event."""
        ongoing = [state.decoder.get_ongoing_candidate() for state in self._track_states]
        self._backend = backend
        self._tracker.include_pairs = backend.has_pair_classes
        self._class_thresholds = resolve_class_thresholds(self._threshold_overrides, backend.classes)
        for state, candidate in zip(self._track_states, ongoing, strict=True):
            start = self.frame_count - round(
                backend.get_max_clip_frames(self.effective_fps) + _REPORT_DELAY_SECONDS * self.effective_fps
            )
            start = min(start, candidate.start) if candidate else start
            state.decoder = backend.create_track_decoder(
                state.decoder.track, max(start, state.reported_until), self.fps
            )

    def _add_frames(self, first_frame: int, clip: Clip | None, person_ids: Sequence[PersonId] | None) -> None:
        self._tracker.add_frames(first_frame, clip, person_ids)
        self.frame_count = first_frame + (clip.frame_count if clip else 1)

    def _decode_pending_frames(self) -> None:
        """Run the backend on the frames that it has not decoded."""
        self._track_states += [
            _TrackState(self._backend.create_track_decoder(track, 0, self.fps), 0) for track in self._tracker.new_tracks
        ]
        self._tracker.new_tracks.clear()
        self._decoded_frame_count = self.frame_count
        if due_states := [state for state in self._track_states if state.decoder.is_due]:
            self._collect_ended_events(due_states)
        for state in self._track_states:
            if state.alarm and state.decoder.track.timeout_frame is not None:
                self._pending_events.append(self._withdraw_alarm(state))
        self._track_states = [state for state in self._track_states if state.decoder.track.timeout_frame is None]

    def _collect_ended_events(self, due_states: Sequence[_TrackState]) -> None:
        results = [(state, *state.decoder.decode_new_frames()) for state in due_states]
        if self._board:
            changes = [(state.decoder.track, change) for state, _, changes in results for change in changes]
            self._pending_updates += self._board.apply_changes(changes)
        events = self._pending_events
        ended_events: dict[TrackBuffer, list[Event]] = {}
        for state, candidate in sorted(
            ((state, candidate) for state, candidates, _ in results for candidate in candidates),
            key=lambda pair: pair[1].reported_frame,
        ):
            later_alarm = state.alarm if state.alarm and state.alarm.start >= candidate.end else None
            state.alarm = None if later_alarm else state.alarm  # a later alarm belongs to the next activity
            if event := self._build_event(state, candidate):
                events += self._emit_early_events(state, event, len(event.repeats)) if self._early else []
                events.append(replace(event, id=state.alarm.id if state.alarm else next(self._event_ids)))
                state.reported_until = event.end
                ended_events.setdefault(state.decoder.track, []).append(events[-1])
                if self._on_event:
                    self._on_event(events[-1], state.decoder.track, self.fps)
            elif state.alarm:
                events.append(self._withdraw_alarm(state))
            state.alarm = later_alarm
            state.reported_repeat_count = 0
        for state in due_states:
            track = state.decoder.track
            if self._observers and len(track.person_ids) == 1:
                track_events = [*ended_events.get(track, ()), *filter(None, [self._build_provisional_event(state)])]
                for observer in self._observers:
                    self._pending_updates += observer.observe_track(track, self.effective_fps, track_events)
            state.decoder.trim_history()

    def _update_alarms(self) -> list[Event]:
        events = []
        for state in self._track_states:
            event = self._build_provisional_event(state)
            alarm = state.alarm
            if event and (not alarm or count_overlap_frames(event, alarm)):
                events += self._emit_early_events(state, event, len(event.repeats) - 1)
            elif alarm and self.frame_count - state.last_confirmed_frame > _ALARM_TIMEOUT_SECONDS * self.effective_fps:
                events.append(self._withdraw_alarm(state))
        return events

    def _emit_early_events(self, state: _TrackState, event: Event, completed_repeat_count: int) -> list[Event]:
        """Return the early events that `event` adds to the track's alarm, up to `completed_repeat_count` repeats."""
        early_events = []
        if state.alarm and not (event.label == state.alarm.label and count_overlap_frames(event, state.alarm)):
            early_events.append(self._withdraw_alarm(state))
        if state.alarm is None:
            early_events.append(replace(event, state="started", id=next(self._event_ids)))
            state.alarm = early_events[-1]
            state.reported_repeat_count = 0
        state.alarm = replace(event, id=state.alarm.id)
        state.last_confirmed_frame = self.frame_count
        reported_count = state.reported_repeat_count
        state.reported_repeat_count = max(state.reported_repeat_count, completed_repeat_count)
        return early_events + [
            replace(state.alarm, state="repeat", repeats=event.repeats[: index + 1])
            for index in range(reported_count, completed_repeat_count)
        ]

    def _withdraw_alarm(self, state: _TrackState) -> Event:
        assert state.alarm
        alarm = state.alarm
        state.alarm = None
        return replace(alarm, state="withdrawn", reported=self.frame_count)

    def _build_provisional_event(self, state: _TrackState) -> Event | None:
        event = self._build_event(state, candidate) if (candidate := state.decoder.get_ongoing_candidate()) else None
        return replace(event, state="started", reported=self.frame_count) if event else None

    def _build_event(self, state: _TrackState, candidate: EventCandidate) -> Event | None:
        """Return `candidate` as an event, or None if it is below its class threshold."""
        if candidate.scores.familiarity < self._class_thresholds[candidate.scores.label]:
            return None
        person, *partners = state.decoder.track.person_ids
        return Event(
            **candidate.scores._asdict(), start=candidate.start, end=candidate.end,
            start_seconds=self.to_seconds(candidate.start), end_seconds=self.to_seconds(candidate.end),
            person=person, partner=partners[0] if partners else None, repeats=candidate.repeats,
            reported=candidate.reported_frame, version=self.version, source=self.source,
        )  # fmt: skip
