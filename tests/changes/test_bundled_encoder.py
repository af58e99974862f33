"""Models with the bundled encoder: teaching from few clips, and which layouts and recipes get it."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import increhar
from increhar import Clip, IncreharError, Layout, Recipe, Recognizer, get_layout
from increhar.config.recipe import get_recipe
from increhar.skeleton.figure import generate, join
from increhar.skeleton.layout_conversion import convert_clip_layout
from increhar.store import bundled_encoder
from increhar.store.bundled_encoder import select_bundled_encoder
from tests.support import CLIP_ONLY_RECIPE, generate_class_clips, get_event_labels, save_npy_clips

RECIPE = replace(CLIP_ONLY_RECIPE, bundled_encoder="auto")
CLASSES = ("bow", "clap", "squat", "wave")


def create_model(path, classes, **options):
    return Recognizer.create(path, classes, recipe=RECIPE, device="cpu", **options)


def assert_recognises(model, names, transform=lambda clip: clip):
    predictions = model.predict([transform(clip) for name in names for clip in generate(name, 3, seed=9)])
    assert get_event_labels(predictions) == [name for name in names for _ in range(3)]
    assert all(prediction.known for prediction in predictions)


@pytest.fixture
def one_clip_model(build_cached_registry, tmp_path):
    template = build_cached_registry("one-clip", lambda path: create_model(path, generate_class_clips(CLASSES, 1)))
    return Recognizer.open(shutil.copytree(template, tmp_path / "registry"), device="cpu")


def test_one_clip_a_class_recognises_other_performers_and_rejects_other_movements(one_clip_model):
    assert one_clip_model.show().recipe["bundled_encoder"] == "body"
    assert_recognises(one_clip_model, CLASSES)
    assert not any(prediction.known for prediction in one_clip_model.predict(generate("kick", 3)))


def test_the_default_cluster_count_is_limited_by_the_clip_count(tmp_path):
    classes = generate_class_clips(("squat", "wave"), 1)
    with pytest.raises(IncreharError, match="1 to 2 clusters, not 3"):
        create_model(tmp_path, classes, clusters=3)
    model = create_model(tmp_path, classes, clusters=0)
    assert model.show().cluster_count == 2
    assert [model.predict(clips)[0].label for clips in classes.values()] == list(classes)


def test_adding_one_clip_as_a_class_changes_one_expert_only(one_clip_model):
    before = one_clip_model.show()
    change = one_clip_model.add_class("yawn", generate("yawn", 1))
    after = one_clip_model.show()
    assert (after.encoder, after.clusters) == (before.encoder, before.clusters)
    changed_clusters = [cluster for cluster, expert in after.experts.items() if before.experts.get(cluster) != expert]
    assert changed_clusters == [change.clusters["yawn"]]
    assert "only one clip: yawn" in change.notes[0] and "`window=`" in change.notes[0]
    assert_recognises(one_clip_model, [*CLASSES, "yawn"])


def test_a_single_untrimmed_recording_is_refused_as_a_class(one_clip_model):
    with pytest.raises(IncreharError, match=r"only one clip.*`times=`"):
        one_clip_model.add_class("yawn", join(generate("yawn", 12))[0])


def test_a_registry_needs_no_file_of_the_package(one_clip_model, tmp_path, monkeypatch):
    monkeypatch.setattr(bundled_encoder, "_WEIGHTS_DIRECTORY", tmp_path / "missing")
    model = Recognizer.open(tmp_path / "registry", device="cpu")
    encoder_hash = model.show().encoder
    model.adapt(generate_class_clips(CLASSES, 1, seed=3))
    assert model.show().encoder == encoder_hash
    assert_recognises(model, CLASSES)


def test_few_clips_are_scored_by_leaving_one_out(one_clip_model, cli, tmp_path):
    assert one_clip_model.show().scores.leave_one_out is None
    directory = save_npy_clips(tmp_path / "takes", [*generate("yawn", 3), *generate("bow", 1, seed=4)])
    result = cli("add-class", "--name", "yawn", "--data", directory, "--registry", tmp_path / "registry")
    assert "75.0% of 4 clips" in result.stdout and "little about other people" in result.stdout


def test_rebuild_trains_an_encoder_if_asked_and_keeps_that_choice(one_clip_model):
    bundled_hash = one_clip_model.show().encoder
    one_clip_model.rebuild(encoder="none")
    assert one_clip_model.show().recipe["bundled_encoder"] == "none"
    assert one_clip_model.show().encoder != bundled_hash
    one_clip_model.rebuild(recipe=RECIPE)
    assert one_clip_model.show().encoder == bundled_hash


def hide_legs_in_2d(clip):
    clip = convert_clip_layout(clip, get_layout("coco17"))
    points = clip.points[..., :2].copy()
    points[:, :, 11:] = np.nan
    return replace(clip, points=points)


def add_partner(clip):
    partner = np.broadcast_to(clip.points[:, :1], clip.points.shape) + np.float32([1, 0, 0])
    return replace(clip, points=np.concatenate([clip.points, partner]))


@pytest.mark.parametrize("transform", [hide_legs_in_2d, add_partner])
def test_it_takes_upper_bodies_in_2d_and_pairs(transform, tmp_path):
    names = ("clap", "stretch", "wave")
    model = create_model(tmp_path, {name: list(map(transform, generate(name, 2))) for name in names})
    assert model.show().recipe["bundled_encoder"] == "body"
    assert_recognises(model, names, transform)


def test_other_layouts_and_the_paper_recipes_train_an_encoder():
    legs = Layout("legs", ("left_hip", "left_knee"), (("left_hip", "left_knee"),), "left_hip")
    assert not select_bundled_encoder(Recipe(), legs).has_bundled_encoder
    assert not select_bundled_encoder(get_recipe("paper-small"), get_layout("coco17")).has_bundled_encoder
    assert select_bundled_encoder(Recipe(), get_layout("mediapipe-hands")).bundled_encoder == "body"
    with pytest.raises(IncreharError, match="No bundled encoder suits the layout legs"):
        increhar.embed_clips(Clip.from_array(np.random.default_rng(0).random((9, 2, 2)), legs))


@pytest.mark.usefixtures("force_float32")
def test_embed_clips_needs_no_registry_and_matches_across_layouts():
    clips = [*generate("wave", 2), *generate("stretch", 1), hide_legs_in_2d(generate("stretch", 1, seed=1)[0])]
    embeddings = increhar.embed_clips(clips, device="cpu")
    assert embeddings.shape == (4, 128)
    assert np.linalg.norm(embeddings, axis=1) == pytest.approx(1, abs=1e-5)
    assert (embeddings @ embeddings.T - 2 * np.eye(4)).argmax(1).tolist() == [1, 0, 3, 2]
