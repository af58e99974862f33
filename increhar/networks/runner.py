"""Build and run a model's networks on a device: poses to batches, and batches to features."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from increhar.config.components import NETWORK_ARCHITECTURES
from increhar.config.recipe import Recipe
from increhar.networks.clip_normalisation import ClipNormaliser
from increhar.networks.devices import select_compute_dtype, select_device
from increhar.networks.embedding_network import EmbeddingNetwork, copy_with_weights, seed_torch_rng
from increhar.networks.weights import Weights
from increhar.skeleton.arrays import Floats, Indices
from increhar.skeleton.input_spec import InputSpec

# Joints per batch, over all clips and frames. A CPU is fastest when a layer's output fits in its cache.
_CPU_BATCH_JOINTS = 80_000
_GPU_BATCH_VALUES = 240_000_000  # joints times channels
_BATCHES_PER_CHUNK = 8  # clips are normalised and dispatched to their experts in chunks
_MAX_CHUNK_JOINTS = 20_000_000  # before resampling


class InferenceBatch:
    """Normalised clips, with their input channels cached per network type."""

    def __init__(self, clips: Tensor, dtype: torch.dtype, batch_size: int) -> None:
        self.clips = clips
        self._dtype = dtype
        self._batch_size = batch_size
        self._input_cache: dict[type, Tensor] = {}

    def compute_embeddings(self, network: EmbeddingNetwork, row_indices: Tensor | None = None) -> Tensor:
        """Return a frozen network's (clips, width) features, for all clips or for `row_indices`."""
        if type(network) not in self._input_cache:
            self._input_cache[type(network)] = self._map_batches(
                lambda clips: network.compute_input_channels(clips).to(self._dtype), self.clips
            )
        inputs = self._input_cache[type(network)]
        if row_indices is not None and len(row_indices) < len(inputs):
            inputs = inputs.index_select(0, row_indices)
        return self._map_batches(network.embed_channels, inputs)

    def _map_batches(self, function: Callable[[Tensor], Tensor], clips: Tensor) -> Tensor:
        return (
            function(clips)
            if len(clips) <= self._batch_size
            else torch.cat(list(map(function, clips.split(self._batch_size))))
        )


class NetworkRunner:
    """Builds and runs the networks of one model. A `kind` is a key of `NETWORK_ARCHITECTURES`."""

    def __init__(self, spec: InputSpec, recipe: Recipe, device: str) -> None:
        self.spec = spec
        self.recipe = recipe
        self.device = select_device(device)
        self.expert_kind = recipe.network
        self.encoder_kind = recipe.encoder_kind
        # On a GPU these networks are limited by the host, so lower precision would be no faster.
        on_cpu = self.device.type == "cpu"
        allows_bfloat16 = on_cpu and NETWORK_ARCHITECTURES[self.expert_kind].supports_bfloat16
        self._dtype = select_compute_dtype(self.device) if allows_bfloat16 else torch.float32
        self.normaliser = ClipNormaliser(spec.layout, recipe).to(self.device)
        self._frozen_networks: dict[tuple[str, bytes], EmbeddingNetwork] = {}
        self._get_template = cache(lambda kind: self.create_network(kind, 0))
        joints = _CPU_BATCH_JOINTS if on_cpu else _GPU_BATCH_VALUES // max(recipe.block_widths)
        self._tracks_per_batch = max(2, joints // (recipe.frames * len(spec.layout.joints)))

    def create_network(self, kind: str, seed: int) -> EmbeddingNetwork:
        """Return a newly initialised network. Every encoder and expert is constructed here."""
        with seed_torch_rng(seed):
            network = NETWORK_ARCHITECTURES[kind].create_network(self.spec.layout, self.spec.dimensions, self.recipe)
            return network.to(self.device)

    def load_network(self, kind: str, weights: Weights) -> EmbeddingNetwork:
        """Return a trainable network with `weights`."""
        return copy_with_weights(self._get_template(kind), weights).to(self.device)  # `to` also packs a GRU for cuDNN

    def load_frozen_network(self, kind: str, weights: Weights) -> EmbeddingNetwork:
        """Return a network for inference. It is cached, because a change needs each several times and building is
        slow.
        """
        key = kind, hashlib.sha256(b"".join(array.tobytes() for array in weights.values())).digest()
        if key not in self._frozen_networks:
            self._frozen_networks[key] = self.load_network(kind, weights).freeze_for_inference(self._dtype)
        return self._frozen_networks[key]

    def iter_pose_batches(self, poses: Sequence[Floats]) -> Iterator[tuple[list[int], InferenceBatch]]:
        """Yield the normalised `poses` in chunks, each with its indices into `poses`."""
        for people in sorted({len(pose) for pose in poses}):
            for rows in self._iter_chunks(
                poses, [row for row, pose in enumerate(poses) if len(pose) == people], people
            ):
                clips = self.normaliser.normalise_poses([poses[row] for row in rows], self.recipe.frames, people)
                yield rows, self.create_batch(clips)

    def create_batch(self, clips: Tensor) -> InferenceBatch:
        cache_count = torch.get_num_threads() if self.device.type == "cpu" else 1
        return InferenceBatch(clips, self._dtype, cache_count * self._tracks_per_batch // clips.shape[1])

    def iter_unaugmented_batches(self, clips: Tensor, rows: Indices) -> Iterator[InferenceBatch]:
        """Yield `rows` of the result of `prepare_training_clips`, as they would be normalised for prediction."""
        stride = 1 + (clips.shape[2] > self.recipe.frames)
        for batch_rows in self.split_rows(rows):
            yield self.create_batch(clips[batch_rows, :, ::stride].float())

    def split_rows(self, rows: Indices) -> list[Indices]:
        """Split `rows` in the same way as `iter_unaugmented_batches`."""
        return np.split(rows, range(self._tracks_per_batch, len(rows), self._tracks_per_batch)) if len(rows) else []

    def embed_batches(self, network: EmbeddingNetwork, batches: Iterable[InferenceBatch]) -> Floats:
        """Return a frozen network's (clips, width) features."""
        with torch.inference_mode():
            embeddings = [batch.compute_embeddings(network).cpu().numpy() for batch in batches]
        return np.concatenate([np.empty((0, network.width), np.float32), *embeddings])

    def embed_poses(self, network: EmbeddingNetwork, poses: Sequence[Floats]) -> Floats:
        embeddings = np.empty((len(poses), network.width), np.float32)
        for rows, batch in self.iter_pose_batches(poses):
            embeddings[rows] = self.embed_batches(network, [batch])
        return embeddings

    def measure_durations(self, poses: Sequence[Floats]) -> Floats:
        """Return each movement's duration in its own frames."""
        chunks = self._iter_chunks(poses, range(len(poses)), 2)
        durations = [self.normaliser.measure_durations([poses[row] for row in rows]) for rows in chunks]
        return np.concatenate([np.empty(0, np.float32), *durations])

    def allocate_training_clips(self, clip_count: int, people: int) -> Tensor:
        """Return an uninitialised float16 (clips, people, frames, joints, coordinates + 1) tensor on the device."""
        shape = (
            people,
            compute_source_frame_count(self.recipe),
            len(self.spec.layout.joints),
            self.spec.dimensions + 1,
        )
        return torch.empty((clip_count, *shape), dtype=torch.float16, device=self.device)

    def prepare_training_clips(self, poses: Sequence[Floats], output_buffer: Tensor | None = None) -> Tensor:
        """Normalise `poses` into `output_buffer`, or into a new result of `allocate_training_clips`."""
        clips = (
            self.allocate_training_clips(len(poses), max(map(len, poses))) if output_buffer is None else output_buffer
        )
        people, frames = clips.shape[1:3]
        for rows in self._iter_chunks(poses, range(len(poses)), people):
            clips[rows] = self.normaliser.normalise_poses([poses[row] for row in rows], frames, people).half()
        return clips

    def _iter_chunks(self, poses: Sequence[Floats], rows: Sequence[int], people: int) -> Iterator[list[int]]:
        """Split `rows` into chunks of bounded memory, for any number and length of clips."""
        chunk: list[int] = []
        frames = 0
        for row in rows:
            chunk.append(row)
            frames += poses[row].shape[1]
            joints = frames * people * len(self.spec.layout.joints)
            if len(chunk) * people >= _BATCHES_PER_CHUNK * self._tracks_per_batch or joints >= _MAX_CHUNK_JOINTS:
                yield chunk
                chunk = []
                frames = 0
        if chunk:
            yield chunk


def compute_duration_scales(rates: Sequence[float | None], training_fps: float | None) -> Floats:
    """Return the factors from frames at `rates` to frames at `training_fps`: 1 where either is unknown."""
    return np.array([training_fps / fps if fps and training_fps else 1 for fps in rates], np.float32)


def compute_source_frame_count(recipe: Recipe) -> int:
    """Return the frames per training clip before augmentation: about twice `recipe.frames` if cropping would lose
    detail.
    """
    return 2 * recipe.frames - 1 if recipe.timing == "resample" and (recipe.crop or recipe.warp) else recipe.frames
