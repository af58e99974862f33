"""Random tensors and rotations for the generators. They use torch's default device and generator."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

FRAME_COUNT = 48  # of every generated performance


def sample_uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def sample_mask(probability: float, *shape: int) -> Tensor:
    return torch.rand(shape) < probability


def sample_smooth_noise(clip_count: int, channel_count: int, knot_count: int) -> Tensor:
    """Return (clip_count, FRAME_COUNT, channel_count) noise, linear between `knot_count` standard normal values."""
    basis = interpolate(torch.eye(knot_count)[None], FRAME_COUNT, mode="linear", align_corners=True)[0]
    return basis.T @ torch.randn(clip_count, knot_count, channel_count)


def rotate_vectors(vectors: Tensor, axis: int, angles: Tensor) -> Tensor:
    """Rotate (..., 3) `vectors` about a coordinate `axis` by `angles` in radians, which broadcast against (...)."""
    components = list(vectors.unbind(-1))
    first = components[(axis + 1) % 3]
    second = components[(axis + 2) % 3]
    components[(axis + 1) % 3] = angles.cos() * first - angles.sin() * second
    components[(axis + 2) % 3] = angles.sin() * first + angles.cos() * second
    return torch.stack(torch.broadcast_tensors(*components), -1)


def mirror_joints(joints: Tensor, mirror_indices: list[int], mask: Tensor) -> Tensor:
    """Mirror the (clips, frames, joints, 3) clips that the (clips,) `mask` selects."""
    mirrored = joints[:, :, mirror_indices] * torch.tensor([-1, 1, 1])
    return torch.where(mask[:, None, None, None], mirrored, joints)
