"""The parameters of the clip classifier and of the stream detector, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from increhar.config.detector_constants import SAMPLES_PER_SECOND
from increhar.model.arbiter import Arbiter
from increhar.model.clusters import Mixture
from increhar.model.open_set import OpenSetModel
from increhar.networks.weights import Weights
from increhar.skeleton.arrays import Floats, Indices, Mask


@dataclass(frozen=True)
class ModelParameters:
    """Classes are indexed from 0. `experts` and `expert_classes` are keyed by cluster, in ascending order."""

    encoder: Weights
    mixture: Mixture
    experts: Mapping[int, Weights]
    expert_classes: Mapping[int, Sequence[int]]  # the class indices of each expert
    class_clusters: Indices  # (classes,), the majority cluster of each class
    arbiter: Arbiter | None
    open_set: OpenSetModel | None  # None exactly if `arbiter` is None
    background_index: int | None  # the index of the background class
    either_side: Mask  # (classes,), True where mirrored clips are accepted even with `mirror=False`
    fps: float | None  # the frame rate of the training clips, if known

    @property
    def has_speed_groups(self) -> bool:
        """Whether some classes differ only in speed, so that the clip duration affects the label."""
        return bool(self.arbiter and len(self.arbiter.speed_groups))

    def get_mirrorable_mask(self, mirror: bool) -> Mask:
        """Return the (classes,) mask of the classes that a mirrored clip may be assigned to.

        Without an arbiter no clip is unfamiliar, so only `either_side` applies, as it does without `mirror`.
        """
        return self.either_side | (~self.arbiter.mirror_pair_mask if mirror and self.arbiter else False)


@dataclass(frozen=True)
class MatcherParameters:
    """What the windows of a stream are matched with. The two views are the original and the mirror image."""

    lengths: Indices  # (lengths,) of the windows, in samples
    centres: Floats  # (2 views, classes, width) unit-length embeddings
    limits: Floats  # (2 views, classes) log squared distances at which a window's probability is 0.5


@dataclass(frozen=True)
class DetectorParameters:
    """A network that labels every step of a stream with a stage of a class, or as idle.

    `fps` is the frame rate assumed for clips without one. Unless `fps_is_known` from the training clips, it is assumed
    for every stream. A class is `cyclic` if each take is one movement out and back, so that repeats can be counted from
    the poses. A `lasting` class is a state, such as a held pose or walking, and has no stages. `take_samples` is the
    median length of each class's takes. Only a model with a bundled encoder has a `matcher`.
    `event_offset` is added to the log odds of every event.
    """

    weights: Weights
    classes: list[str]
    cyclic: list[bool]
    lasting: list[bool]
    take_samples: list[int]
    fps: float
    fps_is_known: bool
    event_offset: float = 0.0
    matcher: MatcherParameters | None = None

    def compute_frames_per_sample(self, fps: float | None) -> float:
        """Return the detector's sample period, in frames of a stream with the frame rate `fps` (None if unknown)."""
        return (fps if fps and self.fps_is_known else self.fps) / SAMPLES_PER_SECOND
