"""Rollback of the whole model and of one expert."""

import pytest

from increhar import IncreharError, Recognizer, RegistryError
from increhar.model.clusters import Mixture
from increhar.skeleton.figure import generate
from tests.support import CLIP_ONLY_RECIPE, create_tiny_model, generate_class_clips, predict_probe_clips


@pytest.fixture
def add_to_cluster(model, monkeypatch):
    """Return a function that teaches a class in a chosen cluster and returns the probe predictions."""

    def add_to_cluster(name, cluster, activity=None, seed=0):
        monkeypatch.setattr(Mixture, "count_votes", lambda _, embeddings: {cluster: len(embeddings)})
        model.add_class(name, generate(activity or name, 10, seed))
        return predict_probe_clips(model)

    return add_to_cluster


def test_repeated_rollbacks_go_further_back_and_to_restores_any_version(extended_model):
    predictions_by_version = {
        version: predict_probe_clips(Recognizer.open(extended_model._registry.path, version, device="cpu"))
        for version in range(1, 7)
    }
    assert len({repr(predictions) for predictions in predictions_by_version.values()}) == 6
    for version in (5, 4, 3, 2, 1):
        assert extended_model.rollback().restored == version
        assert predict_probe_clips(extended_model) == predictions_by_version[version]
    with pytest.raises(IncreharError, match="no earlier change"):
        extended_model.rollback()
    assert extended_model.rollback(to=5).version == 12
    assert predict_probe_clips(extended_model) == predictions_by_version[5]
    assert extended_model.rollback().restored == 4


def test_rollback_skips_a_change_that_was_undone(model, add_to_cluster):
    add_to_cluster("yawn", 0)
    model.rollback()
    add_to_cluster("kick", 1)
    assert model.rollback().removed == ["kick"]
    with pytest.raises(IncreharError, match="no earlier change"):
        model.rollback()
    with pytest.raises(RegistryError, match="no version 99"):
        model.rollback(to=99)


def test_expert_rollback_removes_only_that_experts_later_classes(model, add_to_cluster):
    first = predict_probe_clips(model)
    second = add_to_cluster("yawn", 0)
    add_to_cluster("punch", 0)
    add_to_cluster("kick", 1)
    kick_expert = model.show().experts[1]

    assert model.rollback(expert=0).removed == ["punch"]
    assert (model.show().experts[0], model.show().experts[1]) == (model.show(2).experts[0], kick_expert)
    assert model.predict(generate("kick", 1, seed=1))[0].label == "kick"
    assert model.rollback(expert=1).removed == ["kick"]
    assert predict_probe_clips(model) == second
    assert model.rollback(expert=0).removed == ["yawn"]
    assert predict_probe_clips(model) == first
    assert model.rollback(3, expert=0).classes == ["punch", "yawn"]
    assert [info.version for info in model.versions(expert=1)] == [1, 4, 6]


@pytest.mark.integration
def test_refitted_arbiter_gives_the_same_predictions_for_the_same_experts_and_clips(model, add_to_cluster, monkeypatch):
    second = add_to_cluster("yawn", 0)
    add_to_cluster("kick", 1)
    monkeypatch.setattr("increhar.changes.rollback._find_equivalent_state", lambda *_: None)
    model.rollback(expert=1, seed=123)
    assert predict_probe_clips(model) == second


def test_expert_rollback_removes_its_later_clips(model):
    cluster = model.add_clips("wave", generate("wave", 5, seed=1)).clusters["wave"]
    assert model.rollback(expert=cluster).removed == []
    assert model.show().clips["wave"] == 15


@pytest.mark.parametrize(("name", "seed", "cause"), [("Yawn", 1, "would exist twice"), ("gape", 0, "would be in both")])
def test_expert_rollback_rejects_classes_and_clips_of_another_expert(model, add_to_cluster, name, seed, cause):
    add_to_cluster("yawn", 0)
    model.rollback()
    add_to_cluster(name, 1, "yawn", seed)
    with pytest.raises(IncreharError, match=cause):
        model.rollback(2, expert=0)


def test_expert_rollback_must_leave_two_classes(tmp_path, monkeypatch):
    clusters = iter([0, 1, 2])
    monkeypatch.setattr(Mixture, "count_votes", lambda _, embeddings: {next(clusters): len(embeddings)})
    model = create_tiny_model(tmp_path, generate_class_clips(["bow", "wave"], 3), recipe=CLIP_ONLY_RECIPE)
    model.add_class("yawn", generate("yawn", 3))
    model.remove_class("bow")
    with pytest.raises(IncreharError, match="fewer than two classes"):
        model.rollback(expert=2)


@pytest.mark.integration
def test_rebuild_rolls_back_only_as_a_whole(extended_model):
    before = predict_probe_clips(extended_model)
    old = extended_model.show()
    change = extended_model.rebuild(clusters=4)
    new = extended_model.show()
    assert (new.classes, new.clips, new.cluster_count) == (old.classes, old.clips, 4)
    assert new.encoder != old.encoder
    with pytest.raises(IncreharError, match=r"rollback\(to=6\)"):
        extended_model.rollback(expert=change.experts[0])
    extended_model.rollback()
    assert predict_probe_clips(extended_model) == before


@pytest.mark.integration
def test_training_clips_of_a_restored_expert_are_excluded_from_evaluation(model, add_to_cluster):
    extra = {"bow": generate("bow", 4, seed=1)}
    cluster = (model.add_clips("bow", extra["bow"]).clusters["bow"] + 1) % 3
    trained = 19 - model.show().held_out["bow"] - 12
    add_to_cluster("yawn", cluster)
    model.rollback(to=1)
    model.rollback(3, expert=cluster)
    assert model.evaluate(extra).taught_clips == trained
