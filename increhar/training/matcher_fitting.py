"""Fit the window matcher in closed form: a centre for each class, and a limit that keeps the gaps out."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from increhar.config.detector_constants import SAMPLES_PER_STEP, WARM_UP_SAMPLES
from increhar.config.recipe import Recipe
from increhar.model.parameters import DetectorParameters, MatcherParameters
from increhar.model.window_matcher import compute_log_distances, normalise_windows
from increhar.networks.clip_normalisation import mirror_clips
from increhar.networks.pretrained_encoder import select_embeddings
from increhar.networks.runner import NetworkRunner
from increhar.networks.weights import Weights
from increhar.skeleton.input_spec import InputSpec
from increhar.training.detector_streams import GAP_LABEL, TrainingSegment

_LENGTH_COUNT = 3
_LENGTH_RANGE = (0.8, 1.3)  # factors on the shortest and the longest class
_MAX_TAKES_PER_CLASS = 16
_MAX_GAP_WINDOWS = 600
_MAX_LIMIT = -0.7  # a cosine of 0.75


@torch.inference_mode()
def fit_window_matcher(
    segments: Sequence[TrainingSegment],
    detector: DetectorParameters,
    spec: InputSpec,
    recipe: Recipe,
    encoder_weights: Weights,
) -> MatcherParameters | None:
    """Fit on the CPU, with the weights of the recipe's bundled encoder. Return None if all classes are lasting."""
    runner = NetworkRunner(spec, recipe, "cpu")
    encoder = runner.load_frozen_network(runner.encoder_kind, encoder_weights)

    def embed_clips(clips: Tensor) -> Tensor:
        return select_embeddings(runner.create_batch(clips).compute_embeddings(encoder))

    take_samples = np.array(detector.take_samples)[~np.array(detector.lasting)]
    if not len(take_samples):
        return None
    lengths = np.geomspace(_LENGTH_RANGE[0] * take_samples.min(), _LENGTH_RANGE[1] * take_samples.max(), _LENGTH_COUNT)
    lengths = (lengths / SAMPLES_PER_STEP).round().astype(np.int64) * SAMPLES_PER_STEP
    lengths = lengths.clip(2 * SAMPLES_PER_STEP, WARM_UP_SAMPLES)

    def extract_windows(group: Sequence[TrainingSegment], ends: np.ndarray, window_lengths: np.ndarray) -> Tensor:
        samples = torch.from_numpy(np.concatenate([segment.samples for segment in group]))
        return normalise_windows(
            runner.normaliser, samples, torch.tensor(ends), torch.tensor(window_lengths), recipe.frames
        )

    class_centres = []
    for label in range(len(detector.classes)):
        takes = [segment for segment in segments if segment.label == label][:_MAX_TAKES_PER_CLASS]
        take_lengths = np.array([len(take.samples) for take in takes])
        clips = extract_windows(takes, take_lengths.cumsum(), take_lengths)
        views = (clips, mirror_clips(clips, torch.tensor(spec.layout.mirror_indices)))
        class_centres.append(torch.stack([embed_clips(view).nan_to_num(0).mean(0) for view in views]))
    centres = torch.nn.functional.normalize(torch.stack(class_centres, 1), dim=2)

    limits = np.full(centres.shape[:2], _MAX_LIMIT, np.float32)
    gaps = [segment for segment in segments if segment.label == GAP_LABEL]
    gap_ends = np.cumsum([len(gap.samples) for gap in gaps])
    windows = np.array(
        [
            (end - offset, index)
            for gap, end in zip(gaps, gap_ends, strict=True)
            for index, length in enumerate(lengths)
            for offset in range(0, len(gap.samples) - length + 1, length // 4)
        ]
    )
    if len(windows):
        ends, length_indices = windows[:: -(-len(windows) // _MAX_GAP_WINDOWS)].T
        embeddings = embed_clips(extract_windows(gaps, ends, lengths[length_indices]))
        distances = compute_log_distances(embeddings, centres.flatten(0, 1)).nan_to_num(9).numpy()
        limits = np.minimum(limits, distances.min(0).reshape(limits.shape))  # so that none of them is matched
    return MatcherParameters(lengths, centres.numpy(), limits)
