"""The papers' augmentations, which can change a clip's class or corrupt it. Of the default recipe, only contrastive
pretraining uses them.

Each takes (clips, people, frames, joints, coordinates + 1) and uniform random numbers, and preserves the absence
channel.
"""

import math
from functools import partial

import torch
from torch import Tensor

from increhar.config.recipe import Recipe
from increhar.networks.clip_normalisation import mirror_clips
from increhar.papers.gru_encoder import count_unpadded_frames
from increhar.skeleton.layout import Layout
from increhar.training.augmentation import AugmentationStep

_JOINT_MASK_PROBABILITY = 0.2
_COORDINATE_MASK_PROBABILITY = 0.5
_BLUR_RADIUS = 7
_BLUR_SIGMA_RANGE = (0.1, 2.0)


def build_augmentation_steps(recipe: Recipe, layout: Layout, clips: Tensor) -> list[AugmentationStep]:
    """Return the steps whose probability in `recipe` is not 0, for batches shaped like `clips`."""
    _, person_count, _, joint_count, channel_count = clips.shape
    mirror_indices = torch.tensor(layout.mirror_indices, device=clips.device)
    coordinate_count = person_count * recipe.frames * joint_count * (channel_count - 1)
    steps = [
        AugmentationStep(recipe.flip_chance, 0, lambda batch, _: flip_time(batch)),
        AugmentationStep(recipe.mirror_chance, 0, lambda batch, _: mirror_clips(batch, mirror_indices)),
        AugmentationStep(recipe.noise_chance, coordinate_count, partial(add_noise, deviation=recipe.noise)),
        AugmentationStep(recipe.blur_chance, 1, apply_temporal_blur),
        AugmentationStep(recipe.joint_mask_chance, 3 * recipe.frames, mask_joints),
        AugmentationStep(recipe.axis_mask_chance, 1, mask_axis),
    ]
    return [step for step in steps if step.probability > 0]


def flip_time(clips: Tensor) -> Tensor:
    """Reverse the frames. Padding stays at the end."""
    lengths = count_unpadded_frames(clips).amax(1, keepdim=True)
    frame = torch.arange(clips.shape[2], device=clips.device)
    return clips.take_along_dim(torch.where(frame < lengths, lengths - 1 - frame, frame)[:, None, :, None, None], 2)


def mask_joints(clips: Tensor, uniform: Tensor) -> Tensor:
    """In one frame of ten, zero one coordinate of one joint. `uniform` is (clips, frames * 3)."""
    joints, channels = clips.shape[3:]
    draw, joint, coordinate = uniform.unflatten(1, (-1, 3))[:, None, :, None, None].unbind(-1)
    joint_mask = (joint * joints).long() == torch.arange(joints, device=clips.device)[:, None]
    coordinate_mask = (coordinate * (channels - 1)).long() == torch.arange(channels, device=clips.device)
    return clips * ~((draw < _JOINT_MASK_PROBABILITY * _COORDINATE_MASK_PROBABILITY) & joint_mask & coordinate_mask)


def mask_axis(clips: Tensor, uniform: Tensor) -> Tensor:
    """Zero one axis throughout. `uniform` is (clips, 1)."""
    channels = clips.shape[-1]
    keep_mask = (uniform * (channels - 1)).long() != torch.arange(channels, device=clips.device)
    return clips * keep_mask[:, None, None, None]


def add_noise(clips: Tensor, uniform: Tensor, deviation: float) -> Tensor:
    """Gaussian noise on every coordinate. `uniform` has one number for each."""
    normal = math.sqrt(2) * torch.erfinv((2 * uniform - 1).clamp(min=-1 + 1e-7))
    return clips + torch.nn.functional.pad(deviation * normal.reshape(*clips.shape[:-1], -1), (0, 1))


def apply_temporal_blur(clips: Tensor, uniform: Tensor) -> Tensor:
    """Smooth in time with a Gaussian of random width. `uniform` is (clips, 1)."""
    sigma = _BLUR_SIGMA_RANGE[0] + (_BLUR_SIGMA_RANGE[1] - _BLUR_SIGMA_RANGE[0]) * uniform[..., None]
    frame = torch.arange(clips.shape[2], device=clips.device)
    offsets = frame[:, None] - frame
    weights = torch.exp(-((offsets / sigma) ** 2) / 2) * (offsets.abs() <= _BLUR_RADIUS)
    joints = (weights / weights.sum(2, keepdim=True))[:, None] @ clips[..., :-1].flatten(3)
    return torch.cat([joints.unflatten(3, (clips.shape[3], -1)), clips[..., -1:]], -1)
