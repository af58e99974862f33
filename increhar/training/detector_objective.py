"""The detector's training objective: classify every step of augmented crops of a stream."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from increhar.config.detector_constants import LOOKAHEAD_STEPS, SAMPLES_PER_STEP, STAGE_COUNT
from increhar.config.recipe import Recipe
from increhar.networks.clip_normalisation import mirror_clips
from increhar.networks.tcn import TCN_CONTEXT_STEPS, DetectorTCN
from increhar.skeleton.layout import Layout
from increhar.training.augmentation import build_camera_rotations, build_distortion_matrices
from increhar.training.detector_streams import IGNORED_TARGET, DetectorStreams
from increhar.training.tracker_noise import TrackerNoise
from increhar.training.training_set import StratifiedSampler

_CROP_STEPS = 64  # labelled outputs per crop
_CONTEXT_SAMPLES = SAMPLES_PER_STEP * (TCN_CONTEXT_STEPS - LOOKAHEAD_STEPS)  # before a crop's first labelled sample
_MAX_LOG_SPEED = 0.5
_JOINT_DROP_PROBABILITY = 0.01
_DROPOUT = 0.2
_NO_ACTIVITY_WEIGHT = 0.5


class DetectorObjective(nn.Module):
    """Cross-entropy of `network` on crops of `streams`, with a random speed and `recipe`'s mirroring and distortions.

    A mirrored crop teaches only the `symmetric` classes. The mirror image of another class may be a class of its own.

    Attributes:
        draw_count: The number of uniform random values that `forward` consumes per crop.
    """

    def __init__(
        self,
        network: DetectorTCN,
        streams: DetectorStreams,
        symmetric: Sequence[bool],
        layout: Layout,
        recipe: Recipe,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.network = network.train().to(device)
        self.recipe = recipe
        self.samples = streams.samples.to(device)
        self.targets = torch.as_tensor(streams.targets, device=device)
        self.sampler = StratifiedSampler(streams.sampling_weights, device)
        joint_count, channel_count = self.samples.shape[2:]
        self.mirror_indices = torch.tensor([*layout.mirror_indices, joint_count - 2, joint_count - 1], device=device)
        self.keeps_target = torch.tensor([True, *np.repeat(symmetric, STAGE_COUNT).tolist()], device=device)
        crop_length = SAMPLES_PER_STEP * (TCN_CONTEXT_STEPS + _CROP_STEPS)
        self.sample_offsets = torch.arange(crop_length, device=device) - _CONTEXT_SAMPLES
        # The current activity is shown until the next step, so its target is one step ahead of the input.
        steps = torch.arange(_CROP_STEPS, device=device)[:, None] + torch.tensor(
            [0, LOOKAHEAD_STEPS + 1], device=device
        )
        self.target_offsets = SAMPLES_PER_STEP * steps.flatten() + SAMPLES_PER_STEP // 2
        # The detector classifies single steps, where jitter masks the motion, and it trains only briefly.
        noise_recipe = replace(recipe, bone_length=0, joint_jitter=recipe.joint_jitter / 3)
        self.tracker_noise = TrackerNoise(noise_recipe, layout, crop_length, channel_count - 1, device)
        self.draw_sizes = (1, 1, 1, 1, 1, 9, 3, self.tracker_noise.draw_count, joint_count - 2, network.width)
        self.draw_count = sum(self.draw_sizes)
        self.class_weights = torch.ones(network.head.out_features, device=device)
        self.class_weights[0] = _NO_ACTIVITY_WEIGHT

    def forward(self, uniform: Tensor) -> Tensor:
        """Return the mean loss of the batch that `uniform`, (crops, draw_count) values in [0, 1), selects."""
        anchor, shift, strength, *draws, noise, joint_drop, dropout = uniform.split(self.draw_sizes, 1)
        speed, mirror, distortion, angles = draws
        strength = (2 * strength - 0.5).clamp(0.25, 1)  # mildly distorted crops teach the details of the taught setup
        with torch.autocast(uniform.device.type, enabled=False):
            speed_factor = (_MAX_LOG_SPEED * strength * (2 * speed - 1)).exp()
            anchor_offset = SAMPLES_PER_STEP * _CROP_STEPS * (0.3 + 0.7 * shift)
            offsets = (self.sample_offsets - anchor_offset) * speed_factor
            anchor_rows = self.sampler(anchor[:, 0])[:, None]
            rows = (anchor_rows + offsets.floor().long()).clamp(0, len(self.samples) - 2)
            fractions = offsets - offsets.floor()
            crops = torch.lerp(
                self.samples[rows].float(), self.samples[rows + 1].float(), fractions[..., None, None, None]
            )
            times = (self.target_offsets - anchor_offset) * speed_factor
            targets = self.targets[(anchor_rows + times.round().long()).clamp(0, len(self.targets) - 1)]
            targets = targets.unflatten(1, (_CROP_STEPS, 2))

            keeps_target = self.keeps_target[targets.clamp(min=0)]
            is_mirrored = mirror < self.recipe.detector_mirror_share * keeps_target.float().mean((1, 2))[:, None] ** 4
            targets = torch.where(is_mirrored[..., None] & ~keeps_target, IGNORED_TARGET, targets)
            crops = torch.where(is_mirrored[..., None, None, None], mirror_clips(crops, self.mirror_indices), crops)
            dimensions = crops.shape[4] - 1
            distortions = build_distortion_matrices(strength * (2 * distortion - 1), 1, dimensions, self.recipe)
            transform = distortions @ build_camera_rotations(strength * (2 * angles - 1), dimensions, self.recipe)
            points = (crops[..., :-1].flatten(1, 3) @ transform).reshape(*crops.shape[:4], dimensions)
            points[:, :, :, :-2] = self.tracker_noise(points[:, :, :, :-2].transpose(1, 2), noise).transpose(1, 2)
            is_dropped = nn.functional.pad(joint_drop < _JOINT_DROP_PROBABILITY, (0, 2))
            absence = crops[..., -1:].maximum(is_dropped[:, None, None, :, None])
            crops = torch.cat([points * (1 - absence), absence], -1)
        logits = self.network(crops, (dropout[:, None] > _DROPOUT) / (1 - _DROPOUT))
        losses = nn.functional.cross_entropy(
            logits.flatten(0, 2).float(),
            targets.flatten(),
            self.class_weights,
            ignore_index=IGNORED_TARGET,
            reduction="none",
        )
        return losses.mean()
