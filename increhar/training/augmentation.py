"""Random augmentation of a batch on its device.

The augmentations here preserve a clip's class. Those in `increhar.papers.augmentations` are off by default: a time
flip turns "sit down" into "stand up", and mirroring turns "swipe left" into "swipe right".
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from increhar.config.components import PAPER_AUGMENTATIONS
from increhar.config.recipe import Recipe
from increhar.config.setting_groups import AugmentationSettings
from increhar.skeleton.layout import Layout
from increhar.training.tracker_noise import TrackerNoise

_GEOMETRY_DRAWS = (4, 1, 3, 9, 3)  # time warp, amplitude, angles, distortion matrix, shift


class AugmentationStep(NamedTuple):
    """An optional augmentation. `transform` takes the clips and (clips, `draw_count`) uniform random numbers."""

    probability: float
    draw_count: int
    transform: Callable[[Tensor, Tensor], Tensor]


class ClipAugmenter:
    """The recipe's augmentations for batches shaped like `clips`. A call takes `draw_count` uniform numbers per
    clip.
    """

    def __init__(self, recipe: Recipe, layout: Layout, clips: Tensor) -> None:
        self._recipe = recipe
        self.frame_count = recipe.frames
        self._steps: list[AugmentationStep] = (
            PAPER_AUGMENTATIONS(recipe, layout, clips) if recipe.has_paper_augmentations else []
        )
        self._tracker_noise = TrackerNoise(recipe, layout, recipe.frames, clips.shape[-1] - 1, clips.device)
        self._draw_counts = [sum(_GEOMETRY_DRAWS), int(recipe.shear_chance < 1), self._tracker_noise.draw_count]
        self._draw_counts += [1 + step.draw_count for step in self._steps]
        self.draw_count = sum(self._draw_counts)

    def __call__(self, clips: Tensor, uniform: Tensor) -> Tensor:
        """Map normalised clips of any frame count to float32 clips of `recipe.frames` frames."""
        geometry_draws, shear_draws, tracker_draws, *step_draws = uniform.split(self._draw_counts, 1)
        with torch.autocast(uniform.device.type, enabled=False):
            shear_mask = shear_draws[..., None] < self._recipe.shear_chance if shear_draws.shape[1] else 1
            clips = self._transform_geometry(clips.float(), geometry_draws, shear_mask, tracker_draws)
            for step, draws in zip(self._steps, step_draws, strict=True):
                is_selected = draws[:, 0, None, None, None, None] < step.probability
                clips = torch.where(is_selected, step.transform(clips, draws[:, 1:]), clips)
            if self._recipe.timing == "pad":  # padding stays zero
                padding = clips[..., -1:].amin(3, keepdim=True) > 0.999
                clips = torch.cat([clips[..., :-1] * ~padding, clips[..., -1:]], -1)
        return clips

    def _transform_geometry(
        self, clips: Tensor, uniform: Tensor, shear_mask: Tensor | int, tracker_draws: Tensor
    ) -> Tensor:
        recipe = self._recipe
        time, amplitude, angles, matrix, shift = (2 * uniform - 1).split(_GEOMETRY_DRAWS, 1)
        if recipe.crop or recipe.warp:
            clips = warp_time(clips, time, recipe)
        joints = clips[..., :-1]
        absent = clips[..., -1:]
        dimensions = joints.shape[-1]
        joints = joints + (joints - joints[:, :, :1]) * (recipe.amplitude * amplitude)[..., None, None, None]
        transform = build_distortion_matrices(matrix, shear_mask, dimensions, recipe) @ build_camera_rotations(
            angles, dimensions, recipe
        )
        transformed = joints.flatten(1, 3) @ transform + recipe.shift * shift[:, None, :dimensions]
        return torch.cat([self._tracker_noise(transformed.reshape(joints.shape), tracker_draws), absent], -1)


def warp_time(clips: Tensor, noise: Tensor, recipe: Recipe) -> Tensor:
    """Shift both ends of each clip, repeating the end pose if needed, and vary its speed. `noise` is (clips, 4) in
    [-1, 1].
    """
    start, end, slow, fast = noise[..., None].unbind(1)
    time = torch.linspace(0, 1, recipe.frames, device=clips.device)
    time = time + recipe.warp * (slow * torch.sin(math.pi * time) + 0.3 * fast * torch.sin(2 * math.pi * time))
    time = torch.lerp(recipe.crop * start, 1 - recipe.crop * end, time).clamp(0, 1) * (clips.shape[2] - 1)
    weights = (1 - (time[..., None] - torch.arange(clips.shape[2], device=clips.device)).abs()).clamp(min=0)
    return (weights[:, None] @ clips.flatten(3)).unflatten(3, clips.shape[3:])


def build_distortion_matrices(
    noise: Tensor, shear_mask: Tensor | int, dimensions: int, recipe: AugmentationSettings
) -> Tensor:
    """Return (clips, dimensions, dimensions) stretch and shear matrices, which simulate other body shapes and
    lenses. `noise` is (clips, 9) in [-1, 1].
    """
    identity = torch.eye(dimensions, device=noise.device)
    max_distortion = recipe.stretch * identity + recipe.shear * (1 - identity) * shear_mask
    return identity + max_distortion * noise.unflatten(1, (3, 3))[:, :dimensions, :dimensions]


def build_camera_rotations(noise: Tensor, dimensions: int, recipe: AugmentationSettings) -> Tensor:
    """Return (clips, dimensions, dimensions) camera rotations: roll, and in 3D also pitch and yaw. `noise` is
    (clips, 3) in [-1, 1].
    """
    tilt = math.radians(recipe.tilt)
    roll = build_axis_rotations(2, tilt * noise[:, 0])
    if dimensions == 2:
        return roll[:, :2, :2]
    return (
        roll
        @ build_axis_rotations(0, tilt * noise[:, 1])
        @ build_axis_rotations(1, math.radians(recipe.turn) * noise[:, 2])
    )


def build_axis_rotations(axis: int, angle: Tensor) -> Tensor:
    """Return (..., 3, 3) matrices that rotate row vectors about `axis`. About y, a vector at `angle` radians from x
    maps to x.
    """
    cos = angle.cos()
    sin = angle.sin()
    zero = torch.zeros_like(angle)
    first, second = (other for other in range(3) if other != axis)
    entries = {
        (axis, axis): zero + 1,
        (first, first): cos, (first, second): -sin,
        (second, first): sin, (second, second): cos,
    }  # fmt: skip
    elements = [entries.get((row, column), zero) for row in range(3) for column in range(3)]
    return torch.stack(elements, -1).reshape(*angle.shape, 3, 3)
