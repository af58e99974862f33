"""Convert classifier outputs to predictions for clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from increhar.errors import IncreharError, Parameter
from increhar.model.thresholds import ClassMetadata, Threshold, resolve_class_thresholds, validate_thresholds
from increhar.progress import ProgressTracker
from increhar.skeleton.arrays import Floats, Indices, Mask
from increhar.skeleton.clip import Clip
from increhar.skeleton.input_spec import InputSpec

_CLIPS_PER_BATCH = 4096


class ClassifierOutputs(NamedTuple):
    probabilities: Floats  # (clips, classes)
    familiarity: Floats  # (clips,); 1 for a model without an arbiter
    clusters: Indices  # (clips,), the cluster of each prediction
    mirrored: Mask  # (clips,), True where the result is that of the mirrored clip


class LabelScore(NamedTuple):
    label: str
    confidence: float


@dataclass(frozen=True, slots=True)
class Prediction:
    """The result for one clip.

    `label` is the best class, and `confidence` its probability, assuming that the movement was taught. `known` is True
    if `familiarity`, in [0, 1], reaches the threshold of that class. `cluster` is the label's cluster or, for a recipe
    without an arbiter, the cluster that the clip was routed to. `mirrored` is True if the mirrored clip was more
    familiar than the original and produced this result.
    """

    clip: str
    label: str
    confidence: float
    known: bool
    familiarity: float
    cluster: int
    top: tuple[LabelScore, ...]
    version: int
    mirrored: bool = False


class ClipModel(Protocol):
    """A clip classifier: a registry version or an exported file."""

    spec: InputSpec
    classes: ClassMetadata
    version: int

    def compute_outputs(self, clips: Sequence[Clip], mirror: bool) -> ClassifierOutputs: ...


def predict_clips(
    model: ClipModel, clips: Sequence[Clip], top: int, progress: ProgressTracker, threshold: Threshold, mirror: bool
) -> list[Prediction]:
    """Return one prediction per clip, in order.

    Args:
        model: The classifier.
        clips: Clips that match `model.spec`.
        top: The maximum number of classes in `Prediction.top`.
        progress: Wraps the loop over batches.
        threshold: Overrides of the model's familiarity thresholds.
        mirror: Whether to also classify the mirrored version of an unfamiliar clip.
    """
    if top < 1:
        raise IncreharError(f"{Parameter('top')} must be >= 1, got {top}.")
    classes = model.classes
    version = model.version
    class_names = classes.class_names
    top = min(top, len(classes.activity_names))
    thresholds = resolve_class_thresholds(validate_thresholds(threshold, classes), classes)
    predictions = []
    for start in progress(range(0, len(clips), _CLIPS_PER_BATCH), "Recognising"):
        batch = clips[start : start + _CLIPS_PER_BATCH]
        probabilities, familiarity, clusters, mirrored = model.compute_outputs(batch, mirror)
        ranks = np.argsort(-probabilities, 1, kind="stable")[:, :top]
        top_probabilities = probabilities[np.arange(len(batch))[:, None], ranks]
        columns = (ranks, top_probabilities, familiarity, clusters, mirrored)
        for clip, labels, confidences, clip_familiarity, cluster, is_mirrored in zip(
            batch, *(column.tolist() for column in columns), strict=True
        ):
            if clip.is_still and not clip.is_usable:  # an empty row gets a placeholder, to keep the row order
                confidences = [0.0] * top
                clip_familiarity = 0.0
                is_mirrored = False
                labels = [class_names.index(name) for name in classes.activity_names[:top]]
            elif not confidences[0] > 0:
                raise IncreharError(
                    f"{clip.source} cannot be classified: its joints form no valid skeleton. Check the file."
                )
            label_scores = tuple(map(LabelScore, [class_names[label] for label in labels], confidences))
            known = clip_familiarity >= thresholds[label_scores[0].label] and confidences[0] > 0
            predictions.append(
                Prediction(
                    clip.source, *label_scores[0], known, clip_familiarity, cluster, label_scores, version, is_mirrored
                )
            )
    return predictions
