"""The compact ST-GCN: the default architecture of the encoder and of every expert."""

from itertools import chain, repeat
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from increhar.config.setting_groups import NetworkSettings
from increhar.networks.clip_normalisation import select_columns
from increhar.networks.embedding_network import EmbeddingNetwork
from increhar.networks.skeleton_graph import compute_spatial_partitions, group_body_parts
from increhar.skeleton.layout import Layout

# These scale bones and velocities to about the magnitude of positions. Stored networks depend on them.
_BONE_GAIN = 2.0
_VELOCITY_GAIN = 4.0
_JOINTS_PER_PART = 4


class TemporalConvLayer(nn.Module):
    """A temporal convolution with batch norm, an optional residual `shortcut`, and ReLU."""

    norm: nn.Module

    def __init__(self, input_channels: int, output_channels: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(
            input_channels, output_channels, (kernel, 1), (stride, 1), (kernel // 2, 0), bias=False
        )
        self.norm = _BatchNorm(output_channels)

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        y = self.norm(self.convolution(x))
        return (y if shortcut is None else y.add_(shortcut)).relu_()

    def fold_batch_norm(self) -> None:
        """Fold the batch norm into the convolution. This is irreversible, and for inference only."""
        convolution = self.convolution
        norm = self.norm
        assert isinstance(norm, _BatchNorm) and norm.running_mean is not None and norm.running_var is not None
        convolution.weight, convolution.bias = fuse_conv_bn_weights(
            convolution.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        self.norm = nn.Identity()


class STGCNBlock(nn.Module):
    """A temporal convolution, then a graph convolution. The temporal one is first, as its stride halves the cost."""

    def __init__(self, input_channels: int, output_channels: int, stride: int, kernel: int, graph: Tensor) -> None:
        super().__init__()
        self.temporal = TemporalConvLayer(input_channels, output_channels, kernel, stride)
        self.adjacency = nn.Parameter(graph.clone())
        self.spatial = TemporalConvLayer(output_channels, output_channels)

    def forward(self, x: Tensor) -> Tensor:
        """Input and output are (tracks, channels, frames, joints), in channels-last memory format."""
        x = self.temporal(x)
        tracks, channels, frames, joints = x.shape
        poses = x.permute(0, 2, 3, 1).reshape(tracks * frames, joints, channels)
        adjacency = self.adjacency.to(x.dtype).expand(tracks * frames, -1, -1)
        aggregated = torch.bmm(adjacency.contiguous() if x.is_mps else adjacency, poses)  # MPS misreads a stride of 0
        return self.spatial(aggregated.reshape(tracks, frames, joints, channels).permute(0, 3, 1, 2), x)


class CompactSTGCN(EmbeddingNetwork):
    """A stack of `STGCNBlock`s with global average pooling."""

    def __init__(self, layout: Layout, dimensions: int, recipe: NetworkSettings) -> None:
        super().__init__()
        self.width = recipe.block_widths[-1]
        self.dropout = recipe.dropout
        columns = torch.arange(len(layout.joints) * (dimensions + 1)).reshape(-1, dimensions + 1)
        self.parent_columns = nn.Buffer(columns[list(layout.parent_indices)].flatten(), persistent=False)
        column_count = columns.numel()
        columns = torch.cat([columns[:, :-1], column_count + columns[:, :-1], 2 * column_count + columns], 1)
        joints_per_part = _JOINTS_PER_PART if recipe.parts_from <= len(layout.joints) else 1
        if joints_per_part > 1:  # the cost is proportional to the node count
            layout, members = group_body_parts(layout, joints_per_part)
            columns = columns[torch.tensor(members)]
        self.node_columns = nn.Buffer(columns.reshape(len(layout.joints), -1), persistent=False)
        channels = 3 * dimensions + 1
        same_depth, nearer, farther = compute_spatial_partitions(layout)
        graph = same_depth / 2 + (nearer + farther) / 4
        kernels = chain([recipe.first_kernel], repeat(recipe.kernel))
        sizes = zip(
            (joints_per_part * channels, *recipe.block_widths),
            recipe.block_widths,
            recipe.strides,
            kernels,
            strict=False,
        )
        self.blocks = nn.Sequential(*(STGCNBlock(*size, graph) for size in sizes))
        with torch.no_grad():
            # If no training clip has an absent joint, this weight gets no gradient, so it must start at 0.
            self.get_parameter("blocks.0.temporal.convolution.weight")[:, channels - 1 :: channels] = 0
        self.to(memory_format=torch.channels_last)

    def compute_input_channels(self, clips: Tensor) -> Tensor:
        """Concatenate bone, velocity, position and absence channels, for all joints of each graph node."""
        rows = clips.flatten(3)
        bones = (rows - select_columns(rows, self.parent_columns)).mul_(_BONE_GAIN)
        velocity = (torch.cat([rows[:, :, 1:], rows[:, :, -1:]], 2) - rows).mul_(_VELOCITY_GAIN)
        features = select_columns(torch.cat([bones, velocity, rows], 3), self.node_columns.flatten())
        return features.unflatten(3, self.node_columns.shape)

    def embed_tracks(self, tracks: Tensor) -> Tensor:
        features = self.blocks(tracks.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        # A sum, because the backward pass of a mean divides a full-size tensor.
        pooled = features.flatten(1, 2).sum(1).float() / (features.shape[1] * features.shape[2])
        return nn.functional.dropout(pooled, self.dropout) if self.training and self.dropout else pooled

    def freeze_for_inference(self, dtype: torch.dtype) -> Self:
        network = super().freeze_for_inference(dtype)
        for layer in list(network.modules()):
            if isinstance(layer, TemporalConvLayer):
                layer.fold_batch_norm()
        return network.to(dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]


class _BatchNorm(nn.BatchNorm2d):
    def forward(self, x: Tensor) -> Tensor:
        if not x.is_mps:
            return super().forward(x)
        # On MPS the gradients are wrong unless the input is contiguous, and with it the gradient of the output.
        return super().forward(x.contiguous()).flatten().view(x.shape)
