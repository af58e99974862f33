from dataclasses import replace

import pytest

from increhar import IncreharError, Recognizer
from increhar.config.recipe import get_recipe
from increhar.skeleton.figure import generate
from increhar.training.trainer import NetworkTrainer
from tests.support import (
    CLIP_ONLY_RECIPE,
    INITIAL_CLASSES,
    TINY_PAPER_RECIPE,
    create_tiny_model,
    generate_class_clips,
    predict_probe_clips,
)

pytestmark = pytest.mark.integration

TEST_CLIPS = generate_class_clips(INITIAL_CLASSES, 5, seed=1)


def test_the_paper_recipe_matches_the_published_configuration():
    expected = {
        "cluster_model": "mixture", "clusters": 9, "classifier": "majority", "routing": "cluster", "frames": 50,
        "flip_chance": 0.5, "shear_chance": 0.5, "expert_learning_rate": 0.005, "batch": 128, "weight_decay": 1e-4,
        "expert_epochs": 80, "optimiser": "adam", "gru_learning_rate": 1e-4, "expert_start": "scratch",
    }  # fmt: skip
    disabled_keys = "held_out_share other_share label_smoothing crop warp amplitude turn tilt stretch shift"
    assert (expected | dict.fromkeys(disabled_keys.split(), 0)).items() <= get_recipe("paper").to_dict().items()


def test_the_full_size_recipe_runs_for_a_few_steps(cli, tmp_path):
    recipe = replace(get_recipe("paper"), encoder_steps=2, encoder_epochs=0, expert_steps=2, expert_epochs=0, batch=4)
    model = create_tiny_model(tmp_path / "full", generate_class_clips(INITIAL_CLASSES[:2], 5), recipe=recipe)
    assert model.show().cluster_count == 9
    assert model.predict(TEST_CLIPS["bow"][0])[0].label in INITIAL_CLASSES[:2]


def test_the_majority_classifier_uses_only_the_routed_expert_and_can_add_a_class(tmp_path):
    model = create_tiny_model(tmp_path, generate_class_clips(INITIAL_CLASSES), recipe=TINY_PAPER_RECIPE)
    initial_summary = model.show()
    before = predict_probe_clips(model)
    assert initial_summary.scores.overall.clips == 0
    for prediction in model.predict([clip for clips in TEST_CLIPS.values() for clip in clips], top=4):
        assert {label for label, confidence in prediction.top if confidence} == set(
            initial_summary.experts[prediction.cluster].classes
        )
    result = model.evaluate(TEST_CLIPS, diagnose=True)
    assert 0.7 <= result.accuracy <= min(result.diagnosis.routing, result.diagnosis.true_routing)
    assert result.diagnosis.nearest_neighbour >= 0.9

    (cluster,) = model.add_class("stretch", generate("stretch", 15)).experts
    assert {
        index: expert for index, expert in model.show().experts.items() if index != cluster
    }.items() <= initial_summary.experts.items()
    assert model.evaluate(generate_class_clips(["stretch"], 5, seed=1), diagnose=True).diagnosis.true_routing == 1
    model.rollback(expert=cluster)
    assert predict_probe_clips(model) == before


def test_true_labels_route_only_in_the_diagnosis(tmp_path):
    model = create_tiny_model(tmp_path, generate_class_clips(INITIAL_CLASSES), recipe=TINY_PAPER_RECIPE)
    cluster, expert = next(
        (index, expert) for index, expert in model.show().experts.items() if len(expert.classes) == 1
    )
    other_class = next(name for name in INITIAL_CLASSES if name not in expert.classes)
    misrouted = [clip for clip in TEST_CLIPS[other_class] if model.predict(clip)[0].cluster != cluster]
    result = model.evaluate({expert.classes[0]: misrouted}, diagnose=True)
    assert (result.accuracy, result.diagnosis.routing, result.diagnosis.true_routing) == (0, 0, 1)


@pytest.mark.parametrize(
    ("classifier", "reason"), [("by-sample", "trained by sample"), ("single", "single classifier")]
)
def test_the_other_classifiers_learn_and_refuse_add_class(tmp_path, classifier, reason):
    model = create_tiny_model(
        tmp_path,
        generate_class_clips(INITIAL_CLASSES),
        recipe=replace(TINY_PAPER_RECIPE, classifier=classifier, cluster_model="k-means"),
    )
    assert model.evaluate(TEST_CLIPS).accuracy >= 0.8
    with pytest.raises(IncreharError, match=reason):
        model.add_class("yawn", generate("yawn", 3))
    model.remove_class("bow")
    assert {name for expert in model.show().experts.values() for name in expert.classes} == set(INITIAL_CLASSES[1:])
    assert Recognizer.open(tmp_path).evaluate(TEST_CLIPS).accuracy >= 0.8
    with pytest.raises(IncreharError, match="Restore the whole model"):
        model.rollback(expert=0)


def test_by_sample_experts_share_a_class_and_the_single_classifier_receives_the_cluster(tmp_path, monkeypatch):
    extra_features = []
    train_expert = NetworkTrainer.train_expert

    def record_extra_features(*arguments, **options):
        extra_features.append(options["extra_features"])
        return train_expert(*arguments, **options)

    monkeypatch.setattr(NetworkTrainer, "train_expert", record_extra_features)
    one_step_recipe = replace(TINY_PAPER_RECIPE, cluster_model="k-means", clusters=6, expert_steps=1)
    by_sample = create_tiny_model(
        tmp_path / "a",
        generate_class_clips(INITIAL_CLASSES[:2]),
        recipe=replace(one_step_recipe, classifier="by-sample"),
    ).show()
    assert len(by_sample.experts) == 6
    single = create_tiny_model(
        tmp_path / "b", generate_class_clips(INITIAL_CLASSES[:2]), recipe=replace(one_step_recipe, classifier="single")
    ).show()
    assert list(single.experts) == [0]
    assert (
        extra_features[-1].shape == (30, 6)
        and (extra_features[-1].sum(1) == 1).all()
        and extra_features[-1].any(0).all()
    )


@pytest.mark.parametrize(
    "changes",
    [{"encoder": "gru", "expert_steps": 40}, {"routing": "cluster"}, {"network": "published"}, {"timing": "pad"}],
)
def test_each_paper_variant_combines_with_the_default_recipe(tmp_path, changes):
    model = create_tiny_model(
        tmp_path, generate_class_clips(INITIAL_CLASSES[:3]), recipe=replace(CLIP_ONLY_RECIPE, **changes)
    )
    assert model.show().scores.overall.accuracy >= 0.75
    model.add_class(INITIAL_CLASSES[3], generate(INITIAL_CLASSES[3], 15))
    assert model.evaluate(TEST_CLIPS).accuracy >= 0.7


def test_a_class_whose_cluster_lost_its_expert_counts_as_wrong_in_the_diagnosis(tmp_path):
    model = create_tiny_model(
        tmp_path,
        generate_class_clips(INITIAL_CLASSES),
        recipe=replace(TINY_PAPER_RECIPE, classifier="by-sample", expert_steps=1),
    )
    parameters = model._get_model().parameters
    del parameters.experts[parameters.class_clusters[0]]
    assert (
        model.evaluate({INITIAL_CLASSES[0]: TEST_CLIPS[INITIAL_CLASSES[0]]}, diagnose=True).diagnosis.true_routing == 0
    )
