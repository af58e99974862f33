from dataclasses import replace

import numpy as np
import pytest
import torch

from increhar import Recognizer
from increhar.model.speed_groups import DurationLogProbabilities
from increhar.skeleton.figure import generate, join
from tests.support import CLIP_ONLY_RECIPE, OPEN_SET_RECIPE, create_tiny_model, generate_class_clips, get_event_labels


def generate_timed_clips(seconds, activity="squat", clip_count=12, seed=0):
    """Generate clips whose `fps` is set so that each lasts `seconds`."""
    return [replace(clip, fps=clip.frame_count / seconds) for clip in generate(activity, clip_count, seed)]


def resample_to_30_fps(clips):
    rows = (
        np.linspace(0, clip.frame_count - 1, round(30 * clip.frame_count / clip.fps)).round().astype(int)
        for clip in clips
    )
    return [replace(clip, points=clip.points[:, indices], fps=30) for clip, indices in zip(clips, rows, strict=True)]


@pytest.fixture(scope="module")
def speed_model(build_cached_registry):
    classes = generate_class_clips(["bow", "wave"]) | {
        "drop": resample_to_30_fps(generate_timed_clips(0.7)),
        "sink": resample_to_30_fps(generate_timed_clips(4, seed=1)),
    }
    path = build_cached_registry("speed-groups", lambda path: create_tiny_model(path, classes, recipe=OPEN_SET_RECIPE))
    return Recognizer.open(path, device="cpu")


@pytest.mark.integration
def test_duration_separates_the_classes_of_a_speed_group(speed_model):
    predictions = speed_model.predict(
        [*generate_timed_clips(0.6, clip_count=4, seed=9), *generate_timed_clips(5, clip_count=4, seed=9)]
    )
    assert get_event_labels(predictions) == ["drop"] * 4 + ["sink"] * 4
    assert all(prediction.known and prediction.confidence > 0.9 for prediction in predictions)
    assert speed_model.show().scores.overall.accuracy == 1


@pytest.mark.integration
def test_a_clip_without_fps_uses_the_training_frame_rate(speed_model):
    clips = resample_to_30_fps(
        [*generate_timed_clips(0.7, clip_count=2, seed=9), *generate_timed_clips(4, clip_count=2, seed=9)]
    )
    assert get_event_labels(speed_model.predict([clip.points for clip in clips])) == ["drop", "drop", "sink", "sink"]


@pytest.mark.integration
def test_idle_frames_do_not_count_towards_the_duration(speed_model):
    clips = [join([clip], rest=50)[0] for clip in resample_to_30_fps(generate_timed_clips(0.7, clip_count=3, seed=9))]
    assert get_event_labels(speed_model.predict(clips)) == ["drop"] * 3


@pytest.mark.integration
def test_a_stream_separates_the_classes_of_a_speed_group(speed_model):
    recording, _ = join(
        resample_to_30_fps(
            [*generate_timed_clips(4, clip_count=1, seed=9), *generate_timed_clips(0.7, clip_count=1, seed=8)]
        )
    )
    assert get_event_labels(speed_model.segment(recording)) == ["sink", "drop"]


@pytest.mark.integration
def test_duration_does_not_affect_classes_outside_a_speed_group(speed_model):
    quick, slow = (speed_model.predict(generate_timed_clips(seconds, "bow", 3, seed=9)) for seconds in (0.3, 20))
    assert get_event_labels(quick) == get_event_labels(slow) == ["bow"] * 3
    assert [prediction.familiarity for prediction in quick] == pytest.approx(
        [prediction.familiarity for prediction in slow]
    )


@pytest.mark.integration
def test_the_last_class_of_a_speed_group_is_known_at_any_speed(tmp_path):
    model = create_tiny_model(
        tmp_path, generate_class_clips(["bow"]) | {"drop": generate_timed_clips(0.7)}, recipe=CLIP_ONLY_RECIPE
    )
    model.add_class("sink", generate_timed_clips(4, seed=1))
    assert get_event_labels(model.predict(generate_timed_clips(4, clip_count=3, seed=9))) == ["sink"] * 3
    model.remove_class("sink")
    predictions = model.predict(
        [*generate_timed_clips(0.7, clip_count=3, seed=9), *generate_timed_clips(4, clip_count=3, seed=9)]
    )
    assert {(prediction.label, prediction.known) for prediction in predictions} == {("drop", True)}


@pytest.mark.integration
def test_a_model_can_consist_of_one_speed_group(tmp_path):
    model = create_tiny_model(
        tmp_path, {"drop": generate_timed_clips(0.7), "sink": generate_timed_clips(4, seed=1)}, recipe=CLIP_ONLY_RECIPE
    )
    assert get_event_labels(
        model.predict(
            [*generate_timed_clips(0.7, clip_count=1, seed=9), *generate_timed_clips(4, clip_count=1, seed=9)]
        )
    ) == [
        "drop",
        "sink",
    ]


@pytest.mark.integration
def test_different_movements_form_no_speed_group_despite_different_durations(tmp_path):
    model = create_tiny_model(
        tmp_path, {"bow": generate_timed_clips(0.5, "bow"), "squat": generate_timed_clips(6)}, recipe=CLIP_ONLY_RECIPE
    )
    assert get_event_labels(
        model.predict([*generate_timed_clips(6, "bow", 2, seed=9), *generate_timed_clips(0.5, clip_count=2, seed=9)])
    ) == [
        *["bow"] * 2,
        *["squat"] * 2,
    ]


def test_probabilities_within_a_group_sum_to_one_for_any_duration():
    duration_model = DurationLogProbabilities(np.array([0, 1, 0, 0]), np.log(np.float32([15, 60, 60, 240])), 0.35)
    probabilities = duration_model(torch.tensor([2.0, 60, 100_000])).exp()
    torch.testing.assert_close(probabilities[:, [0, 2, 3]].sum(1), torch.ones(3))
    assert (probabilities[:, 1].tolist(), probabilities[:, [0, 2, 3]].argmax(1).tolist()) == ([1, 1, 1], [0, 1, 2])
