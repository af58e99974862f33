from dataclasses import replace

import pytest
import torch

from increhar import Recognizer, get_layout, pretrain
from increhar.config.recipe import get_recipe
from increhar.networks.clip_normalisation import ClipNormaliser
from increhar.skeleton.figure import ACTIVITIES, generate
from increhar.training import loop
from tests.support import (
    ADDED_CLASSES,
    INITIAL_CLASSES,
    PROBE_CLIPS,
    TINY_PAPER_RECIPE,
    TINY_RECIPE,
    create_tiny_model,
    generate_class_clips,
    generate_recording,
    make_interrupting_progress,
    predict_probe_clips,
)

pytestmark = [pytest.mark.integration, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]


def test_a_registry_trained_on_a_gpu_predicts_and_learns_on_a_cpu(tmp_path):
    gpu_model = create_tiny_model(tmp_path, generate_class_clips(INITIAL_CLASSES), device="auto")
    gpu_model.add_classes(generate_class_clips(ADDED_CLASSES[1:]))
    assert gpu_model.show().device == "cuda:0"
    cpu_model = Recognizer.open(tmp_path, device="cpu")
    clips = [clip for name in cpu_model.classes for clip in generate(name, 5, seed=1)]
    cpu_predictions = cpu_model.predict(clips)
    gpu_predictions = gpu_model.predict(clips)
    assert [prediction.label for prediction in cpu_predictions] == [prediction.label for prediction in gpu_predictions]
    assert [prediction.confidence for prediction in cpu_predictions] == pytest.approx(
        [prediction.confidence for prediction in gpu_predictions], abs=0.05
    )
    cpu_model.add_class(ADDED_CLASSES[0], generate(ADDED_CLASSES[0], 15))
    assert cpu_model.evaluate(generate_class_clips(ACTIVITIES, 5, seed=1)).accuracy >= 0.9


def test_an_expert_rollback_on_a_gpu_restores_identical_predictions(registry):
    model = Recognizer.open(registry, device="cuda")
    before = predict_probe_clips(model)
    model.rollback(expert=model.add_class("yawn", generate("yawn", 5)).clusters["yawn"])
    assert predict_probe_clips(model) == before


def test_a_stream_and_background_work_on_a_gpu_as_on_a_cpu(open_set_model):
    gpu_model = Recognizer.open(".increhar", device="cuda")
    recording, _ = generate_recording("wave", "kick", "bow")
    assert [event.label for event in gpu_model.segment(recording)] == ["wave", "bow"]
    gpu_model.add_background(generate_recording("punch", "march")[0])
    open_set_model.refresh()
    assert [event.label for event in gpu_model.segment(recording)] == [
        event.label for event in open_set_model.segment(recording)
    ]


def test_the_training_loop_never_synchronises_with_the_gpu(registry):
    def track_with_sync_check(items, description):
        for index, item in enumerate(items):  # the first step captures the graph
            torch.cuda.set_sync_debug_mode("error" if description.startswith("Training") and index else "default")
            yield item
        torch.cuda.set_sync_debug_mode("default")

    assert (
        Recognizer(registry, device="cuda", progress=track_with_sync_check)
        .add_class("yawn", generate("yawn", 5))
        .version
        == 2
    )


def test_gaps_are_filled_as_on_a_cpu():
    poses = [clip.to_network_input().copy() for clip in PROBE_CLIPS]
    poses[1][:, 5:30, 4:9] = poses[2][:, :, 7] = float("nan")
    normaliser = ClipNormaliser(get_layout("kinect-v1"), TINY_RECIPE)
    expected = normaliser.normalise_poses(poses, 16, 2)
    torch.testing.assert_close(normaliser.cuda().normalise_poses(poses, 16, 2).cpu(), expected, atol=1e-4, rtol=0)


class NoisyObjective(torch.nn.Module):
    draw_count = 3

    def __init__(self):
        super().__init__()
        self.position = torch.nn.Parameter(torch.zeros(3, device="cuda"))

    def forward(self, uniform):
        return (self.position - uniform).square().sum()


def test_a_replayed_step_gets_each_steps_batch_and_rate(monkeypatch):
    replayed = NoisyObjective()
    eager = NoisyObjective()
    loop.run_training_loop(replayed, TINY_RECIPE, loop.TrainingRun(50, 0.01))
    monkeypatch.setattr(loop, "_CudaGraphStep", lambda step, device: step)
    loop.run_training_loop(eager, TINY_RECIPE, loop.TrainingRun(50, 0.01))
    torch.testing.assert_close(replayed.position, eager.position)
    assert replayed.position.min() > 0.1


def test_repeated_teaching_does_not_leak_gpu_memory(registry):
    model = Recognizer(registry, device="cuda")
    clips = generate("yawn", 5)
    reserved = []
    for _ in range(12):
        model.add_class("yawn", clips, dry_run=True)
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] <= 1.1 * max(reserved[:3])


@pytest.mark.filterwarnings("error:RNN module weights")
@pytest.mark.parametrize(
    "changes",
    [
        {"decoder": "fixed-weights", "noise_chance": 0.5, "joint_mask_chance": 0.5},
        {"classifier": "by-sample"},
        {"classifier": "single"},
        {"classifier": "linear"},
    ],
)
def test_the_papers_models_train_on_a_gpu_and_match_on_a_cpu(tmp_path, changes):
    gpu_model = create_tiny_model(
        tmp_path, generate_class_clips(INITIAL_CLASSES), recipe=replace(TINY_PAPER_RECIPE, **changes), device="cuda"
    )
    test_clips = generate_class_clips(INITIAL_CLASSES, 5, seed=1)
    accuracy = gpu_model.evaluate(test_clips).accuracy
    assert accuracy >= 0.7
    assert Recognizer.open(tmp_path, device="cpu").evaluate(test_clips).accuracy == pytest.approx(accuracy, abs=0.06)


def test_the_full_size_recipe_trains_on_a_gpu(tmp_path):
    recipe = replace(get_recipe("paper"), encoder_steps=5, encoder_epochs=0, expert_steps=3, expert_epochs=0)
    assert (
        create_tiny_model(tmp_path, generate_class_clips(INITIAL_CLASSES), recipe=recipe, device="cuda")
        .predict(PROBE_CLIPS[0])[0]
        .label
        in INITIAL_CLASSES
    )


def test_pretraining_resumes_on_a_gpu(tmp_path):
    options = {"recipe": TINY_RECIPE, "device": "cuda", "save_every": 0}
    with pytest.raises(KeyboardInterrupt):
        pretrain(PROBE_CLIPS, tmp_path / "encoder", progress=make_interrupting_progress(20), **options)
    assert pretrain(PROBE_CLIPS, tmp_path / "encoder", **options).resumed_at == 20
    model = create_tiny_model(
        tmp_path / "model", generate_class_clips(INITIAL_CLASSES), encoder=tmp_path / "encoder", device="cuda"
    )
    model.adapt(generate_class_clips(["yawn"], 5))
    assert model.evaluate(generate_class_clips([*INITIAL_CLASSES, "yawn"], 5, seed=1)).accuracy >= 0.9
