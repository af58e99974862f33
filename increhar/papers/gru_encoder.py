"""The encoder of Predict & Cluster (Su, Liu and Shlizerman, 2020): a bidirectional GRU."""

from typing import Self

import torch
from torch import Tensor, nn

from increhar.config.setting_groups import PaperSettings
from increhar.networks.embedding_network import EmbeddingNetwork
from increhar.skeleton.layout import Layout


class GRUEncoder(EmbeddingNetwork):
    """A track's features are the top layer's last state in each direction."""

    def __init__(self, layout: Layout, dimensions: int, recipe: PaperSettings) -> None:
        super().__init__()
        self.width = 2 * recipe.gru_units
        input_size = len(layout.joints) * dimensions
        self.gru = nn.GRU(input_size, recipe.gru_units, recipe.gru_layers, batch_first=True, bidirectional=True)

    def embed_tracks(self, tracks: Tensor) -> Tensor:
        with torch.autocast(tracks.device.type, enabled=False):
            forwards, backwards = self.gru(tracks[..., :-1].flatten(2).float())[0].chunk(2, -1)
        last_frame = (count_unpadded_frames(tracks) - 1).clamp(min=0)
        return torch.cat([forwards.take_along_dim(last_frame[:, None, None], 1)[:, 0], backwards[:, 0]], -1)

    def freeze_for_inference(self, dtype: torch.dtype) -> Self:
        network = super().freeze_for_inference(dtype)
        network.gru.flatten_parameters()
        return network


def count_unpadded_frames(tracks: Tensor) -> Tensor:
    """For `tracks` (..., frames, joints, coordinates + 1), return the frame count before the trailing padding."""
    has_joints = tracks[..., -1].amin(-1) < 1
    return (has_joints * torch.arange(1, has_joints.shape[-1] + 1, device=tracks.device)).amax(-1)
