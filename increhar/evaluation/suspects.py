"""Score clips for a wrong label and for bad tracking, by models that they took no part in."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from increhar.networks.embedding_network import EmbeddingNetwork
from increhar.networks.runner import InferenceBatch
from increhar.skeleton.arrays import Floats, Indices, Mask

_RIDGE = 0.3  # relative to the mean variance of a feature
_MIN_CLASS_SIZE = 3  # below it, no majority says which clip is wrong
_MIN_MARGIN = 0.2  # by which another class must score higher, on the scale of a one-hot label
_SUSPECT_WEIGHT = 1e-6  # not 0, because every clip may be a suspect
_RANDOM_FEATURES = 768
_MAX_JITTER_RATIO = 4.0  # to the median of the class
_MIN_JITTER = 0.15  # torso lengths
_MAX_LOST_SHARE = 0.5  # of the joints that most clips of the class have


class ClipEvidence(NamedTuple):
    """What the scores need of each clip."""

    features: Floats  # (clips, width)
    jitter: Floats  # (clips,)
    absence: Floats  # (clips, joints), the share of frames


class SuspectScores(NamedTuple):
    """All are (clips,). A score is positive for a suspect, and at most 1."""

    predicted_labels: Indices  # by all other clips
    suggested_labels: Indices  # by the other clips that are no suspects
    label_scores: Floats
    tracking_scores: Floats


@torch.inference_mode()
def collect_evidence(batch: InferenceBatch, encoder: EmbeddingNetwork | None) -> ClipEvidence:
    """Use a bundled `encoder`, or else random features, because a trained encoder has learned the clips' labels."""
    clips = batch.clips.float()
    features = batch.compute_embeddings(encoder) if encoder else _compute_random_features(clips)
    points = clips[:, 0, :, :, :-1]
    jitter = points.diff(2, 1).norm(dim=3).mean((1, 2))
    arrays = (features, jitter, clips[:, 0, :, :, -1].mean(1))
    return ClipEvidence(*(tensor.nan_to_num(0).cpu().numpy() for tensor in arrays))


def score_suspects(evidence: ClipEvidence, labels: Indices) -> SuspectScores:
    """Label each clip by a ridge regression on all others, and compare its tracking with that of its class."""
    sizes = np.bincount(labels)
    rows = np.arange(len(labels))
    is_testable = sizes[labels] >= _MIN_CLASS_SIZE

    def predict_labels(is_trusted: Mask) -> tuple[Indices, Floats]:
        weights = np.where(is_trusted, 1, _SUSPECT_WEIGHT) / sizes[labels]
        scores = _predict_leave_one_out(evidence.features, labels, weights.astype(np.float32))
        margins = (scores.max(1) - scores[rows, labels] - _MIN_MARGIN) * is_testable
        return np.where(is_testable, scores.argmax(1), labels), margins.clip(0, 1)

    predicted_labels, margins = predict_labels(np.ones(len(labels), bool))
    suggested_labels = predicted_labels
    if margins.any():  # fit again without the suspects, which would vouch for each other
        suggested_labels, margins = predict_labels(margins == 0)
    tracking_scores = np.zeros(len(labels), np.float32)
    for members in (np.flatnonzero(labels == label) for label in np.flatnonzero(sizes >= _MIN_CLASS_SIZE)):
        jitter_limit = max(_MAX_JITTER_RATIO * float(np.median(evidence.jitter[members])), _MIN_JITTER)
        lost_share = (evidence.absence[members] - np.median(evidence.absence[members], 0)).clip(min=0).mean(1)
        ratios = np.maximum(evidence.jitter[members] / jitter_limit, lost_share / _MAX_LOST_SHARE)
        tracking_scores[members] = 1 - 1 / ratios.clip(min=1)
    return SuspectScores(predicted_labels, suggested_labels, margins, tracking_scores)


def _predict_leave_one_out(features: Floats, labels: Indices, sample_weights: Floats) -> Floats:
    """Return (clips, classes) scores. Leaving one row out of a ridge regression has a closed form."""
    weights = torch.from_numpy(sample_weights / sample_weights.sum()).double()[:, None]
    inputs = torch.from_numpy(features).double()
    inputs = inputs - (weights * inputs).sum(0)
    targets = torch.eye(int(labels.max()) + 1).double()[labels]
    gram = inputs.T @ (weights * inputs)
    gram += (_RIDGE * gram.diagonal().mean() + 1e-9) * torch.eye(len(gram))
    solved = torch.cholesky_solve(inputs.T, torch.linalg.cholesky(gram)).T
    fitted = inputs @ (solved.T @ (weights * targets)) + (weights * targets).sum(0)
    leverages = weights * ((inputs * solved).sum(1, keepdim=True) + 1)
    return ((fitted - leverages * targets) / (1 - leverages).clamp(min=1e-6)).float().numpy()


def _compute_random_features(clips: Tensor) -> Tensor:
    poses = clips[:, :, :: max(clips.shape[2] // 8, 1), :, :-1].sum(1)
    inputs = (poses - 0.7 * poses.mean(1, keepdim=True)).flatten(1)
    weights = torch.randn(inputs.shape[1], _RANDOM_FEATURES, generator=torch.Generator().manual_seed(0))
    return (torch.nn.functional.normalize(inputs) @ weights.to(inputs.device)).relu()
