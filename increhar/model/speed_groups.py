"""Speed groups: classes that are one movement at different speeds, such as collapsing and sitting down slowly.

The networks receive every clip resampled to a fixed length, so a speed group is trained as one class. The clip duration
then selects the class within the group, and is used nowhere else.
"""

from functools import cache
from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn

from increhar.skeleton.arrays import Floats, Indices

_MIN_SEPARATION_DEVIATIONS = 2
_MARGIN_STANDARD_ERRORS = 2
_MAX_CLIPS_PER_CLASS = 32
_MAX_TOTAL_CLIPS = 2048
# The confusion rate is about 0.5 between two halves of one class, and below 0.1 between different movements.
_MIN_CONFUSION_RATE = 0.15


def find_speed_groups(clips: Tensor, class_rows: list[Indices], durations: Floats, min_deviation: float) -> Indices:
    """Return the (classes,) speed group index of each class, counted from 0.

    Two classes share a group if a nearest-neighbour classifier confuses them and their log durations are separated. The
    required separation is larger for fewer clips.

    Args:
        clips: (clips, people, frames, joints, channels) normalised clips.
        class_rows: For each class, its indices into `clips`.
        durations: (clips,) durations in frames.
        min_deviation: Lower bound on the standard deviation of a class's log durations.
    """
    log_durations = {label: np.log(durations[indices]) for label, indices in enumerate(class_rows) if len(indices) > 1}
    moments = {
        label: (values.mean(), max(float(values.std()), min_deviation)) for label, values in log_durations.items()
    }
    class_rows = [
        indices[: min(_MAX_CLIPS_PER_CLASS, max(_MAX_TOTAL_CLIPS // len(class_rows), 2))] for indices in class_rows
    ]
    labels = np.repeat(np.arange(len(class_rows)), [len(indices) for indices in class_rows])

    @cache  # lazy, because most changes have no classes with separated durations
    def compute_pairwise_distances() -> Floats:
        flat_clips = clips[np.concatenate(class_rows)][:, :, :: max(clips.shape[2] // 16, 1), :, :-1].flatten(1).float()
        return torch.cdist(flat_clips, flat_clips).fill_diagonal_(torch.inf).cpu().numpy()

    groups = np.arange(len(class_rows))
    for (label_a, (mean_a, deviation_a)), (label_b, (mean_b, deviation_b)) in combinations(moments.items(), 2):
        clip_count = min(len(class_rows[label_a]), len(class_rows[label_b]))
        min_separation = (
            (_MIN_SEPARATION_DEVIATIONS + _MARGIN_STANDARD_ERRORS * (2 / clip_count) ** 0.5)
            * (deviation_a + deviation_b)
            / 2
        )
        if (
            abs(mean_a - mean_b) > min_separation
            and _compute_confusion_rate(compute_pairwise_distances(), labels, label_a, label_b, clip_count)
            >= _MIN_CONFUSION_RATE
        ):
            groups[groups == groups[label_b]] = groups[label_a]
    return np.unique(groups, return_inverse=True)[1]


def _compute_confusion_rate(distances: Floats, labels: Indices, label_a: int, label_b: int, clip_count: int) -> float:
    """Return the fraction of clips whose nearest neighbour is in the other class: the minimum over both classes.

    The neighbours are `clip_count` clips of each of the two classes, plus the clips of all other classes.
    """
    rows_a, rows_b = (np.flatnonzero(labels == label)[:clip_count] for label in (label_a, label_b))
    reference_rows = np.concatenate([rows_a, rows_b, np.flatnonzero((labels != label_a) & (labels != label_b))])
    return min(
        float((labels[reference_rows[distances[np.ix_(query_rows, reference_rows)].argmin(1)]] == other_label).mean())
        for query_rows, other_label in ((rows_a, label_b), (rows_b, label_a))
    )


class DurationLogProbabilities(nn.Module):
    """Maps (clips,) durations in frames to the (clips, classes) log probability of each class within its group."""

    def __init__(self, speed_groups: Indices, mean_log_durations: Floats, deviation: float) -> None:
        super().__init__()
        rows = np.flatnonzero(np.bincount(speed_groups)[speed_groups] > 1)
        self.deviation = deviation
        self.means = nn.Buffer(torch.tensor(mean_log_durations[rows]))
        self.other_group_mask = nn.Buffer(torch.tensor(speed_groups[rows, None] != speed_groups[rows]))
        self.class_projection = nn.Buffer(torch.eye(len(speed_groups))[rows.tolist()])

    def forward(self, durations: Tensor) -> Tensor:
        log_likelihood = -((durations.log()[:, None] - self.means) / self.deviation).square() / 2
        return (
            log_likelihood - torch.where(self.other_group_mask, -1e9, log_likelihood[:, None]).logsumexp(2)
        ) @ self.class_projection
