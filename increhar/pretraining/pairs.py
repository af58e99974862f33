"""Positive pairs for pretraining: two performances of one movement, each through its own camera and tracker."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from increhar.config.recipe import Recipe
from increhar.networks.clip_normalisation import ClipNormaliser
from increhar.networks.pretrained_encoder import INPUT_FRAMES, PoseFeatures
from increhar.pretraining.body_motion import render_body_performances, sample_body_programs
from increhar.pretraining.body_tracking import retarget_body, simulate_body_tracker
from increhar.pretraining.hand_motion import render_hand_performances, sample_hand_programs, simulate_hand_tracker
from increhar.pretraining.motion_capture import MotionCapture
from increhar.pretraining.sampling import FRAME_COUNT, sample_mask
from increhar.skeleton.encoder_joints import BODY_JOINTS, EncoderJoints

TARGET_FRAMES = 8


@dataclass(frozen=True)
class PairSettings:
    style: float = 1.2  # scales the differences between people
    motion_capture_share: float = 0.25
    yaw_deviation: float = 0.6  # radians, between a camera and the pair's mean viewpoint
    still_share: float = 0.04


class Pairs(NamedTuple):
    inputs: Tensor  # (pairs, 2, 1, INPUT_FRAMES, 1, channels), as `PoseFeatures` gives them
    targets: Tensor  # (pairs, 2, values): a coarse description of each performance


class PairGenerator:
    """Generates pairs for the encoder of `joints`, on torch's default device."""

    def __init__(self, joints: EncoderJoints, settings: PairSettings, motion_capture: MotionCapture | None) -> None:
        self._joints = joints
        self._settings = settings
        self._motion_capture = motion_capture
        self._normaliser = ClipNormaliser(joints.layout, Recipe()).to(torch.get_default_device())
        self._pose_features = PoseFeatures(joints, joints.layout, INPUT_FRAMES)

    def generate_pairs(self, count: int) -> Pairs:
        """Return `count` pairs, a multiple of 16. Rows 2n and 2n + 1 are hard negatives or unrelated."""
        # Half of the pairs are 3D, three eighths are 2D, and the rest have one view of each kind.
        mixes = (((3, 3), 4), ((2, 2), 3), ((3, 2), 1))
        generate = self._generate_bodies if self._joints is BODY_JOINTS else self._generate_hands
        parts = [generate(count // 8 * eighths, dimensions) for dimensions, eighths in mixes]
        order = (2 * torch.randperm(count // 2)[:, None] + torch.arange(2)).flatten()
        return Pairs(*(torch.cat(tensors)[order] for tensors in zip(*parts, strict=True)))

    def _generate_bodies(self, count: int, dimensions: tuple[int, int]) -> Pairs:
        settings = self._settings
        captured_count = int(count * settings.motion_capture_share) // 2 * 2 if self._motion_capture else 0
        programs = sample_body_programs(count - captured_count)
        views = [render_body_performances(programs, settings.style) for _ in dimensions]
        if self._motion_capture and captured_count:
            views = list(map(torch.cat, zip(views, self._motion_capture.sample_pairs(captured_count), strict=True)))
        direction_noise = torch.where(torch.arange(count) < count - captured_count, 0.04, 0.14 * settings.style)
        yaw = _repeat_for_negatives(torch.randn(count) * torch.where(sample_mask(0.5, count), 0.4, 1.5))
        # Some trackers have left-handed axes.
        depth_sign = _repeat_for_negatives(torch.where(sample_mask(0.1, count), -1, 1))
        frames = self._sample_frame_indices(count)
        inputs = []
        targets = []
        for joints, dimension_count in zip(views, dimensions, strict=True):
            joints = retarget_body(joints, direction_noise).take_along_dim(frames, 1)
            tracked, is_absent = simulate_body_tracker(
                joints, yaw + settings.yaw_deviation * torch.randn(count), dimension_count
            )
            tracked[..., 2:] *= depth_sign[:, None, None, None]
            inputs.append(self._compute_inputs(tracked, is_absent, frames))
            targets.append(self._compute_targets(joints))
        return Pairs(torch.stack(inputs, 1), torch.stack(targets, 1))

    def _generate_hands(self, count: int, dimensions: tuple[int, int]) -> Pairs:
        programs = sample_hand_programs(count)
        angles = _repeat_for_negatives(torch.randn(count, 3) * torch.where(sample_mask(0.7, count, 1), 0.1, 1.0))
        depth_sign = _repeat_for_negatives(torch.randn(count)).sign()
        frames = self._sample_frame_indices(count)
        inputs = []
        targets = []
        for dimension_count in dimensions:
            joints, is_absent = render_hand_performances(programs, self._settings.style)
            joints = joints.take_along_dim(frames, 1)
            camera = angles + self._settings.yaw_deviation * torch.tensor([0.2, 0.35, 0.15]) * torch.randn(count, 3)
            tracked, is_lost = simulate_hand_tracker(joints, is_absent, camera, dimension_count)
            tracked[..., 2:] *= depth_sign[:, None, None, None]
            inputs.append(self._compute_inputs(tracked, is_lost, frames))
            joint_features = inputs[-1][:, 0, 2 :: INPUT_FRAMES // TARGET_FRAMES, 0, : 42 * 9].unflatten(2, (2, 21, 9))
            targets.append(joint_features[:, :, :, ::4, :2].flatten(1))  # x and y of the bases and the fingertips
        return Pairs(torch.stack(inputs, 1), torch.stack(targets, 1))

    def _sample_frame_indices(self, count: int) -> Tensor:
        """Return (count, FRAME_COUNT, 1, 1) indices: all frames in order, or the middle frame throughout for stills."""
        is_still = sample_mask(self._settings.still_share, count, 1)
        return torch.where(is_still, FRAME_COUNT // 2, torch.arange(FRAME_COUNT))[..., None, None]

    def _compute_inputs(self, joints: Tensor, is_absent: Tensor, frames: Tensor) -> Tensor:
        clips = self._normalise(joints.take_along_dim(frames, 1))
        kept_frames = torch.linspace(0, FRAME_COUNT - 1, INPUT_FRAMES).long()
        clips[:, 0, :, :, -1] = is_absent.take_along_dim(frames[..., 0], 1)[:, kept_frames]
        return self._pose_features(clips).half()

    def _compute_targets(self, joints: Tensor) -> Tensor:
        """Return the mean pose, and the differences from it at TARGET_FRAMES moments, scaled to unit size."""
        poses = self._normalise(joints)[:, 0, :, :, :3].flatten(2).unflatten(1, (TARGET_FRAMES, -1)).mean(2)
        mean_pose = poses.mean(1)
        path = (poses - mean_pose[:, None]).flatten(1)
        return torch.cat([3 * mean_pose, path / (path.square().mean(1, keepdim=True).sqrt() + 0.05)], 1).half()

    def _normalise(self, joints: Tensor) -> Tensor:
        lengths = torch.full((len(joints),), FRAME_COUNT)
        return self._normaliser(joints.flatten(0, 1)[:, None], lengths, INPUT_FRAMES, False)


def _repeat_for_negatives(values: Tensor) -> Tensor:
    """Give each hard negative the value of its program, so that the value cannot tell them apart."""
    return values[::2].repeat_interleave(2, 0)
