"""Find the classes that are each other's mirror image, such as a left and a right punch."""

import numpy as np
import torch

from increhar.backends.torch_model import TorchPredictor
from increhar.model.thresholds import DEFAULT_THRESHOLD
from increhar.networks.clip_normalisation import mirror_clips
from increhar.skeleton.arrays import Mask
from increhar.training.training_set import TrainingSet

_MAX_CLIPS_PER_CLASS = 8
_MIN_BACKGROUND_WINDOWS = 2


def find_mirror_paired_classes(predictor: TorchPredictor, examples: TrainingSet) -> Mask:
    """Return (classes,): whether most of a class's mirrored clips are recognised as another class, and vice versa.

    A class is also paired if some mirrored background windows are recognised as it with high familiarity.
    """
    runner = predictor.network_runner
    background = predictor.parameters.background_index
    class_count = examples.class_count
    rows_by_class = (np.flatnonzero(examples.labels == label) for label in range(class_count))
    rows = np.concatenate(
        [
            class_rows if label == background else class_rows[:_MAX_CLIPS_PER_CLASS]
            for label, class_rows in enumerate(rows_by_class)
        ]
    )
    mirror_indices = torch.tensor(runner.spec.layout.mirror_indices, device=runner.device)
    mirrored = (
        runner.create_batch(mirror_clips(batch.clips, mirror_indices))
        for batch in runner.iter_unaugmented_batches(examples.clips, rows)
    )
    outputs = predictor.classify_batches(
        examples.durations[rows], zip(runner.split_rows(np.arange(len(rows))), mirrored, strict=True), None
    )
    true_labels = examples.labels[rows]
    predicted_labels = outputs.probabilities.argmax(1)
    votes = np.zeros((class_count, class_count))
    np.add.at(votes, (true_labels, predicted_labels), outputs.familiarity >= DEFAULT_THRESHOLD)
    is_mirror_of = 2 * votes >= np.bincount(true_labels)[:, None]
    background_matches = predicted_labels[
        (true_labels == background) & (outputs.familiarity >= runner.recipe.mirror_below)
    ]
    mirror_pairs = is_mirror_of & is_mirror_of.T & (examples.speed_groups[:, None] != examples.speed_groups)
    return mirror_pairs.any(1) | (np.bincount(background_matches, minlength=class_count) >= _MIN_BACKGROUND_WINDOWS)
