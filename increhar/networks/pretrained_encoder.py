"""The architecture of the bundled encoders: temporal convolutions over whole poses of a fixed set of joints."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize, pad

from increhar.config.recipe import Recipe
from increhar.networks.embedding_network import EmbeddingNetwork
from increhar.skeleton.arrays import Floats
from increhar.skeleton.encoder_joints import EMBEDDING_COLUMNS, EMBEDDING_WIDTH, ENCODER_JOINTS, EncoderJoints
from increhar.skeleton.layout import Layout

# These values define the stored weights.
INPUT_FRAMES = 32
_VELOCITY_GAIN = 4.0
_MAX_INPUT = 5.0  # torso lengths; a larger coordinate is a tracker error


@dataclass(frozen=True)
class EncoderShape:
    """The channels of each stage, which halves the frame count, and the residual blocks in each stage."""

    widths: tuple[int, ...]
    depth: int


ENCODER_SHAPES = {"body": EncoderShape((96, 144, 192), 1), "hands": EncoderShape((96, 144, 192), 1)}


class PoseFeatures(nn.Module):
    """Map normalised clips of `layout` to per-frame features of `joints`. It has no weights."""

    def __init__(self, joints: EncoderJoints, layout: Layout, frame_count: int) -> None:
        super().__init__()
        sources = joints.find_source_indices(layout)
        times = torch.linspace(0, frame_count - 1, INPUT_FRAMES)
        interpolation = (1 - (times - torch.arange(frame_count)[:, None]).abs()).clamp(min=0)
        missing = torch.tensor([float(index is None) for index in sources])[:, None]
        self.sources = nn.Buffer(torch.tensor([index or 0 for index in sources]), persistent=False)
        self.missing = nn.Buffer(missing, persistent=False)
        self.interpolation = None if frame_count == INPUT_FRAMES else nn.Buffer(interpolation, persistent=False)
        self.measures = nn.Buffer(torch.tensor(joints.build_measure_matrix()).T.contiguous(), persistent=False)
        # A normalised 3D body faces away from the viewer. Half a turn makes it match a frontal 2D view.
        sign = 1.0 if joints.layout.is_hands_only else -1.0
        self.half_turn = nn.Buffer(torch.tensor([[sign], [1], [sign]]), persistent=False)
        self.min_bone_length = joints.min_bone_length
        self.width = 10 * len(sources) + 4

    def forward(self, clips: Tensor) -> Tensor:
        """(clips, people, frames, joints, coordinates + 1) to (clips, people, 32, 1, width + 1), absence last.

        The features are each joint's position, bone direction, velocity and absence, the root's path, and a 2D flag.
        """
        # Frames are the last axis here, because operations along a short last axis are several times as slow.
        poses = clips.flatten(3).transpose(2, 3)
        poses = poses if self.interpolation is None else poses @ self.interpolation
        poses = poses.unflatten(2, clips.shape[3:]).index_select(2, self.sources)
        dimensions = int(poses.shape[3]) - 1
        absent = poses[:, :, :, -1].maximum(self.missing)
        points = pad(poses[:, :, :, :-1], (0, 0, 0, 1)) if dimensions == 2 else poses[:, :, :, :-1] * self.half_turn
        measured = (self.measures @ points.flatten(3)).unflatten(3, points.shape[3:])
        local, bones, root = measured.split([len(self.sources), len(self.sources), 1], 2)
        directions = bones / bones.square().sum(3, keepdim=True).sqrt().clamp(min=self.min_bone_length)
        velocity = _VELOCITY_GAIN * (torch.cat([points[..., 1:], points[..., -1:]], 4) - points)
        joint_features = torch.cat([local, directions, velocity], 3) * (1 - absent[:, :, :, None])
        root = (root - root.mean(4, keepdim=True))[:, :, 0]
        is_2d = torch.full_like(root[:, :, :1], 3 - dimensions)
        parts = [joint_features.flatten(2, 3), absent, root, is_2d, absent.amin(2, keepdim=True)]
        return torch.cat(parts, 2).clamp(-_MAX_INPUT, _MAX_INPUT).transpose(2, 3)[:, :, :, None].contiguous()


class _ResidualBlock(nn.Module):
    """A convolution over three steps, written as a matrix product, which is faster at this size.

    It maps (tracks * step_count, width) rows. With a third axis, ONNX Runtime's fusion gives an invalid stream graph.
    """

    def __init__(self, width: int, step_count: int) -> None:
        super().__init__()
        self.track_shape = (-1, step_count, width)
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(3 * width, width)
        self.project = nn.Linear(width, width)

    def forward(self, steps: Tensor) -> Tensor:
        padded = pad(self.norm(steps).reshape(self.track_shape), (0, 0, 1, 1))
        windows = torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], 2).flatten(0, 1)
        return steps + self.project(gelu(self.expand(windows)))


class PretrainedEncoder(EmbeddingNetwork):
    """Its features are each stage's mean over time, a hidden layer over the whole clip, and last the embedding."""

    def __init__(self, joints: EncoderJoints, layout: Layout, frame_count: int, shape: EncoderShape) -> None:
        super().__init__()
        self.pose_features = PoseFeatures(joints, layout, frame_count)
        input_widths = (self.pose_features.width, *shape.widths)
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.Linear(2 * input_width, width),
                *(_ResidualBlock(width, INPUT_FRAMES >> stage) for _ in range(shape.depth)),
                nn.LayerNorm(width),
            )
            for stage, (input_width, width) in enumerate(zip(input_widths, shape.widths, strict=False), 1)
        )
        last_width = shape.widths[-1]
        self.hidden_width = 2 * last_width
        last_steps = INPUT_FRAMES >> len(shape.widths)
        self.hidden = nn.Sequential(
            nn.Linear(last_steps * last_width, self.hidden_width), nn.GELU(), nn.LayerNorm(self.hidden_width)
        )
        self.projection = nn.Linear(self.hidden_width, EMBEDDING_WIDTH)
        self.width = sum(shape.widths) + self.hidden_width + EMBEDDING_WIDTH

    def compute_input_channels(self, clips: Tensor) -> Tensor:
        return self.pose_features(clips)

    def embed_tracks(self, tracks: Tensor) -> Tensor:
        steps = tracks[:, :, 0, :-1]
        pooled = []
        for stage in self.stages:
            step_count = int(steps.shape[1]) // 2
            rows = stage(steps.reshape(-1, 2 * int(steps.shape[2])))
            steps = rows.reshape(-1, step_count, int(rows.shape[1]))
            pooled.append(steps.mean(1))
        hidden = self.hidden(steps.flatten(1))
        embedding = normalize(self.projection(hidden).float()) * EMBEDDING_WIDTH**0.5
        return torch.cat([*pooled, hidden, embedding], 1).float()

    def freeze_for_inference(self, dtype: torch.dtype) -> Self:
        network = super().freeze_for_inference(dtype)
        for part in (network.stages, network.hidden, network.projection):
            part.to(dtype)
        return network

    def extract_embeddings(self, features: Floats) -> Floats:
        return select_embeddings(torch.from_numpy(features)).numpy()


def select_embeddings(features: Tensor) -> Tensor:
    """Return the unit-length embeddings among the (clips, width) `features` of a `PretrainedEncoder`."""
    return normalize(features[:, EMBEDDING_COLUMNS])


def create_bundled_encoder(layout: Layout, dimensions: int, recipe: Recipe) -> PretrainedEncoder:
    """Return the architecture of `recipe.bundled_encoder` for clips of `layout`, in either number of `dimensions`."""
    name = recipe.bundled_encoder
    return PretrainedEncoder(ENCODER_JOINTS[name], layout, recipe.frames, ENCODER_SHAPES[name])
