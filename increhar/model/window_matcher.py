"""Match windows of a stream with the bundled encoder, which unlike the detector has not learned one room."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from increhar.config.detector_constants import SAMPLES_PER_STEP
from increhar.model.open_set import MIN_SQUARED_DISTANCE
from increhar.model.parameters import DetectorParameters
from increhar.networks.clip_normalisation import ClipNormaliser
from increhar.skeleton.arrays import Floats, Mask

_WINDOW_FRAMES = 40  # to which every window is subsampled
_DISTANCE_WEIGHT = 4.0  # log odds per unit of log squared distance
_MAX_LENGTH_RATIO = 2.0  # between a window and the takes of its class


def normalise_windows(
    normaliser: ClipNormaliser, samples: Tensor, ends: Tensor, lengths: Tensor, frames: int
) -> Tensor:
    """Return as normalised clips the windows of `samples` with these `ends` and `lengths`, which broadcast."""
    offsets = (torch.linspace(1, 0, _WINDOW_FRAMES, device=ends.device) * (lengths[..., None] - 1)).round().long()
    rows = (ends[..., None] - 1 - offsets).reshape(-1, _WINDOW_FRAMES)
    windows = samples[rows]
    clips = normaliser(windows[..., :-1].flatten(0, 1), torch.full_like(rows[:, 0], _WINDOW_FRAMES), frames, False)
    absence = (windows[..., -1:].mean(1) > 0.5)[:, :, None].expand_as(clips[..., -1:])
    return torch.cat([clips[..., :-1], absence.float()], 4)


def compute_log_distances(embeddings: Tensor, centres: Tensor) -> Tensor:
    """Return the (embeddings, centres) log squared distances between unit-length rows."""
    return (2 + MIN_SQUARED_DISTANCE - 2 * embeddings @ centres.T).log()


class WindowMatcher(nn.Module):
    """`embed` maps normalised clips to unit-length embeddings. The masks are those of `DetectorRunner`."""

    def __init__(
        self,
        normaliser: ClipNormaliser,
        frames: int,
        embed: Callable[[Tensor], Tensor],
        detector: DetectorParameters,
        class_mask: Floats,
        mirrorable: Mask,
    ) -> None:
        super().__init__()
        matcher = detector.matcher
        assert matcher
        self.normaliser = normaliser
        self.frames = frames
        self.embed = embed
        self.lengths = nn.Buffer(torch.tensor(matcher.lengths))
        self.centres = nn.Buffer(torch.tensor(matcher.centres).flatten(0, 1))
        ratios = np.divide.outer(matcher.lengths, detector.take_samples)
        is_allowed = np.stack([class_mask > 0, (class_mask > 0) & mirrorable]) & ~np.array(detector.lasting)
        is_allowed = is_allowed & (np.maximum(ratios, 1 / ratios) <= _MAX_LENGTH_RATIO)[:, None]
        self.limits = nn.Buffer(torch.tensor(np.where(is_allowed, matcher.limits, np.float32(-100))).flatten(1))
        steps, _, labels = np.meshgrid(
            matcher.lengths // SAMPLES_PER_STEP, [0, 1], range(len(class_mask)), indexing="ij"
        )
        self.descriptions = nn.Buffer(torch.tensor(np.stack([labels, steps], 3).reshape(-1, 2), dtype=torch.float32))

    def forward(self, samples: Tensor, ends: Tensor) -> Tensor:
        """Return (ends, 3): the probability, class and length in steps of the best window that has each of `ends`."""
        clips = normalise_windows(self.normaliser, samples, ends[:, None], self.lengths, self.frames)
        distances = compute_log_distances(self.embed(clips), self.centres).reshape(-1, *self.limits.shape)
        margin, best = (self.limits - distances).nan_to_num(-100).flatten(1).max(1)
        return torch.cat([(_DISTANCE_WEIGHT * margin).sigmoid()[:, None], self.descriptions[best]], 1)
