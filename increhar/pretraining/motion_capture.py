"""Windows of unlabelled motion capture, as pairs of differently trimmed and paced copies."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from increhar.pretraining.sampling import (
    FRAME_COUNT,
    mirror_joints,
    rotate_vectors,
    sample_mask,
    sample_smooth_noise,
    sample_uniform,
)
from increhar.skeleton.encoder_joints import BODY_LAYOUT

_MIN_WINDOW_FRAMES = 15
_MAX_WINDOW_FRAMES = 75


class MotionCapture:
    """Reads an .npz file with sequences end to end in `points`, and their frame counts in `lengths`.

    `points` is (frames, 13, 3): the joints of `BODY_LAYOUT` in metres, y up, at 15 frames a second.
    """

    def __init__(self, path: Path) -> None:
        with np.load(path) as arrays:
            self._points = torch.tensor(arrays["points"], dtype=torch.float32)
            lengths = torch.tensor(arrays["lengths"])
        self._frames_left = lengths.cumsum(0).repeat_interleave(lengths) - torch.arange(len(self._points)) - 1
        local = self._points - self._points[:, 7:9].mean(1, keepdim=True)
        speed = (local.roll(-8, 0) - local).norm(dim=2).amax(1).clamp(0.02, 0.3)
        # Prefer moving limbs, and keep long sequences from dominating.
        weights = speed * (self._frames_left >= _MIN_WINDOW_FRAMES) / lengths.repeat_interleave(lengths) ** 0.2
        self._weights = weights

    def sample_pairs(self, count: int) -> list[Tensor]:
        """Return two (count, FRAME_COUNT, 13, 3) copies of random windows, turned to face +z."""
        starts = torch.multinomial(self._weights, count, replacement=True)[:, None]
        lengths = sample_uniform(math.log(_MIN_WINDOW_FRAMES), math.log(_MAX_WINDOW_FRAMES), count, 1).exp()
        lengths = lengths.minimum(self._frames_left[starts])
        is_mirrored = sample_mask(0.5, count)
        return [
            mirror_joints(self._cut_windows(starts, lengths), BODY_LAYOUT.mirror_indices, is_mirrored) for _ in range(2)
        ]

    def _cut_windows(self, starts: Tensor, lengths: Tensor) -> Tensor:
        count = len(starts)
        first, last = sample_uniform(-0.15, 0.15, 2, count, 1)
        shares = torch.lerp(first, 1 + last, torch.linspace(0, 1, FRAME_COUNT))
        shares = shares + 0.04 * sample_smooth_noise(count, 1, 5)[..., 0]
        offsets = (shares * lengths).minimum(self._frames_left[starts] - 0.01).clamp(min=0)
        frames = starts + offsets.long()
        joints = torch.lerp(self._points[frames], self._points[frames + 1], offsets.frac()[..., None, None])
        across = (joints[:, :, 1] - joints[:, :, 2] + joints[:, :, 7] - joints[:, :, 8]).mean(1)
        return rotate_vectors(joints, 1, torch.atan2(across[:, 2], across[:, 0])[:, None, None])
