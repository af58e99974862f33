"""The interface between a stream and a model, which is either a registry version or an exported file."""

from typing import Protocol

from increhar.backends.track_decoder import TrackDecoder
from increhar.backends.tracks import TrackBuffer
from increhar.model.thresholds import ClassMetadata


class EventBackend(Protocol):
    """A model that detects events, with one decoder per track.

    `fps` is the frame rate assumed for a stream without one. `has_pair_classes` is True if a class has two people.
    """

    classes: ClassMetadata
    version: int
    fps: float
    has_pair_classes: bool

    def create_track_decoder(self, track: TrackBuffer, start: int, fps: float | None) -> TrackDecoder:
        """Return a decoder for `track` from frame `start` on. `fps` is the stream's frame rate, if known."""

    def get_max_clip_frames(self, fps: float) -> float:
        """Return the duration of a long training take, in frames at `fps`."""
