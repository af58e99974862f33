"""The arbiter: class-balanced ridge readouts of the networks' features, solved in closed form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import NDArray

from increhar.skeleton.arrays import Floats, Indices, Mask

EXPERTS_PER_PAIR = 2
MAX_DENSE_EXPERTS = 6  # above this count, each expert stores parameters for its cluster's classes only
# Standard deviation of the prior on the log temperature. It limits the influence of held-out clips.
_TEMPERATURE_PRIOR_DEVIATION = 0.25
# The networks overfit a small class, so its unseen clips score lower than those of a large class.
_SMALL_CLASS_BIAS = 1.1
_MIN_BIAS_CLIP_COUNT = 5


@dataclass(frozen=True)
class Arbiter:
    """Linear readouts of the concatenated features of the encoder and a pair of experts.

    Experts are indexed from 0 in cluster order. The last row of a readout is its bias.
    """

    class_experts: Indices  # (classes,), the expert index of each class
    small_class_bias: Floats  # (classes,), added to the class scores
    pairs: Indices  # (pairs, experts per pair); a single expert gives shape (1, 1)
    readouts: NDArray[np.floating]  # (readouts, encoder width + experts per pair * expert width + 1, classes)
    inverse_temperature: Floats  # (), the factor that converts scores to calibrated logits
    # Speed group index and mean log duration in frames. Both are (classes,), or empty without speed groups.
    speed_groups: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    mean_log_durations: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    # (classes,), True where the mirrored class is another class. Registry format 1 did not compute this.
    mirror_pair_mask: Mask = field(default_factory=lambda: np.zeros(1, bool))
    # (pairs, classes), the readout index of each score. Empty if there is one readout per pair.
    readout_indices: Indices = field(default_factory=lambda: np.empty((0, 0), np.int64))

    @property
    def score_columns(self) -> Indices:
        """The (pairs, classes) column index of each score in the horizontally stacked readouts."""
        class_count = len(self.class_experts)
        readout_indices = self.readout_indices if len(self.readout_indices) else np.arange(len(self.pairs))[:, None]
        return readout_indices * class_count + np.arange(class_count)

    def prepend_encoder_readout(self, encoder_readout: NDArray[np.float64], expert_weight: float) -> Self:
        """Convert an arbiter that was fitted on the experts alone, whose scores are scaled by `expert_weight`.

        `encoder_readout` is (width + 1, classes), with the bias last.
        """
        encoder_weights = np.repeat(encoder_readout[None, :-1], len(self.readouts), 0)
        readouts = np.concatenate([encoder_weights, expert_weight * self.readouts], 1)
        readouts[:, -1] += encoder_readout[-1]
        small_class_bias = expert_weight * self.small_class_bias
        return replace(self, readouts=readouts.astype(np.float16), small_class_bias=small_class_bias)

    def expand_speed_groups(self, speed_groups: Indices, mean_log_durations: Floats) -> Self:
        """Convert an arbiter that was fitted on speed groups to one with a score per class.

        Args:
            speed_groups: (classes,) group index of each class.
            mean_log_durations: (classes,) mean log duration of each class, in frames.
        """
        if len(speed_groups) == len(self.small_class_bias):
            return self
        bias = self.small_class_bias[speed_groups]
        readouts = np.ascontiguousarray(self.readouts[..., speed_groups])
        readout_indices = (
            np.ascontiguousarray(self.readout_indices[:, speed_groups])
            if len(self.readout_indices)
            else self.readout_indices
        )
        return replace(
            self,
            small_class_bias=bias,
            readouts=readouts,
            readout_indices=readout_indices,
            speed_groups=speed_groups,
            mean_log_durations=mean_log_durations,
        )


def fit_arbiter(
    features: Sequence[Floats],
    labels: Indices,
    sample_weights: NDArray[np.float64],
    class_experts: Indices,
    class_sizes: Indices,
    ridge: float,
    first_stage: int,
    speed_groups: Indices | None = None,
) -> Arbiter:
    """Fit the readouts by weighted ridge regression, computing only the required blocks of one Gram matrix.

    With more than `MAX_DENSE_EXPERTS` experts, all pairs share one expert, and the other expert's features score only
    the classes of its cluster. Two readouts then serve all pairs, so the size depends on the class count and not on the
    expert count.

    Args:
        features: One (clips, width) array per network: the encoder, then each expert.
        labels: (clips,) class indices, or group indices if `speed_groups` is passed.
        sample_weights: (clips,) regression weights.
        class_experts: (classes,) expert index of each class.
        class_sizes: The clip count of each label.
        ridge: The penalty, relative to the mean feature variance.
        first_stage: Index into `features` of the first-stage network. If it is an expert, every pair includes it.
        speed_groups: (classes,) group index of each class.
    """
    weights = sample_weights / sample_weights.sum()
    expert_count = len(features) - 1
    class_priors = np.bincount(labels, weights, len(class_sizes))
    sqrt_weights = np.sqrt(weights)
    means = [weights @ network_features for network_features in features]
    class_rows = [np.flatnonzero(labels == label) for label in range(len(class_sizes))]

    @lru_cache(1 + EXPERTS_PER_PAIR)
    def compute_centred_features(network: int) -> NDArray[np.float64]:
        return (features[network] - means[network]) * sqrt_weights[:, None]

    compute_gram_block = cache(
        lambda row_network, column_network: (
            compute_gram_block(column_network, row_network).T
            if row_network > column_network
            else compute_centred_features(row_network).T @ compute_centred_features(column_network)
        )
    )
    compute_targets = cache(
        lambda network: np.stack(
            [sqrt_weights[rows] @ compute_centred_features(network)[rows] for rows in class_rows], 1
        )
    )

    def solve_readout(pair: Sequence[int]) -> NDArray[np.float16]:
        networks = [0, *(1 + expert for expert in pair)]
        block = np.block(
            [
                [compute_gram_block(row_network, column_network) for column_network in networks]
                for row_network in networks
            ]
        )
        block[np.diag_indices_from(block)] += ridge * block.diagonal().mean() + 1e-9
        coefficients = np.linalg.solve(block, np.vstack([compute_targets(network) for network in networks])).astype(
            np.float16
        )
        return np.vstack(
            [coefficients, class_priors - np.concatenate([means[network] for network in networks]) @ coefficients],
            dtype=np.float16,
        )

    small_class_bias = (_SMALL_CLASS_BIAS / np.maximum(class_sizes, _MIN_BIAS_CLIP_COUNT)).astype(np.float32)
    shared_expert = first_stage - 1 if first_stage else int(np.bincount(class_experts).argmax())
    if expert_count <= MAX_DENSE_EXPERTS:
        pairs = [
            pair
            for pair in combinations(range(expert_count), min(EXPERTS_PER_PAIR, expert_count))
            if shared_expert in pair or not first_stage
        ]
        readouts = np.stack([solve_readout(pair) for pair in pairs])
        return Arbiter(class_experts, small_class_bias, np.array(pairs), readouts, np.ones((), np.float32))
    other_experts = [expert for expert in range(expert_count) if expert != shared_expert]
    label_experts = (
        class_experts[np.unique(speed_groups, return_index=True)[1]] if speed_groups is not None else class_experts
    )
    shared_readout = np.insert(solve_readout([shared_expert]), [-1] * features[1].shape[1], 0, 0)
    readouts = np.stack([shared_readout, shared_readout])
    expert_masks = label_experts == np.array(other_experts)[:, None]
    for expert, expert_mask in zip(other_experts, expert_masks, strict=True):
        readouts[1][:, expert_mask] = solve_readout([shared_expert, expert])[:, expert_mask]
    return Arbiter(
        class_experts, small_class_bias, np.array([(shared_expert, expert) for expert in other_experts]), readouts,
        np.ones((), np.float32), readout_indices=expert_masks.astype(np.int64),
    )  # fmt: skip


def fit_inverse_temperature(scores: Floats, labels: Indices) -> float:
    """Return the maximum a posteriori inverse temperature, under a prior whose mean grows with the class count.

    Without the prior, a few dozen correctly classified clips would drive every confidence to 1.

    Args:
        scores: (clips, classes) scores of held-out clips.
        labels: (clips,) true class indices.
    """
    log_offsets = np.linspace(-3, 3, 241)
    factors = (2.5 + 3.2 * math.log(scores.shape[1])) * np.exp(log_offsets)
    shifted_scores = scores - scores.max(1, keepdims=True)
    true_score_sum = shifted_scores[np.arange(len(labels)), labels].sum()
    log_likelihood = np.array(
        [factor * true_score_sum - np.log(np.exp(factor * shifted_scores).sum(1)).sum() for factor in factors.tolist()]
    )
    return float(factors[(log_likelihood - (log_offsets / _TEMPERATURE_PRIOR_DEVIATION) ** 2 / 2).argmax()])
