from dataclasses import replace

import numpy as np
import pytest
import torch

from increhar import Clip, IncreharError, Layout, Recognizer, get_layout
from increhar.backends.torch_model import TorchPredictor
from increhar.model.decision_head import DecisionHead
from increhar.networks.clip_normalisation import compute_log_movement
from increhar.networks.runner import NetworkRunner
from increhar.skeleton.figure import generate
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS
from increhar.store.snapshot import Snapshot
from increhar_registry import Registry
from tests.support import (
    CLIP_ONLY_RECIPE,
    INITIAL_CLASSES,
    PROBE_CLIPS,
    TINY_RECIPE,
    create_tiny_model,
    generate_class_clips,
    get_blob_file,
    predict_probe_clips,
)

WAVE = generate("wave", 1, seed=7)[0].points[0]
NAMELESS = Layout("nameless", tuple("abcdefghijklmnopqrst"), (), "a")


def test_a_label_does_not_depend_on_the_other_clips_in_the_batch(extended_model):
    clip_with_gaps = WAVE.copy()
    clip_with_gaps[10:20, 4:9] = np.nan
    clips = [*PROBE_CLIPS, clip_with_gaps, WAVE[:2], np.repeat(WAVE, 40, 0), np.stack([WAVE, WAVE[::-1] + 1])]
    batched = extended_model.predict(clips * 20)[: len(clips)]
    unbatched = [extended_model.predict([clip])[0] for clip in clips]
    assert [prediction.label for prediction in batched] == [prediction.label for prediction in unbatched]
    assert [prediction.confidence for prediction in batched] == pytest.approx(
        [prediction.confidence for prediction in unbatched], abs=0.01
    )


@pytest.mark.parametrize("first_stage", [0, 1])
def test_the_cascade_matches_running_every_network(extended_model, first_stage):
    loaded = extended_model._get_model()
    model = replace(loaded.parameters, open_set=replace(loaded.parameters.open_set, first_stage=first_stage))
    runner = NetworkRunner(loaded.spec, TINY_RECIPE, "cpu")
    ((_, batch),) = runner.iter_pose_batches(poses := loaded.extract_poses(PROBE_CLIPS))
    features = [
        batch.compute_embeddings(runner.load_frozen_network("compact", weights))
        for weights in (model.encoder, *model.experts.values())
    ]
    head = DecisionHead.from_parameters(model, TINY_RECIPE)
    distances, _ = head.measure_distances(features[first_stage])
    margins = -head.score_first_stage(distances)[0].topk(2)[0].diff() / TINY_RECIPE.early_exit_scale
    runner = NetworkRunner(loaded.spec, replace(TINY_RECIPE, sure_lead=float(margins.quantile(0.5))), "cpu")
    head = DecisionHead.from_parameters(model, runner.recipe)
    scores, uncertain = head.score_first_stage(distances)
    assert 0 < uncertain.sum() < len(PROBE_CLIPS)
    pair_indices = head.select_expert_pairs(scores)
    clips = torch.arange(len(PROBE_CLIPS))[:, None]
    expert_distances = [
        distance(network_features)
        for distance, network_features in zip(head.expert_distances, features[1:], strict=True)
    ]
    pair_inputs = (
        torch.stack(tensors, 1)[clips, head.pairs[pair_indices]] for tensors in (features[1:], expert_distances)
    )
    arbiter_outputs = head.score_expert_pairs(pair_indices, features[0], *pair_inputs)
    scores, distances = (
        torch.where(uncertain[:, None], *candidates)
        for candidates in zip(arbiter_outputs, (scores, distances), strict=True)
    )
    expected = head.compute_decision(
        scores, distances, None, movement=compute_log_movement(batch.clips, TINY_RECIPE.jitter), durations=None
    )
    for actual_output, expected_output in zip(
        TorchPredictor(runner, model)(poses, mirror=False), expected[:2], strict=False
    ):
        np.testing.assert_allclose(actual_output, expected_output, atol=1e-3)


def test_top_is_a_distribution_that_starts_with_the_label(model):
    (prediction,) = model.predict(WAVE, top=99)
    confidences = [score.confidence for score in prediction.top]
    assert prediction.top[0] == ("wave", prediction.confidence)
    assert confidences == sorted(confidences, reverse=True)
    assert (len(confidences), sum(confidences)) == (4, pytest.approx(1))
    assert "wave" in model.show().experts[prediction.cluster].classes


def test_lost_frames_and_a_bystander_do_not_change_the_prediction(model):
    clip_with_gaps = WAVE.copy()
    clip_with_gaps[::3] = 0
    clip_with_gaps[20:26] = np.nan
    padded = np.concatenate([np.zeros((50, 20, 3)), WAVE, np.zeros((200, 20, 3))])
    with_bystander = np.stack([np.repeat(WAVE[:1], len(WAVE), 0) + 2, WAVE])
    clean, *degraded = model.predict([WAVE, clip_with_gaps, padded, with_bystander])
    assert [prediction.label for prediction in degraded] == ["wave"] * 3
    assert degraded[1].top == degraded[2].top == clean.top


def test_one_clip_with_a_second_person_does_not_create_a_two_person_model(model):
    model.add_clips("wave", np.stack([WAVE, WAVE[::-1] + 0.3]))
    clean, with_bystander = model.predict([WAVE, np.stack([np.repeat(WAVE[:1], len(WAVE), 0) + 0.3, WAVE])])
    assert (with_bystander.top, with_bystander.familiarity) == (clean.top, clean.familiarity)


def test_a_clip_without_a_torso_can_be_taught(model):
    arm = np.zeros_like(WAVE)
    joints = model.input_spec.layout.find_joint_indices("right_elbow", "right_wrist", "right_hand")
    arm[:, joints] = WAVE[:, joints]
    model.add_clips("wave", arm)
    assert model.predict(WAVE)[0].label == "wave"


def test_predicting_never_reads_the_stored_clips(model, registry):
    for stored in Snapshot(Registry(registry)).state.classes.values():
        for name in (stored.index, *stored.shards):
            get_blob_file(registry, name).unlink()
    assert predict_probe_clips(Recognizer.open(registry, device="cpu")) == predict_probe_clips(model)


def test_a_stack_of_clips_is_not_read_as_multiple_people(model):
    with pytest.raises(IncreharError, match="could be 5 clips"):
        model.predict(np.stack([WAVE] * 5))
    assert model.predict([]) == []


def test_clips_that_do_not_match_the_input_spec_are_rejected(model):
    with pytest.raises(IncreharError, match="is 2D, and this model is 3D"):
        model.predict(WAVE[..., :2])
    with pytest.raises(IncreharError, match="is nameless, which lacks joints that kinect-v1 needs"):
        model.predict(Clip.from_array(WAVE, NAMELESS))


def convert_to_layout(clip, layout, dimensions):
    """Return the joints of `clip` in `layout`. Unmatched joints use the head position; a hand uses arbitrary joints."""
    points = clip.points[0][:, [(clip.layout.find_joint_indices(joint) or [3])[0] for joint in layout.joints]]
    points = clip.points[0][:, [*range(20), 3]] if layout.name == "hand21" else points
    return (points * (1, -1 if layout.up == "-y" else 1, 1) + (0, 0, 3))[..., :dimensions]


@pytest.mark.parametrize(("name", "dimensions"), [*zip(BUILTIN_LAYOUTS, [3, 2] * 6, strict=False)])
@pytest.mark.integration
def test_every_named_layout_learns_in_2d_or_3d(tmp_path, name, dimensions):
    layout = get_layout(name)
    data = {
        class_name: [convert_to_layout(clip, layout, dimensions) for clip in generate(class_name, 6)]
        for class_name in ("wave", "squat")
    }
    model = create_tiny_model(
        tmp_path, {class_name: clips[1:] for class_name, clips in data.items()}, layout=name, recipe=CLIP_ONLY_RECIPE
    )
    assert [prediction.label for prediction in model.predict([clips[0] for clips in data.values()])] == list(data)
    assert model.input_spec.dimensions == dimensions


def test_a_custom_layout_and_up_axis_are_stored(tmp_path):
    def convert_to_z_up(clips):
        return {name: [clip.points[0][..., [2, 0, 1]] for clip in class_clips] for name, class_clips in clips.items()}

    create_tiny_model(
        tmp_path,
        convert_to_z_up(generate_class_clips(INITIAL_CLASSES)),
        layout=NAMELESS,
        up="z",
        recipe=CLIP_ONLY_RECIPE,
    )
    model = Recognizer.open(tmp_path, device="cpu")
    assert (model.input_spec.layout, model.input_spec.up) == (NAMELESS, "z")
    assert model.evaluate(convert_to_z_up(generate_class_clips(INITIAL_CLASSES, 5, seed=1))).accuracy >= 0.9


def test_one_and_two_people_share_a_model(tmp_path):
    def generate_scenes(seed):
        waves = [clip.points[0] for clip in generate("wave", 8, seed)]
        return {
            "alone": waves,
            "close": [np.stack([wave, wave + np.array([0.7, 0, 0])]) for wave in waves],
            "apart": [np.stack([wave + np.array([3, 0, 0]), wave]) for wave in waves],
        }

    assert (
        create_tiny_model(tmp_path, generate_scenes(0), layout="kinect-v1", recipe=CLIP_ONLY_RECIPE)
        .evaluate(generate_scenes(1))
        .accuracy
        >= 0.9
    )


def test_the_registry_up_axis_applies_to_clips_that_declare_only_a_layout(tmp_path):
    def generate_z_up_clips(seed, **options):
        clips = generate_class_clips(INITIAL_CLASSES, 5, seed).items()
        return {
            class_name: [Clip.from_array(clip.points[..., [2, 0, 1]], "kinect-v1", **options) for clip in class_clips]
            for class_name, class_clips in clips
        }

    model = create_tiny_model(tmp_path, generate_z_up_clips(0), up="z", recipe=CLIP_ONLY_RECIPE)
    assert model.predict(generate_z_up_clips(1)["bow"]) == model.predict(generate_z_up_clips(1, up="z")["bow"])
    assert model.evaluate(generate_class_clips(INITIAL_CLASSES, 5, seed=2)).accuracy >= 0.9  # these clips declare y up
