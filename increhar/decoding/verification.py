"""Rescore a proposal with the clip classifier."""

from collections.abc import Callable

import numpy as np

from increhar.decoding.dialect import FLOAT, INT64, Array, Dialect
from increhar.decoding.stream_model import StreamModel

_MAX_CLIPS = 8  # per proposal, that the classifier evaluates
_QUARTILES = np.array([[1], [2], [3]])
_HALVES = np.array([0, 1])


def define_verifier(dialect: Dialect, model: StreamModel) -> Callable[..., Array]:
    op, define, _, get_length, _ = dialect
    classify = model.classify
    class_mask = model.class_mask
    lasting = model.lasting
    take_samples = model.take_samples
    no_scores = np.zeros(len(class_mask), np.float32)
    floor = model.recipe.event_floor
    mirror_cost = model.recipe.event_mirror_cost
    bias, detector_weight, familiarity_weight, class_weight, repeat_weight = model.recipe.event_weights
    bias += model.event_offset
    detector_range, familiarity_range = np.array(model.recipe.event_odds_ranges, np.float32).reshape(2, 2)

    @define
    def compute_clamped_logit(probability: Array, bounds: Array) -> Array:
        return op.Min(op.Max(op.Log(op.Max(probability, 1e-6) / op.Max(1 - probability, 1e-6)), bounds[0]), bounds[1])

    @define
    def select_clips(passes: Array, label: Array) -> Array:
        """Return (clips, 2) sample ranges: some of the `passes`, or for a lasting class three of a take's length."""
        stride = op.Div(get_length(passes) + _MAX_CLIPS - 1, _MAX_CLIPS)
        clips = passes[op.Range(0, get_length(passes), stride)]
        if lasting[label]:
            start = passes[0][0]
            length = op.Min(take_samples[label], passes[-1][1] - start)
            clips = start + op.Div(_QUARTILES * (passes[-1][1] - start - length), 4) + _HALVES * length
        return clips

    @define
    def verify_run(
        samples: Array, passes: Array, label: Array, proposal_probabilities: Array, repeat_count: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Return an event's class, confidence and familiarity, and 1 if most of its clips were mirrored.

        The class maximises the product of the (classes,) `proposal_probabilities` and the classifier's. The
        familiarity is a logistic regression. `passes` is (passes, 2) indices into `samples`, of the class `label`.
        """
        clips = select_clips(passes, label)
        lengths = op.Cast(clips[:, 1] - clips[:, 0], to=FLOAT)  # so that a spurious short pass rejects no event
        total_length = op.ReduceSum(lengths, keepdims=0)
        log_probabilities = no_scores
        familiarity_logit = 0 * total_length
        mirrored_share = 0 * total_length
        for row in range(get_length(clips)):
            share = lengths[row] / total_length
            probabilities, familiarity, mirrored = classify(samples[clips[row][0] : clips[row][1]])
            log_probabilities = log_probabilities + share * op.Log(probabilities + floor)
            familiarity_logit = familiarity_logit + share * compute_clamped_logit(familiarity, familiarity_range)
            mirrored_share = mirrored_share + share * mirrored
        joint_scores = op.Exp(log_probabilities) * (proposal_probabilities + floor) * class_mask
        best_label = op.ArgMax(joint_scores, keepdims=0)
        log_odds = (
            detector_weight * compute_clamped_logit(op.ReduceSum(proposal_probabilities, keepdims=0), detector_range)
            + familiarity_weight * familiarity_logit
            + class_weight * log_probabilities[best_label]
            + repeat_weight * op.Log(op.Cast(repeat_count, to=FLOAT))
            - mirror_cost * mirrored_share
            + bias
        )
        confidence = joint_scores[best_label] / op.ReduceSum(joint_scores, keepdims=0)
        return best_label, confidence, op.Sigmoid(log_odds), op.Cast(mirrored_share > 0.5, to=INT64)

    return verify_run
