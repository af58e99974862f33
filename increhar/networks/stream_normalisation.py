"""Normalise a stream causally, by the body's position, size and orientation over the last few seconds."""

import math

import torch
from torch import Tensor, nn

from increhar.config.detector_constants import NORMALISER_HISTORY_SAMPLES
from increhar.networks.clip_normalisation import (
    PALMS_PER_TORSO,
    HandNormaliser,
    build_body_measure_matrix,
    compute_facing_rotation,
    find_hand_prefixes,
    find_joint_pair,
)
from increhar.skeleton.layout import Layout

# Stored detectors depend on these.
_POSITION_HISTORY_SAMPLES = 20
_ABSENCE_TIMEOUT_SAMPLES = 10
_MAX_COORDINATE = 8.0  # in body sizes; a larger value is a tracking error
_MIN_SIZE_RATIO = 0.3  # relative to the joints' mean distance from the root


class StreamNormaliser(nn.Module):
    """An output depends on its own sample and the previous `NORMALISER_HISTORY_SAMPLES`. It has no weights."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        shoulders = find_joint_pair(layout, "shoulder")
        joints = len(layout.joints)
        self.mirror_indices = nn.Buffer(torch.tensor([*layout.mirror_indices, joints, joints + 1]), persistent=False)
        self.has_torso = bool(shoulders)
        self.hands = HandNormaliser(layout) if find_hand_prefixes(layout) else None
        self.measures = nn.Buffer(
            build_body_measure_matrix(joints, shoulders, find_joint_pair(layout, "hip")), persistent=False
        )
        if self.hands and not shoulders:  # the palms are a root that finger movement does not affect
            self.measures[:, 0] = torch.eye(joints)[self.hands.palms.flatten()].mean(0)

    def measure_body(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For `points` (..., joints, coordinates), return the root and the lateral axis as (..., 1, coordinates),
        and the size as (..., 1, 1).
        """
        measured = (points.transpose(-1, -2) @ self.measures).transpose(-1, -2)
        root = measured[..., :1, :]
        lateral = measured[..., 1:2, :]
        sizes = measured[..., 2:, :]
        lengths = torch.linalg.vector_norm(sizes, dim=-1, keepdim=True)
        size = lengths.amax(-2, keepdim=True) if self.has_torso else 2 * lengths.mean(-2, keepdim=True)
        if self.hands and not self.has_torso:
            size = PALMS_PER_TORSO * self.hands.measure_palm_lengths(points).amax(-1, keepdim=True)
        spread = torch.linalg.vector_norm(points - root, dim=-1, keepdim=True).mean(-2, keepdim=True)
        return root, lateral, size.maximum(_MIN_SIZE_RATIO * spread)

    def rotate_to_face_forwards(self, points: Tensor, lateral: Tensor) -> Tensor:
        if points.shape[-1] == 2 or not self.has_torso:
            return points
        return points @ compute_facing_rotation(lateral[..., 0, :])

    def forward(self, samples: Tensor) -> Tensor:
        """Map (samples, people, joints, coordinates + 1) to (samples, people, joints + 2, coordinates + 1).

        The last channel is absence. Joints are relative to the root. The two added joints are the root's recent
        displacement and the offset to the other person. The history is padded by repeating the first sample.
        """
        return self.forward_streaming(torch.cat([samples[:1].expand(NORMALISER_HISTORY_SAMPLES, -1, -1, -1), samples]))

    def forward_streaming(self, samples: Tensor) -> Tensor:
        """Like `forward`, but the first `NORMALISER_HISTORY_SAMPLES` samples are history and get no output."""
        points = samples[..., :-1]
        roots, lateral, sizes = self.measure_body(points)
        absent = (_compute_trailing_mean(samples[..., -1:], _ABSENCE_TIMEOUT_SAMPLES) > 0.99).float()
        presence = 1 - absent.amin(2, keepdim=True)
        root = roots[NORMALISER_HISTORY_SAMPLES:]
        size = _compute_trailing_mean(sizes, NORMALISER_HISTORY_SAMPLES).clamp(min=1e-6)
        other_person_offset = (root.flip(1) - root) * presence * presence.flip(1) if samples.shape[1] > 1 else 0 * root
        offsets = (
            torch.cat([root - _compute_trailing_mean(roots, _POSITION_HISTORY_SAMPLES), other_person_offset], 2) / size
        )
        positions = (points[NORMALISER_HISTORY_SAMPLES:] - root) / size
        if self.hands:
            positions = self.hands(
                positions,
                _compute_trailing_mean(self.hands.measure_palm_lengths(points), NORMALISER_HISTORY_SAMPLES) / size,
            )
        positions = self.rotate_to_face_forwards(
            torch.cat([positions * (1 - absent), offsets], 2),
            _compute_trailing_mean(lateral, NORMALISER_HISTORY_SAMPLES),
        )
        return torch.cat(
            [positions.clamp(-_MAX_COORDINATE, _MAX_COORDINATE), torch.cat([absent, *[1 - presence] * 2], 2)], -1
        )


def _compute_trailing_mean(values: Tensor, window: int) -> Tensor:
    """Return the mean of the last `window` rows, for each row after the first `NORMALISER_HISTORY_SAMPLES`."""
    shape = values.shape[1:]
    rows = values[NORMALISER_HISTORY_SAMPLES + 1 - window :].reshape(1, 1, -1, math.prod(shape))
    return nn.functional.avg_pool2d(rows, (window, 1), 1).reshape(-1, *shape)
