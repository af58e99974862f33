"""The objective of Predict & Cluster: a deliberately weak decoder reconstructs the clip from the encoder's state."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from increhar.config.recipe import Recipe
from increhar.papers.gru_encoder import GRUEncoder
from increhar.skeleton.layout import Layout
from increhar.training.self_supervised import PretrainingTask, create_unlabelled_batches
from increhar.training.training_set import BatchGenerator


class ReconstructionObjective(nn.Module):
    """The L1 distance between a clip and its decoding. The decoder starts from the encoder's state.

    With `fixed-weights` it is fed zeros, and its recurrent weights stay random. With `fixed-states` it is fed the
    encoder's state at every step.
    """

    def __init__(self, encoder: GRUEncoder, decoder: str, batches: BatchGenerator) -> None:
        super().__init__()
        self.encoder = encoder.train()
        self.batches = batches
        self.draw_count = batches.draw_count
        self.uses_fixed_states = decoder == "fixed-states"
        self.decoder = nn.GRU(encoder.width if self.uses_fixed_states else 1, encoder.width, batch_first=True)
        self.decoder.requires_grad_(self.uses_fixed_states)
        self.to_joints = nn.Linear(encoder.width, encoder.gru.input_size)

    def forward(self, uniform: Tensor) -> Tensor:
        tracks = self.batches(uniform)[1].flatten(0, 1)
        joints = tracks[..., :-1]
        presence = 1 - tracks[..., -1:]
        decoded = self.decode_states(self.encoder.embed_tracks(tracks), tracks.shape[1]).reshape(joints.shape)
        return ((decoded - joints).abs() * presence).sum() / (joints.shape[-1] * presence.sum())

    def decode_states(self, states: Tensor, frames: int) -> Tensor:
        """(tracks, width) to (tracks, frames, joints * coordinates)."""
        decoder_input = states if self.uses_fixed_states else states.new_zeros(len(states), 1)
        with torch.autocast(states.device.type, enabled=False):
            return self.to_joints(self.decoder(decoder_input[:, None].repeat(1, frames, 1), states[None])[0])


def create_reconstruction_task(encoder: GRUEncoder, recipe: Recipe, layout: Layout, clips: Tensor) -> PretrainingTask:
    """Return the task that trains a GRU `encoder` on `clips`, without the augmentations that have a probability."""
    # The encoder routes clips, so it must not learn to ignore a time flip, for example.
    disabled: dict[str, Any] = {key: 0 for key in vars(recipe) if key.endswith("_chance")}
    batches = create_unlabelled_batches(replace(recipe, **disabled), layout, clips)
    objective = ReconstructionObjective(encoder, recipe.decoder, batches)
    return PretrainingTask(objective.to(clips.device), recipe.encoder_epochs, recipe.gru_learning_rate)
