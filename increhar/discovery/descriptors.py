"""Describe spans of footage by unit vectors, whose dot product is high for two performances of one movement."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from increhar.backends.loaded_model import LoadedModel
from increhar.config.recipe import Recipe
from increhar.model.window_matcher import normalise_windows
from increhar.networks.clip_normalisation import mirror_clips
from increhar.networks.runner import NetworkRunner
from increhar.skeleton.arrays import Floats, Indices
from increhar.skeleton.input_spec import InputSpec
from increhar.store.bundled_encoder import load_bundled_weights, select_bundled_encoder

_PATH_FRAMES = 8
_PATH_WEIGHT = 0.5  # the share of a similarity that comes from the joints' paths; the embedding gives the rest
_MEAN_POSE_SHARE = 0.1  # that remains in a path, which keeps the noise of a motionless one from looking like movement
_BATCH_WINDOWS = 512


class SpanDescriber:
    """Uses the bundled encoder if it suits `spec`, and otherwise that of `model`.

    The encoder tolerates other people and cameras, and the joints' paths tell fine differences apart.
    """

    def __init__(self, spec: InputSpec, model: LoadedModel | None, device: str) -> None:
        recipe = select_bundled_encoder(Recipe(), spec.layout)
        if recipe.has_bundled_encoder:
            weights = load_bundled_weights(recipe.bundled_encoder)
        else:
            assert model
            recipe = model.snapshot.state.recipe
            weights = model.parameters.encoder
        self._runner = NetworkRunner(spec, recipe, device)
        self._encoder = self._runner.load_frozen_network(self._runner.encoder_kind, weights)
        self._mirror_indices = torch.tensor(spec.layout.mirror_indices, device=self._runner.device)

    def describe_poses(self, poses: Sequence[Floats], mirrored: bool = False) -> Floats:
        """Describe (1, frames, joints, coordinates) `poses`, or their mirror images."""
        return np.concatenate(
            [
                self._describe_clips(mirror_clips(batch.clips, self._mirror_indices) if mirrored else batch.clips)
                for _, batch in self._runner.iter_pose_batches(poses)
            ]
        )

    def describe_windows(self, samples: Floats, ends: Indices, lengths: Indices) -> Floats:
        """Describe the windows of the detector's `samples` that have these `ends` and `lengths`."""
        runner = self._runner
        tensors = [torch.as_tensor(array, device=runner.device) for array in (samples, ends, lengths)]
        batches = zip(*(tensor.split(_BATCH_WINDOWS) for tensor in tensors[1:]), strict=True)
        return np.concatenate(
            [
                self._describe_clips(
                    normalise_windows(runner.normaliser, tensors[0], ends, lengths, runner.recipe.frames)
                )
                for ends, lengths in batches
            ]
        )

    def _describe_clips(self, clips: Tensor) -> Floats:
        features = self._runner.embed_batches(self._encoder, [self._runner.create_batch(clips)])
        embeddings = normalize(torch.from_numpy(self._encoder.extract_embeddings(features)))
        frames = ((torch.arange(_PATH_FRAMES) + 0.5) * clips.shape[2] / _PATH_FRAMES).long()
        poses = clips[:, 0, frames, :, :-1].cpu()
        paths = normalize((poses - (1 - _MEAN_POSE_SHARE) * poses.mean(1, keepdim=True)).flatten(1))
        return torch.cat([(1 - _PATH_WEIGHT) ** 0.5 * embeddings, _PATH_WEIGHT**0.5 * paths], 1).nan_to_num(0).numpy()
