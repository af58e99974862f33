"""What the logic of a stream needs to know of a model: its constants, and three functions that run its networks."""

from collections.abc import Callable
from dataclasses import dataclass

from increhar.config.recipe import Recipe
from increhar.decoding.dialect import Array
from increhar.skeleton.arrays import Floats, Indices, Mask


@dataclass(frozen=True)
class StreamModel:
    """A model for the tracks of one person, or of one pair. Classes are indexed as the detector's.

    Attributes:
        pose_shape: People, joints and coordinates.
        default_fps: The frame rate of a stream without one, and of every stream unless `fps_is_known`.
        event_offset, cyclic, lasting, take_samples: As in `DetectorParameters`.
        class_mask: (classes,), 1 for a class that was taught with this number of people, and otherwise 0.
        thresholds: (classes,) minimum familiarity of an event.
        empty_cache: The detector's state before a track.
        detect: Maps `HISTORY_SAMPLES` and whole steps of samples, and the cache, to the results of `DetectorRunner`.
        match_windows: Maps samples and (windows,) end indices to the (windows, 3) rows of `WindowMatcher`.
        classify: Maps the samples of one clip to (classes,) probabilities, its familiarity, and 1 if it was mirrored.
    """

    recipe: Recipe
    pose_shape: tuple[int, int, int]
    default_fps: float
    fps_is_known: bool
    event_offset: float
    cyclic: Mask
    lasting: Mask
    take_samples: Indices
    class_mask: Floats
    thresholds: Floats
    empty_cache: Floats
    detect: Callable[..., Array]
    match_windows: Callable[..., Array] | None
    classify: Callable[..., Array]
