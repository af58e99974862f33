"""`add_class`, `add_classes` and `add_clips`, their scores and their validation split."""

from dataclasses import replace

import numpy as np
import pytest

from increhar import BadClipsError, IncreharError, Recognizer
from increhar.changes import fitting
from increhar.model.clusters import Mixture
from increhar.skeleton.figure import ACTIVITIES, generate
from increhar.training.training_set import BatchGenerator
from tests.support import (
    ADDED_CLASSES,
    CLIP_ONLY_RECIPE,
    INITIAL_CLASSES,
    TINY_RECIPE,
    create_tiny_model,
    generate_class_clips,
    predict_probe_clips,
    read_directory_contents,
)


def test_add_class_changes_exactly_one_expert(extended_model):
    history = extended_model.versions()
    for before, after, name in zip(history[:-1], history[1:], ADDED_CLASSES, strict=True):
        assert (after.encoder, after.clusters) == (before.encoder, before.clusters)
        (changed,) = [
            cluster
            for cluster, expert in after.experts.items()
            if cluster not in before.experts or before.experts[cluster].hash != expert.hash
        ]
        assert name in after.experts[changed].classes
        assert {
            cluster: expert for cluster, expert in after.experts.items() if cluster != changed
        }.items() <= before.experts.items()
    assert extended_model.evaluate(generate_class_clips(ACTIVITIES, 5, seed=1)).accuracy >= 0.9


def test_class_is_assigned_to_its_majority_cluster(model):
    change = model.add_class("yawn", generate("yawn", 15))
    votes = change.votes["yawn"]
    assert sum(votes.values()) == 15
    assert [change.clusters["yawn"]] == change.experts == [max(votes, key=votes.get)]
    assert (change.version, model.version) == (2, 2)


def test_new_class_gets_an_expert_in_an_empty_cluster(tmp_path, monkeypatch):
    model = create_tiny_model(tmp_path, generate_class_clips(["wave", "squat"], 2), recipe=CLIP_ONLY_RECIPE)
    empty_cluster = min({0, 1, 2} - set(model.show().experts))
    monkeypatch.setattr(Mixture, "count_votes", lambda _, embeddings: {empty_cluster: len(embeddings)})
    change = model.add_class("stretch", generate("stretch", 2))
    assert model.show().experts[empty_cluster].classes == ["stretch"]
    assert model.predict(generate("stretch", 1, seed=1))[0].label == "stretch"
    assert change.scores.taught[0].score.accuracy is None is change.scores.old_after.accuracy

    dropped = model.rollback(expert=empty_cluster)
    assert dropped.removed == ["stretch"]
    assert empty_cluster not in model.show().experts
    with pytest.raises(IncreharError, match="no earlier change"):
        model.rollback(expert=empty_cluster)


def test_add_classes_commits_one_version_and_trains_each_expert_once(registry):
    titles = []
    model = Recognizer(registry, device="cpu", progress=lambda items, title: titles.append(title) or items)
    change = model.add_classes(generate_class_clips(ACTIVITIES))
    assert (change.version, change.classes) == (2, sorted(ADDED_CLASSES))
    assert [title for title in titles if "Training expert" in title] == [
        f"Training expert {cluster}" for cluster in change.experts
    ]
    assert set(change.experts) == {change.clusters[name] for name in ADDED_CLASSES}


def test_add_clips_never_changes_the_cluster(model):
    before = model.show()
    change = model.add_clips("wave", generate("squat", 20, seed=3))
    assert "wave" in before.experts[change.clusters["wave"]].classes
    assert change.experts == [change.clusters["wave"]]
    assert model.show().clips["wave"] == 35


@pytest.mark.integration
def test_same_seed_gives_the_same_model(tmp_path):
    def train_model(directory, seed):
        model = create_tiny_model(tmp_path / directory, generate_class_clips(INITIAL_CLASSES[:3], 10), seed=seed)
        model.add_class("yawn", generate("yawn", 10), seed=seed)
        return model.show().encoder, model.show().clusters, model.show().experts, predict_probe_clips(model)

    first = train_model("a", 1)
    assert train_model("b", 1) == first
    assert train_model("c", 2)[0] != first[0]


@pytest.mark.integration
def test_no_network_trains_on_a_held_out_clip(tmp_path, monkeypatch):
    trained_digests = set()
    replay_sets = []
    build_replay_set = fitting.build_replay_set
    generate_batch = BatchGenerator.__call__

    def record_batch(batches, uniform):
        rows, clips = generate_batch(batches, uniform)
        trained_digests.update(replay_sets[-1].records[row].digest for row in rows)
        return rows, clips

    monkeypatch.setattr(
        fitting,
        "build_replay_set",
        lambda *arguments: replay_sets.append(build_replay_set(*arguments)) or replay_sets[-1],
    )
    monkeypatch.setattr(BatchGenerator, "__call__", record_batch)
    model = create_tiny_model(tmp_path, generate_class_clips(INITIAL_CLASSES[:3]))
    model.add_class("yawn", generate("yawn", 15))
    model.add_clips("yawn", generate("yawn", 10, seed=1))
    # A clip that was trained on under another label must not be held out when it is taught again.
    trained = {record.digest for record in model.stored_clips()["bow"] if not record.held_out}
    model.remove_class("bow")
    model.add_class(
        "nod", [clip for clip in generate("bow", 15) if clip.digest in trained] + generate("bow", 3, seed=1)
    )
    change = model.rebuild()
    records = [record for records in model.stored_clips().values() for record in records]
    held_out_digests = {record.digest for record in records if record.held_out}
    assert len(held_out_digests) == change.scores.overall.clips == 3 + 3 + 5 + 3
    assert trained_digests and not held_out_digests & trained_digests
    assert {record.digest for record in records} - held_out_digests <= trained_digests


def test_change_scores_the_new_class_and_the_existing_ones_on_the_same_clips(model):
    scores = model.add_class("hello", generate("wave", 40, seed=3)).scores
    (new,) = scores.taught
    assert (new.name, new.score.clips, new.confused_with) == ("hello", 8, ["wave"])
    assert scores.old_before.clips == scores.old_after.clips == 12
    assert scores.old_before.accuracy == model.show(1).scores.overall.accuracy
    info = model.show()
    assert (info.scores, info.seed, info.device, info.recipe) == (scores, 0, "cpu", TINY_RECIPE.to_dict())
    assert info.libraries["numpy"] == np.__version__


@pytest.mark.integration
def test_max_drop_rejects_a_regression_and_dry_run_commits_nothing(model, registry):
    before = read_directory_contents(registry)
    similar_classes = {f"{name}-again": clips for name, clips in generate_class_clips(INITIAL_CLASSES, seed=3).items()}
    dry_run_change = model.add_classes(similar_classes, dry_run=True)
    assert dry_run_change.version is None and dry_run_change.scores.drop_points > 5
    with pytest.raises(IncreharError, match="`max_drop=` is 5"):
        model.add_classes(similar_classes, max_drop=5)
    assert (read_directory_contents(registry), model.version) == (before, 1)
    assert (
        model.add_classes(similar_classes, max_drop=dry_run_change.scores.drop_points).scores == dry_run_change.scores
    )


def test_max_drop_fails_without_enough_held_out_clips(tmp_path):
    model = create_tiny_model(tmp_path, generate_class_clips(INITIAL_CLASSES[:2], 3), recipe=CLIP_ONLY_RECIPE)
    with pytest.raises(IncreharError, match="cannot be checked"):
        model.add_class("yawn", generate("yawn", 3), max_drop=50)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("wave", "already a class"), ("Wave", "case or spaces"), (" wa ve", "case or spaces"), (" ", "1 to 200")],
)
def test_existing_or_empty_class_name_is_rejected(model, name, cause):
    with pytest.raises(IncreharError, match=cause):
        model.add_class(name, generate("yawn", 3))


def test_all_duplicate_clips_are_reported_before_training(model):
    yawns = generate("yawn", 3)
    with pytest.raises(BadClipsError) as error:
        model.add_class("yawn", [*yawns, yawns[0].points[0].astype(float), generate("wave", 1)[0]])
    duplicate_problem, stored_problem = error.value.problems
    assert "same clip as yawn-0-0" in duplicate_problem
    assert "already stored in the class wave" in stored_problem


def test_oversized_cluster_suggests_a_rebuild(model, monkeypatch):
    assert model.add_class("yawn", generate("yawn", 3), dry_run=True).notes == []
    monkeypatch.setattr(Mixture, "count_votes", lambda _, embeddings: {0: len(embeddings)})
    assert "`rebuild()`" in model.add_classes(generate_class_clips(ADDED_CLASSES, 3)).notes[0]


@pytest.mark.parametrize("setting", ["learning_rate", "expert_learning_rate"])
@pytest.mark.integration
def test_diverged_training_commits_nothing(model, registry, tmp_path, setting):
    before = read_directory_contents(registry)
    diverging_recipe = replace(TINY_RECIPE, **{setting: 1e30})
    with pytest.raises(IncreharError, match="NaN"):
        model.rebuild(recipe=diverging_recipe)
    with pytest.raises(IncreharError, match="NaN"):
        create_tiny_model(tmp_path / "new", generate_class_clips(INITIAL_CLASSES, 3), recipe=diverging_recipe)
    assert read_directory_contents(registry) == before
    assert not (tmp_path / "new").exists()


def test_max_drop_includes_the_class_that_receives_the_clips(model):
    change = model.add_clips("wave", generate("clap", 60, seed=3), dry_run=True)
    assert change.scores.old_before.clips == 12
    assert change.scores.taught[0].before.clips == 3


@pytest.mark.integration
def test_single_added_clip_is_held_out_only_by_a_rebuild(model):
    clips = generate("yawn", 13)
    model.add_class("yawn", clips[:9])
    for clip in clips[9:]:
        model.add_clips("yawn", clip)
    assert model.show().held_out["yawn"] == 0
    model.rebuild(recipe=CLIP_ONLY_RECIPE)
    assert model.show().held_out["yawn"] == 3


@pytest.mark.integration
def test_rebuild_keeps_the_cluster_count_and_applies_a_new_held_out_share(model):
    model.rebuild(clusters=4, recipe=CLIP_ONLY_RECIPE)
    model.rebuild()
    assert model.show().cluster_count == 4
    assert model.rebuild(recipe=replace(CLIP_ONLY_RECIPE, held_out_share=0.4)).scores.overall.clips == 24
