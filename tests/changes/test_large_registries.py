"""The memory and time optimisations of large registries, with their limits lowered for tiny ones."""

import shutil
import weakref
from dataclasses import replace

import numpy as np
import pytest

from increhar import BadClipsError, Recipe, Recognizer
from increhar.changes import creation
from increhar.networks.runner import NetworkRunner
from increhar.readers.clip_loader import ClipLoader
from increhar.skeleton.figure import ACTIVITIES, generate
from increhar.store import feature_cache
from increhar_registry import blobs
from tests.support import (
    CLIP_ONLY_RECIPE,
    INITIAL_CLASSES,
    create_tiny_model,
    flip_bit,
    generate_class_clips,
    predict_probe_clips,
    save_npy_clips,
)


@pytest.fixture
def streamed_data_set(tmp_path, monkeypatch):
    """A data set that is read one class at a time, with every staged blob spooled to disk."""
    monkeypatch.setattr(creation, "_SPEC_INFERENCE_BYTES", 1)
    monkeypatch.setattr(blobs, "_MAX_IN_MEMORY_BYTES", 1)
    for name, clips in generate_class_clips(ACTIVITIES, 5).items():
        save_npy_clips(tmp_path / "clips" / name, clips)
    return tmp_path / "clips"


def test_init_holds_only_a_few_classes_in_memory(streamed_data_set, tmp_path, monkeypatch):
    live_clips = weakref.WeakSet()
    live_clip_counts = []
    convert_clip = ClipLoader.convert_clip

    def convert_and_count(*arguments):
        live_clips.add(clip := convert_clip(*arguments))
        live_clip_counts.append(len(live_clips))
        return clip

    monkeypatch.setattr(ClipLoader, "convert_clip", convert_and_count)
    model = create_tiny_model(tmp_path / "registry", streamed_data_set, layout="kinect-v1", recipe=CLIP_ONLY_RECIPE)
    assert (len(live_clip_counts), max(live_clip_counts) <= 15) == (45, True)
    assert model.verify().versions == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clips", "registry"]


def test_invalid_clip_in_a_late_class_leaves_no_files(streamed_data_set, tmp_path):
    shutil.copy(streamed_data_set / "bow/0.npy", streamed_data_set / "wave/duplicate.npy")
    (streamed_data_set / "yawn/0.npy").write_bytes(b"")
    with pytest.raises(BadClipsError) as caught:
        create_tiny_model(tmp_path / "registry", streamed_data_set, layout="kinect-v1")
    assert len(caught.value.problems) == 2
    (streamed_data_set / "wave/duplicate.npy").unlink()
    np.save(streamed_data_set / "yawn/0.npy", np.load(streamed_data_set / "yawn/1.npy")[..., :2])
    with pytest.raises(BadClipsError, match="is 2D"):
        create_tiny_model(tmp_path / "registry", streamed_data_set, layout="kinect-v1")
    assert [path.name for path in tmp_path.iterdir()] == ["clips"]


@pytest.mark.integration
def test_feature_cache_skips_unchanged_networks_and_changes_no_prediction(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_cache, "MIN_CACHED_ROWS", 0)
    network_count = 1 + len(
        create_tiny_model(tmp_path / "cached", generate_class_clips(INITIAL_CLASSES)).show().experts
    )
    damaged = shutil.copytree(tmp_path / "cached", tmp_path / "damaged")
    for path in damaged.glob("cache/features/*"):
        flip_bit(path)
    row_counts = []
    embed_batches = NetworkRunner.embed_batches
    monkeypatch.setattr(
        NetworkRunner,
        "embed_batches",
        lambda *arguments: row_counts.append(len(features := embed_batches(*arguments))) or features,
    )
    embedded_rows = {}
    predictions = {}
    for name in ("cached", "damaged"):
        model = Recognizer(tmp_path / name, device="cpu")
        model.add_class("yawn", generate("yawn", 15))
        embedded_rows[name] = sum(row_counts)
        predictions[name] = predict_probe_clips(model)
        row_counts.clear()
    assert embedded_rows["damaged"] - embedded_rows["cached"] == (network_count - 1) * len(INITIAL_CLASSES) * (15 + 32)
    assert [prediction[0] for prediction in predictions["cached"]] == [
        prediction[0] for prediction in predictions["damaged"]
    ]
    assert [prediction[1] for prediction in predictions["cached"]] == pytest.approx(
        [prediction[1] for prediction in predictions["damaged"]], abs=0.01
    )
    assert len(list(damaged.glob("cache/features/*"))) == network_count
    model.gc()
    assert not list(damaged.glob("cache/features/*"))


@pytest.mark.integration
def test_network_widens_with_the_clip_count_only_in_full_training(tmp_path):
    assert [Recipe().scale_width(clips).block_widths[-1] for clips in (400, 5000, 114_000)] == [96, 144, 192]
    assert [Recipe().scale_width(400, classes).block_widths[-1] for classes in (49, 50, 100)] == [96, 144, 192]
    model = create_tiny_model(
        tmp_path,
        generate_class_clips(INITIAL_CLASSES[:2], 110),
        recipe=replace(CLIP_ONLY_RECIPE, widen_from=220, encoder_steps=5),
    )
    model.add_class("yawn", generate("yawn", 220))
    assert model.show().recipe["width"] == 1.5
    model.rebuild()
    assert model.show().recipe["width"] == 2
