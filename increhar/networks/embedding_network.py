"""The base class of encoders and experts, which map each normalised clip to one feature vector."""

import copy
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from increhar.networks.weights import Weights
from increhar.skeleton.arrays import Floats

_GLOBAL_RNG_LOCK = threading.RLock()  # all threads share torch's global RNG


class EmbeddingNetwork(nn.Module):
    """A subclass maps one person's track to `width` features. The features of two people are averaged."""

    width: int

    def forward(self, clips: Tensor) -> Tensor:
        """(clips, people, frames, joints, coordinates + 1) to (clips, width)."""
        return self.embed_channels(self.compute_input_channels(clips))

    def compute_input_channels(self, clips: Tensor) -> Tensor:
        """Return the input channels, absence last. This uses no weights, so networks of one kind share the result."""
        return clips

    def embed_channels(self, inputs: Tensor) -> Tensor:
        """Map the result of `compute_input_channels` to (clips, width)."""
        features = self.embed_tracks(inputs.flatten(0, 1)).reshape(*inputs.shape[:2], -1)
        if inputs.shape[1] == 1:
            return features[:, 0]
        presence = 1 - inputs[..., -1].flatten(2).amin(2, keepdim=True).float()
        return (features * presence).sum(1) / presence.sum(1).clamp(min=1)

    def embed_tracks(self, tracks: Tensor) -> Tensor:
        """(tracks, frames, joints, channels) to (tracks, width), in float32."""
        raise NotImplementedError

    def freeze_for_inference(self, dtype: torch.dtype) -> Self:
        """Prepare irreversibly for inference. The result may compute in `dtype`, and must accept inputs of it."""
        return self.eval().requires_grad_(False)

    def extract_embeddings(self, features: Floats) -> Floats:
        """Return the part of this network's (clips, width) `features` that users get as embeddings."""
        return features

    def to_weights(self) -> Weights:
        return to_numpy_arrays(self.state_dict())


def copy_with_weights[Module: nn.Module](network: Module, weights: Weights) -> Module:
    """Return a copy of `network` with its state loaded from `weights`. Extra keys are ignored."""
    network = copy.deepcopy(network)
    network.load_state_dict({name: torch.tensor(weights[name]) for name in network.state_dict()})
    return network


def to_numpy_arrays(tensors: Mapping[str, Tensor]) -> dict[str, NDArray[Any]]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


@contextmanager
def seed_torch_rng(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global RNG, which drives weight initialisation and dropout, and restore its state on exit."""
    gpu_indices = [device.index] if device and device.type == "cuda" else []
    with _GLOBAL_RNG_LOCK, torch.random.fork_rng(gpu_indices):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpu_indices)):
            generator.manual_seed(seed)
        yield
