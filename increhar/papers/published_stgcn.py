"""The ST-GCN of Yan, Xiong and Lin (2018), at the size that a recipe specifies."""

import torch
from torch import Tensor, nn

from increhar.config.setting_groups import NetworkSettings
from increhar.networks.embedding_network import EmbeddingNetwork
from increhar.networks.skeleton_graph import compute_spatial_partitions
from increhar.skeleton.layout import Layout


class _STGCNUnit(nn.Module):
    """A graph convolution, then a temporal convolution, with a residual connection around both."""

    def __init__(
        self,
        input_channels: int,
        output_channels: int,
        stride: int,
        recipe: NetworkSettings,
        partitions: Tensor,
        is_first: bool,
    ) -> None:
        super().__init__()
        self.partitions = nn.Buffer(partitions, persistent=False)
        self.importance = nn.Parameter(torch.ones_like(partitions))
        self.per_partition = nn.Conv2d(input_channels, output_channels * len(partitions), 1)
        kernel = recipe.first_kernel if is_first else recipe.kernel
        self.in_time = nn.Sequential(
            nn.BatchNorm2d(output_channels),
            nn.ReLU(inplace=True),
            nn.Conv2d(output_channels, output_channels, (kernel, 1), (stride, 1), (kernel // 2, 0)),
            nn.BatchNorm2d(output_channels),
            nn.Dropout(0 if is_first else recipe.dropout),
        )
        self.shortcut: nn.Module | None = None if is_first else nn.Identity()
        if not is_first and (input_channels, stride) != (output_channels, 1):
            self.shortcut = nn.Sequential(
                nn.Conv2d(input_channels, output_channels, 1, (stride, 1)), nn.BatchNorm2d(output_channels)
            )

    def forward(self, x: Tensor) -> Tensor:
        partition_features = self.per_partition(x).unflatten(1, (len(self.partitions), -1))
        y = self.in_time(
            torch.einsum("npctj,pij->ncti", partition_features, self.partitions * self.importance).contiguous()
        )
        return (y if self.shortcut is None else y + self.shortcut(x)).relu()


class PublishedSTGCN(EmbeddingNetwork):
    """Its only input is joint positions."""

    def __init__(self, layout: Layout, dimensions: int, recipe: NetworkSettings) -> None:
        super().__init__()
        self.width = recipe.block_widths[-1]
        self.norm = nn.BatchNorm1d(dimensions * len(layout.joints))
        partitions = compute_spatial_partitions(layout)
        sizes = enumerate(zip((dimensions, *recipe.block_widths), recipe.block_widths, recipe.strides, strict=False))
        self.units = nn.Sequential(
            *(_STGCNUnit(*size, recipe, partitions, is_first=not index) for index, size in sizes)
        )

    def embed_tracks(self, tracks: Tensor) -> Tensor:
        series = tracks[..., :-1].float().permute(0, 3, 2, 1)
        x = self.norm(series.flatten(1, 2)).reshape(series.shape).transpose(2, 3).contiguous()
        return self.units(x).mean((2, 3), dtype=torch.float32)
