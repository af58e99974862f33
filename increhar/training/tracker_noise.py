"""Augmentations that simulate another body shape and another pose estimator."""

import torch
from torch import Tensor

from increhar.config.setting_groups import AugmentationSettings
from increhar.skeleton.layout import Layout


class TrackerNoise:
    """Varies bone lengths, offsets joints and adds jitter, in clips of `frames` frames."""

    def __init__(
        self, recipe: AugmentationSettings, layout: Layout, frames: int, dimensions: int, device: torch.device
    ) -> None:
        joints = len(layout.joints)
        self._recipe = recipe
        # Finger joints are relative to their hand's base, so no bone connects them to it.
        bones = torch.eye(joints) - torch.eye(joints)[layout.parent_indices]
        bones[[parent in layout.hand_base_indices for parent in layout.parent_indices]] = 0
        # A joint's position is its root's position plus the bones on the path to it.
        self._kinematic_chains = torch.linalg.inv(bones + torch.diag(~bones.any(1))).round().to(device)
        self._bones = bones.to(device)
        self._draw_counts = [joints, joints * dimensions, 1, frames * joints * dimensions]
        self.draw_count = (
            sum(self._draw_counts) if recipe.bone_length or recipe.joint_offset or recipe.joint_jitter else 0
        )

    def __call__(self, joints: Tensor, uniform: Tensor) -> Tensor:
        """Augment `joints` (clips, people, frames, joints, coordinates). `uniform` is (clips, `draw_count`)."""
        if not self.draw_count:
            return joints
        recipe = self._recipe
        lengths, offsets, level, noise = (2 * uniform - 1).split(self._draw_counts, 1)
        retarget = self._kinematic_chains @ (recipe.bone_length * lengths[..., None] * self._bones)
        by_joint = joints.transpose(1, 3)
        joints = joints + (retarget @ by_joint.flatten(2)).reshape(by_joint.shape).transpose(1, 3)
        jitter = (recipe.joint_jitter * level.square() * noise).reshape(-1, 1, *joints.shape[2:])
        return joints + jitter + recipe.joint_offset * offsets.reshape(-1, 1, 1, *joints.shape[3:])
