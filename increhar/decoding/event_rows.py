"""Turn the passes of one track into the rows of its events."""

from collections.abc import Callable

import numpy as np

from increhar.config.detector_constants import LOOKAHEAD_STEPS, SAMPLES_PER_STEP, WARM_UP_SAMPLES
from increhar.decoding.dialect import INT64, Array, Dialect
from increhar.decoding.resampling import TICKS_PER_FRAME, define_sample_counter
from increhar.decoding.runs import define_run_summariser
from increhar.decoding.stream_model import StreamModel
from increhar.decoding.verification import define_verifier
from increhar.decoding.viterbi import Viterbi

# The class, start frame, end frame and repeat count; whether it is mirrored, and has ended; the frame that decided it.
NO_EVENTS = np.zeros((0, 7), np.int64)
NO_SCORES = np.zeros((0, 2), np.float32)  # confidence and familiarity
NO_REPEATS = np.zeros((0, 2), np.int64)  # start and end frame


def define_decision_frame_getter(dialect: Dialect) -> Callable[..., Array]:
    op = dialect.op

    @dialect.define
    def get_decision_frame(step_count: Array, period: Array) -> Array:
        """Return the first frame of a track at which `step_count` steps can be decoded."""
        last_sample = (step_count + LOOKAHEAD_STEPS) * SAMPLES_PER_STEP - 1
        return op.Div(last_sample * period + TICKS_PER_FRAME - 1, TICKS_PER_FRAME)

    return get_decision_frame


def define_event_builder(dialect: Dialect, model: StreamModel, viterbi: Viterbi) -> Callable[..., Array]:
    op, define, find_indices, get_length, stack = dialect
    find_run_boundaries = viterbi.find_run_boundaries
    count_samples_through = define_sample_counter(dialect)
    get_decision_frame = define_decision_frame_getter(dialect)
    summarize_run = define_run_summariser(dialect, model)
    verify_run = define_verifier(dialect, model)
    thresholds = model.thresholds
    half_frame = TICKS_PER_FRAME // 2

    @define
    def build_events(
        passes: Array,
        first_step: Array,
        samples: Array,
        history: Array,
        poses: Array,
        period: Array,
        first_frame: Array,
        last_frame: Array,
        threshold: Array,
    ) -> tuple[Array, Array, Array]:
        """Verify the runs in `passes`, and return the rows of the events, scores and repeats that reach the threshold.

        The arrays start at the step `first_step` of a track, which spans the stream's frames `first_frame` to
        `last_frame`. A negative `threshold` selects those of the classes. An open run has the detector's scores alone,
        because the classifier knows only complete movements.
        """
        events = NO_EVENTS
        scores = NO_SCORES
        all_repeats = NO_REPEATS
        first_sample = first_step * SAMPLES_PER_STEP
        sample_count = count_samples_through(last_frame - first_frame, period) - first_sample
        offsets = find_run_boundaries(passes)
        for index in range(get_length(offsets) - 1):
            run = passes[offsets[index] : offsets[index + 1]]
            final_step = run[0][0]
            label = run[0][1]
            # Later steps are left out, so that the result does not depend on how frames are split into calls.
            known_steps = op.Where(final_step < 0, get_length(history), final_step - first_step)
            probabilities, spans, repeats = summarize_run(run, first_step, history[:known_steps], poses)
            spans = op.Min(spans, sample_count)
            spans = spans[find_indices(spans[:, 1] > spans[:, 0])]
            repeats = first_frame + op.Div((first_sample + repeats) * period + half_frame, TICKS_PER_FRAME)
            repeats = op.Min(repeats, last_frame + 1)
            repeats = repeats[find_indices(repeats[:, 1] - repeats[:, 0] >= 2)]
            if get_length(spans) * get_length(repeats) > 0:
                familiarity = op.ReduceSum(probabilities, keepdims=0)
                confidence = probabilities[label] / familiarity
                mirrored = 0 * label
                if final_step >= 0:
                    label, confidence, familiarity, mirrored = verify_run(
                        samples, spans + WARM_UP_SAMPLES, label, probabilities, get_length(repeats)
                    )
                if familiarity >= op.Where(threshold < 0, thresholds[label], threshold):
                    has_ended = op.Cast(final_step >= 0, to=INT64)
                    known_by = first_frame + get_decision_frame(final_step, period)
                    row = stack(
                        label, repeats[0][0], repeats[-1][1], get_length(repeats), mirrored, has_ended, known_by
                    )
                    events = op.Concat(events, op.Reshape(row, [1, 7]), axis=0)
                    scores = op.Concat(scores, op.Reshape(stack(confidence, familiarity), [1, 2]), axis=0)
                    all_repeats = op.Concat(all_repeats, repeats, axis=0)
        return events, scores, all_repeats

    return build_events
