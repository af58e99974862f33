"""Feed the frames of one track to a stream step, which is `advance_stream` or its exported graph."""

from collections.abc import Callable, Sequence
from itertools import islice, starmap
from typing import Any, NamedTuple

import numpy as np

from increhar.backends.tracks import (
    CandidateScores,
    EventCandidate,
    Repeat,
    TrackBuffer,
    compute_track_timeout_frames,
)
from increhar.decoding.stream_step import EVENT_OUTPUT_NAMES
from increhar.skeleton.arrays import Floats

_EARLY_STATE_INDEX = 1  # index of the `early` setting in the state vector

# Maps (frames, people, joints, coordinates) poses and a state to the outputs of `advance_stream`, by name.
type StreamStep = Callable[[Floats, Floats], dict[str, Any]]


class ActivityChange(NamedTuple):
    """The current activity is `label` from the stream's `frame` on. None is no taught activity."""

    frame: int
    label: str | None
    confidence: float


class TrackDecoder:
    """Decodes `track` from the frame `start` on, and runs `step` only when it has enough new frames.

    `step` counts frames from the track's start, and indexes `class_names`. `fps` is the stream's frame rate if known,
    and otherwise `default_fps` applies.

    Attributes:
        current: The activity at the last decoded frame.
    """

    def __init__(
        self,
        step: StreamStep,
        class_names: Sequence[str],
        track: TrackBuffer,
        start: int,
        fps: float | None,
        default_fps: float,
    ) -> None:
        self.track = track
        self._step = step
        self._class_names = class_names
        self._timeout_frames = compute_track_timeout_frames(fps or default_fps)
        self._first_frame = max(start, track.frame_indices[0])
        self._next_frame = self._first_frame
        self._due_frame = self._first_frame
        self._oldest_frame = self._first_frame
        self._state = np.array([fps or 0, 0, 0], np.float32)  # threshold 0, because `Stream` applies the thresholds
        self._ongoing: tuple[int, EventCandidate | None] = self._next_frame, None  # cached by frame index
        self.current = ActivityChange(self._first_frame, None, 1.0)
        self._has_reported = False

    @property
    def is_due(self) -> bool:
        """Whether the track has ended, or has enough new frames for the next detector step."""
        return self.track.frame_indices[-1] >= self._due_frame or self.track.timeout_frame is not None

    def decode_new_frames(self) -> tuple[list[EventCandidate], list[ActivityChange]]:
        """Decode the track's new frames or its end. Return the ended candidates, and the changes of `current`."""
        end = self.track.frame_indices[-1] + 1 + self._timeout_frames * (self.track.timeout_frame is not None)
        end = max(end, self._next_frame)
        outputs = self._run_step(end, self._state)
        self._state = outputs["next_state"]
        self._next_frame = end
        self._due_frame = self._first_frame + int(outputs["due"])
        self._oldest_frame = self._first_frame + int(outputs["oldest"])
        return self._parse_candidates(outputs, ended=True), self._follow_activity(outputs)

    def get_ongoing_candidate(self) -> EventCandidate | None:
        """Return the provisional candidate of the open run, if any. Its last repeat may be incomplete.

        It runs the step with one extra empty frame and the `early` setting, and discards the resulting state.
        """
        if self._ongoing[0] != self._next_frame:
            state = self._state.copy()
            state[_EARLY_STATE_INDEX] = 1
            candidates = self._parse_candidates(self._run_step(self._next_frame + 1, state), ended=False)
            self._ongoing = self._next_frame, next(iter(candidates), None)
        return self._ongoing[1]

    def trim_history(self) -> None:
        """Discard the track's frames that no future event can include."""
        self.track.discard_frames_before(self._oldest_frame)

    def _run_step(self, end: int, state: Floats) -> dict[str, Any]:
        return self._step(self.track.slice_poses(self._next_frame, end).swapaxes(0, 1), state)

    def _follow_activity(self, outputs: dict[str, Any]) -> list[ActivityChange]:
        changes = []
        # A file of 0.2.0 has none of these outputs.
        columns = (
            outputs[name].tolist() for name in ("step_frame", "step_index", "step_confidence") if name in outputs
        )
        for frame, index, confidence in zip(*columns, strict=True):
            previous_label = self.current.label
            label = None if index < 0 else self._class_names[index]
            self.current = ActivityChange(self._first_frame + frame, label, confidence)
            if label != previous_label or not self._has_reported:  # an earlier decoder of the track may differ
                changes.append(self.current)
                self._has_reported = True
        if self.track.timeout_frame is not None:
            changes.append(ActivityChange(self.track.frame_indices[-1] + 1, None, 1.0))
        return changes

    def _parse_candidates(self, outputs: dict[str, Any], ended: bool) -> list[EventCandidate]:
        if not len(outputs["index"]):
            return []
        offset = self._first_frame
        repeats = starmap(Repeat, (outputs["repeats"] + offset).tolist())
        candidates = []
        for label, start, end, repeat_count, *scores, has_ended, decision_frame in zip(
            *(outputs[name].tolist() for name in EVENT_OUTPUT_NAMES), strict=True
        ):
            candidate = EventCandidate(
                CandidateScores(self._class_names[label], *scores),
                offset + start,
                offset + end,
                tuple(islice(repeats, repeat_count)),
                self.track.get_report_frame(offset + decision_frame),
            )
            if has_ended == ended:
                candidates.append(candidate)
        return candidates
