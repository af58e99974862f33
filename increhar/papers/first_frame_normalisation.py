"""The view-invariant transform of Predict & Cluster: every frame in the body's coordinate system at the first
frame.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from increhar.config.setting_groups import InputSettings
from increhar.errors import IncreharError
from increhar.networks.clip_normalisation import find_joint_pair
from increhar.skeleton.layout import Layout

# Axes are degenerate when the sine of the angle between the spine and the hips is below this.
_MIN_SINE = 0.1


class FirstFrameAlignment(nn.Module):
    """`normalise: first-frame`, the alternative to `BodyAlignment`. It does not rescale."""

    def __init__(self, layout: Layout, settings: InputSettings) -> None:
        super().__init__()
        self.shoulder_indices = find_joint_pair(layout, "shoulder")
        self.hip_indices = find_joint_pair(layout, "hip")
        if not (self.shoulder_indices and self.hip_indices):
            raise IncreharError(
                "`normalise: first-frame` needs left_hip, right_hip, left_shoulder and right_shoulder, and the layout "
                f"{layout.name} lacks one. Use these joint names, or `normalise: clip`."
            )

    def forward(self, positions: Tensor, presence: Tensor) -> Tensor:
        aligned = transform_to_first_frame_axes(positions, self.hip_indices, self.shoulder_indices)
        return aligned * presence[..., None, None, None]


def transform_to_first_frame_axes(positions: Tensor, hips: list[int], shoulders: list[int]) -> Tensor:
    """Map (clips, people, frames, joints, coordinates) to R⁻¹(x - root), for the first person's first frame.

    The root is between the hips, y points up the spine, and x from the left hip to the right. If the first frame is
    degenerate, the first valid one is used. A clip with no valid frame, or in 2D, is translated but not rotated.
    """
    left = positions[:, 0, :, hips[0]]
    right = positions[:, 0, :, hips[1]]
    root = (left + right) / 2
    if positions.shape[-1] == 2:
        return positions - root[:, :1, None, None]
    up = normalize(positions[:, 0, :, shoulders].mean(2) - root, dim=-1)
    depth = torch.linalg.cross(normalize(right - left, dim=-1), up)
    is_valid = depth.norm(dim=-1) > _MIN_SINE
    depth = normalize(depth, dim=-1)
    axes = torch.stack([torch.linalg.cross(up, depth), up, depth], -1)
    axes = torch.where(is_valid[..., None, None], axes, torch.eye(3, device=positions.device))
    reference_frame = torch.arange(len(positions), device=positions.device), is_valid.int().argmax(1)
    return ((positions.flatten(1, 3) - root[reference_frame][:, None]) @ axes[reference_frame]).reshape(positions.shape)
