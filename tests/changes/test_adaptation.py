"""`adapt`: fine-tuning on clips from a new domain."""

import numpy as np
import pytest

from increhar import Clip, IncreharError
from increhar.skeleton.figure import generate
from increhar.training.trainer import NetworkTrainer
from tests.support import INITIAL_CLASSES, TINY_RECIPE, generate_class_clips, predict_probe_clips, save_npy_clips


def generate_overhead_clips(names, clip_count, seed):
    """Simulate a ceiling camera by swapping the vertical and depth axes."""
    return {name: [clip.points[0][..., [0, 2, 1]] for clip in generate(name, clip_count, seed)] for name in names}


@pytest.mark.integration
def test_adapt_learns_the_new_domain_retains_the_old_and_rolls_back(model):
    before = predict_probe_clips(model)
    test_clips = generate_overhead_clips(["bow", "wave", "yawn"], 6, seed=2)
    assert model.evaluate(test_clips).accuracy < 0.9
    change = model.adapt(generate_overhead_clips(["bow", "wave", "yawn"], 3, seed=1))
    assert (change.action, change.clips) == ("adapt", {"bow": 3, "wave": 3, "yawn": 3})
    assert change.scores.old_before.clips == 12
    assert model.evaluate(test_clips).accuracy >= 0.9
    assert model.evaluate(generate_class_clips(INITIAL_CLASSES, 5, seed=1)).accuracy >= 0.9
    assert [
        (record.domain_index, record.held_out) for record in model.stored_clips()["bow"] if record.domain_index
    ] == [(1, False)] * 3
    model.rollback()
    assert predict_probe_clips(model) == before


@pytest.mark.integration
def test_fine_tuning_starts_from_the_current_weights(model, monkeypatch):
    initial_weights = []
    original = NetworkTrainer.train_encoder
    monkeypatch.setattr(
        NetworkTrainer,
        "train_encoder",
        lambda trainer, start: initial_weights.append(start) or original(trainer, start),
    )
    experts = model._get_model().parameters.experts
    model.adapt(generate_overhead_clips(["bow"], 1, seed=1))
    np.testing.assert_equal(initial_weights, [experts[min(experts)]])


def test_paper_adapt_recipe_trains_only_a_head(cli, model, tmp_path):
    for name, clips in generate_overhead_clips(["bow", "wave"], 4, seed=1).items():
        save_npy_clips(tmp_path / "room" / name, map(Clip.from_array, clips))
    assert cli("adapt", "--data", "room", "--recipe", "paper-adapt", "--json").json["version"] == 2
    model.refresh()
    assert (model.show().encoder, model.classes) == (model.show(1).encoder, list(INITIAL_CLASSES))
    assert [list(weights) for weights in model._get_model().parameters.experts.values()] == [["head"]]
    assert (
        model.evaluate(
            generate_overhead_clips(["bow", "wave"], 5, seed=2) | generate_class_clips(["squat"], 5, seed=1)
        ).accuracy
        >= 0.9
    )
    assert model.add_class("stretch", generate("stretch", 5)).experts == [0]


def test_adapt_validates_class_names_and_clip_counts(model):
    with pytest.raises(IncreharError, match="case or spaces"):
        model.adapt(generate_overhead_clips(["bow"], 2, seed=1) | {"Wave": generate("wave", 2, seed=1)})
    with pytest.raises(IncreharError, match="has no clips"):
        model.adapt({"yawn": []})


@pytest.mark.integration
def test_second_adapt_still_upweights_the_first_domain_and_keeps_the_cluster_count(model, monkeypatch):
    model.rebuild(clusters=2)
    model.adapt(generate_overhead_clips(["bow"], 1, seed=1))
    adaptation_row_counts = []
    original = NetworkTrainer.__init__
    monkeypatch.setattr(
        NetworkTrainer,
        "__init__",
        lambda *arguments: adaptation_row_counts.append(arguments[2].adaptation_mask.sum()) or original(*arguments),
    )
    model.adapt(generate_overhead_clips(["clap"], 2, seed=1), recipe=TINY_RECIPE)
    assert (adaptation_row_counts, model.show().cluster_count) == ([3], 2)
