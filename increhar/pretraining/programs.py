"""A program is one random movement, as keyframes of degrees of freedom. A performance is one person's version of it."""

import math
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import torch
from torch import Tensor

from increhar.pretraining.sampling import FRAME_COUNT, sample_mask, sample_smooth_noise, sample_uniform

KEYFRAME_COUNT = 7


@dataclass(frozen=True)
class Programs:
    """A batch of programs over `channels` degrees of freedom."""

    keyframes: Tensor  # (programs, KEYFRAME_COUNT, channels)
    amplitudes: Tensor  # (programs, channels), of an oscillation on top of the keyframes
    phases: Tensor  # (programs, channels), radians
    is_periodic: Tensor  # (programs,): the oscillation runs from start to end, as in walking
    durations: Tensor  # (programs, KEYFRAME_COUNT - 1), relative
    cycle_counts: Tensor  # (programs, 1)
    easing: Tensor  # (programs, 1): 0 for constant speed, 1 to stop at each keyframe
    curvature: Tensor  # (programs, 1): 0 for straight paths, 1 for arcs
    is_mirrored: Tensor  # (programs,)


class Performances(NamedTuple):
    """The degrees of freedom of a performance are `progress`-weighted `keyframes` plus `residuals`."""

    keyframes: Tensor  # (programs, KEYFRAME_COUNT, channels)
    progress: Tensor  # (programs, FRAME_COUNT, KEYFRAME_COUNT - 1): the completed share of each transition
    residuals: Tensor  # (programs, FRAME_COUNT, channels)

    def interpolate_keyframes(self, values: Tensor) -> Tensor:
        """Map (programs, KEYFRAME_COUNT, n) values to (programs, FRAME_COUNT, n)."""
        return values[:, :1] + self.progress @ values.diff(dim=1)


def create_programs(keyframes: Tensor, amplitudes: Tensor, phases: Tensor, is_periodic: Tensor) -> Programs:
    """Complete the programs with random timing, curvature and side."""
    count = len(keyframes)
    durations = sample_uniform(0.6, 1.4, count, KEYFRAME_COUNT - 1)
    cycle_counts = sample_uniform(1.2, 4.5, count, 1)
    easing, curvature = torch.rand(2, count, 1)
    is_mirrored = sample_mask(0.5, count)
    return Programs(keyframes, amplitudes, phases, is_periodic, durations, cycle_counts, easing, curvature, is_mirrored)


def chain_keyframes(candidates: Tensor, initial: Tensor, return_probability: float = 0.72) -> Tensor:
    """Choose keyframes from (programs, KEYFRAME_COUNT, channels) `candidates`, starting at `initial`.

    Each keyframe is new, held, or a return to the one before last. With `return_probability` the last is `initial`.
    """
    count = len(candidates)
    hold_probability = sample_uniform(0, 0.9, count, 1)
    first_new_index = torch.randint(1, 3, (count, 1))
    keyframes = [initial]
    for index in range(1, KEYFRAME_COUNT - 1):
        keyframe = torch.where(sample_mask(0.2, count, 1), keyframes[max(index - 2, 0)], candidates[:, index])
        keyframe = torch.where(torch.rand(count, 1) < hold_probability, keyframes[-1], keyframe)
        keyframes.append(torch.where(first_new_index == index, candidates[:, index], keyframe))
    last = torch.where(sample_mask(return_probability, count, 1), initial, keyframes[-1])
    return torch.stack([*keyframes, last], 1)


def add_hard_negatives(programs: Programs, keyframe_change: Tensor, amplitudes: Tensor) -> Programs:
    """Follow each program with a near miss, which doubles the batch.

    The near miss is reversed in time, or has the (programs, channels) `keyframe_change` added to a few successive
    keyframes, or oscillates with other `amplitudes`.
    """
    keyframes = programs.keyframes
    count = len(keyframes)
    choice = torch.rand(count, 1, 1)
    is_asymmetric = (keyframes - keyframes.flip(1))[:, 1:3].abs().amax((1, 2), keepdim=True) > 0.3
    transition_count = (keyframes.diff(dim=1).abs().amax(2, keepdim=True) > 0.15).sum(1, keepdim=True)
    is_reversed = (choice < 0.4) & is_asymmetric & (transition_count > 2)
    oscillates = choice > 0.8
    first = torch.randint(1, 5, (count, 1, 1))
    last = (first + torch.randint(0, 3, (count, 1, 1))).clamp(max=KEYFRAME_COUNT - 2)
    indices = torch.arange(KEYFRAME_COUNT)[:, None]
    is_changed = (indices >= first) & (indices <= last) & ~oscillates
    negatives = replace(
        programs,
        keyframes=torch.where(is_reversed, keyframes.flip(1), keyframes + is_changed * keyframe_change[:, None]),
        amplitudes=torch.where(oscillates[:, 0], amplitudes, programs.amplitudes),
        phases=torch.where(is_reversed[:, 0], -programs.phases, programs.phases),
    )
    names = (field.name for field in fields(Programs))
    return Programs(*(torch.stack([getattr(programs, n), getattr(negatives, n)], 1).flatten(0, 1) for n in names))


def perform_programs(programs: Programs, deviations: Tensor, groups: Tensor, style: float) -> Performances:
    """Vary each program as another person would: in size, keyframes, pace, trimming and repeat count.

    Args:
        programs: The movements.
        deviations: (channels,) typical differences between people.
        groups: (channels,) index of each channel's body part. A part that moves far varies more.
        style: Scales all differences between people.
    """
    keyframes = programs.keyframes
    count, _, channel_count = keyframes.shape
    level = style * sample_uniform(0.4, 1.4, count, 1, 1)
    offsets = keyframes - keyframes[:, :1]
    same_group = (groups[:, None] == groups).float()
    gain = 1 + 0.13 * level * torch.randn(count, 1, channel_count)[..., groups]
    is_inner = (torch.arange(KEYFRAME_COUNT) % (KEYFRAME_COUNT - 1) > 0)[:, None]
    spread = is_inner * (keyframes - keyframes[:, 1:-1].mean(1, keepdim=True)) * 0.22 * torch.randn(count, 1, 1)
    activity = (offsets.square() @ same_group).sqrt().clamp(max=1)
    posture_noise, path_noise = torch.randn(2, count, 1, channel_count)
    noise = 0.6 * posture_noise + activity * (1.1 * path_noise + 0.7 * torch.randn_like(keyframes))
    keyframes = keyframes[:, :1] + gain * offsets + level * (spread + deviations * noise)

    start = sample_uniform(-0.15, 0.1, count, 1)
    end = sample_uniform(0.9, 1.15, count, 1)
    times = torch.lerp(start, end, torch.linspace(0, 1, FRAME_COUNT)).clamp(0, 0.9999)
    is_repeated = (offsets[:, -1].abs().sum(1, keepdim=True) < 1e-4) & sample_mask(0.12, count, 1)
    times = (times * (1 + is_repeated)).frac()
    durations = programs.durations * (0.3 * level[:, 0] * torch.randn_like(programs.durations)).exp()
    durations = (durations / durations.sum(1, keepdim=True))[:, None]
    progress = ((times[..., None] - durations.cumsum(2)) / durations + 1).clamp(0, 1)
    progress = torch.lerp(progress, progress.square() * (3 - 2 * progress), programs.easing[..., None])

    envelope = torch.where(programs.is_periodic[:, None, None], 1, progress[..., :1] - progress[..., -1:])
    cycle_counts = programs.cycle_counts * (0.25 * level[:, 0] * torch.randn(count, 1)).exp()
    angles = 2 * math.pi * (cycle_counts * times + torch.rand(count, 1))
    amplitudes = programs.amplitudes[:, None] * (0.25 * level * torch.randn(count, 1, 1)).exp()
    oscillation = envelope * amplitudes * (angles[..., None] + programs.phases[:, None]).sin()
    drift = 0.5 * level * deviations * sample_smooth_noise(count, channel_count, 5)
    return Performances(keyframes, progress, oscillation + drift)
