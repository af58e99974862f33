"""The pretraining objective: InfoNCE between two performances of one movement."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from increhar.networks.embedding_network import seed_torch_rng
from increhar.networks.pretrained_encoder import PretrainedEncoder, select_embeddings
from increhar.pretraining.pairs import PairGenerator
from increhar.skeleton.encoder_joints import EMBEDDING_WIDTH


class PairObjective(nn.Module):
    """Trains `encoder` on batches from a pool of generated pairs, which `refill_pool` replaces.

    A linear decoder must also reconstruct the performance before the camera and the tracker. This keeps details that
    the contrast alone would discard.
    """

    draw_count = 1

    def __init__(
        self,
        encoder: PretrainedEncoder,
        generator: PairGenerator,
        pool_size: int,
        temperature: float,
        reconstruction_weight: float,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self._generator = generator
        self._temperature = temperature
        self._reconstruction_weight = reconstruction_weight
        self._pool = generator.generate_pairs(pool_size)
        self.decoder = nn.Linear(encoder.width - EMBEDDING_WIDTH, self._pool.targets.shape[2])

    def refill_pool(self, seed: int) -> None:
        """Generate new pairs into the same memory, which a recorded CUDA graph refers to."""
        device = self._pool.inputs.device
        with seed_torch_rng(seed, device), device:
            pairs = self._generator.generate_pairs(len(self._pool.inputs))
        for buffer, values in zip(self._pool, pairs, strict=True):
            buffer.copy_(values)

    def forward(self, uniform: Tensor) -> Tensor:
        # One program and its hard negative from each equal slice of the pool, so that no pair is drawn twice.
        program_count = len(uniform) // 2
        slice_size = len(self._pool.inputs) // len(uniform)
        slices = torch.arange(program_count, device=uniform.device)
        programs = slices * slice_size + (uniform[:program_count, 0] * slice_size).long().clamp(max=slice_size - 1)
        inputs, targets = (tensor.unflatten(0, (-1, 2))[programs].flatten(0, 1) for tensor in self._pool)
        features = self.encoder.embed_channels(inputs.flatten(0, 1).float())
        decoded = self.decoder(features[:, :-EMBEDDING_WIDTH]).float()
        with torch.autocast(uniform.device.type, enabled=False):
            first, second = select_embeddings(features).unflatten(0, (-1, 2)).unbind(1)
            logits = first @ second.T / self._temperature
            labels = torch.arange(len(logits), device=uniform.device)
            loss = (cross_entropy(logits, labels) + cross_entropy(logits.T, labels)) / 2
            return loss + self._reconstruction_weight * (decoded - targets.flatten(0, 1)).square().mean()
